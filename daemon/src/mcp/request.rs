//! The sending half of a connection: one request, its timeout and its cancellation.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use clarvis_proto::MAX_MCP_MESSAGE;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::peer::Peer;
use super::transport::{Medium, Outgoing, Transport};
use super::wire::{self, Reply};
use crate::error::{Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::{Json, Members};

/// However much progress it reports, a request ends after this long or its timeout, if longer.
const LONGEST_REQUEST: Duration = Duration::from_secs(3600);

/// One MCP request. Dropping its future cancels it at the server.
#[derive(Clone)]
pub struct Request {
    pub method: Cow<'static, str>,
    pub params: Members,
    /// The caller's own `_meta`, which passes through.
    pub meta: Members,
    /// Counted from the last progress report. `None` waits for as long as the connection lasts.
    pub timeout: Option<Duration>,
    /// Who receives progress and questions.
    pub frontend: Option<FrontendHandle>,
}

impl Request {
    pub fn new(method: &'static str, params: Members) -> Self {
        Self {
            method: method.into(),
            params,
            meta: Members::default(),
            timeout: None,
            frontend: None,
        }
    }

    pub fn within(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// A tool call may be a write. Everything else can be sent twice.
    pub fn is_repeatable(&self) -> bool {
        self.method != "tools/call"
    }
}

/// A transport and the peer that receives from it.
pub(super) struct Line {
    pub peer: Arc<Peer>,
    pub transport: Arc<dyn Transport>,
    /// Cancellation notices that are still being sent.
    pub farewells: TaskTracker,
    /// What a request of the stateless era carries in `_meta`.
    stateless_meta: Members,
}

/// Cancels a request that is dropped before its reply.
struct Abandon<'a> {
    line: &'a Line,
    id: u64,
    notice: bool,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        if self.line.peer.forget(self.id) && self.notice {
            let peer = self.line.peer.clone();
            let params = Members::default().with("requestId", Json::of(&self.id)).to_json();
            let notice = async move { peer.notify("notifications/cancelled", &params).await };
            self.line.farewells.spawn(tokio::time::timeout(Duration::from_secs(30), notice));
        }
    }
}

impl Line {
    pub fn new(peer: Arc<Peer>, transport: Arc<dyn Transport>) -> Self {
        let _ = peer.transport.set(Arc::downgrade(&transport));
        let stateless_meta = Members::default()
            .with(wire::META_VERSION, Json::of(wire::STATELESS))
            .with(wire::META_CLIENT, wire::implementation())
            .with(wire::META_CAPABILITIES, peer.setup.offer.capabilities());
        Self { peer, transport, farewells: TaskTracker::new(), stateless_meta }
    }

    pub fn is_stateless(&self) -> bool {
        self.peer.version.get().is_some_and(|version| version == wire::STATELESS)
    }

    /// Sends a request in the agreed revision, and waits for its reply.
    pub async fn ask(&self, request: &Request, tool: Option<&Json>) -> Result<Reply> {
        self.ask_in(self.peer.version.get().map(String::as_str), request, tool).await
    }

    pub async fn ask_in(
        &self,
        version: Option<&str>,
        request: &Request,
        tool: Option<&Json>,
    ) -> Result<Reply> {
        let stateless = version == Some(wire::STATELESS);
        let (id, reply) = self.peer.expect(request.frontend.clone())?;
        let mut abandon = Abandon { line: self, id, notice: false };
        let raw_id = Json::of(&id);

        let mut meta = request.meta.clone();
        if request.frontend.is_some() {
            meta.set("progressToken", raw_id.clone());
        }
        if stateless {
            meta.append(&self.stateless_meta);
        }
        let body = wire::request(&raw_id, &request.method, &request.params, &meta);
        if body.len() > MAX_MCP_MESSAGE {
            let message = format!("the request is over the limit of {} MiB", MAX_MCP_MESSAGE >> 20);
            return Err(Kind::InvalidArgument.error(message).hint("send less at a time"));
        }

        let name = request.params.text("name").or_else(|| request.params.text("uri"));
        let sending = self.transport.send(Outgoing {
            body,
            id: Some(id),
            method: Some(&request.method),
            version,
            name: name.as_deref(),
            tool: tool.zip(request.params.get("arguments")),
        });
        // A handshake is never cancelled: the specification forbids it for `initialize`.
        abandon.notice = self.peer.version.get().is_some()
            && !(stateless && self.transport.medium() == Medium::Http);
        let failed = async {
            match sending.await {
                Ok(()) => std::future::pending().await,
                Err(error) => error,
            }
        };
        tokio::select! {
            biased;
            reply = reply => reply.unwrap_or_else(|_| Err(Kind::OutcomeUnknown.error("the connection closed"))),
            error = failed => {
                abandon.notice &= error.kind == Kind::OutcomeUnknown;
                Err(error)
            }
            message = self.time_out(id, request.timeout) => Err(Kind::TimedOut.error(message)),
        }
    }

    /// Ends when the request has run out of time, with the reason.
    async fn time_out(&self, id: u64, timeout: Option<Duration>) -> String {
        let Some(timeout) = timeout else { return std::future::pending().await };
        let began = Instant::now();
        let longest = LONGEST_REQUEST.max(timeout);
        let mut wait = timeout;
        loop {
            tokio::time::sleep(wait).await;
            let silent = self.peer.last_sign(id).elapsed();
            if silent >= timeout {
                return format!(
                    "it timed out, with no reply or progress in {} s",
                    timeout.as_secs_f64()
                );
            }
            if began.elapsed() >= longest {
                return format!("it timed out, still running after {} s", longest.as_secs());
            }
            wait = (timeout - silent).min(longest.saturating_sub(began.elapsed()));
        }
    }
}
