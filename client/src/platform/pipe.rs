//! Large writes to stdout.

use std::io::{self, StdoutLock, Write};
use std::sync::atomic::{AtomicBool, Ordering};

/// What a pipe holds at first.
const SMALL: usize = 64 << 10;
const LARGE: usize = 1 << 20;

static ENLARGED: AtomicBool = AtomicBool::new(false);

/// False when stdout is no pipe, or holds more than that.
#[cfg(target_os = "linux")]
fn resize(bytes: usize) -> bool {
    rustix::pipe::fcntl_setpipe_size(rustix::stdio::stdout(), bytes).is_ok()
}

#[cfg(not(target_os = "linux"))]
fn resize(_bytes: usize) -> bool {
    false
}

/// Enlarges the stdout pipe before a write that would not fit. Linux rations pipe memory per user,
/// so a process that lives on calls [`shrink`] afterwards.
pub fn make_room(bytes: usize) {
    if bytes > SMALL && !is_enlarged() {
        ENLARGED.store(resize(LARGE), Ordering::Relaxed);
    }
}

pub fn is_enlarged() -> bool {
    ENLARGED.load(Ordering::Relaxed)
}

/// Gives the room back, unless the pipe is still too full for that.
pub fn shrink() {
    ENLARGED.store(!resize(SMALL), Ordering::Relaxed);
}

pub fn write_whole(stdout: &mut StdoutLock<'_>, bytes: &[u8]) -> io::Result<()> {
    make_room(bytes.len());
    // The line buffer would first search all of it for a line break.
    #[cfg(unix)]
    if bytes.len() > SMALL {
        stdout.flush()?;
        return std::fs::File::from(rustix::io::dup(stdout)?).write_all(bytes);
    }
    stdout.write_all(bytes)
}
