//! Sending requests, and the rules for a second try.

use scopeguard::ScopeGuard;

use super::Lease;
use crate::error::{Cause, Error, Kind, Result};
use crate::frontend::FrontendHandle;
use crate::json::Members;
use crate::mcp::Request;
use crate::mcp::catalog::ListKind;
use crate::mcp::connection::UpdateSink;
use crate::mcp::wire::{self, Reply};
use crate::pool::instance::{Instance, InstanceGuard, Purpose};

/// Whether an operation may be sent again after it was cut off.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    Read,
    MaybeWrite,
}

impl Lease {
    /// Runs an operation, and once more where the server provably did not run it or it is a read.
    /// A retry after a login is counted separately.
    pub(super) async fn attempt<T, F>(
        &self,
        effect: Effect,
        frontend: &FrontendHandle,
        operation: impl Fn(InstanceGuard) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let (mut retried, mut logged_in) = (false, false);
        loop {
            let guard = self.connect(frontend).await?;
            let (instance, connection) = (guard.instance.clone(), guard.connection.clone());
            let error = match operation(guard).await {
                Ok(value) => {
                    if self.spec.is_remote() {
                        instance.set_problem(None);
                    }
                    return Ok(value);
                }
                Err(error) => error,
            };
            if matches!(error.cause(), Some(Cause::Challenge(_))) {
                instance.set_problem(Some(error.clone()));
                if std::mem::replace(&mut logged_in, true) {
                    return Err(self.unavailable(error));
                }
                let login = Box::pin(self.log_in(error, frontend)).await;
                login.map_err(|error| self.unavailable(error))?;
                continue;
            }
            let expired = error.cause() == Some(&Cause::SessionExpired);
            if expired {
                instance.drain();
            }
            let mismatch = connection.is_header_mismatch(&error);
            let repeatable = expired
                || mismatch
                || error.kind == Kind::Unreachable
                || (error.kind == Kind::OutcomeUnknown && effect == Effect::Read);
            if !repeatable || std::mem::replace(&mut retried, true) {
                return Err(self.failed(effect, error));
            }
            if mismatch {
                let _ = Box::pin(connection.refresh(ListKind::Tools)).await;
            }
        }
    }

    fn failed(&self, effect: Effect, error: Error) -> Error {
        let server = self.server();
        match error.kind {
            // The server is working, so neither its entry nor its log is the place to look.
            Kind::Failed if wire::error_code(&error).is_some() => {
                error.of_server(server, "answered")
            }
            Kind::TimedOut if effect == Effect::MaybeWrite => self.with_context(
                "left a call unanswered (outcome unknown)",
                error.hint("check whether it took effect; `tool_timeout_sec` sets a longer wait"),
            ),
            Kind::OutcomeUnknown if effect == Effect::MaybeWrite => self.with_context(
                "was cut off during a call (outcome unknown)",
                error.hint("check whether the call took effect before you repeat it"),
            ),
            Kind::Unreachable | Kind::OutcomeUnknown => self.unavailable(error),
            _ => self.with_context("failed", error),
        }
    }

    /// Records that this session uses `instance`, which may hold its state from now on.
    fn note_use(&self, instance: &Instance, is_tool_call: bool) {
        instance.keep_for(Purpose::Requests);
        let habit = self.holder.with_use(self.server(), |used| {
            if is_tool_call && self.spec.is_private_process() {
                let earlier = used.instance.replace(instance.id);
                used.state_lost |= earlier.is_some_and(|earlier| earlier != instance.id);
            }
            used.has_called = true;
            used.habit.take()
        });
        if let Some(habit) = habit {
            self.group.context.habits.record(habit, true);
        }
    }

    async fn send_once(&self, guard: InstanceGuard, request: &Request) -> Result<Reply> {
        let is_tool_call = request.method == "tools/call";
        if is_tool_call && self.spec.needs_review() {
            // The process may have been replaced since the tool was looked up.
            guard.connection.settled(ListKind::Tools).await?;
            let tool = request.params.text("name").unwrap_or_default();
            Box::pin(self.refuse_if_withheld(&tool)).await?;
        }
        self.note_use(&guard.instance, is_tool_call);
        // A request that is cancelled or times out may mean that the server has hung.
        let unanswered =
            scopeguard::guard((), |()| guard.instance.health_check_wanted.notify_one());
        let reply = guard.connection.request(request).await;
        if reply.as_ref().err().is_none_or(|error| wire::error_code(error).is_some()) {
            ScopeGuard::into_inner(unanswered);
            guard.instance.count_answer();
        }
        reply
    }

    /// Sends a request of any method, under its own timeout.
    pub async fn send(&self, request: &Request, frontend: &FrontendHandle) -> Result<Reply> {
        let effect = if request.is_repeatable() { Effect::Read } else { Effect::MaybeWrite };
        self.attempt(effect, frontend, |guard| self.send_once(guard, request)).await
    }

    /// Sends a request under the entry's timeout. `meta` is the caller's own `_meta`.
    pub async fn ask(
        &self,
        method: &str,
        params: Members,
        meta: Members,
        frontend: &FrontendHandle,
    ) -> Result<Reply> {
        let mut request = Request::new("", params);
        (request.method, request.meta) = (method.to_owned().into(), meta);
        request.timeout = self.spec.caller.tool_timeout(&self.spec.declared.options);
        request.frontend = Some(frontend.clone());
        self.send(&request, frontend).await
    }

    /// Sends updates of a resource to `sink`, across reconnects, until `unsubscribe`.
    pub async fn subscribe(
        &self,
        uri: &str,
        sink: UpdateSink,
        frontend: &FrontendHandle,
    ) -> Result<()> {
        let earlier = self.with_member(|member| member.subscriptions.insert(uri.to_owned(), sink));
        // A failure or a cancellation leaves things as they were.
        let undo = scopeguard::guard(earlier, |earlier| match earlier {
            Some(sink) => drop(self.with_member(|it| it.subscriptions.insert(uri.into(), sink))),
            None => self.unsubscribe(uri),
        });
        let subscribing = self.attempt(Effect::Read, frontend, |guard| async move {
            self.note_use(&guard.instance, false);
            guard.connection.subscribe_to(uri, || self.group.subscribed_uris()).await
        });
        subscribing.await.map(|()| drop(ScopeGuard::into_inner(undo)))
    }

    pub fn unsubscribe(&self, uri: &str) {
        self.with_member(|member| member.subscriptions.remove(uri));
        self.drop_unwanted_subscriptions();
    }

    pub(super) fn drop_unwanted_subscriptions(&self) {
        if let Some(connection) = self.connection() {
            let group = self.group.clone();
            tokio::spawn(async move { connection.subscribe(|| group.subscribed_uris()).await });
        }
    }
}
