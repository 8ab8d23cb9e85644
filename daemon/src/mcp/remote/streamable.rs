//! Streamable HTTP, in the stateless revision and in those with sessions.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use clarvis_proto::MAX_MCP_MESSAGE;
use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use parking_lot::Mutex;
use reqwest::Response;
use tokio::time::timeout;

use super::endpoint::{Endpoint, JSON, has_type};
use super::events::{self, Events, ResumePoint};
use super::failure::{cut_off, session_expired};
use super::listener::{self, Listener};
use super::mirror;
use super::refusal::{self, Refusal};
use super::sse::Sse;
use crate::error::{Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::transport::too_large;
use crate::mcp::transport::{Inbox, Medium, Outgoing, Transport};
use crate::mcp::wire;
use crate::net::{self, BodyError};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
const ACCEPTED: HeaderValue = HeaderValue::from_static("application/json, text/event-stream");

/// How long the GET that looks for a 2024-11-05 server may take to name its endpoint.
const FALLBACK_TIMEOUT: Duration = Duration::from_secs(10);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

/// A longer line at the start of a JSON body is taken for the reply.
const MAX_LEADING_LINE: usize = 64 << 10;

pub struct Streamable {
    endpoint: Arc<Endpoint>,
    inbox: Inbox,
    /// The revision that `initialize` agreed on. Unset in the stateless era.
    version: OnceLock<String>,
    session: Mutex<Option<HeaderValue>>,
    listener: Mutex<Option<Listener>>,
    /// Carries everything once the server has turned out to speak the 2024-11-05 transport.
    fallback: OnceLock<Sse>,
}

impl Streamable {
    pub fn new(endpoint: Arc<Endpoint>, inbox: Inbox) -> Self {
        Self {
            endpoint,
            inbox,
            version: OnceLock::new(),
            session: Mutex::default(),
            listener: Mutex::default(),
            fallback: OnceLock::new(),
        }
    }

    /// The headers that say which revision and session a request belongs to.
    fn session_headers(&self, version: Option<&str>) -> HeaderMap {
        let mut headers = HeaderMap::with_capacity(8);
        let Some(version) = version else { return headers };
        headers.extend(HeaderValue::try_from(version).map(|version| (VERSION, version)));
        if version != wire::STATELESS {
            headers.extend(self.session.lock().clone().map(|session| (SESSION, session)));
        }
        headers
    }

    async fn post(&self, message: &Outgoing<'_>) -> Result<()> {
        let mut headers = self.session_headers(message.version);
        let in_session = headers.contains_key(SESSION);
        headers.insert(ACCEPT, ACCEPTED);
        headers.insert(CONTENT_TYPE, JSON);
        if message.version == Some(wire::STATELESS) {
            mirror::add_headers(message, &mut headers)?;
        } else if message.method == Some("tools/call") {
            let opened = self.listener.lock().as_ref().map(Listener::opened);
            futures::future::OptionFuture::from(opened).await;
        }
        let endpoint = &self.endpoint;
        let post = || endpoint.post(&endpoint.url, &headers, message);
        // The first messages may meet a pooled connection that the server is just closing. They are
        // safe to repeat, and nobody else would.
        let is_handshake = matches!(
            message.method,
            Some("server/discover" | "initialize" | "notifications/initialized")
        );
        let response = match post().await {
            Err(error) if is_handshake && error.kind == Kind::OutcomeUnknown => post().await,
            outcome => outcome,
        }?;

        let initializing = message.method == Some("initialize");
        if !response.status().is_success() {
            let refusal = Refusal::read(endpoint, response).await;
            if in_session && refusal.ends_session(endpoint, &endpoint.url, &headers, message).await
            {
                return Err(session_expired());
            }
            if initializing && refusal.suggests_sse() && self.fall_back().await? {
                return self.send(message.clone()).await;
            }
            return refusal.report(endpoint, &self.inbox, message.id).await;
        }
        if initializing {
            *self.session.lock() = response.headers().get(SESSION).cloned();
        }
        self.listener.lock().iter().for_each(Listener::server_is_alive);
        match message.id {
            None => Ok(()),
            Some(id) if events::is_stream(&response) => {
                self.read_stream(id, message.version, Events::new(response)).await
            }
            Some(id) => self.read_body(id, response).await,
        }
    }

    /// Whether the URL is that of a 2024-11-05 server. Only the need for a login is an error.
    async fn fall_back(&self) -> Result<bool> {
        let opening = Sse::open(self.endpoint.clone(), self.inbox.clone());
        match timeout(FALLBACK_TIMEOUT, opening).await {
            Ok(Ok(sse)) => Ok(self.fallback.set(sse).is_ok()),
            Ok(Err(error)) if error.kind == Kind::NeedsLogin => Err(error),
            Ok(Err(error)) => {
                self.inbox.log(&format!("it is no SSE server either: {}", error.message));
                Ok(false)
            }
            Err(_) => Ok(false),
        }
    }

    async fn read_body(&self, id: u64, mut response: Response) -> Result<()> {
        let no_reply = |what: String| {
            Kind::Failed
                .error(format!("{} answered {what}, and no MCP reply", self.endpoint.shown))
                .hint("check that `url` is the server's MCP endpoint")
        };
        if has_type(&response, "text/html") {
            return Err(no_reply("with a web page".into()));
        }
        let status = response.status();
        let start = self.deliver_leading_lines(&mut response).await?;
        let body =
            net::read_rest_of_body(start, response, MAX_MCP_MESSAGE).await.map_err(|error| {
                match error {
                    BodyError::TooLarge => too_large(),
                    BodyError::Broken(error) => cut_off(net::reason(&error)),
                }
            })?;
        self.inbox.deliver(body.clone()).await;
        if self.inbox.awaits(id) {
            let error =
                refusal::rpc_error(&body).ok_or_else(|| no_reply(format!("HTTP {status}")))?;
            refusal::deliver_error(&self.inbox, id, &error).await;
        }
        Ok(())
    }

    /// Some servers stream notifications as lines of a JSON body, which they hold open until the
    /// reply. Delivers those as they come, and returns what has been read after them.
    async fn deliver_leading_lines(&self, response: &mut Response) -> Result<BytesMut> {
        let (mut unread, mut searched) = (BytesMut::new(), 0);
        let is_streamed = response.content_length().is_none();
        while is_streamed && searched < MAX_LEADING_LINE {
            let Some(offset) = memchr::memchr(b'\n', &unread[searched..]) else {
                searched = unread.len();
                let chunk = response.chunk().await.map_err(|error| cut_off(net::reason(&error)))?;
                let Some(chunk) = chunk else { break };
                unread.extend_from_slice(&chunk);
                continue;
            };
            let length = searched + offset + 1;
            let line = Bytes::copy_from_slice(&unread[..length.min(MAX_LEADING_LINE)]);
            if Members::scan(&line).is_none_or(|members| members.get("method").is_none()) {
                break;
            }
            self.inbox.deliver(line).await;
            unread.advance(length);
            searched = 0;
        }
        Ok(unread)
    }

    async fn read_stream(&self, id: u64, version: Option<&str>, mut events: Events) -> Result<()> {
        let mut position = ResumePoint::default();
        while self.inbox.awaits(id) {
            let Err(error) = events.relay(&self.inbox, &mut position).await else { continue };
            if error.kind != Kind::OutcomeUnknown || version == Some(wire::STATELESS) {
                return Err(error);
            }
            // The reply to `initialize` may be resumed too, before any revision is agreed.
            let headers = self.session_headers(version.or(Some(wire::HANDSHAKE_VERSIONS[0])));
            events = listener::resume(&self.endpoint, &headers, &position).await.ok_or(error)?;
        }
        events.finish();
        Ok(())
    }
}

impl Transport for Streamable {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            match self.fallback.get() {
                Some(sse) => sse.send(message).await,
                None => self.post(&message).await,
            }
        })
    }

    fn initialized(&self, version: &str) {
        let _ = self.version.set(version.to_owned());
        if self.fallback.get().is_none() {
            let headers = self.session_headers(Some(version));
            let listener = Listener::start(self.endpoint.clone(), headers, self.inbox.clone());
            *self.listener.lock() = Some(listener);
        }
    }

    fn medium(&self) -> Medium {
        Medium::Http
    }

    fn objection(&self, tool: &Json) -> Option<String> {
        self.version.get().is_none().then(|| mirror::parameters(tool).err())?
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            if let Some(sse) = self.fallback.get() {
                return sse.close().await;
            }
            self.listener.lock().take();
            let mut headers = self.session_headers(self.version.get().map(String::as_str));
            let Some(session) = self.session.lock().take() else { return };
            headers.insert(SESSION, session);
            // A server that refuses or misses this lets the session expire.
            let delete = self.endpoint.request(Method::DELETE, &headers);
            let _ = timeout(CLOSE_TIMEOUT, delete).await;
        })
    }
}
