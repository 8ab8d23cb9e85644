//! Makes one of the model's calls. Whatever goes wrong becomes a result for the model to read.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::conversation::record::{Content, Status, ToolCall, ToolResult};
use super::toolbox::{SEARCH_TOOL, Toolbox};
use super::{Event, Events, pages};
use crate::error::{Error, Kind, Result};
use crate::frontend::{Approval, ApprovalRequest, Frontend, FrontendHandle, LoginMode, Notice};
use crate::json::Json;
use crate::session::{ServerRequest, Session};
use crate::work::blocking;

pub struct Caller<'a> {
    pub session: &'a Session,
    pub toolbox: &'a Toolbox,
    pub frontend: &'a FrontendHandle,
    pub events: &'a Events,
    /// Where the whole texts of cut results are kept.
    pub results: PathBuf,
}

pub struct Returned {
    pub result: ToolResult,
    pub error: Option<Error>,
    /// Set when a person could have let the call through.
    pub refusal: Option<Error>,
    /// The model names that a search found.
    pub loaded: Vec<String>,
}

/// Stands between one call and the run's frontend, to tell whose progress is whose.
struct Relay {
    frontend: FrontendHandle,
    events: Events,
    number: u64,
    state: Mutex<Asked>,
}

struct Asked {
    /// When the call began, or else when it was approved.
    since: Instant,
    nobody_to_ask: bool,
}

#[async_trait]
impl Frontend for Relay {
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

    async fn elicit(&self, server: &str, params: Json) -> Option<Json> {
        self.frontend.elicit(server, params).await
    }

    async fn approve(&self, request: ApprovalRequest) -> Option<Approval> {
        let approval = self.frontend.approve(request).await;
        *self.state.lock() = Asked { since: Instant::now(), nobody_to_ask: approval.is_none() };
        approval
    }
}

fn parse<T: DeserializeOwned>(arguments: &Json) -> Result<T> {
    let invalid = |error| Kind::InvalidArgument.error(format!("invalid arguments: {error}"));
    arguments.parse().map_err(invalid)
}

impl Caller<'_> {
    pub async fn make(&self, call: ToolCall) -> Returned {
        let relay = Arc::new(Relay {
            frontend: self.frontend.clone(),
            events: self.events.clone(),
            number: call.number,
            state: Mutex::new(Asked { since: Instant::now(), nobody_to_ask: false }),
        });
        let (content, status) = (Content::default(), Status::Done);
        let result =
            ToolResult { number: call.number, content, status, cut: false, duration_ms: 0 };
        let mut returned = Returned { result, error: None, refusal: None, loaded: Vec::new() };
        let outcome = self.fill(&call, relay.clone(), &mut returned).await;
        let asked = relay.state.lock();
        returned.result.duration_ms = asked.since.elapsed().as_millis() as u64;
        let Err(mut error) = outcome else { return returned };

        if asked.nobody_to_ask {
            returned.refusal = Some(error.clone());
        }
        if error.kind == Kind::NeedsLogin {
            // A login is the person's business: its details enter no transcript and no context.
            let server = error.server.clone().or(call.target.map(|(server, _)| server));
            let server = server.unwrap_or_default();
            let plain =
                Kind::NeedsLogin.error(format!("server `{server}` is inactive for this run"));
            let detailed = std::mem::replace(&mut error, plain.about(server));
            if self.frontend.login_mode() != LoginMode::Background {
                returned.refusal = Some(detailed);
            }
        }
        let text = &mut returned.result.content.text;
        text.push_str(&error.message[..error.message.floor_char_boundary(pages::PAGE)]);
        returned.result.status = match error.kind {
            Kind::Denied | Kind::NeedsTrust => Status::Denied,
            _ => Status::Failed,
        };
        Returned { error: Some(error), ..returned }
    }

    async fn fill(
        &self,
        call: &ToolCall,
        relay: FrontendHandle,
        returned: &mut Returned,
    ) -> Result<()> {
        let (arguments, directory) = (call.arguments.clone(), self.results.clone());
        if !arguments.is_object() {
            let written = arguments.text().unwrap_or(arguments.as_str().into());
            let start = &written[..written.floor_char_boundary(200)];
            let message = format!("the arguments are not a valid JSON object: {start}");
            return Err(Kind::InvalidArgument.error(message));
        }
        let result = &mut returned.result;
        if call.name == SEARCH_TOOL {
            (result.content.text, returned.loaded) =
                self.toolbox.search(parse(&arguments)?).await?;
            return Ok(());
        }
        if call.name == pages::TOOL {
            let arguments = parse(&arguments)?;
            result.content.text = blocking(move || pages::read(&directory, arguments)).await?;
            return Ok(());
        }
        let tool = self.toolbox.find(&call.name)?;
        // A run lasts, and a rule saved meanwhile must bind its next call.
        self.session.refresh().await?;
        let context = self.session.new_context(self.toolbox.initiator().clone(), &relay);
        let request = ServerRequest::tool_call(&tool.server, &tool.name, arguments);
        let outcome = self.session.send(request, context).await?;
        let (raw, number) = (outcome.result, call.number);
        let large = raw.as_bytes().len() > pages::PAGE;
        let read = move || {
            let mut content = Content::of_result(&raw);
            let cut = content.text.len() > pages::PAGE;
            if cut {
                pages::cut(&directory, number, &mut content.text);
            }
            Ok((content, cut))
        };
        (result.content, result.cut) = if large { blocking(read).await? } else { read()? };
        for advice in outcome.advice {
            let advice = &advice[..advice.floor_char_boundary(pages::PAGE)];
            result.content.add_text(&format!("[A hook advises: {advice}]"));
        }
        result.status = if outcome.is_error { Status::ToolError } else { Status::Done };
        Ok(())
    }
}
