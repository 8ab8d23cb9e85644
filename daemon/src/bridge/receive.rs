//! Takes the host's messages from a transport, and starts work on each request.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use bytes::Bytes;
use futures::FutureExt;

use super::channel::Channel;
use super::exchange::{Address, Exchange, STATE_PREFIX};
use super::outbox::HostMessage;
use super::request::HostRequest;
use super::{Bridge, budget, dispatch, greeting, relay, roots, subscriptions};
use crate::json::{Json, Members};
use crate::mcp::framing::member_of_fragments;
use crate::mcp::wire::{self, Message};

const MAX_IN_FLIGHT: usize = 4096;
/// A longer text that is no message is not read a second time to find its id.
const MAX_RESCANNED: usize = 64 << 10;

/// Bounds the parts of a request that the bridge reads itself, on the daemon's thread.
pub const MAX_METADATA: usize = 1 << 20;
const MAX_PARAMETERS: usize = 1024;

/// One message as it arrived.
pub struct Incoming {
    pub text: Bytes,
    /// `None` when the text is not a JSON-RPC message.
    pub message: Option<Message>,
}

/// What one line or one HTTP body holds.
pub enum Parsed {
    One(Incoming),
    Batch(Vec<Incoming>),
}

/// The daemon is stopping, and has not begun the request.
pub struct Draining;

pub async fn parse(text: Bytes) -> Parsed {
    let read = async |text: Bytes| Incoming { message: Message::read(&text).await, text };
    let Some(texts) = wire::read_batch(&text).await else { return Parsed::One(read(text).await) };
    let mut messages = Vec::new();
    for text in texts {
        messages.push(read(text).await);
        tokio::task::coop::consume_budget().await;
    }
    Parsed::Batch(messages)
}

impl Parsed {
    /// Calls `take` with each message, and with the channel for its answer.
    pub fn for_each(
        self,
        bridge: &Bridge,
        channel: &Arc<Channel>,
        mut take: impl FnMut(Incoming, &Arc<Channel>),
    ) {
        match self {
            Self::One(incoming) => take(incoming, channel),
            Self::Batch(messages) => {
                let channel = channel.for_batch(bridge.exchanges.budget.clone());
                messages.into_iter().for_each(|incoming| take(incoming, &channel));
            }
        }
    }
}

/// Acts on one message. It never waits, so messages take effect in their order.
pub fn accept(
    bridge: &Arc<Bridge>,
    Incoming { text, message }: Incoming,
    channel: &Arc<Channel>,
) -> Result<(), Draining> {
    match message {
        Some(Message::Request { id, method, params }) => {
            return begin(bridge, id, method, params, text.len(), channel);
        }
        Some(Message::Notification { method, params }) => notified(bridge, method, params, channel),
        Some(Message::Response { id, outcome }) => {
            bridge.host.answered(&id, outcome.map(|reply| reply.json));
        }
        // An error is never answered, or two peers could go on for ever.
        Some(Message::ErrorWithoutId(_)) => {}
        None if text.trim_ascii().is_empty() => {}
        None => {
            if let Some(response) = refusal_of_invalid(&text) {
                channel.respond(&Json::of(&()), response);
            }
        }
    }
    Ok(())
}

/// The response to a text that is not a JSON-RPC message. `None` when it looks like an error.
pub fn refusal_of_invalid(text: &Bytes) -> Option<HostMessage> {
    let (id, code) = if text.len() > MAX_RESCANNED {
        (member_of_fragments("id", text, &text[text.len() - 128..]), wire::INVALID_REQUEST)
    } else {
        match Members::scan(text) {
            Some(members) if members.get("error").is_some() => return None,
            Some(mut members) => (members.take("id"), wire::INVALID_REQUEST),
            None if Json::new(text.clone()).is_ok() => (None, wire::INVALID_REQUEST),
            None => (None, wire::PARSE_ERROR),
        }
    };
    let error = wire::error(code, "this is not a JSON-RPC 2.0 message");
    Some(HostMessage::error(&id.unwrap_or(Json::of(&())), &error))
}

