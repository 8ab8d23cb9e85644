//! Requests that a server will not finish without input: an `input_required` result of the
//! stateless era, or error -32042, which asks the person to visit a page first.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::{Instant, timeout};

use super::dispatcher::Setup;
use super::questions;
use super::request::{Request, Requester, as_outcome_unknown};
use super::wire::{self, Reply};
use crate::error::{Error, Kind, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};

/// How often a server may answer one request with a need for more input.
const MAX_ROUNDS: usize = 32;
/// How long the person has for a page.
const VISIT_TIMEOUT: Duration = Duration::from_secs(600);
const FIRST_VISIT_CHECK: Duration = Duration::from_secs(2);
const LAST_VISIT_CHECK: Duration = Duration::from_secs(15);

pub fn is_required(reply: &Reply) -> bool {
    reply.members.text("resultType").is_some_and(|kind| kind == "input_required")
}

/// The `elicitations` of error -32042. Any other error has none.
fn pages(error: &Error) -> Vec<Json> {
    let is_visit = wire::error_code(error) == Some(wire::URL_ELICITATION_REQUIRED);
    let pages = wire::error_data(error, "elicitations").filter(|_| is_visit);
    pages.and_then(|pages| pages.elements()).unwrap_or_default()
}

/// Puts the addresses of error -32042 into its text, for whoever sees only that.
pub fn with_addresses(error: Error) -> Error {
    let address = |page: &Json| url::Url::parse(&page.get("url")?.text()?).ok().map(String::from);
    let addresses: Vec<_> = pages(&error).iter().filter_map(address).collect();
    if addresses.is_empty() {
        return error;
    }
    error.hint(format!("open {} in a browser, and then try again", addresses.join(" and ")))
}

/// One request, through all of its rounds.
pub(super) struct Rounds<'a> {
    pub requester: &'a Requester,
    pub request: Request,
    pub tool: Option<&'a Json>,
}

