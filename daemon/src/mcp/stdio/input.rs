//! Writes messages to a server's stdin. A request that is given up first is never written whole.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::io::AsyncWrite;
use tokio::sync::{mpsc, oneshot};

use crate::mcp::wire;

/// How many messages may wait. Further senders wait for room.
const MAX_QUEUED: usize = 256;
/// How many messages go into one system call.
const MAX_BATCH: usize = 64;

enum Body {
    /// A notification or a response, which is written whatever becomes of its sender.
    Owned(Bytes),
    /// A request. Its sender holds the bytes, so giving up frees them and withdraws it.
    Borrowed { bytes: Weak<Bytes>, _written: oneshot::Sender<()> },
}

impl Body {
    fn bytes(&self) -> Option<Bytes> {
        match self {
            Self::Owned(bytes) => Some(bytes.clone()),
            Self::Borrowed { bytes, .. } => bytes.upgrade().map(|bytes| Bytes::clone(&bytes)),
        }
    }
}

pub struct Sender(mpsc::Sender<Body>);

pub struct Writer {
    queue: mpsc::Receiver<Body>,
    batch: VecDeque<Body>,
    /// How much of the first message of `batch` has been written.
    offset: usize,
    /// What ends that message if it is withdrawn now.
    ending: Vec<u8>,
}

pub fn channel() -> (Sender, Writer) {
    let (sender, queue) = mpsc::channel(MAX_QUEUED);
    (Sender(sender), Writer { queue, batch: VecDeque::new(), offset: 0, ending: Vec::new() })
}

fn on_one_line(body: Bytes) -> Bytes {
    if memchr::memchr2(b'\n', b'\r', &body).is_none() {
        return body;
    }
    let mut line = Vec::with_capacity(body.len());
    wire::append_on_one_line(&mut line, &body);
    line.into()
}

/// When the pipe has broken, both methods return at once. The reader of stdout then fails the
/// requests, since it can say how the process ended.
impl Sender {
    pub async fn send_message(&self, body: Bytes) {
        let _ = self.0.send(Body::Owned(on_one_line(body))).await;
    }

    /// Returns once the request has been written. Dropping the future before that withdraws it.
    pub async fn send_request(&self, body: Bytes) {
        let bytes = Arc::new(on_one_line(body));
        let (_written, done) = oneshot::channel();
        if self.0.send(Body::Borrowed { bytes: Arc::downgrade(&bytes), _written }).await.is_ok() {
            let _ = done.await;
        }
    }
}

impl Writer {
    /// Writes until the senders are gone or the pipe breaks. `on_large` is told of a write that
    /// the pipe did not take whole.
    pub async fn run<W: AsyncWrite + Unpin>(mut self, mut pipe: W, mut on_large: impl FnMut(&W)) {
        loop {
            if self.batch.is_empty() {
                let Some(first) = self.queue.recv().await else { return };
                self.batch.push_back(first);
            }
            while self.batch.len() < MAX_BATCH
                && let Ok(next) = self.queue.try_recv()
            {
                self.batch.push_back(next);
            }
            if poll_fn(|context| self.poll_write(context, &mut pipe)).await.is_err() {
                return;
            }
            if self.offset > 0 {
                on_large(&pipe);
                // Other sessions get their turn between the parts of a large message.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Looks at what is still wanted each time that the pipe may have room.
    fn poll_write(
        &mut self,
        context: &mut Context<'_>,
        pipe: &mut (impl AsyncWrite + Unpin),
    ) -> Poll<io::Result<()>> {
        if self.offset > 0 && self.batch[0].bytes().is_none() {
            // The line is ended where it is. That leaves it invalid, so the server cannot run it.
            (self.batch[0], self.offset) =
                (Body::Owned(std::mem::take(&mut self.ending).into()), 0);
        }
        let mut bodies = Vec::with_capacity(self.batch.len());
        self.batch.retain(|body| body.bytes().map(|bytes| bodies.push(bytes)).is_some());
        let mut slices = Vec::with_capacity(bodies.len() * 2);
        for (index, body) in bodies.iter().enumerate() {
            let start = if index == 0 { self.offset } else { 0 };
            slices.extend([IoSlice::new(&body[start..]), IoSlice::new(b"\n")]);
        }
        if slices.is_empty() {
            return Poll::Ready(Ok(()));
        }
        let written = ready!(Pin::new(pipe).poll_write_vectored(context, &slices))?;
        if written == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        self.offset += written;
        for body in &bodies {
            if self.offset <= body.len() {
                self.ending = withdrawn_ending(&body[self.offset..]);
                break;
            }
            self.offset -= body.len() + 1;
            self.batch.pop_front();
        }
        Poll::Ready(Ok(()))
    }
}

/// Completes the character that was cut, since a reader may not survive invalid UTF-8. The `!`
/// spoils a line that lacks nothing but its line break.
fn withdrawn_ending(unwritten: &[u8]) -> Vec<u8> {
    let continuation = unwritten.iter().take_while(|byte| **byte & 0xC0 == 0x80);
    continuation.copied().chain(*b"!").collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::io::AsyncReadExt;
    use tokio::time::timeout;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_request_that_is_given_up_never_arrives_whole() {
        let request = r#"{"a":"éééé"}"#;
        for capacity in 1..=request.len() {
            let (pipe, mut server) = tokio::io::duplex(capacity);
            let (sender, writer) = channel();
            tokio::spawn(writer.run(pipe, |_| ()));
            let give_up = |body: &'static str| {
                timeout(Duration::from_secs(1), sender.send_request(body.into()))
            };
            let (begun, queued) = tokio::join!(give_up(request), give_up(r#"{"queued":1}"#));
            assert!(begun.is_err() && queued.is_err());

            let sending = async move {
                sender.send_message("{\"kept\":\n1}".into()).await;
                sender.send_request(r#"{"later":2}"#.into()).await;
            };
            let mut text = String::new();
            tokio::join!(sending, server.read_to_string(&mut text)).1.unwrap();
            let mut valid: Vec<_> = text.lines().collect();
            valid.retain(|line| serde_json::from_str::<serde_json::Value>(line).is_ok());
            assert_eq!(valid, [r#"{"kept":1}"#, r#"{"later":2}"#], "{text:?}");
        }
    }
}
