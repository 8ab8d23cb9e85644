//! Turns the host's bytes into running requests, and the outbox into chunks with checkpoints.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::{AbortHandle, Abortable, BoxFuture};
use futures::stream::{self, BoxStream, FuturesUnordered};
use futures::{FutureExt, Stream, StreamExt};
use serde::{Deserialize, Serialize};

use super::exchange::{Era, Exchange, Ticket};
use super::{Bridge, Checkpoint, Output, Resumption, dispatch};
use crate::json::{Json, Members};
use crate::mcp::framing::{Frame, Framer, member_of_fragments};
use crate::mcp::wire::{self, Message};

const MAX_IN_FLIGHT: usize = 4096;
/// The bridge process keeps input until a checkpoint covers it, so one is sent at least this often.
const UNCONFIRMED: u64 = 64 << 10;

/// How many messages are begun before other tasks run. The server then works on these while we read
/// the next, and a flood from one host holds up no other.
const TURN: usize = 16;

/// What the host is waiting for, as a checkpoint hands it to the next daemon.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Pending {
    /// The ids of requests that were begun.
    begun: Vec<Json>,
    /// Requests that came during a drain, and were not begun.
    deferred: Vec<Json>,
}

struct Pump {
    bridge: Arc<Bridge>,
    /// `None` once it has ended.
    input: Option<BoxStream<'static, Option<Bytes>>>,
    framer: Framer,
    /// The start of an oversized message that is being skipped.
    skipping: Bytes,
    received: u64,
    confirmed: u64,
    doubtful: u64,
    running: FuturesUnordered<Abortable<BoxFuture<'static, ()>>>,
    deferred: Vec<Json>,
    /// `None` once the daemon is draining.
    draining: Option<BoxFuture<'static, ()>>,
    ended: bool,
}

pub fn run(
    bridge: Arc<Bridge>,
    resumption: Resumption,
    input: BoxStream<'static, Option<Bytes>>,
) -> impl Stream<Item = Output> {
    let work = bridge.session.core().work.clone();
    let mut pump = Pump {
        bridge,
        input: Some(input),
        framer: Framer::new(MAX_MCP_MESSAGE),
        skipping: Bytes::new(),
        received: 0,
        confirmed: 0,
        doubtful: resumption.doubtful,
        running: FuturesUnordered::new(),
        deferred: Vec::new(),
        draining: Some(async move { work.draining().await }.boxed()),
        ended: false,
    };
    pump.resume(&resumption);
    stream::poll_fn(move |context| pump.poll(context))
}

impl Pump {
    fn resume(&mut self, resumption: &Resumption) {
        if let Ok(host) = serde_json::from_slice(&resumption.state) {
            *self.bridge.host.lock() = host;
            self.bridge.apply_host();
            // The last answer may not have been saved.
            self.ask_for_roots();
            self.bridge.in_background(self.bridge.clone().subscribe_again());
        }
        self.bridge.in_background(self.bridge.clone().follow_changes());
        let pending: Pending = serde_json::from_slice(&resumption.pending).unwrap_or_default();
        pending.begun.iter().for_each(|id| self.cut_off(id));
        let certainty =
            if resumption.pending_is_doubtful { Certainty::Doubtful } else { Certainty::Fresh };
        pending
            .deferred
            .into_iter()
            .for_each(|request| self.accept(request.into_bytes(), certainty));
    }

    fn ask_for_roots(&self) {
        let host = self.bridge.host.lock();
        if host.initialized && host.has_roots() {
            self.bridge.settled.send_replace(false);
            self.bridge.in_background(self.bridge.clone().fetch_roots());
        }
    }

    fn cut_off(&self, id: &Json) {
        let message = "the Clarvis daemon stopped during this request (outcome unknown); check \
                       whether it took effect before you repeat it";
        self.refuse(id, wire::INTERNAL_ERROR, message);
    }

