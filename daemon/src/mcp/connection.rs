//! An open connection to a server, the same for every transport and revision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

pub use super::catalog::Era;
use super::catalog::{Catalog, Fetched, Hello, ListKind};
use super::peer::Peer;
pub use super::peer::{Setup, UpdateSink};
use super::request::{Line, Request};
use super::subscriptions::Subscriptions;
use super::transport::{Inbox, Medium, Receiver, Transport};
use super::wire::{self, Reply};
use super::{handshake, lists, questions};
use crate::error::{Error, Kind, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};

/// How often a server may answer one request with a need for more input.
const MAX_ROUNDS: usize = 32;

pub struct Connection {
    line: Arc<Line>,
    hello: Arc<Hello>,
    catalog: Arc<watch::Sender<Arc<Catalog>>>,
    subscriptions: Mutex<Subscriptions>,
    _upkeep: AbortOnDropHandle<()>,
}

/// Keeps the lists current, and tells the server when its roots change.
async fn upkeep(line: Arc<Line>, catalog: Arc<watch::Sender<Arc<Catalog>>>) {
    let lists = ListKind::ALL.map(|kind| lists::maintain(&line, kind, &catalog));
    let roots = async {
        let roots = line.peer.setup.offer.roots.clone().filter(|_| !line.is_stateless());
        let Some(mut roots) = roots else { return };
        roots.mark_unchanged();
        while roots.changed().await.is_ok() {
            line.peer.notify("notifications/roots/list_changed", &Json::EMPTY_OBJECT).await;
        }
    };
    tokio::join!(futures::future::join_all(lists), roots);
}

