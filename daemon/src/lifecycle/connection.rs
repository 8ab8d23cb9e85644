//! Accepted connections, in the form that the gRPC server takes.

use std::convert::Infallible;
use std::fs::File;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use clarvis_proto::endpoint::{Accepted, Listener};
use futures::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::mpsc;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::server::Connected;

use super::authority::AuthorityRewriter;
use crate::platform;
use crate::rpc::daemon::{Control, Peer};
use crate::work::Work;

/// After a failure such as running out of descriptors, trying again at once would spin.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(25);
const RESERVED_DESCRIPTORS: usize = 8;

/// How much one connection reads or writes before the runtime looks at the others. It would
/// otherwise pass a whole large result to a quick reader first.
const BYTES_PER_TURN: usize = 256 << 10;

pub struct Connection {
    stream: Accepted,
    peer: Peer,
    rewriter: AuthorityRewriter,
    work: Work,
    /// The bytes of this turn.
    moved: usize,
}

impl Connection {
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.moved < BYTES_PER_TURN {
            return Poll::Ready(());
        }
        self.moved = 0;
        // Unlike a plain wake-up, this comes after the runtime has polled for input.
        pin!(tokio::task::yield_now()).poll(cx)
    }

    fn count(&mut self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        written.map_ok(|bytes| {
            self.moved += bytes;
            bytes
        })
    }
}

/// Accepts connections, and keeps descriptors in reserve for when there are no others.
struct Acceptor {
    listener: Listener,
    control: Arc<Control>,
    work: Work,
    /// Takes the connections that needed the reserve.
    overflow: mpsc::UnboundedSender<Connection>,
    /// The reserve consists of copies of this.
    null_device: File,
    reserve: Vec<File>,
    _closed: DropGuard,
}

impl Acceptor {
    /// False when there are not enough descriptors.
    fn fill_reserve(&mut self) -> bool {
        let missing = RESERVED_DESCRIPTORS - self.reserve.len();
        self.reserve.extend((0..missing).map_while(|_| self.null_device.try_clone().ok()));
        self.reserve.len() == RESERVED_DESCRIPTORS
    }

    async fn next(&mut self) -> Connection {
        let mut has_warned = false;
        loop {
            let problem = match self.listener.accept().await {
                Ok(stream) => {
                    let peer = Peer { control: self.control.clone(), gone: Default::default() };
                    let (rewriter, work) = (AuthorityRewriter::default(), self.work.clone());
                    let connection = Connection { stream, peer, rewriter, work, moved: 0 };
                    if self.fill_reserve() {
                        return connection;
                    }
                    let _ = self.overflow.send(connection);
                    "too many open files".to_owned()
                }
                Err(error) => {
                    let is_out_of_descriptors = self.null_device.try_clone().is_err();
                    if !is_out_of_descriptors || self.reserve.pop().is_none() {
                        tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
                    }
                    error.to_string()
                }
            };
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("refused a connection: {problem}");
            }
        }
    }
}

/// The connections of `listener`, and a token that is cancelled once it has been closed.
pub fn accept(
    listener: Listener,
    control: Arc<Control>,
    work: Work,
    overflow: mpsc::UnboundedSender<Connection>,
) -> io::Result<(impl Stream<Item = Result<Connection, Infallible>>, CancellationToken)> {
    let closed = CancellationToken::new();
    let (null_device, _closed) = (File::open(platform::NULL_DEVICE)?, closed.clone().drop_guard());
    let mut acceptor =
        Acceptor { listener, control, work, overflow, null_device, reserve: Vec::new(), _closed };
    acceptor.fill_reserve();
    let connections = futures::stream::unfold(acceptor, |mut acceptor| async {
        Some((Ok(acceptor.next().await), acceptor))
    });
    Ok((connections, closed))
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.gone.cancel();
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_turn(cx));
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.stream).poll_read(cx, buffer);
        self.rewriter.rewrite(&mut buffer.filled_mut()[before..]);
        if outcome.is_ready() {
            self.work.note_activity();
        }
        self.moved += buffer.filled().len() - before;
        outcome
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_turn(cx));
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.count(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_turn(cx));
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.count(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// Nothing is buffered here, and flushing a named pipe would wait for the client to read.
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
