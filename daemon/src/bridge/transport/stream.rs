//! Newline-delimited messages over a stream of bytes, which `clarvis mcp serve` copies from and to
//! its standard streams.
//!
//! That process outlives the daemon. Each checkpoint tells it which input it can forget, and gives
//! it what the next daemon needs to answer the requests that are still open.

use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, Stream, StreamExt};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::MAX_NOTICES;
use crate::bridge::budget::{self, Reservation};
use crate::bridge::channel::Channel;
use crate::bridge::outbox::{Framing, OutboxReader};
use crate::bridge::receive::{self, Incoming};
use crate::bridge::state::HostState;
use crate::bridge::{Bridge, OpenBridge, Options, greeting, roots, subscriptions};
use crate::error::Result;
use crate::frontend::Notice;
use crate::json::Json;
use crate::mcp::framing::{Frame, Framer, member_of_fragments};
use crate::mcp::is_repeatable;
use crate::mcp::wire::{self, Message};
use crate::session::Core;

/// The bridge process keeps input until a checkpoint covers it, so one is sent at least this often.
const MAX_UNCONFIRMED: u64 = 64 << 10;
/// How many messages are begun before other tasks run. The server then works on these while we read
/// the next, and a flood from one host holds up no other.
const MESSAGES_PER_TURN: usize = 16;
const LINES: Framing = Framing { before: b"", after: b"\n" };

/// What an earlier stream left behind. All empty for a first stream.
#[derive(Default)]
pub struct Resumption {
    pub state: Bytes,
    pub pending: Bytes,
    /// How many bytes at the start of the input the earlier stream may have acted on.
    pub doubtful: u64,
    pub pending_is_doubtful: bool,
}

pub struct Checkpoint {
    pub consumed: u64,
    pub pending: Bytes,
    pub last: bool,
}

pub struct Output {
    pub data: Bytes,
    pub state: Bytes,
    pub checkpoint: Option<Checkpoint>,
    pub notices: Vec<Notice>,
}

/// What the host is waiting for, as a checkpoint hands it to the next daemon.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Unanswered {
    /// The ids of requests that were begun.
    begun: Vec<Json>,
    /// Requests that came during a drain, and were not begun.
    deferred: Vec<Json>,
}

/// How far the input has been read.
#[derive(Default)]
struct InputPosition {
    /// The bytes of the messages that have been accepted.
    consumed: u64,
    deferred: Vec<(Json, Reservation)>,
    /// The earlier stream's pending requests have been taken over.
    resumed: bool,
    /// The bridge process is gone.
    broken: bool,
}

/// Serves one host. A `None` in the input means that the bridge process is gone.
pub async fn serve(
    core: &Arc<Core>,
    options: Options,
    resumption: Resumption,
    input: BoxStream<'static, Option<Bytes>>,
) -> Result<impl Stream<Item = Output> + use<>> {
    let (sender, notices) = mpsc::channel(MAX_NOTICES);
    let bridge = Bridge::open(core, options, sender).await?;
    restore(&bridge.0, &resumption.state);
    let position = Arc::<Mutex<InputPosition>>::default();
    let input_side = InputSide { bridge: bridge.0.clone(), position: position.clone() };
    let work = core.work.clone();
    let mut output_side = OutputSide {
        reader: OutboxReader::new(bridge.0.host.channel.outbox.clone(), LINES),
        input: AbortOnDropHandle::new(tokio::spawn(input_side.run(resumption, input))),
        bridge,
        position,
        notices,
        draining: Some(async move { work.draining().await }.boxed()),
        confirmed: 0,
        ended: false,
    };
    Ok(stream::poll_fn(move |context| output_side.poll(context)))
}

fn restore(bridge: &Arc<Bridge>, state: &[u8]) {
    let Ok(saved) = serde_json::from_slice::<HostState>(state) else { return };
    saved.called.iter().for_each(|server| bridge.session.note_earlier_use(server));
    bridge.host.update(|state| *state = saved);
    bridge.host.mark_greeted();
    bridge.update_session();
    // The last answer may not have been saved.
    roots::fetch(bridge);
    greeting::start_servers(bridge);
    bridge.spawn(subscriptions::renew(bridge.clone()));
}

fn refuse_as_cut_off(channel: &Channel, id: &Json) {
    let message = "the Clarvis daemon stopped during this request (outcome unknown); check whether \
                   it took effect before you repeat it";
    channel.refuse(id, wire::INTERNAL_ERROR, message);
}

struct InputSide {
    bridge: Arc<Bridge>,
    position: Arc<Mutex<InputPosition>>,
}

impl InputSide {
    async fn run(self, resumption: Resumption, mut input: BoxStream<'static, Option<Bytes>>) {
        let host = &self.bridge.host;
        let _wake = scopeguard::guard((), |()| {
            self.position.lock().broken = !host.input_ended.is_cancelled();
            host.channel.outbox.wake();
        });
        self.take_over(&resumption).await;
        let (mut framer, mut received) = (Framer::new(MAX_MCP_MESSAGE), 0);
        let (mut skipped_head, mut is_last) = (Bytes::new(), false);
        let mut _partial_line = None;
        while !is_last {
            // A host that writes and never reads must not fill the daemon with our refusals.
            host.output().at_most(budget::PER_HOST).await;
            let data = match input.next().await {
                Some(Some(data)) => data,
                Some(None) => return,
                None => {
                    is_last = true;
                    framer.end();
                    Bytes::new()
                }
            };
            self.bridge.refresh_settings().await;
            received += data.len() as u64;
            framer.input().extend_from_slice(&data);
            for count in 1.. {
                let Some(frame) = framer.next_frame() else { break };
                _partial_line = None;
                let consumed = received.saturating_sub(framer.held().len() as u64);
                match frame {
                    Frame::Line(line) => {
                        self.accept(receive::parse(line).await, consumed <= resumption.doubtful);
                    }
                    Frame::TooLong(head) => skipped_head = Bytes::copy_from_slice(&head[..256]),
                    Frame::Skipped(tail) => self.refuse_too_long(&skipped_head, &tail),
                }
                self.note_consumed(consumed);
                if count % MESSAGES_PER_TURN == 0 {
                    tokio::task::yield_now().await;
                }
            }
            let held = framer.held().len();
            self.note_consumed(received.saturating_sub(held as u64));
            _partial_line = (held > 0).then(|| self.bridge.exchanges.budget.reserve(held));
        }
        host.input_ended.cancel();
        self.bridge.exchanges.abort_parked();
    }