    fn refuse(&self, id: &Json, code: i64, message: &str) {
        self.bridge.outbox.send_error(id, &wire::error(code, message));
    }

    fn consumed(&self) -> u64 {
        self.received.saturating_sub(self.framer.held().len() as u64)
    }

    fn feed(&mut self, data: &[u8]) {
        self.received += data.len() as u64;
        self.framer.input().extend_from_slice(data);
    }

    /// Begins up to [`TURN`] messages. True when there may be more.
    fn take_turn(&mut self) -> bool {
        for _ in 0..TURN {
            let Some(frame) = self.framer.next_frame() else { return false };
            let certainty = if self.consumed() <= self.doubtful {
                Certainty::Doubtful
            } else {
                Certainty::Fresh
            };
            match frame {
                Frame::Line(line) => match wire::batch(&line) {
                    Some(messages) => {
                        messages.into_iter().for_each(|message| self.accept(message, certainty))
                    }
                    None => self.accept(line, certainty),
                },
                Frame::TooLong(head) => self.skipping = Bytes::copy_from_slice(&head[..256]),
                Frame::Skipped(tail) => {
                    let id =
                        member_of_fragments("id", &self.skipping, &tail).unwrap_or(Json::of(&()));
                    self.refuse(
                        &id,
                        wire::INVALID_REQUEST,
                        "the message is over the limit of 64 MiB",
                    );
                }
            }
        }
        true
    }

    fn accept(&mut self, text: Bytes, certainty: Certainty) {
        match Message::parse(&text) {
            Some(Message::Request { id, method, .. })
                if certainty == Certainty::Doubtful && method == "tools/call" =>
            {
                self.cut_off(&id)
            }
            Some(Message::Request { id, method, params }) => self.begin(id, method, params, text),
            Some(Message::Notification { method, params }) => self.notified(&method, &params),
            Some(Message::Response { id, outcome }) => {
                self.bridge.exchanges.answered(&id, outcome.ok().map(|reply| reply.json));
            }
            Some(Message::ErrorWithoutId(_)) => {}
            None if text.trim_ascii().is_empty() => {}
            None => match Members::scan(&text) {
                Some(mut members) if members.get("error").is_none() => {
                    let id = members.take("id").unwrap_or(Json::of(&()));
                    self.refuse(&id, wire::INVALID_REQUEST, "this is not a JSON-RPC 2.0 message");
                }
                // An error is never answered, or two peers could go on for ever.
                Some(_) => {}
                None => self.refuse(&Json::of(&()), wire::PARSE_ERROR, "this is not a JSON object"),
            },
        }
    }

    fn notified(&mut self, method: &str, params: &Members) {
        match method {
            "notifications/cancelled" => {
                let Some(id) = params.get("requestId") else { return };
                if let Some(exchange) = self.bridge.exchanges.open.lock().remove(id) {
                    exchange.abort.abort();
                }
                self.deferred.retain(|request| request.get("id").as_ref() != Some(id));
                if let Some(uris) = self.bridge.stop_listening(id) {
                    self.bridge.in_background(self.bridge.clone().release(uris));
                }
            }
            "notifications/initialized" | "notifications/roots/list_changed" => {
                self.ask_for_roots()
            }
            _ => {}
        }
    }

