//! The messages on their way to one stream of a host. Writing never waits.

use std::collections::{HashSet, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use bytes::Bytes;
use futures::task::AtomicWaker;
use parking_lot::Mutex;

use super::budget::{Budget, Reservation};
use crate::json::{Json, Members};
use crate::mcp::wire;

/// The bridge process holds one chunk at a time, so this bounds its memory.
const CHUNK: usize = 256 << 10;
/// What is kept for a stream that the host has not opened.
const MAX_UNATTENDED: usize = 256 << 10;
/// What a queued message costs beside its text.
const OVERHEAD: usize = 128;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MessageKind {
    Result,
    Error(i64),
    /// A request or a notification.
    Unprompted,
}

/// A message in three parts, so that a large result is not copied.
pub struct HostMessage {
    head: Vec<u8>,
    body: Bytes,
    tail: &'static [u8],
    kind: MessageKind,
}

impl HostMessage {
    pub fn whole(message: Bytes, kind: MessageKind) -> Self {
        Self { head: Vec::new(), body: message, tail: b"", kind }
    }

    /// A response whose result has `added` in front of its own members.
    pub fn result(id: &Json, added: &Members, result: Json) -> Self {
        let [start, id, name, ..] = wire::response_parts(id, Ok(&result));
        let mut head = [start, id, name].concat();
        let is_object = result.is_object();
        let mut body = result.into_bytes();
        if is_object && !added.is_empty() {
            head.push(b'{');
            added.write_each(&mut head);
            body = body.slice(1..);
            if body.trim_ascii_start().starts_with(b"}") {
                head.pop();
            }
        }
        Self { head, body, tail: b"}", kind: MessageKind::Result }
    }

    pub fn error(id: &Json, error: &Json) -> Self {
        let code = wire::code_in(error);
        let kind = MessageKind::Error(code.unwrap_or(wire::INTERNAL_ERROR));
        Self::whole(wire::response(id, Err(error)), kind)
    }

    pub fn size(&self) -> usize {
        self.head.len() + self.body.len() + OVERHEAD
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        wire::append_on_one_line(out, &self.head);
        wire::append_on_one_line(out, &self.body);
        out.extend_from_slice(self.tail);
    }
}

#[derive(Default)]
struct Queue {
    messages: VecDeque<(HostMessage, Reservation)>,
    bytes: usize,
    /// The queued messages that are pointless to queue twice.
    unique: HashSet<Bytes>,
    readers: usize,
    closed: bool,
}

pub struct Outbox {
    pub budget: Arc<Budget>,
    queue: Mutex<Queue>,
    reader: AtomicWaker,
}

impl Outbox {
    pub fn new(budget: Arc<Budget>) -> Arc<Self> {
        Arc::new(Self { budget, queue: Mutex::default(), reader: AtomicWaker::new() })
    }

    pub fn push(&self, message: HostMessage) {
        let reservation = self.budget.reserve(message.size());
        let mut queue = self.queue.lock();
        queue.bytes += message.size();
        queue.messages.push_back((message, reservation));
        self.wake();
    }

    /// Queues a notification, unless there is no room for it. False when it was dropped.
    pub fn push_notification(&self, message: Bytes) -> bool {
        let message = HostMessage::whole(message, MessageKind::Unprompted);
        let is_wanted = self.has_reader() || self.queue.lock().bytes < MAX_UNATTENDED;
        let is_kept = is_wanted && self.budget.has_room_for(message.size());
        if is_kept {
            self.push(message);
        }
        is_kept
    }

    /// Queues a notification of a change, unless the same one is still waiting to be read.
    pub fn push_change(&self, message: Bytes) {
        let is_queued = self.queue.lock().unique.contains(&message);
        if !is_queued && self.push_notification(message.clone()) {
            self.queue.lock().unique.insert(message);
        }
    }

    pub fn has_reader(&self) -> bool {
        self.queue.lock().readers > 0
    }

    /// Nothing more will be written.
    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.wake();
    }

    pub fn wake(&self) {
        self.reader.wake();
    }

    fn pop(&self) -> Option<(HostMessage, Reservation)> {
        let mut queue = self.queue.lock();
        let (message, reservation) = queue.messages.pop_front()?;
        queue.bytes -= message.size();
        if message.kind == MessageKind::Unprompted && !queue.unique.is_empty() {
            queue.unique.remove(&message.body);
        }
        Some((message, reservation))
    }
}

/// What a transport writes around each message.
#[derive(Clone, Copy)]
pub struct Framing {
    pub before: &'static [u8],
    pub after: &'static [u8],
}

/// Takes the messages of an outbox as chunks of bytes, each message on one line.
pub struct OutboxReader {
    outbox: Arc<Outbox>,
    pub framing: Framing,
    /// A large message that is being handed out in slices.
    unfinished: Option<(HostMessage, Reservation)>,
}

impl OutboxReader {
    pub fn new(outbox: Arc<Outbox>, framing: Framing) -> Self {
        outbox.queue.lock().readers += 1;
        Self { outbox, framing, unfinished: None }
    }

    /// Asks to be woken by the next write.
    pub fn register(&self, waker: &Waker) {
        self.outbox.reader.register(waker);
    }

    pub fn next_kind(&self) -> Option<MessageKind> {
        self.outbox.queue.lock().messages.front().map(|(message, _)| message.kind)
    }

    pub fn is_empty(&self) -> bool {
        self.unfinished.is_none() && self.outbox.queue.lock().messages.is_empty()
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.queue.lock().closed
    }

    /// Small messages travel together. Empty when nothing is queued.
    pub fn next_chunk(&mut self) -> Bytes {
        let mut chunk = Vec::new();
        if let Some((message, _)) = &mut self.unfinished {
            let slice = message.body.split_to(CHUNK.min(message.body.len()));
            if memchr::memchr2(b'\n', b'\r', &slice).is_none() && !message.body.is_empty() {
                return slice;
            }
            wire::append_on_one_line(&mut chunk, &slice);
            if message.body.is_empty() {
                chunk.extend_from_slice(message.tail);
                chunk.extend_from_slice(self.framing.after);
                self.unfinished = None;
            } else if chunk.is_empty() {
                // The slice held only line breaks, and an empty chunk would mean an empty queue.
                chunk.push(b' ');
            }
            return chunk.into();
        }
        while chunk.len() < CHUNK
            && let Some((message, reservation)) = self.outbox.pop()
        {
            chunk.extend_from_slice(self.framing.before);
            if message.body.len() > CHUNK {
                wire::append_on_one_line(&mut chunk, &message.head);
                self.unfinished = Some((message, reservation));
                return if chunk.is_empty() { self.next_chunk() } else { chunk.into() };
            }
            chunk.reserve(message.size());
            message.write(&mut chunk);
            chunk.extend_from_slice(self.framing.after);
        }
        chunk.into()
    }
}

impl Drop for OutboxReader {
    fn drop(&mut self) {
        self.outbox.queue.lock().readers -= 1;
    }
}