    fn note_consumed(&self, consumed: u64) {
        let earlier = std::mem::replace(&mut self.position.lock().consumed, consumed);
        if consumed / MAX_UNCONFIRMED != earlier / MAX_UNCONFIRMED {
            self.bridge.host.channel.outbox.wake();
        }
    }

    async fn take_over(&self, resumption: &Resumption) {
        let pending: Unanswered = serde_json::from_slice(&resumption.pending).unwrap_or_default();
        pending.begun.iter().for_each(|id| refuse_as_cut_off(&self.bridge.host.channel, id));
        for request in pending.deferred {
            self.accept(receive::parse(request.into_bytes()).await, resumption.pending_is_doubtful);
        }
        self.position.lock().resumed = true;
        self.bridge.host.channel.outbox.wake();
    }

    fn refuse_too_long(&self, head: &[u8], tail: &[u8]) {
        let id = member_of_fragments("id", head, tail).unwrap_or(Json::of(&()));
        let message = "the message is over the limit of 64 MiB";
        self.bridge.host.channel.refuse(&id, wire::INVALID_REQUEST, message);
    }

    /// `is_doubtful` when an earlier daemon may have acted on it.
    fn accept(&self, parsed: receive::Parsed, is_doubtful: bool) {
        parsed.for_each(&self.bridge, &self.bridge.host.channel, |incoming: Incoming, channel| {
            match &incoming.message {
                Some(Message::Request { id, method, .. })
                    if is_doubtful && !is_repeatable(method) =>
                {
                    return refuse_as_cut_off(channel, id);
                }
                Some(Message::Notification { method, params })
                    if method == "notifications/cancelled" =>
                {
                    let deferred = &mut self.position.lock().deferred;
                    deferred.retain(|(request, _)| {
                        request.get("id").as_ref() != params.get("requestId")
                    });
                }
                _ => {}
            }
            let text = incoming.text.clone();
            if receive::accept(&self.bridge, incoming, channel).is_err() {
                let reservation = self.bridge.exchanges.budget.reserve(text.len());
                self.position.lock().deferred.extend(Json::new(text).ok().zip(Some(reservation)));
            }
        });
    }
}

struct OutputSide {
    bridge: OpenBridge,
    reader: OutboxReader,
    input: AbortOnDropHandle<()>,
    position: Arc<Mutex<InputPosition>>,
    notices: mpsc::Receiver<Notice>,
    /// `None` once the daemon is draining.
    draining: Option<BoxFuture<'static, ()>>,
    /// The last checkpoint's `consumed`.
    confirmed: u64,
    ended: bool,
}

impl OutputSide {
    fn checkpoint(&mut self) -> Checkpoint {
        let (bridge, position) = (&self.bridge.0, self.position.lock());
        let mut begun = bridge.exchanges.open_ids();
        begun.extend(bridge.host.channel.withheld_ids());
        let deferred = position.deferred.iter().map(|(request, _)| request);
        let pending = if begun.is_empty() && position.deferred.is_empty() {
            Bytes::new()
        } else {
            let (begun, deferred) = (Json::array(&begun), Json::array(deferred));
            format!(r#"{{"begun":{},"deferred":{}}}"#, begun.as_str(), deferred.as_str()).into()
        };
        self.confirmed = position.consumed;
        Checkpoint { consumed: self.confirmed, pending, last: self.ended }
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Output>> {
        let InputPosition { consumed, resumed, broken, .. } = *self.position.lock();
        if self.ended || broken {
            return Poll::Ready(None);
        }
        self.reader.register(context.waker());
        if self.draining.as_mut().is_some_and(|draining| draining.poll_unpin(context).is_ready()) {
            self.draining = None;
        }
        let mut notices = Vec::new();
        let _ = self.notices.poll_recv_many(context, &mut notices, MAX_NOTICES);
        let (bridge, data) = (&self.bridge.0, self.reader.next_chunk());
        // A checkpoint holds once everything before it has been written.
        let is_flushed = resumed && self.reader.is_empty();
        self.ended = is_flushed
            && bridge.exchanges.running.is_empty()
            && (self.draining.is_none() || bridge.host.input_ended.is_cancelled());
        if self.ended {
            // Nothing after the last checkpoint may be acted on.
            self.input.abort();
        }
        let state = bridge.host.take_unsaved_state();
        let is_overdue = is_flushed && consumed - self.confirmed >= MAX_UNCONFIRMED;
        if data.is_empty() && notices.is_empty() && state.is_empty() && !is_overdue && !self.ended {
            return Poll::Pending;
        }
        let checkpoint = is_flushed.then(|| self.checkpoint());
        Poll::Ready(Some(Output { data, state, checkpoint, notices }))
    }
}
