//! Makes one of the model's calls. Whatever goes wrong becomes a result for the model to read.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::conversation::record::{Content, Status, TextSize, ToolCall, ToolResult, call_id};
use super::toolbox::{SEARCH_TOOL, Toolbox};
use super::{Event, Events};
use crate::error::{Error, Kind, Result};
use crate::frontend::{Approval, ApprovalRequest, Frontend, FrontendHandle, LoginMode, Notice};
use crate::json::Json;
use crate::session::toolbox::long_results::{LongResults, PartLimit, READ_TOOL};
use crate::session::{ServerRequest, Session};
use crate::work::{blocking, blocking_if_large};

/// The most of one result that a model gets at a time.
const PART_BYTES: usize = 32 << 10;

pub struct ToolCaller<'a> {
    pub session: &'a Session,
    pub toolbox: &'a Toolbox,
    pub frontend: &'a FrontendHandle,
    pub events: &'a Events,
    /// Where the whole texts of cut results are kept.
    pub results: PathBuf,
}

pub struct FinishedCall {
    pub result: ToolResult,
    pub error: Option<Error>,
    /// Set when a person could have let the call through.
    pub refusal: Option<Error>,
    /// The model names that a search found.
    pub loaded: Vec<String>,
}

/// The run's frontend as one call sees it. It labels progress with the call's number.
struct CallFrontend {
    frontend: FrontendHandle,
    events: Events,
    number: u64,
    /// Set when the call needed approval and the frontend could not ask.
    nobody_to_ask: AtomicBool,
}

impl Frontend for CallFrontend {
    fn report(&self, activity: Notice) {
        match activity {
            Notice::Progress(params) => {
                drop(self.events.0.try_send(Event::Progress(self.number, params)));
            }
            other => self.frontend.report(other),
        }
    }

    fn login_mode(&self) -> LoginMode {
        self.frontend.login_mode()
    }

    fn elicit<'a>(&'a self, server: &'a str, params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move { self.frontend.elicit(server, params).await })
    }

    fn approve(&self, request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move {
            let approval = self.frontend.approve(request).await;
            self.nobody_to_ask.store(approval.is_none(), Ordering::Relaxed);
            approval
        })
    }
}

async fn parse<T: DeserializeOwned + Send + 'static>(arguments: Json) -> Result<T> {
    let invalid = |error| Kind::InvalidArgument.error(format!("invalid arguments: {error}"));
    blocking_if_large(arguments.as_bytes().len(), move || arguments.parse().map_err(invalid)).await
}

impl ToolCaller<'_> {
    pub async fn make(&self, call: ToolCall) -> FinishedCall {
        let call_frontend = Arc::new(CallFrontend {
            frontend: self.frontend.clone(),
            events: self.events.clone(),
            number: call.number,
            nobody_to_ask: AtomicBool::new(false),
        });
        let result = ToolResult::new(call.number);
        let mut finished = FinishedCall { result, error: None, refusal: None, loaded: Vec::new() };
        let (began, mut waited) = (Instant::now(), Duration::ZERO);
        let outcome = self.fill(&call, call_frontend.clone(), &mut finished, &mut waited).await;
        finished.result.duration_ms = began.elapsed().saturating_sub(waited).as_millis() as u64;
        let Err(mut error) = outcome else { return finished };

        if call_frontend.nobody_to_ask.load(Ordering::Relaxed) {
            finished.refusal = Some(error.clone());
        }
        if error.kind == Kind::NeedsLogin {
            // The details of a login are for the person. They are not saved or sent to the model.
            let server = error.server.clone().or(call.target.map(|(server, _)| server));
            let server = server.unwrap_or_default();
            let plain =
                Kind::NeedsLogin.error(format!("server `{server}` is inactive for this run"));
            let detailed = std::mem::replace(&mut error, plain.about(server));
            if self.frontend.login_mode() != LoginMode::Background {
                finished.refusal = Some(detailed);
            }
        }
        let text = &mut finished.result.content.text;
        text.push_str(self.limit().first_part(&error.message));
        finished.result.status = match error.kind {
            Kind::Denied | Kind::NeedsTrust => Status::Denied,
            _ => Status::Failed,
        };
        FinishedCall { error: Some(error), ..finished }
    }

    fn limit(&self) -> PartLimit {
        PartLimit::new(self.session, PART_BYTES)
    }

    fn long_results(&self) -> LongResults {
        LongResults { directory: self.results.clone(), limit: self.limit() }
    }

    /// Makes the call, and writes what came of it to `finished`.
    async fn fill(
        &self,
        call: &ToolCall,
        call_frontend: FrontendHandle,
        finished: &mut FinishedCall,
        waited: &mut Duration,
    ) -> Result<()> {
        let arguments = call.arguments.clone();
        if !arguments.is_object() {
            let written = arguments.text().unwrap_or(arguments.as_str().into());
            let start = &written[..written.floor_char_boundary(200)];
            let message = format!("the arguments are not a valid JSON object: {start}");
            return Err(Kind::InvalidArgument.error(message));
        }
        let result = &mut finished.result;
        if call.name == SEARCH_TOOL {
            (result.content.text, finished.loaded) =
                self.toolbox.search(self.session, parse(arguments).await?, self.frontend).await?;
            return Ok(());
        }
        if call.name == READ_TOOL {
            let (arguments, results) = (parse(arguments).await?, self.long_results());
            result.content.text = blocking(move || results.read(arguments)).await?;
            return Ok(());
        }
        let tool = self.toolbox.find(&call.name)?;
        // A run lasts, and a rule saved meanwhile must bind its next call.
        self.session.refresh().await?;
        let context = self.session.new_context(self.toolbox.initiator().clone(), &call_frontend);
        let request = ServerRequest::tool_call(&tool.server, &tool.name, arguments);
        let wait = context.waited.clone();
        let outcome = self.session.send(request, context).await;
        *waited = *wait.lock();
        let outcome = outcome?;
        let (raw, id, results) = (outcome.result, call_id(call.number), self.long_results());
        let is_short = results.limit.surely_allows(raw.as_bytes().len());
        let read = move || {
            let (mut content, mut whole_size) = (Content::of_result(&raw), None);
            if !is_short && !results.limit.allows(&content.text) {
                whole_size = Some(TextSize::of(&content.text));
                content.text = results.cut(&id, &content.text);
            }
            Ok((content, whole_size))
        };
        (result.content, result.whole_size) =
            if is_short { read()? } else { blocking(read).await? };
        result.cut = result.whole_size.is_some();
        for advice in outcome.advice {
            let advice = &advice[..advice.floor_char_boundary(PART_BYTES)];
            result.content.add_text(&format!("[A hook advises: {advice}]"));
        }
        result.status = if outcome.is_error { Status::ToolError } else { Status::Done };
        Ok(())
    }
}
