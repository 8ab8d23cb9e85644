//! Standard streams for the runtime. On Unix, pipes and sockets are polled on the runtime's own
//! thread, which saves two thread hops a message.

use std::io;

use tokio::io::{AsyncRead, AsyncWrite};

pub type Stdin = Box<dyn AsyncRead + Send + Unpin>;
pub type Stdout = Box<dyn AsyncWrite + Unpin>;

#[cfg(unix)]
pub fn streams() -> io::Result<(Stdin, Stdout)> {
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::fs::FileType;
    use tokio::net::unix::pipe::{Receiver, Sender};

    // A terminal is shared with the shell, so it must stay blocking. A file cannot be polled.
    let pollable = |stream: BorrowedFd<'_>| -> io::Result<Option<OwnedFd>> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode);
        if !matches!(kind, FileType::Fifo | FileType::Socket) {
            return Ok(None);
        }
        rustix::io::ioctl_fionbio(stream, true)?;
        stream.try_clone_to_owned().map(Some)
    };
    let stdin: Stdin = match pollable(rustix::stdio::stdin())? {
        Some(stream) => Box::new(Receiver::from_owned_fd_unchecked(stream)?),
        None => Box::new(tokio::io::stdin()),
    };
    let stdout: Stdout = match pollable(rustix::stdio::stdout())? {
        Some(stream) => Box::new(Sender::from_owned_fd_unchecked(stream)?),
        None => Box::new(tokio::io::stdout()),
    };
    Ok((stdin, stdout))
}

#[cfg(not(unix))]
pub fn streams() -> io::Result<(Stdin, Stdout)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())))
}

/// 0 where there are no process groups, or the leader is outside this PID namespace.
pub fn process_group() -> u32 {
    #[cfg(unix)]
    // SAFETY: it takes no arguments and cannot fail.
    return unsafe { libc::getpgrp() }.unsigned_abs();
    #[cfg(not(unix))]
    0
}
