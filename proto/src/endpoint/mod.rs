//! Where the daemon lives and how it is reached, as both ends derive it. This is the only module
//! that knows a Unix socket from a named pipe.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
mod places;
mod presence;

use std::io;
use std::path::Path;

pub use dunce::canonicalize;
pub use os::{
    Accepted, Listener, Stream, connect, create_private_dir, private_options, restrict_to_user,
};
pub use places::Places;
pub use presence::{Lock, Presence};

/// The HTTP/2 window of one stream. A result of 8 MiB passes without waiting for an update.
pub const STREAM_WINDOW: u32 = 16 << 20;

/// The HTTP/2 window of a connection: one unread stream must not stall the others.
pub const CONNECTION_WINDOW: u32 = 256 << 20;

/// The largest HTTP/2 frame.
pub const MAX_FRAME: u32 = 1 << 20;

/// Adds what was tried, and on which path, to an error.
fn failed_to(action: &str, path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| {
        io::Error::new(error.kind(), format!("cannot {action} {}: {error}", path.display()))
    }
}

fn not_ours(what: &str, path: &Path) -> io::Error {
    let message = format!("{what} {} belongs to another user", path.display());
    io::Error::new(io::ErrorKind::PermissionDenied, message)
}
