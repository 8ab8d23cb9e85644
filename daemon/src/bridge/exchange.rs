//! One request of the host, from its arrival to its answer, and the questions on the way.
//!
//! A host of the `initialize` era is asked by a request of ours. A stateless host gets an
//! `input_required` result, while the call stays parked here, and its retry resumes that call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::AbortHandle;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use super::Bridge;
use super::outbox::Outbox;
use crate::frontend::{Approval, ApprovalRequest, Frontend, FrontendHandle, LoginMode, Notice};
use crate::json::{Json, Members};
use crate::mcp::{questions, wire};
use crate::secret::random_id;

/// How long a parked call waits for its host to come back.
const PARKED: Duration = Duration::from_secs(1800);
const QUESTION_KEY: &str = "question";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Era {
    Handshake,
    Stateless,
}

/// The host's request that an exchange now answers.
#[derive(Clone)]
pub struct Ticket {
    pub id: Json,
    pub progress_token: Option<Json>,
}

pub struct Exchange {
    pub bridge: Arc<Bridge>,
    pub era: Era,
    pub abort: AbortHandle,
    /// `None` while it is parked.
    ticket: Mutex<Option<Ticket>>,
    resumed: Notify,
}

type Answer = oneshot::Sender<Option<Json>>;

#[derive(Default)]
pub struct Exchanges {
    /// By the id of the host's request.
    pub open: Mutex<HashMap<Json, Arc<Exchange>>>,
    /// By `requestState`.
    parked: Mutex<HashMap<String, (Arc<Exchange>, Answer)>>,
    /// Our own requests to the host, by id.
    asked: Mutex<HashMap<Json, Answer>>,
}

impl Exchanges {
    /// Takes the host's response to a request of ours. `None` is an error.
    pub fn answered(&self, id: &Json, result: Option<Json>) {
        if let Some(asker) = self.asked.lock().remove(id) {
            let _ = asker.send(result);
        }
    }

    /// Resumes the call that a retry belongs to. False when there is none.
    pub fn resume(&self, ticket: Ticket, retry: &Members) -> bool {
        let parked =
            retry.text("requestState").and_then(|state| self.parked.lock().remove(&*state));
        let Some((exchange, asker)) = parked else { return false };
        self.open.lock().insert(ticket.id.clone(), exchange.clone());
        *exchange.ticket.lock() = Some(ticket);
        exchange.resumed.notify_waiters();
        let _ =
            asker.send(retry.get("inputResponses").and_then(|answers| answers.get(QUESTION_KEY)));
        true
    }

    /// The host will send nothing more, so no question can be answered.
    pub fn hang_up(&self) {
        self.asked.lock().clear();
        self.parked.lock().drain().for_each(|(_, (exchange, _))| exchange.abort.abort());
    }

    /// Breaks the cycles between the exchanges and their bridge.
    pub fn clear(&self) {
        self.hang_up();
        self.open.lock().clear();
    }
}

/// Tells the host when a request of ours is dropped unanswered.
struct Withdrawal<'a>(&'a Bridge, Json);

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        if self.0.exchanges.asked.lock().remove(&self.1).is_some() {
            let params = Members::default().with("requestId", self.1.clone()).to_json();
            self.0.outbox.send(wire::notification("notifications/cancelled", &params));
        }
    }
}

impl Bridge {
    /// Sends a request to a host of the `initialize` era.
    pub(super) async fn ask(&self, method: &str, params: &Json) -> Option<Json> {
        // Ids are random, so that a late answer to an earlier daemon matches nothing.
        let (id, (asker, answer)) = (Json::of(&random_id()), oneshot::channel());
        self.exchanges.asked.lock().insert(id.clone(), asker);
        self.outbox.send(wire::request(&id, method, &params.members()?, &Members::default()));
        let _withdrawal = Withdrawal(self, id);
        answer.await.ok().flatten()
    }

    /// Receives activity that belongs to no request.
    pub(super) fn onlooker(&self, login: LoginMode) -> FrontendHandle {
        Arc::new(Onlooker { outbox: self.outbox.clone(), login })
    }
}

impl Exchange {
    pub fn open(bridge: &Arc<Bridge>, era: Era, ticket: Ticket, abort: AbortHandle) -> Arc<Self> {
        let id = ticket.id.clone();
        let exchange = Arc::new(Self {
            bridge: bridge.clone(),
            era,
            abort,
            ticket: Mutex::new(Some(ticket)),
            resumed: Notify::new(),
        });
        bridge.exchanges.open.lock().insert(id, exchange.clone());
        exchange
    }

