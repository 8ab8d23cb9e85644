//! The one path of every request to a server, whatever its method and frontend.
//!
//! A tool call passes each step: lease, policy, definition, arguments, pre hooks, approval, server
//! and post hooks. Other requests have no rules or hooks, and skip those steps.

mod approval;
mod arguments;
mod context;
mod events;
mod hooks;
mod policy;
mod request;
mod schema_cost;
pub(super) mod typing;
pub(super) mod validation;

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use self::context::ToolCall;
pub use self::context::{Initiator, ModelPermissions, RequestContext};
use self::events::RequestEvents;
pub use self::policy::ToolFilter;
pub use self::request::{Outcome, ServerRequest};
use super::identity::look_up;
use super::{Session, resource_tools};
use crate::error::{Error, Kind, Result};
use crate::frontend::Notice;
use crate::json::Json;
use crate::mcp::catalog::ListKind;
use crate::mcp::connection::UpdateSink;
use crate::mcp::wire::Reply;
use crate::pool::Lease;

/// A call that a start, a login, a hook or a question has held up this long is checked against the
/// rules once more, since they may have changed.
const RECHECK_AFTER: Duration = Duration::from_millis(10);

impl Session {
    /// Sends a request to a server. Dropping the future cancels it there. The event bus hears of
    /// its start and its end, also when it is refused or cancelled.
    pub async fn send(&self, request: ServerRequest, context: RequestContext) -> Result<Outcome> {
        let mut events = RequestEvents::start(&self.core.events, &request, &context);
        let outcome = async {
            let lease = self.lease_for(&request.server, &context).await?;
            events.record_content(&lease, &request);
            if lease.connection().is_none() {
                return Box::pin(self.start_and_send(lease, request, &context)).await;
            }
            self.send_on(&lease, request, &context).await
        };
        // Pinned, since a future that is moved into `timeout` takes its own size a second time.
        let outcome = match (context.timeout, pin!(outcome)) {
            (None, outcome) => outcome.await,
            (Some(limit), outcome) => {
                timeout(limit, outcome).await.unwrap_or_else(|_| Err(timed_out(limit, &context)))
            }
        };
        events.finish(outcome.as_ref().map(Some));
        outcome
    }

    /// Runs the post hooks on a task's result, which a host fetches after its call has returned.
    pub async fn check_task_result(
        &self,
        server: &str,
        tool: &str,
        arguments: Json,
        reply: Result<Reply>,
        context: RequestContext,
    ) -> Result<Outcome> {
        let lease = self.lease_for(server, &context).await?;
        let call = ToolCall::new(&self.core, &context, &lease, tool);
        let mut checked = hooks::PreHookOutcome { arguments, advice: Vec::new() };
        hooks::after(&call, &mut checked, &reply).await?;
        Ok(Outcome::new(reply?, checked.advice))
    }

    /// Sends a resource's updates to `sink` until [`Lease::unsubscribe`] or the session's end.
    pub async fn subscribe(
        &self,
        server: &str,
        uri: &str,
        sink: UpdateSink,
        context: RequestContext,
    ) -> Result<()> {
        let request = ServerRequest::for_resource(server, "resources/subscribe", uri);
        let events = RequestEvents::start(&self.core.events, &request, &context);
        let subscribing = async {
            self.lease_for(server, &context).await?.subscribe(uri, sink, &context.frontend).await
        };
        let outcome = subscribing.await;
        events.finish(outcome.as_ref().map(|()| None));
        outcome
    }

    pub fn unsubscribe(&self, server: &str, uri: &str) {
        let lease = self.current.lock().leases.get(server).map(|(_, lease)| lease.clone());
        lease.inspect(|lease| lease.unsubscribe(uri));
    }

    /// The lease on the request's server. Nothing is started yet.
    async fn lease_for(&self, server: &str, context: &RequestContext) -> Result<Arc<Lease>> {
        context.settings.broken.clone().map_or(Ok(()), Err)?;
        policy::check_server(&context.settings, &context.actor, server)?;
        let lease = self.lease_to_connect(server).await?;
        lease.keep();
        Ok(lease)
    }

