//! Accepted connections, in the form that the gRPC server takes.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use clarvis_proto::endpoint::{Accepted, Listener};
use futures::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_util::sync::CancellationToken;
use tonic::transport::server::Connected;

use super::authority::Mender;
use crate::rpc::daemon::{Control, Peer};
use crate::work::Work;

/// After a failure such as running out of descriptors, trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How much one connection reads or writes before the runtime looks at the others. It would
/// otherwise pass a whole large result to a quick reader first.
const TURN: usize = 256 << 10;

pub struct Connection {
    stream: Accepted,
    peer: Peer,
    mender: Mender,
    work: Work,
    /// The bytes of this turn.
    moved: usize,
}

impl Connection {
    fn poll_turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        if self.moved < TURN {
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

/// The connections of `listener`, and a token that is cancelled once it has been closed.
pub fn accept(
    listener: Listener,
    control: Arc<Control>,
    work: Work,
) -> (impl Stream<Item = Result<Connection, Infallible>>, CancellationToken) {
    let closed = CancellationToken::new();
    let state = (listener, closed.clone().drop_guard());
    let connections = futures::stream::unfold(state, move |state| {
        let peer = Peer { control: control.clone(), gone: CancellationToken::new() };
        let work = work.clone();
        async move {
            loop {
                match state.0.accept().await {
                    Ok(stream) => {
                        return Some((
                            Ok(Connection {
                                stream,
                                peer,
                                mender: Mender::default(),
                                work,
                                moved: 0,
                            }),
                            state,
                        ));
                    }
                    Err(error) => {
                        tracing::warn!("refused a connection: {error}");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        }
    });
    (connections, closed)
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
        self.mender.mend(&mut buffer.filled_mut()[before..]);
        if outcome.is_ready() {
            self.work.stir();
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
