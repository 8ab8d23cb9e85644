//! What is on its way to the host. Writing never waits.

use std::collections::{HashSet, VecDeque};

use bytes::Bytes;
use futures::task::AtomicWaker;
use parking_lot::Mutex;

use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::wire;

/// The bridge process holds one chunk at a time, so this bounds its memory.
const CHUNK: usize = 256 << 10;
/// With this much unread, notifications that are only news are dropped.
const BACKLOG: usize = 4 << 20;
const QUEUED_ACTIVITY: usize = 256;

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Bytes>,
    /// Small messages gather here, to travel together.
    tail: Vec<u8>,
    /// The bytes of notifications queued since the queue was last empty.
    news: usize,
    /// The list changes queued since a chunk was last taken.
    changes: HashSet<Bytes>,
    activity: Vec<Notice>,
}

impl Queue {
    fn seal(&mut self) {
        if !self.tail.is_empty() {
            self.chunks.push_back(std::mem::take(&mut self.tail).into());
        }
    }

    fn append(&mut self, json: Bytes) {
        if json.len() > CHUNK && memchr::memchr2(b'\n', b'\r', &json).is_none() {
            self.seal();
            self.chunks.push_back(json);
        } else {
            wire::append_on_one_line(&mut self.tail, &json);
        }
    }
}

#[derive(Default)]
pub struct Outbox {
    queue: Mutex<Queue>,
    pub reader: AtomicWaker,
}

impl Outbox {
    pub fn send(&self, message: Bytes) {
        let mut queue = self.queue.lock();
        queue.append(message);
        queue.tail.push(b'\n');
        self.reader.wake();
    }

    /// Sends a notification that a host which has fallen far behind can do without.
    pub fn send_news(&self, message: Bytes) {
        let mut queue = self.queue.lock();
        if queue.news < BACKLOG {
            queue.news += message.len();
            drop(queue);
            self.send(message);
        }
    }

    /// Says that a list has changed, unless the same words are still waiting to be read.
    pub fn send_change(&self, message: Bytes) {
        let is_new = self.queue.lock().changes.insert(message.clone());
        if is_new {
            self.send(message);
        }
    }

    /// Sends a result with `added` in front of its own members, and does not copy a large one.
    pub fn send_result(&self, id: &Json, added: &Members, result: Json) {
        let mut queue = self.queue.lock();
        let [start, id, name, ..] = wire::response_parts(id, Ok(&result));
        for part in [start, id, name] {
            queue.tail.extend_from_slice(part);
        }
        let is_object = result.is_object();
        let mut result = result.into_bytes();
        if is_object && !added.is_empty() {
            queue.tail.push(b'{');
            added.write_each(&mut queue.tail);
            result = result.slice(1..);
            if result.trim_ascii_start().starts_with(b"}") {
                queue.tail.pop();
            }
        }
        queue.append(result);
        queue.tail.extend_from_slice(b"}\n");
        self.reader.wake();
    }

    pub fn send_error(&self, id: &Json, error: &Json) {
        self.send(wire::response(id, Err(error)));
    }

    /// Passes something to the bridge process itself.
    pub fn report(&self, activity: Notice) {
        let mut queue = self.queue.lock();
        if queue.activity.len() < QUEUED_ACTIVITY {
            queue.activity.push(activity);
            self.reader.wake();
        }
    }

    pub fn is_empty(&self) -> bool {
        let queue = self.queue.lock();
        queue.chunks.is_empty() && queue.tail.is_empty() && queue.activity.is_empty()
    }

    /// The next chunk, and all the activity.
    pub fn take(&self) -> (Bytes, Vec<Notice>) {
        let mut queue = self.queue.lock();
        if queue.chunks.is_empty() {
            queue.seal();
            queue.news = 0;
        }
        // The host may answer a change as soon as it has this chunk.
        queue.changes.clear();
        let mut chunk = queue.chunks.pop_front().unwrap_or_default();
        if chunk.len() > CHUNK {
            queue.chunks.push_front(chunk.split_off(CHUNK));
        }
        (chunk, std::mem::take(&mut queue.activity))
    }
}
