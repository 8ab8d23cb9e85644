//! Tells the event bus when a request starts and how it ends.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Outcome, RequestContext, ServerRequest};
use crate::error::{Cause, Error, Kind};
use crate::events::{Event, EventBus, RequestOutcome, RequestResult, RequestSummary};
use crate::json::Json;
use crate::mcp::wire;
use crate::pool::Lease;
use crate::secret::Redactor;
use crate::session::redaction::mask_credentials;

/// How much of a request's parameters, and of its result, `record_content` keeps.
const MAX_CONTENT: usize = 16 << 10;
/// A name or a reason may come from a model or a server, and be of any length.
const MAX_LABEL: usize = 256;

/// Publishes `RequestFinished` exactly once. Dropped unfinished, the request was cancelled.
pub struct RequestEvents<'a> {
    bus: &'a EventBus,
    /// `None` once the end has been published.
    summary: Option<Arc<RequestSummary>>,
    context: &'a RequestContext,
    /// The request's parameters and the server's secrets, if its content is recorded.
    content: Option<(Json, Arc<Redactor>)>,
}

fn shorten(text: &str, limit: usize) -> &str {
    &text[..text.floor_char_boundary(limit)]
}

/// Redacts before it cuts, since half of a secret would not be recognised.
fn redacted(text: &str, redactor: &Redactor) -> String {
    let text = redactor.redact(shorten(text, 4 * MAX_CONTENT));
    let mut kept = shorten(&mask_credentials(&text), MAX_CONTENT).to_owned();
    if text.len() > MAX_CONTENT {
        kept.push_str(" [cut]");
    }
    kept
}

/// Why a request failed. Text from a server, a hook or a schema check may quote the arguments or
/// the result, so only Clarvis's own words are kept.
fn reason(error: &Error) -> String {
    let first_line = error.message.lines().next().unwrap_or_default();
    let reason = match (error.cause(), error.kind) {
        (Some(Cause::Rpc(_)), _) => match wire::error_code(error) {
            Some(code) => format!("the server answered with error {code}"),
            None => "the server answered with an error".to_owned(),
        },
        (Some(Cause::Rejected(status)), _) => format!("the server answered with status {status}"),
        (Some(Cause::Refusal(summary)), _) => summary.clone(),
        (_, Kind::InvalidArgument) => "the arguments are not valid".to_owned(),
        _ => shorten(first_line, MAX_LABEL).to_owned(),
    };
    match error.location.as_ref().filter(|_| error.kind == Kind::Denied) {
        Some(rule) => format!("{reason} ({rule})"),
        None => reason,
    }
}

impl<'a> RequestEvents<'a> {
    pub fn start(bus: &'a EventBus, request: &ServerRequest, context: &'a RequestContext) -> Self {
        let is_named = matches!(&*request.method, "tools/call" | "prompts/get");
        let name = request.params.text("name").filter(|_| is_named).unwrap_or_default();
        let typed: usize =
            request.text_arguments.iter().map(|(name, text)| name.len() + text.len()).sum();
        let summary = Arc::new(RequestSummary {
            id: context.id,
            time: SystemTime::now(),
            actor: context.actor.clone(),
            workspace: context.caller.workspace.root.clone(),
            server: shorten(&request.server, MAX_LABEL).to_owned(),
            method: shorten(&request.method, MAX_LABEL).to_owned(),
            name: shorten(&name, MAX_LABEL).to_owned(),
            request_bytes: request.params.written_length() + typed,
        });
        bus.publish(Event::RequestStarted(summary.clone()));
        Self { bus, summary: Some(summary), context, content: None }
    }

    /// Keeps the request's content for the record, if its server's entry asks for that.
    pub fn record_content(&mut self, lease: &Lease, request: &ServerRequest) {
        if !lease.spec.declared.options.record_content {
            return;
        }
        let given = request.params.get("arguments").filter(|given| given.is_object());
        let mut arguments = given.cloned().unwrap_or_else(|| request.params.to_json());
        // Only a person gives arguments as text. They replace JSON ones of the same name.
        if !request.text_arguments.is_empty() {
            let mut members = arguments.members().unwrap_or_default();
            for (name, text) in &request.text_arguments {
                members.set(name, Json::of(shorten(text, 4 * MAX_CONTENT)));
            }
            arguments = members.to_json();
        }
        self.content = Some((arguments, lease.spec.launch.redactor.clone()));
    }

    pub fn finish(mut self, outcome: Result<Option<&Outcome>, &Error>) {
        match outcome {
            Ok(Some(reply)) if reply.is_error => {
                self.publish(
                    RequestOutcome::Error,
                    "the tool reported an error".into(),
                    Some(&reply.result),
                );
            }
            Ok(reply) => {
                self.publish(RequestOutcome::Ok, String::new(), reply.map(|reply| &reply.result))
            }
            Err(error) => {
                let outcome = match error.kind {
                    Kind::Denied | Kind::NeedsTrust => RequestOutcome::Denied,
                    Kind::TimedOut => RequestOutcome::Timeout,
                    Kind::OutcomeUnknown => RequestOutcome::Unknown,
                    _ => RequestOutcome::Error,
                };
                let answer = match error.cause() {
                    Some(Cause::Rpc(object)) => Some(object),
                    _ => None,
                };
                self.publish(outcome, reason(error), answer);
            }
        }
    }

    fn publish(&mut self, outcome: RequestOutcome, reason: String, result: Option<&Json>) {
        let Some(summary) = self.summary.take() else { return };
        let content = self.content.as_ref();
        let result = RequestResult {
            outcome,
            duration: self.context.began.elapsed().saturating_sub(*self.context.waited.lock()),
            result_bytes: result.map_or(0, |result| result.as_bytes().len()),
            reason,
            arguments: content.map(|(arguments, secrets)| redacted(arguments.as_str(), secrets)),
            result: content
                .zip(result)
                .map(|((_, secrets), result)| redacted(result.as_str(), secrets)),
        };
        self.bus.publish(Event::RequestFinished(summary, Arc::new(result)));
    }
}

impl Drop for RequestEvents<'_> {
    fn drop(&mut self) {
        self.publish(RequestOutcome::Cancelled, String::new(), None);
    }
}
