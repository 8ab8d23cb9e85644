//! Large writes to stdout.

use std::io::{self, StdoutLock, Write};

/// What a pipe holds at first.
const SMALL: usize = 64 << 10;

/// Enlarges the stdout pipe before the first write that would not fit. Linux rations pipe memory
/// per user, so a process that writes only small messages takes none.
pub fn make_room(bytes: usize) {
    static ENLARGED: std::sync::Once = std::sync::Once::new();
    if bytes > SMALL {
        ENLARGED.call_once(|| {
            #[cfg(target_os = "linux")]
            let _ = rustix::pipe::fcntl_setpipe_size(rustix::stdio::stdout(), 1 << 20);
        });
    }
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
