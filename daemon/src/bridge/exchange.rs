//! One request of the host, from its arrival to its answer, and the questions on the way.
//!
//! A host of the `initialize` era is asked by a request of ours. A stateless host gets an
//! `input_required` result while the call stays parked here, and its retry resumes that call.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::{Notify, oneshot};
use tokio::task::AbortHandle;
use tokio::time::{Instant, timeout};
use tokio_util::task::TaskTracker;

use super::Bridge;
use super::budget::Budget;
use super::channel::Channel;
use super::outbox::{HostMessage, Outbox};
use super::revisions;
use crate::frontend::{Approval, ApprovalRequest, Frontend, HostLink, LoginMode, Notice};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::offer::Modes;
use crate::mcp::{questions, wire};
use crate::secret::random_id;

/// How long a parked call waits for its host to come back.
const PARKED_TIMEOUT: Duration = Duration::from_secs(1800);
/// Tells our `requestState` from that of a server whose questions go straight to the host.
pub const STATE_PREFIX: &str = "clarvis-";
const QUESTION_KEY: &str = "question";
/// Further progress reports of one request are dropped, so that a flood delays no other message.
const PROGRESS_BYTES_PER_SECOND: usize = 256 << 10;
/// How much of a call's arguments a confirmation shows.
const SHOWN_ARGUMENTS: usize = 8 << 10;

/// Where the answer to a request goes.
#[derive(Clone)]
pub struct Address {
    pub id: Json,
    pub progress_token: Option<Json>,
    pub channel: Arc<Channel>,
}

/// The id space of a request's channel, and its id.
type Key = (u64, Json);

impl Address {
    fn key(&self) -> Key {
        (self.channel.id_space, self.id.clone())
    }
}

/// What a stateless host says about itself in each request.
pub struct Stateless {
    pub capabilities: Json,
    /// It wants log messages from this level up.
    pub log_level: Option<Json>,
}

pub struct Exchange {
    pub bridge: Arc<Bridge>,
    /// `None` for a request of the `initialize` era.
    pub stateless: Option<Stateless>,
    pub task: OnceLock<AbortHandle>,
    /// `None` while it is parked, and once it is answered.
    address: Mutex<Option<Address>>,
    /// A server's task goes on reporting progress after its request has been answered.
    first_progress_token: Option<Json>,
    /// When the current second began, and the bytes of progress sent in it.
    progress: Mutex<(Instant, usize)>,
    resumed: Notify,
}

/// A call that waits for a stateless host's retry, and where the answer in that retry goes.
type Parked = (Arc<Exchange>, oneshot::Sender<Option<Json>>);

pub struct Exchanges {
    /// The tasks that work on them.
    pub running: TaskTracker,
    pub budget: Arc<Budget>,
    open: Mutex<HashMap<Key, Arc<Exchange>>>,
    /// By `requestState`.
    parked: Mutex<HashMap<String, Parked>>,
}

impl Default for Exchanges {
    fn default() -> Self {
        let (running, open, parked) = Default::default();
        Self { running, budget: Budget::for_requests(), open, parked }
    }
}

impl Exchanges {
    pub fn is_open(&self, address: &Address) -> bool {
        self.open.lock().contains_key(&address.key())
    }

    /// The ids of the requests that await their answer.
    pub fn open_ids(&self) -> Vec<Json> {
        self.open.lock().keys().map(|(_, id)| id.clone()).collect()
    }

    /// Stops work on a request, which then gets no answer.
    pub fn cancel(&self, id_space: u64, id: &Json) {
        let exchange = self.open.lock().remove(&(id_space, id.clone()));
        exchange.inspect(|exchange| exchange.abort());
    }

    /// Resumes the call that a retry belongs to. False when there is none.
    pub fn resume(&self, address: &Address, state: &str, retry: &Members) -> bool {
        let Some((exchange, asker)) = self.parked.lock().remove(state) else { return false };
        self.open.lock().insert(address.key(), exchange.clone());
        *exchange.address.lock() = Some(address.clone());
        exchange.resumed.notify_waiters();
        let _ = asker.send(retry.get("inputResponses").and_then(|all| all.get(QUESTION_KEY)));
        true
    }

    /// For when the host will send nothing more.
    pub fn abort_parked(&self) {
        let parked = std::mem::take(&mut *self.parked.lock());
        parked.into_values().for_each(|(exchange, _)| exchange.abort());
    }