/// The `error` object for a request whose `_meta` or `initialize` parameters are too long, or that
/// has too many parameters.
pub fn check_metadata(method: &str, params: &Members) -> Result<(), Json> {
    let (what, bytes) = match method {
        "initialize" => ("`initialize`", params.written_length()),
        _ => ("`_meta`", params.get("_meta").map_or(0, |meta| meta.as_bytes().len())),
    };
    let message = if bytes > MAX_METADATA {
        format!("{what} is over the limit of {} MiB", MAX_METADATA >> 20)
    } else if params.iter().nth(MAX_PARAMETERS).is_some() {
        format!("`params` is over the limit of {MAX_PARAMETERS} members")
    } else {
        return Ok(());
    };
    Err(wire::error(wire::INVALID_PARAMS, &message))
}

/// Cancels a request or a `subscriptions/listen`, if it is still open.
pub fn cancel(bridge: &Arc<Bridge>, id_space: u64, id: &Json) {
    bridge.exchanges.cancel(id_space, id);
    subscriptions::stop_listening(bridge, id_space, id);
}

fn notified(bridge: &Arc<Bridge>, method: String, params: Members, channel: &Channel) {
    match &*method {
        "notifications/cancelled" => {
            params.get("requestId").inspect(|id| cancel(bridge, channel.id_space, id));
        }
        "notifications/initialized" => {
            roots::fetch(bridge);
            greeting::start_servers(bridge);
        }
        "notifications/roots/list_changed" => roots::fetch(bridge),
        _ => relay::notification(bridge, method, params),
    }
}

fn begin(
    bridge: &Arc<Bridge>,
    id: Json,
    method: String,
    mut params: Members,
    bytes: usize,
    channel: &Arc<Channel>,
) -> Result<(), Draining> {
    let exchanges = &bridge.exchanges;
    if let Err(error) = check_metadata(&method, &params) {
        channel.respond(&id, HostMessage::error(&id, &error));
        return Ok(());
    }
    let mut meta = params.take("_meta").and_then(|meta| meta.members()).unwrap_or_default();
    let progress_token = meta.take("progressToken");
    let address = Address { id: id.clone(), progress_token, channel: channel.clone() };
    let refuse = |code, message: &str| {
        channel.refuse(&id, code, message);
        Ok(())
    };
    let stateless = match greeting::record_host_info(bridge, &method, &params, &mut meta) {
        Ok(stateless) => stateless,
        Err(error) => {
            channel.respond(&id, HostMessage::error(&id, &error));
            return Ok(());
        }
    };
    if exchanges.is_open(&address) {
        return refuse(wire::INVALID_REQUEST, "a request with this id is in flight");
    }
    bridge.host.note_request();
    if let Some(state) = params.text("requestState").filter(|_| stateless.is_some())
        && state.starts_with(STATE_PREFIX)
    {
        if exchanges.resume(&address, &state, &params) {
            return Ok(());
        }
        return refuse(wire::INVALID_PARAMS, relay::UNKNOWN_STATE);
    }
    if exchanges.running.len() >= MAX_IN_FLIGHT {
        return refuse(
            wire::INTERNAL_ERROR,
            "the bridge is at its limit of 4,096 requests in flight",
        );
    }
    let Some(reservation) = exchanges.budget.try_reserve(bytes) else {
        let message = format!(
            "this request was not sent: those in flight are at their limit of {}; try again when \
             they have finished",
            budget::limits()
        );
        return refuse(wire::INTERNAL_ERROR, &message);
    };
    let work = bridge.session.core().work.begin().map_err(|_| Draining)?;
    let exchange = Exchange::open(bridge, stateless, address);
    let request = HostRequest { exchange: exchange.clone(), method, params, meta };
    // A stream that is ending waits for its last request, also if that one is cancelled.
    let finished = scopeguard::guard(bridge.host.channel.outbox.clone(), |outbox| outbox.wake());
    let answering = async move {
        let _held = (reservation, work, finished);
        let exchange = request.exchange.clone();
        if AssertUnwindSafe(dispatch::answer(request)).catch_unwind().await.is_err()
            && let Some(Address { id, channel, .. }) = exchange.close().await
        {
            let message =
                "Clarvis failed on this request (outcome unknown); see `clarvis daemon logs`";
            channel.refuse(&id, wire::INTERNAL_ERROR, message);
        }
    };
    let _ = exchange.task.set(exchanges.running.spawn(Box::pin(answering)).abort_handle());
    Ok(())
}
