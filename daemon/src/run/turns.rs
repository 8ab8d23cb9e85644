//! The loop: ask the model, make its calls, and ask again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::{StreamExt, stream};
use genai::chat::StopReason;

use super::calls::{FinishedCall, ToolCaller};
use super::conversation::record::{Record, ToolCall};
use super::conversation::{Conversation, Turn};
use super::model::{Adjustment, Answer, Failure, Remedy};
use super::toolbox::Toolbox;
use super::{Event, Events, Finished, Model};
use crate::error::{Error, Kind, Result};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::Json;
use crate::session::Session;

const MAX_PARALLEL_CALLS: usize = 16;

/// The pause before each retry, when the provider names none. Jitter adds up to as much again.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(500))
    .with_max_times(4)
    .with_jitter();
const MAX_WAIT: Duration = Duration::from_secs(120);

/// Below every provider's limit on a request, and a bound on a run's memory.
const MAX_CONTEXT: usize = 16 << 20;

pub struct Run<'a> {
    pub session: &'a Session,
    pub frontend: &'a FrontendHandle,
    pub events: &'a Events,
    pub model: Model,
    pub toolbox: Toolbox,
    pub conversation: Conversation,
    pub system_prompt: String,
    pub iteration_limit: u32,
    pub finished: Finished,
}

