//! Windows.

use std::io;
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus};

use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, DETACHED_PROCESS,
};

/// What the daemon needs to run, and to find the home and the managed settings.
pub const DAEMON_VARIABLES: &[&str] = &[
    "USERPROFILE",
    "APPDATA",
    "LOCALAPPDATA",
    "ProgramFiles",
    "SystemRoot",
    "SystemDrive",
    "windir",
    "TEMP",
    "TMP",
];

/// Starts a process that outlives this console and, where that is allowed, this Job Object.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // Whoever reads our output would otherwise wait for the daemon's copy of the pipe to close.
    for handle in
        [io::stdin().as_raw_handle(), io::stdout().as_raw_handle(), io::stderr().as_raw_handle()]
    {
        // SAFETY: this changes one flag of a handle, and fails harmlessly if there is no handle.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    let flags = DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP;
    match command.creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            command.creation_flags(flags).spawn()
        }
        spawned => spawned,
    }
}

/// The process that was spawned is the daemon, which has a status only if it has died.
pub fn reap_launcher(child: &mut Child) -> Option<ExitStatus> {
    child.try_wait().ok().flatten()
}