    /// If an edit or a restart ends the start that it waits for, it waits for one more.
    async fn start_and_send(
        &self,
        lease: Arc<Lease>,
        request: ServerRequest,
        context: &RequestContext,
    ) -> Result<Outcome> {
        match self.send_on(&lease, request.clone(), context).await {
            Err(error) if error.is_replaced_start() => drop(lease),
            outcome => return outcome,
        }
        self.refresh().await?;
        let lease = self.lease_for(&request.server, context).await?;
        self.send_on(&lease, request, context).await
    }

    async fn send_on(
        &self,
        lease: &Lease,
        request: ServerRequest,
        context: &RequestContext,
    ) -> Result<Outcome> {
        match &*request.method {
            "tools/call" => self.call_tool(lease, request, context).await,
            _ => Box::pin(forward(lease, request, context)).await,
        }
    }

    async fn call_tool(
        &self,
        lease: &Lease,
        mut request: ServerRequest,
        context: &RequestContext,
    ) -> Result<Outcome> {
        let (name, given) = arguments::take_name_and_arguments(&mut request)?;
        let call = ToolCall::new(&self.core, context, lease, &name);
        policy::check(&call, &context.settings)?;
        // Finding the tool's definition is what starts a server that is not running.
        let starting = lease.connection().is_none().then(|| context.time_wait());
        let (tool, arguments) = arguments::prepare(&call, given, &request.text_arguments).await?;
        drop(starting);
        let mut checked = hooks::before(&call, arguments.clone()).await?;
        if checked.arguments != arguments {
            let rewritten = Box::pin(arguments::validate(&call, &tool, &checked.arguments)).await;
            rewritten.map_err(|error| error.context("a hook rewrote the call"))?;
        }
        approval::require(&call, &tool, &checked.arguments, request.needs_confirmation).await?;
        if context.began.elapsed() > RECHECK_AFTER {
            Box::pin(policy::recheck(&call)).await?;
        }

        context.may_be_sent.store(true, Relaxed);
        let frontend = &context.frontend;
        let reply = if resource_tools::is_resource_tool(&tool) {
            Box::pin(resource_tools::call(lease, &tool.name, &checked.arguments, frontend)).await
        } else {
            request.params.set("name", Json::of(&name));
            request.params.set("arguments", checked.arguments.clone());
            lease.ask("tools/call", request.params, request.meta, frontend).await
        };
        hooks::after(&call, &mut checked, &reply).await?;
        let mut outcome = Outcome::new(reply?, checked.advice);
        if let Some(loss) = lease.take_state_loss() {
            // A model reads only the result. A person's stays as the server wrote it.
            if !matches!(context.initiator, Initiator::Person) {
                outcome.append_text(&loss.message);
            }
            frontend.report(Notice::Warning(loss));
        }
        Ok(outcome)
    }
}

fn timed_out(limit: Duration, context: &RequestContext) -> Error {
    let message = format!("the request timed out after {} s", limit.as_secs_f64());
    match context.may_be_sent.load(Relaxed) {
        true => Kind::TimedOut
            .error(format!("{message} (outcome unknown)"))
            .hint("check whether it took effect before you repeat it"),
        false => Kind::TimedOut
            .error(format!("{message}, before it was sent"))
            .hint("the server's start, a login, a hook or an approval took that long"),
    }
}

/// Sends a request that is not a tool call.
async fn forward(
    lease: &Lease,
    request: ServerRequest,
    context: &RequestContext,
) -> Result<Outcome> {
    let ServerRequest { server, method, params, meta, .. } = request;
    context.may_be_sent.store(true, Relaxed);
    // The bridge is transparent, so a host gets the server's own verdict.
    if method == "prompts/get" && !matches!(context.initiator, Initiator::Host) {
        let name = params.text("name").unwrap_or_default();
        let prompt = look_up(lease, ListKind::Prompts, &name, &context.frontend).await?;
        arguments::check_prompt(&server, &prompt, &params)?;
    }
    Ok(Outcome::new(lease.ask(&method, params, meta, &context.frontend).await?, Vec::new()))
}
