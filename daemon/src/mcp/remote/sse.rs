//! The HTTP+SSE transport of revision 2024-11-05: one event stream in, and a POST for each message
//! out.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};
use url::Url;

use super::endpoint::{Endpoint, JSON};
use super::events::ResumePoint;
use super::failure::session_expired;
use super::listener;
use super::refusal::Refusal;
use crate::error::{Cause, Error, Kind, Result};
use crate::mcp::transport::{Inbox, Medium, Outgoing, Transport};
use crate::mcp::wire;
use crate::net;

/// How long a dropped stream waits for the POSTs under way, whose refusal proves they did not run.
const PENDING_POSTS_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Sse {
    endpoint: Arc<Endpoint>,
    inbox: Inbox,
    /// Where messages go. It names the session.
    messages: Url,
    /// The POSTs under way. It is closed when the stream has ended.
    posts: TaskTracker,
    reader: AbortOnDropHandle<()>,
}

impl Sse {
    /// Opens the stream, and waits for it to say where messages go.
    pub async fn open(endpoint: Arc<Endpoint>, inbox: Inbox) -> Result<Self> {
        let wrong_type = |error: Error| match error.cause() {
            Some(Cause::Rejected(400 | 404..=406)) => {
                error.hint("check `url`; a server of streamable HTTP needs \"type\": \"http\"")
            }
            _ => error,
        };
        let mut position = ResumePoint::default();
        let (base, mut events) =
            listener::open(&endpoint, HeaderMap::new(), &position).await.map_err(wrong_type)?;
        let messages = loop {
            let event = events.next().await.map_err(|error| Error {
                kind: Kind::Unreachable,
                ..error.context("it named no endpoint for messages")
            })?;
            if let (Some("endpoint"), Some(reference)) = (event.event.as_deref(), &event.data) {
                break endpoint.resolve(&base, reference)?;
            }
        };
        let posts = TaskTracker::new();
        let (receiver, pending_posts) = (inbox.clone(), posts.clone());
        // The session lives and dies with this stream, so there is nothing to resume.
        let reader = tokio::spawn(async move {
            loop {
                if let Err(error) = events.relay(&receiver, &mut position).await {
                    pending_posts.close();
                    let _ = tokio::time::timeout(PENDING_POSTS_TIMEOUT, pending_posts.wait()).await;
                    return receiver.lost(error);
                }
            }
        });
        Ok(Self { endpoint, inbox, messages, posts, reader: AbortOnDropHandle::new(reader) })
    }
}

impl Transport for Sse {
    fn send<'a>(&'a self, message: Outgoing<'a>) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            // Some of these servers drop the session when its first request is not `initialize`.
            if message.version == Some(wire::STATELESS) {
                let error = Kind::Failed.error("the stateless revision has no SSE transport");
                return Err(error.caused_by(Cause::Rejected(400)));
            }
            if self.posts.is_closed() {
                return Err(session_expired());
            }
            let _under_way = self.posts.token();
            let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, JSON)]);
            if let Some(Ok(version)) = message.version.map(HeaderValue::try_from) {
                headers.insert("mcp-protocol-version", version);
            }
            let response = self.endpoint.post(&self.messages, &headers, &message).await?;
            if response.status().is_success() {
                // The body is a word such as "Accepted". Reading it frees the connection for reuse.
                let _ = net::read_body(response, 1024).await;
                return Ok(());
            }
            let refusal = Refusal::read(&self.endpoint, response).await;
            if message.version.is_some()
                && refusal.ends_session(&self.endpoint, &self.messages, &headers, &message).await
            {
                return Err(session_expired());
            }
            refusal.report(&self.endpoint, &self.inbox, message.id).await
        })
    }

    fn medium(&self) -> Medium {
        Medium::Stream
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.reader.abort();
        })
    }
}
