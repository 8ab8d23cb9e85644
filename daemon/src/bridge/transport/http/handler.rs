//! What each HTTP method does.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming as RequestBody};

use super::response::{self, EVENTS, Refusal, Response};
use super::sessions::{self, InUse};
use super::{Endpoint, access, headers};
use crate::bridge::channel::Channel;
use crate::bridge::outbox::{MessageKind, Outbox, OutboxReader};
use crate::bridge::receive::{self, Incoming, Parsed};
use crate::json::Json;
use crate::mcp::wire::{self, Message};
use crate::tokens::Token;

const PATH: &str = "/mcp";
const BODY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Handler(pub Arc<Endpoint>);

impl hyper::service::Service<Request<RequestBody>> for Handler {
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    fn call(&self, request: Request<RequestBody>) -> Self::Future {
        let endpoint = self.0.clone();
        Box::pin(async move {
            Ok(route(&endpoint, request).await.unwrap_or_else(Refusal::into_response))
        })
    }
}

async fn route(
    endpoint: &Arc<Endpoint>,
    request: Request<RequestBody>,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let token = access::admit(endpoint, &head.headers).await?;
    if head.uri.path().trim_end_matches('/') != PATH {
        return Err(Refusal::new(StatusCode::NOT_FOUND, "the endpoint is at /mcp"));
    }
    match (head.method, session_id(&head.headers)) {
        (Method::POST, _) => post(endpoint, &head.headers, body, &token).await,
        (Method::GET, Some(id)) => listen(endpoint.sessions.get(id, &token)?),
        (Method::DELETE, Some(id)) => {
            endpoint.sessions.get(id, &token)?;
            endpoint.sessions.close(id);
            Ok(response::empty(StatusCode::OK))
        }
        _ => Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "without a session, use POST")),
    }
}

fn session_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(headers::SESSION).map(|id| id.to_str().unwrap_or_default())
}

/// The stream for what belongs to no request.
fn listen(mut session: InUse) -> Result<Response, Refusal> {
    let outbox = session.bridge.host.channel.outbox.clone();
    if outbox.has_reader() {
        return Err(Refusal::new(StatusCode::CONFLICT, "the session has such a stream already"));
    }
    session.is_stream = true;
    Ok(response::event_stream(OutboxReader::new(outbox, EVENTS), session))
}

async fn read_body(endpoint: &Endpoint, mut body: RequestBody) -> Result<Bytes, Refusal> {
    let too_long =
        || Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the message is over the limit of 64 MiB");
    if body.size_hint().lower() > MAX_MCP_MESSAGE as u64 {
        return Err(too_long());
    }
    let (mut text, mut reservations) = (Vec::new(), Vec::new());
    while let Some(frame) = body.frame().await {
        let frame =
            frame.map_err(|_| Refusal::new(StatusCode::BAD_REQUEST, "the body is cut off"))?;
        let Ok(data) = frame.into_data() else { continue };
        if text.len() + data.len() > MAX_MCP_MESSAGE {
            return Err(too_long());
        }
        text.extend_from_slice(&data);
        if !body.is_end_stream() {
            // One reservation for the whole text, in place of the last.
            reservations.clear();
            reservations.push(endpoint.bodies.try_reserve(text.len()).ok_or_else(|| {
                Refusal::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "too many large requests are arriving",
                )
            })?);
        }
    }
    Ok(text.into())
}

/// Which bridge a POST goes to.
enum Target {
    Session(InUse),
    /// With the id that the client is yet to learn.
    NewSession(String, InUse),
    Stateless(InUse),
}

async fn find_target(
    endpoint: &Arc<Endpoint>,
    headers: &HeaderMap,
    message: Option<&Message>,
    token: &Arc<Token>,
) -> Result<Target, Refusal> {
    if let Some(
        Message::Request { method, params, .. } | Message::Notification { method, params },
    ) = message
    {
        // The bridge checks this too, but the choice of a bridge already reads `_meta`.
        receive::check_metadata(method, params)
            .map_err(|error| Refusal::with_error(StatusCode::PAYLOAD_TOO_LARGE, error))?;
    }
    match (message, session_id(headers)) {
        (Some(Message::Request { method, params, .. }), _)
            if method == "initialize" && !headers::is_stateless(headers, params) =>
        {
            let (id, session) = Box::pin(sessions::open(endpoint, token)).await?;
            Ok(Target::NewSession(id, session))
        }
        (_, Some(id)) => {
            headers::check_session_version(headers)?;
            endpoint.sessions.get(id, token).map(Target::Session)
        }
        (Some(Message::Request { method, params, .. }), None)
            if headers::is_stateless(headers, params) =>
        {
            headers::check_stateless(headers, method, params)?;
            let session = sessions::stateless(endpoint, token).await?;
            if method == "tools/call" {
                Box::pin(headers::check_arguments(&session.bridge, headers, params)).await?;
            }
            Ok(Target::Stateless(session))
        }
        (Some(Message::Notification { params, .. }), None)
            if headers::is_stateless(headers, params) =>
        {
            sessions::stateless(endpoint, token).await.map(Target::Stateless)
        }
        _ => {
            let message = "send `initialize` first, and then the `Mcp-Session-Id` that it gives";
            Err(Refusal::new(StatusCode::BAD_REQUEST, message))
        }
    }
}

