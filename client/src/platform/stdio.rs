//! The bridge's standard streams. On Unix, pipes and sockets are polled on the runtime's own
//! thread, which saves two thread hops a message.

use tokio::io::{AsyncRead, AsyncWrite};

pub use self::os::{process_group, reader_gone, stop_signal, streams};

pub type Stdin = Box<dyn AsyncRead + Send + Unpin>;
pub type Stdout = Box<dyn AsyncWrite + Unpin>;

#[cfg(unix)]
mod os {
    use std::io;
    use std::os::fd::{BorrowedFd, OwnedFd};

    use rustix::fs::{FileType, OFlags};
    use tokio::io::Interest;
    use tokio::net::unix::pipe::{Receiver, Sender};
    use tokio::signal::unix::{SignalKind, signal};

    use super::{Stdin, Stdout};

    /// Being non-blocking is shared with every process that has the same pipe, such as the shell
    /// that started us. Dropping this puts the streams back as they were.
    #[derive(Default)]
    pub struct BlockingRestorer(Vec<BorrowedFd<'static>>);

    impl Drop for BlockingRestorer {
        fn drop(&mut self) {
            for stream in &self.0 {
                let _ = rustix::io::ioctl_fionbio(stream, false);
            }
        }
    }

    /// A terminal must stay blocking for its shell, and a file cannot be polled.
    fn is_pollable(stream: BorrowedFd<'_>) -> io::Result<bool> {
        let kind = FileType::from_raw_mode(rustix::fs::fstat(stream)?.st_mode);
        Ok(matches!(kind, FileType::Fifo | FileType::Socket))
    }

    impl BlockingRestorer {
        fn unblock(&mut self, stream: BorrowedFd<'static>) -> io::Result<Option<OwnedFd>> {
            if !is_pollable(stream)? {
                return Ok(None);
            }
            if !rustix::fs::fcntl_getfl(stream)?.contains(OFlags::NONBLOCK) {
                rustix::io::ioctl_fionbio(stream, true)?;
                self.0.push(stream);
            }
            stream.try_clone_to_owned().map(Some)
        }
    }

    pub fn streams() -> io::Result<(Stdin, Stdout, BlockingRestorer)> {
        let mut restorer = BlockingRestorer::default();
        let stdin: Stdin = match restorer.unblock(rustix::stdio::stdin())? {
            Some(stream) => Box::new(Receiver::from_owned_fd_unchecked(stream)?),
            None => Box::new(tokio::io::stdin()),
        };
        let stdout: Stdout = match restorer.unblock(rustix::stdio::stdout())? {
            Some(stream) => Box::new(Sender::from_owned_fd_unchecked(stream)?),
            None => Box::new(tokio::io::stdout()),
        };
        Ok((stdin, stdout, restorer))
    }

    async fn wait_until_closed(stream: BorrowedFd<'_>) -> io::Result<()> {
        let stream = Sender::from_owned_fd_unchecked(stream.try_clone_to_owned()?)?;
        while !stream.ready(Interest::WRITABLE).await?.is_write_closed() {
            // Forgets that it is writable, so that the next wait is for a change.
            let _ = stream.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        Ok(())
    }

    /// Waits until nobody can read stdout any more, without writing to it.
    pub async fn reader_gone() {
        let stdout = rustix::stdio::stdout();
        if !is_pollable(stdout).unwrap_or(false) || wait_until_closed(stdout).await.is_err() {
            std::future::pending().await
        }
    }

    /// Waits for a signal that asks us to stop, and gives the exit code that a shell would report.
    pub async fn stop_signal() -> io::Result<u8> {
        let mut hangup = signal(SignalKind::hangup())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        Ok(tokio::select! {
            _ = hangup.recv() => 129,
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        })
    }

    /// 0 when the leader is outside this PID namespace.
    pub fn process_group() -> u32 {
        // SAFETY: it takes no arguments and cannot fail.
        unsafe { libc::getpgrp() }.unsigned_abs()
    }
}

#[cfg(not(unix))]
mod os {
    use std::io;

    use super::{Stdin, Stdout};

    /// The streams stay blocking here, so there is nothing to put back.
    pub struct BlockingRestorer;

    pub fn streams() -> io::Result<(Stdin, Stdout, BlockingRestorer)> {
        Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()), BlockingRestorer))
    }

    /// Only a write shows that a pipe's reader is gone. White space means nothing between
    /// two messages, so the caller must not be in the middle of one.
    pub async fn reader_gone() {
        use std::io::Write;
        let write = || io::stdout().write_all(b" ").and_then(|()| io::stdout().flush());
        loop {
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
            if tokio::task::spawn_blocking(write).await.is_ok_and(|written| written.is_err()) {
                return;
            }
        }
    }

    pub async fn stop_signal() -> io::Result<u8> {
        tokio::signal::ctrl_c().await.map(|()| 130)
    }

    /// There are no process groups here.
    pub fn process_group() -> u32 {
        0
    }
}