impl Rounds<'_> {
    /// Goes on from the `outcome` of the first round.
    pub async fn finish(mut self, mut outcome: Result<Reply>) -> Result<Reply> {
        let mut refusal = None;
        for _ in 0..MAX_ROUNDS {
            outcome = match outcome {
                Ok(reply) if is_required(&reply) && !self.host_answers(&reply) => {
                    // It asks again although its question found nobody.
                    if let Some(refusal) = refusal {
                        return Err(refusal);
                    }
                    self.add_answers(&reply, &mut refusal).await?;
                    self.send().await.map_err(as_outcome_unknown)
                }
                Err(error) if !pages(&error).is_empty() && !self.host_visits() => {
                    self.visit(error).await?
                }
                Err(error) => return Err(self.explained(error)),
                done => return done,
            };
        }
        Err(Kind::Failed.error(format!("it still asks for input after {MAX_ROUNDS} rounds")))
    }

    async fn send(&self) -> Result<Reply> {
        self.requester.ask(&self.request, self.tool).await
    }

    fn setup(&self) -> &Setup {
        &self.requester.dispatcher.setup
    }

    /// A stateless host that we relay for answers the questions itself, and sends the request
    /// again. It cannot answer for roots that are the workspace's and not its own.
    fn host_answers(&self, reply: &Reply) -> bool {
        let capabilities = self.request.host().and_then(|host| host.request_capabilities());
        let Some(capabilities) = capabilities.filter(|_| self.setup().offer.relay().is_some())
        else {
            return false;
        };
        let asked = reply.members.get("inputRequests").and_then(Json::members).unwrap_or_default();
        let asks_for_roots =
            asked.iter().any(|(_, question)| question.borrowed().text_of("method") == "roots/list");
        !asks_for_roots || (self.setup().offer.takes_roots && capabilities.get("roots").is_some())
    }

    /// Error -32042 belongs to the `initialize` era, whose hosts deal with it themselves.
    fn host_visits(&self) -> bool {
        self.request.host().is_some_and(|host| host.request_capabilities().is_none())
    }

    fn explained(&self, error: Error) -> Error {
        let Setup { server, offer, .. } = self.setup();
        let needs_questions = wire::error_code(&error) == Some(wire::MISSING_CAPABILITY)
            && wire::error_data(&error, "requiredCapabilities")
                .is_some_and(|required| required.get("elicitation").is_some());
        if needs_questions && offer.relay().is_none() {
            return questions::refusal(server, offer);
        }
        error
    }

    async fn elicit(&self, params: Json) -> Result<Json> {
        let Setup { server, offer, .. } = self.setup();
        match &self.request.frontend {
            Some(frontend) => questions::elicit(server, offer, frontend, params).await,
            None => Err(questions::refusal(server, offer)),
        }
    }

    /// Prepares the next round. A question with nobody to answer it is dismissed, with a warning,
    /// and noted in `refusal`.
    async fn add_answers(&mut self, reply: &Reply, refusal: &mut Option<Error>) -> Result<()> {
        self.request.params.take("inputResponses");
        self.request.params.take("requestState");
        if let Some(asked) = reply.members.get("inputRequests").and_then(Json::members) {
            let mut answers = Members::default();
            for (key, question) in asked.iter() {
                answers.set(&key, self.answer(question, refusal).await?);
            }
            self.request.params.set("inputResponses", answers.to_json());
        }
        if let Some(state) = reply.members.get("requestState") {
            self.request.params.set("requestState", state.clone());
        }
        Ok(())
    }

    async fn answer(&self, question: &Json, refusal: &mut Option<Error>) -> Result<Json> {
        let method = question.borrowed().text_of("method");
        let params = question.get("params").unwrap_or(Json::EMPTY_OBJECT);
        let not_offered =
            || Kind::Failed.error(format!("it asks for `{method}`, which it was not offered"));
        match &*method {
            "roots/list" => (self.requester.dispatcher.roots.result().await)
                .ok_or_else(|| not_offered().hint("set `roots: true` in its entry")),
            questions::ELICIT => Ok(self.elicit(params).await.unwrap_or_else(|error| {
                if let Some(frontend) = &self.request.frontend {
                    frontend.report(Notice::Warning(error.clone()));
                }
                *refusal = Some(error);
                questions::dismissed()
            })),
            _ => {
                let host = self.request.host().filter(|_| self.setup().offer.relay().is_some());
                let answer = host.ok_or_else(not_offered)?.request(&method, params).await;
                answer.ok_or_else(not_offered)?.map_err(|error| {
                    let reason = error.borrowed().text_of("message");
                    Kind::Failed.error(format!("the host refused its `{method}`: {reason}"))
                })
            }
        }
    }

    /// Shows the pages once, and gives the first outcome after the visit. The server has not run
    /// the request, and need not report that a visit is complete, so we also try now and then.
    async fn visit(&self, mut error: Error) -> Result<Result<Reply>> {
        let mut completions = self.requester.dispatcher.visit_completions.subscribe();
        for page in pages(&error) {
            let answer = self
                .elicit(page)
                .await
                .map_err(|refusal| Error { hint: with_addresses(error.clone()).hint, ..refusal })?;
            if answer.borrowed().text_of("action") != "accept" {
                return Err(with_addresses(error));
            }
        }
        let deadline = Instant::now() + VISIT_TIMEOUT;
        let pauses = ExponentialBuilder::new()
            .with_min_delay(FIRST_VISIT_CHECK)
            .with_max_delay(LAST_VISIT_CHECK)
            .without_max_times()
            .build();
        let mut unvisited = pages(&error).len();
        for pause in pauses.take_while(|_| Instant::now() < deadline) {
            if timeout(pause, completions.recv()).await.is_ok() {
                unvisited = unvisited.saturating_sub(1);
            }
            match self.send().await {
                Err(again) if unvisited > 0 && !pages(&again).is_empty() => error = again,
                outcome => return Ok(outcome),
            }
        }
        Err(with_addresses(error))
    }
}