impl Run<'_> {
    pub async fn finish(mut self) -> Result<Finished> {
        let Err(mut error) = self.converse().await else { return Ok(self.finished) };
        // A model that is refused may try until the iteration limit. The refusal is then the cause.
        for refusal in self.finished.refusals {
            self.frontend.report(Notice::Warning(std::mem::replace(&mut error, refusal)));
        }
        Err(error)
    }

    async fn converse(&mut self) -> Result<()> {
        for iteration in 0..self.iteration_limit {
            let Answer { mut reply, stop } = match self.ask().await {
                Ok(answer) => answer,
                Err(Failure { error, remedy }) => {
                    // Sending such a prompt again would fail every later run too.
                    let rejected =
                        matches!(remedy, Remedy::Trim | Remedy::Amend(_) | Remedy::DropPrompt);
                    if rejected && iteration == 0 && self.conversation.unfinished.is_empty() {
                        self.conversation.record(Record::Rejected {}).await?;
                    }
                    return Err(error);
                }
            };
            for call in &mut reply.calls {
                call.target = self.toolbox.target(&call.name);
            }
            // Arguments that were cut off before they began must not pass for none at all.
            if let Some(last) = reply.calls.last_mut()
                && matches!(stop, Some(StopReason::MaxTokens(_)))
                && last.arguments == Json::EMPTY_OBJECT
            {
                last.arguments = Json::of("cut off at the model's limit");
            }
            let (calls, usage) = (reply.calls.clone(), reply.usage);
            self.conversation.record(Record::Reply(reply)).await?;
            self.finished.usage += usage;
            self.events.send(Event::Usage(usage)).await;
            if calls.is_empty() {
                return self.end(stop);
            }
            self.make_calls(calls).await?;
            self.toolbox.refresh(self.session, self.frontend).await?;
        }
        let limit = self.iteration_limit;
        Err(Kind::Failed
            .error(format!("the run reached its iteration limit of {limit} model requests"))
            .hint("continue the conversation, or use an agent with a higher `iteration_limit`"))
    }

    /// An answer that the provider stopped must not pass for a whole one.
    fn end(&self, stop: Option<StopReason>) -> Result<()> {
        let message = match stop {
            Some(StopReason::MaxTokens(_)) => "the answer was cut at the model's limit".to_owned(),
            Some(StopReason::ContentFilter(why)) => {
                format!("the provider stopped the answer: {why}")
            }
            Some(StopReason::Other(why))
                if matches!(self.conversation.history.turns.last(),
                    Some(Turn::Reply(reply, _)) if reply.text.is_empty()) =>
            {
                format!("the model gave no answer: {why}")
            }
            _ => return Ok(()),
        };
        Err(Kind::Failed.error(message).hint("continue the conversation to go on"))
    }

    /// One answer, with whatever retries and amendments that takes. Each kind is bounded.
    async fn ask(&mut self) -> Result<Answer, Failure> {
        while self.conversation.history.size() > MAX_CONTEXT {
            let limit = format!("a request is limited to {} MiB", MAX_CONTEXT >> 20);
            self.trim(Kind::LimitExceeded.error(limit)).await?;
        }
        let mut backoff = BACKOFF.build();
        loop {
            let tools = self.toolbox.offer(&self.conversation.history, self.frontend).await?;
            let system = self.system_prompt.clone() + self.toolbox.instructions();
            let asked = self.model.ask(&system, tools, &mut self.conversation, self.events).await;
            let mut failure = match asked {
                // What has been shown cannot be taken back, and a second answer would repeat it.
                Err(failure) if self.conversation.unfinished.is_empty() => failure,
                settled => return settled,
            };
            match &failure.remedy {
                Remedy::Trim => self.trim(failure.error).await?,
                Remedy::Amend(words) if self.amend(words, &failure.error).await => {}
                Remedy::Resend => {}
                Remedy::Amend(_) | Remedy::DropPrompt | Remedy::None => return Err(failure),
                Remedy::Retry(Some(wait)) if *wait > MAX_WAIT => {
                    failure.error.hint = Some(format!("it asks to wait {} s", wait.as_secs()));
                    return Err(failure);
                }
                Remedy::Retry(wait) => {
                    let Some(usual) = backoff.next() else { return Err(failure) };
                    let (wait, reason) = (wait.unwrap_or(usual), &failure.error.message);
                    let seconds = wait.as_secs_f64();
                    self.notice(format!("{reason}; trying again in {seconds:.1} s")).await;
                    tokio::time::sleep(wait).await;
                }
            }
        }
    }

    async fn notice(&self, notice: String) {
        self.events.send(Event::Notice(notice)).await;
    }

    async fn trim(&mut self, error: Error) -> Result<(), Failure> {
        let hint = "shorten the prompt, offer fewer tools, or use a model with a larger context";
        let what = self.conversation.trim();
        let error = if error.hint.is_none() { error.hint(hint) } else { error };
        let what = what.ok_or_else(|| Failure::new(error, Remedy::Trim))?;
        self.notice(format!("the context is full, so the model no longer sees {what}")).await;
        Ok(())
    }

    /// Changes what the provider objects to, if that is known. Otherwise one image or one tool
    /// would make every later request fail.
    async fn amend(&mut self, words: &str, error: &Error) -> bool {
        let mentions = |all: &[&str]| all.iter().any(|word| words.contains(word));
        let history = &self.conversation.history;
        if mentions(&["schema", "parameters"]) && self.toolbox.withdraw(words, error, self.frontend)
        {
            return true;
        }
        if mentions(&["image"]) && history.has_images() && self.model.adjust(Adjustment::NoImages) {
            self.notice(format!("{}; going on without images", error.message)).await;
            return true;
        }
        if mentions(&["cache_control"]) {
            return self.model.adjust(Adjustment::NoCacheMark);
        }
        if mentions(&["reasoning_content"]) && mentions(&["passed back", "missing"]) {
            return self.model.adjust(Adjustment::AllReasoning);
        }
        mentions(&["reasoning_content", "reasoning_details", "signature", "encrypted"])
            && self.model.adjust(Adjustment::NoThoughts)
    }

    /// Each result is saved as it arrives, so that an interrupted run keeps those that it has.
    async fn make_calls(&mut self, calls: Vec<ToolCall>) -> Result<()> {
        for call in &calls {
            self.events.send(Event::Call(call.clone())).await;
        }
        let caller = ToolCaller {
            session: self.session,
            toolbox: &self.toolbox,
            frontend: self.frontend,
            events: self.events,
            results: self.conversation.store.results(&self.conversation.id),
        };
        let mut without_login = Vec::new();
        let returns = stream::iter(calls).map(|call| caller.make(call));
        let mut returns = returns.buffer_unordered(MAX_PARALLEL_CALLS);
        while let Some(FinishedCall { result, error, refusal, loaded }) = returns.next().await {
            if !loaded.is_empty() {
                self.conversation.record(Record::Loaded(loaded)).await?;
            }
            self.conversation.record(Record::Result(result.clone())).await?;
            let needs_login = error.as_ref().filter(|error| error.kind == Kind::NeedsLogin);
            without_login.extend(needs_login.and_then(|error| error.server.clone()));
            let refusals = &mut self.finished.refusals;
            refusals.extend(refusal.filter(|refusal| !refusals.contains(refusal)));
            self.events.send(Event::Result(result, error)).await;
        }
        drop(returns);
        self.toolbox.deactivate(without_login);
        Ok(())
    }
}