    /// Stops all work, and tells each request so.
    pub fn fail_all(&self) {
        self.abort_parked();
        let open = std::mem::take(&mut *self.open.lock());
        for exchange in open.into_values() {
            if let Some(Address { id, channel, .. }) = exchange.take_address() {
                let message = "the session ended during this request (outcome unknown)";
                channel.refuse(&id, wire::INTERNAL_ERROR, message);
            }
            exchange.abort();
        }
    }
}

impl Exchange {
    pub fn open(bridge: &Arc<Bridge>, stateless: Option<Stateless>, address: Address) -> Arc<Self> {
        let key = address.key();
        let exchange = Arc::new(Self {
            bridge: bridge.clone(),
            stateless,
            task: OnceLock::new(),
            first_progress_token: address.progress_token.as_ref().map(Json::detached),
            address: Mutex::new(Some(address)),
            progress: Mutex::new((Instant::now(), 0)),
            resumed: Notify::new(),
        });
        bridge.exchanges.open.lock().insert(key, exchange.clone());
        exchange
    }

    pub fn is_stateless(&self) -> bool {
        self.stateless.is_some()
    }

    pub fn elicitation(&self) -> Modes {
        match &self.stateless {
            Some(request) => Modes::of(&request.capabilities),
            None => {
                self.bridge.host.state().capabilities.as_ref().map(Modes::of).unwrap_or_default()
            }
        }
    }

    fn abort(&self) {
        self.address.lock().take();
        self.task.get().inspect(|task| task.abort());
    }

    fn take_address(&self) -> Option<Address> {
        let address = self.address.lock().take()?;
        self.bridge.exchanges.open.lock().remove(&address.key());
        Some(address)
    }

    /// Takes the address to answer to, once there is one. A call that ends while it is parked keeps
    /// its result for the retry, which must not run it again. `None` when the host never returns.
    pub async fn close(&self) -> Option<Address> {
        loop {
            let resumed = self.resumed.notified();
            if let Some(address) = self.take_address() {
                return Some(address);
            }
            if Box::pin(timeout(PARKED_TIMEOUT, resumed)).await.is_err() {
                self.abandon();
                return None;
            }
        }
    }

    fn abandon(&self) {
        self.bridge.exchanges.parked.lock().retain(|_, (parked, _)| !std::ptr::eq(&**parked, self));
        self.abort();
    }

    /// The request's own stream while the host reads that. Otherwise the host's general one, which
    /// a stateless host does not have.
    fn outbox(&self) -> Option<Arc<Outbox>> {
        let own = self.address.lock().as_ref().map(|address| address.channel.outbox.clone());
        let general = || (!self.is_stateless()).then(|| self.bridge.host.channel.outbox.clone());
        own.filter(|outbox| outbox.has_reader()).or_else(general)
    }

    /// Answers with `input_required`, and waits for the retry.
    async fn park(&self, method: &str, params: Json) -> Option<Json> {
        let Bridge { exchanges, host, .. } = &*self.bridge;
        (!host.input_ended.is_cancelled()).then_some(())?;
        let key = loop {
            // One question at a time: another may have parked the call already.
            let resumed = self.resumed.notified();
            if let Some(key) = self.address.lock().as_ref().map(Address::key) {
                break key;
            }
            timeout(PARKED_TIMEOUT, resumed).await.ok()?;
        };
        let this = exchanges.open.lock().get(&key).cloned()?;
        let Address { id, channel, .. } = self.take_address()?;
        let (state, (asker, answer)) =
            (format!("{STATE_PREFIX}{}", random_id()), oneshot::channel());
        let question = Members::default().with("method", Json::of(method)).with("params", params);
        let questions = Members::default().with(QUESTION_KEY, question.to_json());
        let result = Members::default()
            .with("resultType", Json::of("input_required"))
            .with("inputRequests", questions.to_json())
            .with("requestState", Json::of(&state));
        exchanges.parked.lock().insert(state, (this, asker));
        channel.respond(&id, HostMessage::result(&id, &Members::default(), result.to_json()));
        drop(channel);
        timeout(PARKED_TIMEOUT, answer).await.inspect_err(|_| self.abandon()).ok()?.ok().flatten()
    }

