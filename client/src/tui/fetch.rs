//! Data that a screen asks the daemon for, and asks for again when what it depends on changes.

use std::hash::Hash;

use futures::channel::mpsc;
use futures::{FutureExt, SinkExt, StreamExt};

use super::daemon::{DaemonState, hash};
use super::message::Message;
use super::tasks::{Client, Outbox, Task};
use crate::failure::Result;

/// A stream waits when its screen has this many values unread.
const UNREAD_VALUES: usize = 32;

/// One request at a time, which is cancelled when this is dropped.
pub struct Fetch<T> {
    request: Option<Request<T>>,
    waiting: bool,
}

struct Request<T> {
    key: u64,
    values: mpsc::Receiver<Result<T>>,
    _task: Task,
}

impl<T: 'static> Request<T> {
    fn start(
        daemon: &DaemonState,
        key: u64,
        stream: impl AsyncFnOnce(Client, Sink<T>) -> Result<()> + 'static,
    ) -> Option<Self> {
        let (mut sender, values) = mpsc::channel(UNREAD_VALUES);
        let task = daemon.request(async move |client| {
            let sink = Sink { values: sender.clone(), outbox: client.outbox.clone() };
            if let Err(failure) = stream(client, sink).await {
                let _ = sender.send(Err(failure)).await;
            }
        })?;
        Some(Self { key, values, _task: task })
    }
}

/// Hands the values of a stream to its screen.
pub struct Sink<T> {
    values: mpsc::Sender<Result<T>>,
    outbox: Outbox,
}

impl<T> Sink<T> {
    pub async fn send(&mut self, value: T) {
        // The receiver lives as long as the task.
        let _ = self.values.send(Ok(value)).await;
        self.outbox.send(Message::Redraw).await;
    }
}

impl<T> Default for Fetch<T> {
    fn default() -> Self {
        Self { request: None, waiting: true }
    }
}

impl<T: 'static> Fetch<T> {
    /// Returns each answer once. Starts `request` if `key` or the session is new.
    pub fn poll(
        &mut self,
        daemon: &DaemonState,
        key: impl Hash,
        request: impl AsyncFnOnce(Client) -> Result<T> + 'static,
    ) -> Option<Result<T>> {
        let stream = async |client, mut sink: Sink<T>| {
            sink.send(request(client).await?).await;
            Ok(())
        };
        self.poll_stream(daemon, key, stream).pop()
    }

    /// Like [`Fetch::poll`], for a request that has many values. A failure is the last of them.
    pub fn poll_stream(
        &mut self,
        daemon: &DaemonState,
        key: impl Hash,
        stream: impl AsyncFnOnce(Client, Sink<T>) -> Result<()> + 'static,
    ) -> Vec<Result<T>> {
        let arrived = self.take_arrived();
        let Some(session) = &daemon.session else { return arrived };
        let key = hash((&session.id, key));
        if self.request.as_ref().is_none_or(|request| request.key != key) {
            *self = Self { request: Request::start(daemon, key, stream), waiting: true };
        }
        arrived
    }

    /// Starts a request that is never repeated, unless the daemon is away.
    pub fn once(
        daemon: &DaemonState,
        stream: impl AsyncFnOnce(Client, Sink<T>) -> Result<()> + 'static,
    ) -> Option<Self> {
        Some(Self { request: Some(Request::start(daemon, 0, stream)?), waiting: true })
    }

    pub fn take_arrived(&mut self) -> Vec<Result<T>> {
        let next = || self.request.as_mut()?.values.next().now_or_never()?;
        let arrived: Vec<_> = std::iter::from_fn(next).collect();
        self.waiting &= arrived.is_empty();
        arrived
    }

    pub fn is_waiting(&self) -> bool {
        self.waiting
    }
}
