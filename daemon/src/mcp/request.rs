//! The sending half of a connection: one request, its timeout and its cancellation.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use clarvis_proto::MAX_MCP_MESSAGE;
use tokio::time::Instant;
use tokio_util::task::TaskTracker;

use super::dispatcher::Dispatcher;
use super::trace::Direction;
use super::transport::{Medium, Outgoing, Transport};
use super::wire::{self, Reply};
use crate::error::{Cause, Error, Kind, Result};
use crate::frontend::{FrontendHandle, HostLink};
use crate::json::{Json, Members};

/// However much progress it reports, a request ends after this long or its timeout, if longer.
pub(super) const LONGEST_REQUEST: Duration = Duration::from_secs(3600);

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

    pub fn is_repeatable(&self) -> bool {
        is_repeatable(&self.method)
    }

    /// A `subscriptions/listen` stays open for as long as its notifications are wanted.
    pub(super) fn is_listener(&self) -> bool {
        self.method == "subscriptions/listen"
    }

    pub(super) fn host(&self) -> Option<&dyn HostLink> {
        self.frontend.as_ref()?.host()
    }
}

/// Whether a request may be sent twice. A tool call or an unknown method may be a write.
pub fn is_repeatable(method: &str) -> bool {
    matches!(
        method,
        "initialize"
            | "server/discover"
            | "ping"
            | "logging/setLevel"
            | "completion/complete"
            | "tools/list"
            | "prompts/list"
            | "prompts/get"
            | "resources/list"
            | "resources/templates/list"
            | "resources/read"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "subscriptions/listen"
            | "tasks/get"
            | "tasks/list"
            | "tasks/result"
    )
}

/// For the failure of a later step, when an earlier one did run: the request must not start over.
pub(super) fn as_outcome_unknown(error: Error) -> Error {
    let would_start_over = error.kind == Kind::Unreachable
        || matches!(error.cause(), Some(Cause::SessionExpired | Cause::Challenge(_)));
    if would_start_over {
        Error { kind: Kind::OutcomeUnknown, cause: None, ..error }
    } else {
        error
    }
}

/// Sends requests over a transport, and waits for the replies that its dispatcher receives.
pub(super) struct Requester {
    pub dispatcher: Arc<Dispatcher>,
    pub transport: Arc<dyn Transport>,
    /// Cancellation notices that are still being sent.
    pub cancellations: TaskTracker,
    /// What a request of the stateless era carries in `_meta`.
    stateless_meta: Members,
}

/// Cancels a request that is dropped before its reply.
struct CancelOnDrop<'a> {
    requester: &'a Requester,
    id: u64,
    /// Whether the server needs a `notifications/cancelled`.
    notice: bool,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if self.requester.dispatcher.pending.forget(self.id) && self.notice {
            let dispatcher = self.requester.dispatcher.clone();
            let params = Members::default().with("requestId", Json::of(&self.id)).to_json();
            let notice = async move { dispatcher.notify("notifications/cancelled", &params).await };
            self.requester
                .cancellations
                .spawn(tokio::time::timeout(Duration::from_secs(30), notice));
        }
    }
}

impl Requester {
    pub fn new(dispatcher: Arc<Dispatcher>, transport: Arc<dyn Transport>) -> Self {
        let _ = dispatcher.transport.set(Arc::downgrade(&transport));
        let stateless_meta = Members::default()
            .with(wire::META_VERSION, Json::of(wire::STATELESS))
            .with(wire::META_CLIENT, dispatcher.setup.offer.client_info())
            .with(wire::META_CAPABILITIES, dispatcher.setup.offer.capabilities());
        Self { dispatcher, transport, cancellations: TaskTracker::new(), stateless_meta }
    }

    pub fn is_stateless(&self) -> bool {
        self.dispatcher.is_stateless()
    }

    /// Sends a request in the agreed revision, and waits for its reply.
    pub async fn ask(&self, request: &Request, tool: Option<&Json>) -> Result<Reply> {
        self.ask_in_version(self.dispatcher.version.get().map(String::as_str), request, tool).await
    }