    fn report_progress(&self, params: &Json) {
        let mut progress = self.progress.lock();
        if progress.0.elapsed() > Duration::from_secs(1) {
            *progress = (Instant::now(), 0);
        }
        progress.1 += params.as_bytes().len();
        if progress.1 > PROGRESS_BYTES_PER_SECOND || self.is_behind() {
            return;
        }
        let token = match &*self.address.lock() {
            Some(address) => address.progress_token.clone(),
            None => self.first_progress_token.clone(),
        };
        if let Some(((params, token), outbox)) = params.members().zip(token).zip(self.outbox()) {
            let params = params.with("progressToken", token).to_json();
            outbox.push_notification(wire::notification("notifications/progress", &params));
        }
    }

    /// The `ElicitResult`. `None` when the host cannot show this kind of question.
    async fn ask_person(&self, mut params: Members) -> Option<Json> {
        let modes = self.elicitation();
        let by_url = params.text("mode").is_some_and(|mode| mode == "url");
        (if by_url { modes.url } else { modes.form }).then_some(())?;
        if by_url && !self.is_stateless() && params.get("elicitationId").is_none() {
            params.set("elicitationId", Json::of(&random_id()));
        }
        let answer = self.request(questions::ELICIT, params.to_json()).await;
        Some(answer.and_then(Result::ok).unwrap_or_else(questions::dismissed))
    }
}

impl Frontend for Exchange {
    fn report(&self, notice: Notice) {
        match notice {
            Notice::Progress(params) => self.report_progress(&params),
            notice => self.bridge.host.report(notice),
        }
    }

    fn login_mode(&self) -> LoginMode {
        self.bridge.options.login
    }

    fn elicit<'a>(&'a self, server: &'a str, params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move {
            let mut params = params.members()?;
            // The host names the server that asks, and for all of them that is "clarvis".
            if self.bridge.options.server.is_none() {
                let message = format!("[{server}] {}", params.text("message").unwrap_or_default());
                params.set("message", Json::of(&message));
            }
            self.ask_person(params).await
        })
    }

    fn approve(&self, request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move {
            let whole = request.arguments.as_str();
            let shown = &whole[..whole.floor_char_boundary(SHOWN_ARGUMENTS)];
            let mut message =
                format!("Run {} with these arguments?\n{shown}", Json::of(&request.tool).as_str());
            if shown.len() < whole.len() {
                message += &format!("\n({} more bytes are not shown)", whole.len() - shown.len());
            }
            let params = Members::default()
                .with("message", Json::of(&message))
                .with("requestedSchema", Json::of(&json!({ "type": "object", "properties": {} })));
            let is_accepted =
                self.ask_person(params).await?.borrowed().text_of("action") == "accept";
            Some(if is_accepted { Approval::Once } else { Approval::No(String::new()) })
        })
    }

    fn host(&self) -> Option<&dyn HostLink> {
        Some(self)
    }
}

impl HostLink for Exchange {
    fn request_capabilities(&self) -> Option<&Json> {
        self.stateless.as_ref().map(|request| &request.capabilities)
    }

    fn notify(&self, method: &str, params: Members) {
        if ListKind::changed_by(method).next().is_some() {
            return self.bridge.host.notify(method, params);
        }
        let is_wanted = self.stateless.as_ref().is_none_or(|request| {
            revisions::reaches_stateless_host(method, &params, request.log_level.as_ref())
        });
        if let Some(outbox) = self.outbox().filter(|_| is_wanted) {
            outbox.push_notification(wire::notification(method, &params.to_json()));
        }
    }

    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Json,
    ) -> BoxFuture<'a, Option<Result<Json, Json>>> {
        Box::pin(async move {
            let Some(Stateless { capabilities, .. }) = &self.stateless else {
                return self.bridge.host.request_on(&*self.outbox()?, method, &params).await;
            };
            // These three are all that an `input_required` result may ask for.
            capabilities.get(match method {
                questions::ELICIT => "elicitation",
                "roots/list" => "roots",
                "sampling/createMessage" => "sampling",
                _ => return None,
            })?;
            self.park(method, params).await.map(Ok)
        })
    }

    fn is_behind(&self) -> bool {
        self.bridge.host.is_behind()
    }

    fn caught_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.bridge.host.caught_up().await;
        })
    }
}