    fn begin(&mut self, id: Json, method: String, mut params: Members, text: Bytes) {
        let mut meta = params.take("_meta").and_then(|meta| meta.members()).unwrap_or_default();
        let ticket = Ticket { id, progress_token: meta.take("progressToken") };
        let era = match self.bridge.era_of(&method, &params, &mut meta) {
            Ok(era) => era,
            Err(error) => return self.bridge.outbox.send_error(&ticket.id, &error),
        };
        if era == Era::Stateless && params.get("requestState").is_some() {
            let id = ticket.id.clone();
            if !self.bridge.exchanges.resume(ticket, &params) {
                let message = "the call that this answer belongs to has ended (outcome unknown)";
                self.refuse(&id, wire::INVALID_PARAMS, message);
            }
            return;
        }
        if self.running.len() + self.deferred.len() >= MAX_IN_FLIGHT {
            let message = "the bridge is at its limit of 4,096 requests in flight";
            return self.refuse(&ticket.id, wire::INTERNAL_ERROR, message);
        }
        if self.bridge.exchanges.open.lock().contains_key(&ticket.id) {
            return self.refuse(
                &ticket.id,
                wire::INVALID_REQUEST,
                "a request with this id is in flight",
            );
        }
        let Ok(busy) = self.bridge.session.core().work.begin() else {
            return self.deferred.extend(Json::new(text).ok());
        };
        let (abort, registration) = AbortHandle::new_pair();
        let exchange = Exchange::open(&self.bridge, era, ticket, abort);
        let answering = async move {
            dispatch::answer(exchange, &method, params, meta).await;
            drop(busy);
        };
        self.running.push(Abortable::new(answering.boxed(), registration));
    }

    fn checkpoint(&mut self) -> Checkpoint {
        let begun: Vec<_> = self.bridge.exchanges.open.lock().keys().cloned().collect();
        let pending = if begun.is_empty() && self.deferred.is_empty() {
            Bytes::new()
        } else {
            let lists = [("begun", Json::array(&begun)), ("deferred", Json::array(&self.deferred))];
            lists
                .into_iter()
                .fold(Members::default(), |all, (name, list)| all.with(name, list))
                .to_json()
                .into_bytes()
        };
        self.confirmed = self.consumed();
        Checkpoint { consumed: self.confirmed, pending, last: self.ended }
    }

    /// Takes in what has arrived. False when the bridge process is gone.
    fn advance(&mut self, context: &mut Context<'_>) -> bool {
        if self.draining.as_mut().is_some_and(|draining| draining.poll_unpin(context).is_ready()) {
            self.draining = None;
        }
        loop {
            if self.take_turn() {
                context.waker().wake_by_ref();
                break;
            }
            let polled = self.input.as_mut().map(|input| input.poll_next_unpin(context));
            let Some(Poll::Ready(next)) = polled else { break };
            match next {
                Some(Some(data)) => self.feed(&data),
                Some(None) => return false,
                None => {
                    self.input = None;
                    if !self.framer.held().is_empty() {
                        self.feed(b"\n");
                    }
                }
            }
        }
        while let Poll::Ready(Some(_)) = self.running.poll_next_unpin(context) {}
        if self.input.is_none() {
            self.bridge.exchanges.hang_up();
        }
        true
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Output>> {
        if self.ended {
            return Poll::Ready(None);
        }
        // What is written from here on is seen below, and needs no wake-up.
        self.bridge.outbox.reader.take();
        if self.bridge.outbox.is_empty() && !self.advance(context) {
            return Poll::Ready(None);
        }
        self.bridge.outbox.reader.register(context.waker());
        let (data, activity) = self.bridge.outbox.take();
        let flushed = self.bridge.outbox.is_empty();
        self.ended =
            flushed && self.running.is_empty() && (self.input.is_none() || self.draining.is_none());
        let state = self.bridge.host.lock().save();
        let overdue = self.consumed().saturating_sub(self.confirmed) > UNCONFIRMED;
        if data.is_empty() && activity.is_empty() && state.is_empty() && !overdue && !self.ended {
            return Poll::Pending;
        }
        Poll::Ready(Some(Output {
            data,
            state,
            activity,
            checkpoint: flushed.then(|| self.checkpoint()),
        }))
    }
}

/// Whether an earlier daemon may have acted on a message.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Certainty {
    Fresh,
    Doubtful,
}

impl Drop for Pump {
    fn drop(&mut self) {
        // Calls are cancelled at their servers before the session's connections close.
        self.running.clear();
        self.bridge.exchanges.clear();
        self.bridge.closed.cancel();
    }
}