impl Connection {
    /// Negotiates over the transport that `dial` makes, and starts to fetch the catalog. Dropping
    /// the future drops the transport.
    pub async fn open<F>(setup: Setup, era: Era, dial: impl FnOnce(Inbox) -> F) -> Result<Self>
    where
        F: Future<Output = Result<Arc<dyn Transport>>>,
    {
        let peer = Peer::new(setup);
        let transport = dial(peer.clone()).await?;
        let line = Arc::new(Line::new(peer, transport));
        let hello = Arc::new(handshake::negotiate(&line, era).await?);

        let mut catalog = Catalog { hello: hello.clone(), lists: Default::default() };
        // Some servers announce nothing at all, and have tools nonetheless.
        let silent = !ListKind::ALL.iter().any(|kind| hello.announces(kind.capability()));
        for kind in ListKind::ALL {
            if hello.announces(kind.capability()) || (silent && kind == ListKind::Tools) {
                line.peer.freshness.outdate(kind);
            } else {
                catalog.lists[kind as usize] =
                    Some(Fetched { list: Arc::default(), fresh: 0..i64::MAX });
            }
        }
        let catalog = Arc::new(watch::Sender::new(Arc::new(catalog)));
        let upkeep = AbortOnDropHandle::new(tokio::spawn(upkeep(line.clone(), catalog.clone())));
        Ok(Self { line, hello, catalog, subscriptions: Mutex::default(), _upkeep: upkeep })
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    /// Wakes when the contents of a list change.
    pub fn catalog_changes(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// Waits for the fetches of this list that are under way or due.
    pub async fn settled(&self, kind: ListKind) -> Result<()> {
        self.line.peer.freshness.settled(kind).await
    }

    /// True when the last fetch of this list failed, and no other is due.
    pub fn has_failed(&self, kind: ListKind) -> bool {
        self.line.peer.freshness.has_failed(kind)
    }

    pub async fn refresh(&self, kind: ListKind) -> Result<()> {
        self.line.peer.freshness.outdate(kind);
        self.settled(kind).await
    }

    /// Subscribes to list changes, and to updates of exactly the resources that `uris` gives once
    /// earlier changes are through.
    pub async fn subscribe(&self, uris: impl FnOnce() -> BTreeSet<String>) -> Result<()> {
        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.set(&self.line, &self.hello, uris()).await
    }

    /// Sends a request, and answers what the server asks on the way.
    pub async fn request(&self, request: &Request) -> Result<Reply> {
        let tool = (!request.is_repeatable()).then(|| {
            let name = request.params.text("name")?;
            Some(self.catalog.borrow().list(ListKind::Tools)?.get(&name)?.json.clone())
        });
        let tool = tool.flatten();
        let reply = match self.line.ask(request, tool.as_ref()).await {
            Ok(reply) if !needs_input(&reply) => reply,
            outcome => Box::pin(self.converse(request.clone(), tool, outcome)).await?,
        };
        if !reply.json.is_object() {
            return Err(Kind::Failed.error("its result is not a JSON object"));
        }
        Ok(reply)
    }

    async fn converse(
        &self,
        mut request: Request,
        tool: Option<Json>,
        mut outcome: Result<Reply>,
    ) -> Result<Reply> {
        let mut refusal = None;
        for _ in 0..MAX_ROUNDS {
            match outcome {
                Ok(reply) if needs_input(&reply) => {
                    // It asks again although its question found nobody.
                    if let Some(refusal) = refusal {
                        return Err(refusal);
                    }
                    request.params.take("inputResponses");
                    request.params.take("requestState");
                    if let Some(asked) = reply.members.get("inputRequests").and_then(Json::members)
                    {
                        let answers = self.answer_all(&request, &asked, &mut refusal).await?;
                        request.params.set("inputResponses", answers);
                    }
                    if let Some(state) = reply.members.get("requestState") {
                        request.params.set("requestState", state.clone());
                    }
                }
                Err(error) => self.overcome(&request, error).await?,
                done => return done,
            }
            outcome =
                self.line.ask(&request, tool.as_ref()).await.map_err(|error| match error.kind {
                    // An earlier round did run, so the request must not start over.
                    Kind::Unreachable => Error { kind: Kind::OutcomeUnknown, cause: None, ..error },
                    _ => error,
                });
        }
        Err(Kind::Failed.error(format!("it still asks for input after {MAX_ROUNDS} rounds")))
    }

    async fn elicit(&self, request: &Request, params: Json) -> Result<Json> {
        let Setup { server, offer, .. } = &self.line.peer.setup;
        match &request.frontend {
            Some(frontend) => questions::elicit(server, offer, frontend, params).await,
            None => Err(questions::refusal(server, offer)),
        }
    }

    /// The `inputResponses` for these `inputRequests`. A question with nobody to answer it is
    /// dismissed, with a warning, and noted in `refusal`.
    async fn answer_all(
        &self,
        request: &Request,
        asked: &Members,
        refusal: &mut Option<Error>,
    ) -> Result<Json> {
        let mut answers = Members::default();
        for (key, question) in asked.iter() {
            let question = question.members().unwrap_or_default();
            let method = question.text("method").unwrap_or_default();
            let answer = match &*method {
                "roots/list" => self.line.peer.setup.offer.roots_result().await,
                questions::ELICIT => {
                    let params = question.get("params").cloned().unwrap_or(Json::EMPTY_OBJECT);
                    Some(self.elicit(request, params).await.unwrap_or_else(|error| {
                        if let Some(frontend) = &request.frontend {
                            frontend.report(Notice::Warning(error.clone()));
                        }
                        *refusal = Some(error);
                        questions::dismissed()
                    }))
                }
                _ => None,
            };
            let not_offered = || {
                let error =
                    Kind::Failed.error(format!("it asks for `{method}`, which it was not offered"));
                if method == "roots/list" {
                    error.hint("set `roots: true` in its entry")
                } else {
                    error
                }
            };
            answers.set(&key, answer.ok_or_else(not_offered)?);
        }
        Ok(answers.to_json())
    }

    /// `Ok` when the server refused to run the request until the person had visited some pages,
    /// and they have.
    async fn overcome(&self, request: &Request, error: Error) -> Result<()> {
        match wire::error_code(&error) {
            Some(wire::URL_ELICITATION_REQUIRED) => {
                let pages =
                    wire::error_data(&error, "elicitations").and_then(|list| list.elements());
                let Some(pages) = pages.filter(|pages| !pages.is_empty()) else {
                    return Err(error);
                };
                for page in pages {
                    let action = self.elicit(request, page).await?.get("action");
                    if action.is_none_or(|action| action.as_str() != r#""accept""#) {
                        return Err(error);
                    }
                }
                Ok(())
            }
            Some(wire::MISSING_CAPABILITY)
                if wire::error_data(&error, "requiredCapabilities")
                    .is_some_and(|required| required.get("elicitation").is_some()) =>
            {
                let Setup { server, offer, .. } = &self.line.peer.setup;
                Err(questions::refusal(server, offer))
            }
            _ => Err(error),
        }
    }

    /// Only stateless HTTP gives this code that meaning. Elsewhere it may be a tool's own.
    pub fn is_header_mismatch(&self, error: &Error) -> bool {
        self.line.is_stateless()
            && self.line.transport.medium() == Medium::Http
            && wire::error_code(error) == Some(wire::HEADER_MISMATCH)
    }

    /// Why the connection is lost, if it is.
    pub fn loss(&self) -> Option<Error> {
        self.line.peer.lost.borrow().clone()
    }

    /// Waits until the connection is lost, and says why.
    pub async fn lost(&self) -> Error {
        let mut lost = self.line.peer.lost.subscribe();
        let reason = lost.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.expect("the peer lives as long as the connection")
    }

    /// Fails the requests in flight with `reason`, and ends the connection and its process.
    pub async fn close(&self, reason: Error) {
        self.line.farewells.close();
        let _ = tokio::time::timeout(Duration::from_secs(1), self.line.farewells.wait()).await;
        self.line.peer.lost(reason);
        *self.subscriptions.lock().await = Subscriptions::default();
        self.line.transport.close().await;
    }
}

fn needs_input(reply: &Reply) -> bool {
    reply.members.text("resultType").is_some_and(|kind| kind == "input_required")
}
