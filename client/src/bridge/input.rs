//! The host's input, kept until a daemon has accounted for it.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use clarvis_proto::v1::{BridgeInput, BridgeOpen, Checkpoint};
use futures::task::AtomicWaker;
use futures::{Stream, stream};

use crate::platform::stdio::Stdin;

const READ_SIZE: usize = 64 << 10;

struct Buffered {
    /// `None` once it has ended.
    stdin: Option<Stdin>,
    on_end: AtomicWaker,
    buffer: BytesMut,
    unconfirmed: VecDeque<Bytes>,
    /// How many of those chunks the current stream has sent.
    sent: usize,
    /// Where the first of them lies in the current stream.
    offset: u64,
    /// How many of their bytes a daemon may have acted on, before this stream and with it.
    doubtful_before: u64,
    doubtful: u64,
    /// Counts streams, so that one that has ended takes no more input.
    stream: u64,
}

impl Buffered {
    /// False at the end of the input.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<bool> {
        let Some(stdin) = &mut self.stdin else { return Poll::Ready(false) };
        if self.buffer.capacity() < READ_SIZE / 4 {
            self.buffer.reserve(READ_SIZE);
        }
        match ready!(tokio_util::io::poll_read_buf(Pin::new(stdin), context, &mut self.buffer)) {
            Ok(1..) => self.unconfirmed.push_back(self.buffer.split().freeze()),
            _ => {
                self.stdin = None;
                self.on_end.wake();
            }
        }
        Poll::Ready(self.stdin.is_some())
    }
}

pub struct Input(Arc<Mutex<Buffered>>);

fn lock(buffered: &Mutex<Buffered>) -> MutexGuard<'_, Buffered> {
    buffered.lock().expect("nothing panics with the lock held")
}

impl Input {
    pub fn new(stdin: Stdin) -> Self {
        Self(Arc::new(Mutex::new(Buffered {
            stdin: Some(stdin),
            on_end: AtomicWaker::new(),
            buffer: BytesMut::new(),
            unconfirmed: VecDeque::new(),
            sent: 0,
            offset: 0,
            doubtful_before: 0,
            doubtful: 0,
            stream: 0,
        })))
    }

    /// The messages of a new stream: `open`, what is unconfirmed, and then stdin as it comes.
    pub fn stream(&self, open: BridgeOpen) -> impl Stream<Item = BridgeInput> + use<> {
        let mut buffered = lock(&self.0);
        (buffered.sent, buffered.offset, buffered.doubtful_before) = (0, 0, buffered.doubtful);
        buffered.stream += 1;
        let (shared, this_stream) = (self.0.clone(), buffered.stream);
        let mut open = Some(BridgeOpen { doubtful: buffered.doubtful, ..open });
        let mut position = 0;
        stream::poll_fn(move |context| {
            if open.is_some() {
                return Poll::Ready(Some(BridgeInput { open: open.take(), data: Bytes::new() }));
            }
            let mut buffered = lock(&shared);
            if buffered.stream != this_stream {
                // Ending it would tell a daemon that the host has finished.
                return Poll::Pending;
            }
            if buffered.sent == buffered.unconfirmed.len() && !ready!(buffered.poll_read(context)) {
                return Poll::Ready(None);
            }
            let data = buffered.unconfirmed[buffered.sent].clone();
            buffered.sent += 1;
            position += data.len() as u64;
            buffered.doubtful = buffered.doubtful.max(position - buffered.offset);
            Poll::Ready(Some(BridgeInput { open: None, data }))
        })
    }

    pub fn confirm(&self, checkpoint: &Checkpoint) {
        let mut buffered = lock(&self.0);
        let covered = checkpoint.consumed.saturating_sub(buffered.offset);
        let mut left = covered as usize;
        while left > 0 && buffered.sent > 0 {
            let count = left.min(buffered.unconfirmed[0].len());
            buffered.unconfirmed[0].advance(count);
            left -= count;
            if buffered.unconfirmed[0].is_empty() {
                buffered.unconfirmed.pop_front();
                buffered.sent -= 1;
            }
        }
        buffered.offset += covered - left as u64;
        buffered.doubtful = buffered.doubtful.saturating_sub(covered);
        buffered.doubtful_before = buffered.doubtful_before.saturating_sub(covered);
        drop(buffered);
        if checkpoint.last {
            self.refused();
        }
    }

    /// Ends the current stream, whose daemon has acted on nothing that is unconfirmed.
    pub fn refused(&self) {
        let mut buffered = lock(&self.0);
        buffered.doubtful = buffered.doubtful_before;
        buffered.stream += 1;
    }

    /// Waits until the input has been read to its end.
    pub async fn ended(&self) {
        std::future::poll_fn(|context| {
            let buffered = lock(&self.0);
            buffered.on_end.register(context.waker());
            if buffered.stdin.is_none() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub fn has_unconfirmed(&self) -> bool {
        !lock(&self.0).unconfirmed.is_empty()
    }

    /// Waits for input between two streams. False when it has ended.
    pub async fn more(&self) -> bool {
        lock(&self.0).stream += 1;
        std::future::poll_fn(|context| lock(&self.0).poll_read(context)).await
    }
}
