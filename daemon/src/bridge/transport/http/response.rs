//! HTTP responses: refusals, and what a bridge has put in an outbox.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures::stream::{self, BoxStream, StreamExt};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use http::{HeaderValue, StatusCode};
use hyper::body::{Frame, SizeHint};
use tokio::time::timeout;

use crate::bridge::outbox::{Framing, HostMessage, MessageKind, OutboxReader};
use crate::json::Json;
use crate::mcp::wire;

/// A stream with nothing to say sends a comment this often. That keeps proxies and clients from
/// giving up on it, and shows us a client that has gone. Python's `httpx` gives up after 5 s.
const KEEP_ALIVE: Duration = Duration::from_secs(3);
const JSON: &str = "application/json";
const BARE: Framing = Framing { before: b"", after: b"" };
pub const EVENTS: Framing = Framing { before: b"event: message\ndata: ", after: b"\n\n" };

/// A body that is at hand, or one of which more is to come.
#[derive(Default)]
pub struct Body {
    first: Bytes,
    rest: Option<BoxStream<'static, Bytes>>,
}

impl Body {
    fn whole(bytes: Bytes) -> Self {
        Self { first: bytes, rest: None }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let chunk = if self.first.is_empty() {
            self.rest.as_mut().map_or(Poll::Ready(None), |rest| rest.poll_next_unpin(context))
        } else {
            Poll::Ready(Some(std::mem::take(&mut self.first)))
        };
        chunk.map(|chunk| chunk.map(|chunk| Ok(Frame::data(chunk))))
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.first.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}

pub type Response = http::Response<Body>;

fn new(status: StatusCode, media_type: &'static str, body: Body) -> Response {
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

/// A request that did not reach a bridge.
pub struct Refusal {
    status: StatusCode,
    /// The JSON-RPC `error` object.
    error: Json,
    id: Option<Json>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: &str) -> Self {
        Self::with_error(status, wire::error(wire::INVALID_REQUEST, message))
    }

    pub fn with_error(status: StatusCode, error: Json) -> Self {
        Self { status, error, id: None }
    }

    pub fn of_request(self, id: Option<&Json>) -> Self {
        Self { id: id.cloned(), ..self }
    }

    pub fn into_response(self) -> Response {
        let message = HostMessage::error(&self.id.unwrap_or(Json::of(&())), &self.error);
        let mut response = of_message(self.status, &message);
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, r#"Bearer realm="clarvis""#)),
            StatusCode::METHOD_NOT_ALLOWED => Some((ALLOW, "GET, POST, DELETE")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        let header = header.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(header);
        response
    }
}

pub fn of_message(status: StatusCode, message: &HostMessage) -> Response {
    let mut text = Vec::new();
    message.write(&mut text);
    new(status, JSON, Body::whole(text.into()))
}

/// Waits until the outbox has something, or is closed.
async fn readable(reader: &OutboxReader) {
    std::future::poll_fn(|context| {
        reader.register(context.waker());
        if reader.is_empty() && !reader.is_closed() { Poll::Pending } else { Poll::Ready(()) }
    })
    .await;
}

/// `held` lives until the body has been sent or its client has gone.
fn chunks(first: Bytes, reader: OutboxReader, held: impl Send + 'static) -> Body {
    let rest = stream::unfold((reader, held), |(mut reader, held)| async move {
        let chunk = match timeout(KEEP_ALIVE, readable(&reader)).await {
            Ok(()) => Some(reader.next_chunk()).filter(|chunk| !chunk.is_empty())?,
            Err(_) => Bytes::from_static(b": waiting\n\n"),
        };
        Some((chunk, (reader, held)))
    });
    Body { first, rest: Some(rest.boxed()) }
}

pub fn event_stream(mut reader: OutboxReader, held: impl Send + 'static) -> Response {
    // Some clients take a stream for open only at its first bytes.
    let first = Some(reader.next_chunk()).filter(|chunk| !chunk.is_empty());
    let body = chunks(first.unwrap_or(Bytes::from_static(b": open\n\n")), reader, held);
    let mut response = new(StatusCode::OK, "text/event-stream", body);
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}

/// The stateless revision gives some errors a status of their own.
fn stateless_status(kind: MessageKind) -> StatusCode {
    match kind {
        MessageKind::Error(wire::METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
        MessageKind::Error(
            wire::HEADER_MISMATCH | wire::MISSING_CAPABILITY | wire::UNSUPPORTED_VERSION,
        ) => StatusCode::BAD_REQUEST,
        _ => StatusCode::OK,
    }
}

/// Waits for the first message for a POST, or until its client should hear from us.
pub async fn wait_for_first(reader: &OutboxReader) {
    let _ = timeout(KEEP_ALIVE, readable(reader)).await;
}

/// The response to a POST that holds requests: JSON if their answer is the first message.
pub fn answer(mut reader: OutboxReader, is_stateless: bool, held: impl Send + 'static) -> Response {
    let Some(kind) = reader.next_kind().filter(|kind| *kind != MessageKind::Unprompted) else {
        return event_stream(reader, held);
    };
    reader.framing = BARE;
    let status = if is_stateless { stateless_status(kind) } else { StatusCode::OK };
    let first = reader.next_chunk();
    let body = match reader.is_empty() {
        true => Body::whole(first),
        false => chunks(first, reader, held),
    };
    new(status, JSON, body)
}
