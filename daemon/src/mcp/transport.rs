//! What a connection needs from whatever carries its messages.

use std::sync::Arc;

use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::BoxFuture;

use crate::error::{Error, Kind, Result};
use crate::json::Json;

/// One JSON-RPC message for the server, with the parts that HTTP mirrors into headers.
#[derive(Clone, Default)]
pub struct Outgoing<'a> {
    /// The whole message, without a line ending. It may have newlines between tokens.
    pub body: Bytes,
    /// Set for a request.
    pub id: Option<u64>,
    /// Unset for a response.
    pub method: Option<&'a str>,
    /// The protocol revision in use. Unset for `initialize`.
    pub version: Option<&'a str>,
    /// `params.name` or `params.uri` of a call, a prompt or a read.
    pub name: Option<&'a str>,
    /// For `tools/call`: the tool's descriptor and the arguments.
    pub tool: Option<(&'a Json, &'a Json)>,
}

/// What carries the messages, as far as the protocol's rules depend on it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Medium {
    /// A failed request means that the server is gone.
    Pipe,
    /// SSE or a WebSocket: all replies share one stream.
    Stream,
    /// Each request has a response of its own. In the stateless era, closing that cancels it.
    Http,
}

pub trait Transport: Send + Sync {
    /// Hands over one message. Whatever comes back goes to the [`Inbox`].
    ///
    /// Where a request has a response stream of its own, the future reads that stream and dropping
    /// it closes the stream. It is dropped as soon as the reply has been delivered.
    ///
    /// An error fails this request alone. Its kind is `Unreachable` only when the server provably
    /// did not run the request, and `OutcomeUnknown` when it may have.
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>>;

    /// Called once, when a handshake of the `initialize` era has finished.
    fn initialized(&self, _version: &str) {}

    fn medium(&self) -> Medium;

    /// Says why this transport cannot call a tool, which is then left out of the catalog.
    fn objection(&self, _tool: &Json) -> Option<String> {
        None
    }

    /// Ends the connection politely, in bounded time.
    fn close(&self) -> BoxFuture<'_, ()>;
}

/// Where a transport puts what the server sends.
pub trait Receiver: Send + Sync {
    /// Takes one message or batch. What is not JSON-RPC goes to the server's log.
    fn deliver(&self, message: Bytes) -> BoxFuture<'_, ()>;

    /// True while this request has had no reply.
    fn awaits(&self, id: u64) -> bool;

    /// True while somebody waits for resource updates, and so may never send a request.
    fn is_subscribed(&self) -> bool;

    /// Fails one request, whose reply could not be read.
    fn fail(&self, id: u64, error: Error);

    /// Adds a line to the server's log.
    fn log(&self, line: &str);

    /// Reports that the whole connection is lost. Requests in flight fail as "outcome unknown".
    fn lost(&self, reason: Error);
}

pub type Inbox = Arc<dyn Receiver>;

pub fn too_large() -> Error {
    Kind::LimitExceeded
        .error(format!("it sent a message over the limit of {} MiB", MAX_MCP_MESSAGE >> 20))
        .hint("ask the server for less at a time")
}