    pub fn id(&self) -> Option<Json> {
        self.ticket.lock().as_ref().map(|ticket| ticket.id.clone())
    }

    /// Takes the id to answer under, once there is one. A call that ends while it is parked keeps
    /// its result for the retry, which must not run it again. `None` when the host never returns.
    pub async fn close(&self) -> Option<Json> {
        loop {
            let resumed = self.resumed.notified();
            let ticket = self.ticket.lock().take();
            if let Some(Ticket { id, .. }) = ticket {
                self.bridge.exchanges.open.lock().remove(&id);
                return Some(id);
            }
            if tokio::time::timeout(PARKED, resumed).await.is_err() {
                self.abandon();
                return None;
            }
        }
    }

    fn abandon(&self) {
        self.bridge.exchanges.parked.lock().retain(|_, (parked, _)| !std::ptr::eq(&**parked, self));
        self.abort.abort();
    }

    /// Asks the host in the way of its era.
    pub async fn ask(&self, method: &str, params: Json) -> Option<Json> {
        if self.era == Era::Handshake {
            return self.bridge.ask(method, &params).await;
        }
        let this = self.id().and_then(|id| self.bridge.exchanges.open.lock().get(&id).cloned())?;
        let id = self.close().await?;
        let (state, (asker, answer)) = (random_id(), oneshot::channel());
        let question = Members::default().with("method", Json::of(method)).with("params", params);
        let result = Members::default()
            .with("resultType", Json::of("input_required"))
            .with(
                "inputRequests",
                Members::default().with(QUESTION_KEY, question.to_json()).to_json(),
            )
            .with("requestState", Json::of(&state));
        self.bridge.exchanges.parked.lock().insert(state, (this, asker));
        self.bridge.outbox.send_result(&id, &Members::default(), result.to_json());
        let answer = tokio::time::timeout(PARKED, answer).await;
        answer.inspect_err(|_| self.abandon()).ok()?.ok().flatten()
    }
}

#[async_trait]
impl Frontend for Exchange {
    fn report(&self, activity: Notice) {
        let Notice::Progress(params) = activity else {
            return pass_on(&self.bridge.outbox, activity);
        };
        let token = self.ticket.lock().as_ref().and_then(|ticket| ticket.progress_token.clone());
        if let Some((params, token)) = params.members().zip(token) {
            let params = params.with("progressToken", token).to_json();
            self.bridge.outbox.send_news(wire::notification("notifications/progress", &params));
        }
    }

    fn login_mode(&self) -> LoginMode {
        self.bridge.session.login_mode()
    }

    async fn elicit(&self, server: &str, params: Json) -> Option<Json> {
        let mut params = params.members()?;
        let modes = self.bridge.host.lock().elicitation();
        let by_url = params.text("mode").is_some_and(|mode| mode == "url");
        (if by_url { modes.url } else { modes.form }).then_some(())?;
        if by_url && self.era == Era::Handshake && params.get("elicitationId").is_none() {
            params.set("elicitationId", Json::of(&random_id()));
        }
        // The host names the server that asks, and for all of them that is "clarvis".
        if self.bridge.server.is_none() {
            let message = format!("[{server}] {}", params.text("message").unwrap_or_default());
            params.set("message", Json::of(&message));
        }
        let answer = self.ask(questions::ELICIT, params.to_json()).await;
        Some(answer.unwrap_or_else(questions::dismissed))
    }

    async fn approve(&self, _request: ApprovalRequest) -> Option<Approval> {
        None
    }
}

fn pass_on(outbox: &Outbox, activity: Notice) {
    if !matches!(activity, Notice::Starting { .. } | Notice::Progress(_)) {
        outbox.report(activity);
    }
}

struct Onlooker {
    outbox: Arc<Outbox>,
    login: LoginMode,
}

#[async_trait]
impl Frontend for Onlooker {
    fn report(&self, activity: Notice) {
        pass_on(&self.outbox, activity);
    }

    fn login_mode(&self) -> LoginMode {
        self.login
    }

    async fn elicit(&self, _server: &str, _params: Json) -> Option<Json> {
        None
    }

    async fn approve(&self, _request: ApprovalRequest) -> Option<Approval> {
        None
    }
}