    pub async fn ask_in_version(
        &self,
        version: Option<&str>,
        request: &Request,
        tool: Option<&Json>,
    ) -> Result<Reply> {
        let stateless = version == Some(wire::STATELESS);
        if let Some(reason) = &*self.dispatcher.lost.borrow() {
            return Err(Error { kind: Kind::Unreachable, ..reason.clone() });
        }
        let (id, reply) = self.dispatcher.pending.add(request);
        let mut cancel = CancelOnDrop { requester: self, id, notice: false };
        let raw_id = Json::of(&id);

        let meta = self.meta(request, &raw_id, stateless);
        let body = wire::request(&raw_id, &request.method, &request.params, &meta);
        if body.len() > MAX_MCP_MESSAGE {
            let message = format!("the request is over the limit of {} MiB", MAX_MCP_MESSAGE >> 20);
            return Err(Kind::InvalidArgument.error(message).hint("send less at a time"));
        }

        self.dispatcher.trace(Direction::ToServer, &body);
        let name = wire::name_member(&request.method).and_then(|name| request.params.text(name));
        let sending = self.transport.send(Outgoing {
            body,
            id: Some(id),
            method: Some(&request.method),
            version,
            name: name.as_deref(),
            tool: tool.zip(request.params.get("arguments")),
        });
        // A handshake is never cancelled: the specification forbids it for `initialize`.
        cancel.notice = self.dispatcher.version.get().is_some()
            && !(stateless && self.transport.medium() == Medium::Http);
        let failed = async {
            match sending.await {
                Ok(()) => std::future::pending().await,
                Err(error) => error,
            }
        };
        let timeout = request.timeout.filter(|_| !request.is_listener());
        let outcome = tokio::select! {
            biased;
            reply = reply => reply.unwrap_or_else(|_| Err(Kind::OutcomeUnknown.error("the connection closed"))),
            error = failed => {
                cancel.notice &= error.kind == Kind::OutcomeUnknown;
                Err(error)
            }
            message = self.time_out(id, timeout) => Err(Kind::TimedOut.error(message)),
        };
        self.dispatcher.tasks.observe(id, request, &outcome);
        outcome
    }

    /// The caller's own `_meta`, with what the revision and progress reports need.
    fn meta(&self, request: &Request, id: &Json, stateless: bool) -> Members {
        let (mut meta, offer) = (request.meta.clone(), &self.dispatcher.setup.offer);
        let client_info = meta.take(wire::META_CLIENT).filter(|_| offer.relay().is_some());
        if !stateless {
            meta.take(wire::META_LOG_LEVEL);
        }
        if request.frontend.is_some() {
            meta.set("progressToken", id.clone());
        }
        if stateless {
            meta.append(&self.stateless_meta);
            let of_host = request.host().and_then(HostLink::request_capabilities);
            if let Some(of_host) = of_host.filter(|_| offer.host.is_some()) {
                meta.set(wire::META_CAPABILITIES, offer.capabilities_of_request(of_host));
            }
            if let Some(client_info) = client_info {
                meta.set(wire::META_CLIENT, client_info);
            }
        }
        meta
    }

    /// Ends when the request has run out of time, with the reason.
    async fn time_out(&self, id: u64, timeout: Option<Duration>) -> String {
        let Some(timeout) = timeout else { return std::future::pending().await };
        let began = Instant::now();
        let longest = LONGEST_REQUEST.max(timeout);
        let mut wait = timeout;
        loop {
            tokio::time::sleep(wait).await;
            let silent = self.dispatcher.pending.last_progress(id).elapsed();
            if silent >= timeout {
                return format!(
                    "it timed out, with no reply or progress in {} s",
                    timeout.as_secs_f64()
                );
            }
            if began.elapsed() >= longest && !self.dispatcher.pending.is_paused() {
                return format!("it timed out, still running after {} s", longest.as_secs());
            }
            let left = longest.checked_sub(began.elapsed());
            wait = (timeout - silent).min(left.unwrap_or(timeout));
        }
    }
}
