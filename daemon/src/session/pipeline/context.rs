//! Who makes a request, under which settings, and how to reach them.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use tokio::time::Instant;

use crate::error::{Cause, Error, Kind};
use crate::events::Actor;
use crate::frontend::FrontendHandle;
use crate::pool::Lease;
use crate::session::{Core, Session};
use crate::settings::{Caller, Settings};

/// Who chose to make a call. Deny rules and hooks bind all three; a model needs approval,
/// and so does a host that sees only the tools of `--search`, under an `ask` rule.
#[derive(Clone)]
pub enum Initiator {
    Person,
    /// Another host, through the bridge. It asks for approval itself.
    Host,
    Model(Arc<ModelPermissions>),
}

/// What one run's model may do.
pub struct ModelPermissions {
    /// Globs of the tools that need no approval.
    pub(super) allowed: Vec<String>,
    /// When set, no other tool exists for the model.
    pub(super) tools: Option<Vec<String>>,
    /// Changes when one of the run's questions has been answered.
    pub(super) answered: tokio::sync::watch::Sender<()>,
}

impl ModelPermissions {
    pub fn new(allowed: Vec<String>, tools: Option<Vec<String>>) -> Self {
        Self { allowed, tools, answered: Default::default() }
    }
}

/// What every step of the pipeline knows about one request.
pub struct RequestContext {
    /// Unique while the daemon runs.
    pub id: u64,
    pub began: Instant,
    /// The caller gives up after this long, whatever the entry's own timeout.
    pub timeout: Option<Duration>,
    pub initiator: Initiator,
    pub actor: Arc<Actor>,
    pub caller: Arc<Caller>,
    /// The settings as they were when the request arrived.
    pub settings: Arc<Settings>,
    /// Receives progress and questions.
    pub frontend: FrontendHandle,
    /// The tools that the person has allowed for the rest of the session.
    pub session_allowed: Arc<parking_lot::Mutex<Vec<String>>>,
    /// How long the call waited for a start or an approval, which is no part of its duration.
    pub waited: Arc<parking_lot::Mutex<Duration>>,
    /// While this is false, the request has not reached its server.
    pub may_be_sent: AtomicBool,
}

impl RequestContext {
    /// Counts the time until the guard is dropped as a wait.
    pub(super) fn time_wait(&self) -> impl Drop + '_ {
        scopeguard::guard(Instant::now(), |began| *self.waited.lock() += began.elapsed())
    }
}

impl Session {
    /// The context for a request that begins now.
    pub fn new_context(&self, initiator: Initiator, frontend: &FrontendHandle) -> RequestContext {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let current = self.current.lock();
        RequestContext {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            began: Instant::now(),
            timeout: None,
            initiator,
            actor: current.actor.clone(),
            caller: current.caller.clone(),
            settings: current.settings.clone(),
            frontend: frontend.clone(),
            session_allowed: self.allowed_tools.clone(),
            waited: Arc::default(),
            may_be_sent: AtomicBool::new(false),
        }
    }
}

/// A request that is a tool call, and has found its server.
pub(super) struct ToolCall<'a> {
    pub core: &'a Core,
    pub context: &'a RequestContext,
    pub lease: &'a Lease,
    pub server: &'a str,
    /// The server's own name for the tool.
    pub name: &'a str,
    /// `<server>.<tool>`
    pub identity: String,
}

impl<'a> ToolCall<'a> {
    pub fn new(
        core: &'a Core,
        context: &'a RequestContext,
        lease: &'a Lease,
        name: &'a str,
    ) -> Self {
        let server = lease.spec.declared.name.as_str();
        Self { core, context, lease, server, name, identity: [server, name].join(".") }
    }

    pub fn refusal(&self, reason: impl Display) -> Error {
        Kind::Denied.error(format!("`{}` {reason}", self.identity)).about(self.server)
    }

    /// A refusal with somebody's explanation, which the activity record leaves out.
    pub fn refusal_quoting(&self, reason: &str, explanation: &str) -> Error {
        let summary = Cause::Refusal(self.refusal(reason).message);
        self.refusal(format_args!("{reason}: {explanation}")).caused_by(summary)
    }
}
