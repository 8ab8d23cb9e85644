//! Linux, macOS and the BSDs.

use std::io;
use std::process::{Child, Command, ExitStatus};

/// What the daemon needs to run, and to find the home and the keyring.
pub const DAEMON_VARIABLES: &[&str] =
    &["HOME", "TMPDIR", "LD_LIBRARY_PATH", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"];

/// `clarvisd --detach` leaves this process group and session by itself.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

/// The process that was spawned exits as soon as it has forked the daemon.
pub fn reap_launcher(child: &mut Child) -> Option<ExitStatus> {
    // There is no status to collect if this client's parent left SIGCHLD ignored.
    child.wait().ok()
}