async fn post(
    endpoint: &Arc<Endpoint>,
    headers: &HeaderMap,
    body: RequestBody,
    token: &Arc<Token>,
) -> Result<Response, Refusal> {
    let media_type =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()?.split(';').next());
    if !media_type.is_some_and(|name| name.trim().eq_ignore_ascii_case("application/json")) {
        let message = "the `Content-Type` must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
    }
    let text = tokio::time::timeout(BODY_TIMEOUT, read_body(endpoint, body)).await;
    let text =
        text.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body took too long"))?;
    let parsed = receive::parse(text?).await;
    let message = match &parsed {
        Parsed::One(Incoming { message: None, text }) => {
            let refusal = receive::refusal_of_invalid(text);
            let status = StatusCode::BAD_REQUEST;
            return Ok(
                refusal.map_or(response::empty(status), |it| response::of_message(status, &it))
            );
        }
        Parsed::One(incoming) => incoming.message.as_ref(),
        Parsed::Batch(_) => None,
    };
    let id = match message {
        Some(Message::Request { id, .. }) => Some(id.clone()),
        _ => None,
    };
    let target = find_target(endpoint, headers, message, token).await;
    match target.map_err(|refusal| refusal.of_request(id.as_ref()))? {
        Target::Session(session) => deliver(session, parsed, false, id).await,
        Target::Stateless(session) => deliver(session, parsed, true, id).await,
        Target::NewSession(session_id, session) => {
            // The client of a handshake that fails or is given up will never close the session.
            let unused = scopeguard::guard((), |()| endpoint.sessions.close(&session_id));
            let (reader, held) = begin(session, parsed, false, id).await?.expect("it is a request");
            response::wait_for_first(&reader).await;
            let has_failed = matches!(reader.next_kind(), Some(MessageKind::Error(_)));
            let mut response = response::answer(reader, false, held);
            if !has_failed {
                scopeguard::ScopeGuard::into_inner(unused);
                let value = HeaderValue::try_from(&session_id).expect("an id is hexadecimal");
                response.headers_mut().insert(headers::SESSION, value);
            }
            Ok(response)
        }
    }
}

async fn deliver(
    session: InUse,
    parsed: Parsed,
    is_stateless: bool,
    id: Option<Json>,
) -> Result<Response, Refusal> {
    let Some((reader, held)) = begin(session, parsed, is_stateless, id).await? else {
        return Ok(response::empty(StatusCode::ACCEPTED));
    };
    response::wait_for_first(&reader).await;
    Ok(response::answer(reader, is_stateless, held))
}

/// A POST whose response has not been sent in full.
struct OpenPost {
    session: InUse,
    /// The id space and the id of a stateless request, which its client cancels by disconnecting.
    cancels: Option<(u64, Json)>,
}

impl Drop for OpenPost {
    fn drop(&mut self) {
        if let Some((id_space, id)) = &self.cancels {
            receive::cancel(&self.session.bridge, *id_space, id);
        }
    }
}

/// Gives the messages to the bridge. `None` when there is nothing to answer.
async fn begin(
    session: InUse,
    parsed: Parsed,
    is_stateless: bool,
    id: Option<Json>,
) -> Result<Option<(OutboxReader, OpenPost)>, Refusal> {
    let bridge = &session.bridge;
    bridge.refresh_settings().await;
    if bridge.host.closed.is_cancelled() {
        let ended = Refusal::new(StatusCode::NOT_FOUND, "the session has ended");
        return Err(ended.of_request(id.as_ref()));
    }
    let outbox = Outbox::new(bridge.host.output().clone());
    let reader = OutboxReader::new(outbox.clone(), EVENTS);
    let channel = if is_stateless { Channel::with_own_ids(outbox) } else { Channel::new(outbox) };
    let (mut expects_answer, mut is_draining) = (false, false);
    parsed.for_each(bridge, &channel, |incoming, channel| {
        expects_answer |= matches!(incoming.message, None | Some(Message::Request { .. }));
        // The daemon has one thread, so a drain refuses all requests of a batch or none.
        is_draining |= receive::accept(bridge, incoming, channel).is_err();
    });
    if is_draining {
        let error = wire::error(wire::INTERNAL_ERROR, "the Clarvis daemon is stopping; try again");
        return Err(
            Refusal::with_error(StatusCode::SERVICE_UNAVAILABLE, error).of_request(id.as_ref())
        );
    }
    let cancels = id.filter(|_| is_stateless).map(|id| (channel.id_space, id));
    Ok(expects_answer.then_some((reader, OpenPost { session, cancels })))
}
