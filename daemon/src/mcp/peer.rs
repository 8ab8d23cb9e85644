//! The receiving half of a connection: matches replies to requests, and handles what the server
//! sends of its own accord.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::catalog::ListKind;
use super::freshness::Freshness;
use super::log::{self, Log};
use super::offer::{Elicitation, Offer};
use super::questions;
use super::transport::{Outgoing, Receiver, Transport};
use super::wire::{self, Message, Reply};
use crate::error::{Cause, Error, Kind, Result, shell_word};
use crate::frontend::{FrontendHandle, Notice};
use crate::json::{Json, Members};
use crate::secret::Redactor;

/// How many of a server's own requests are handled at once. More wait in its pipe or are refused.
const SERVER_REQUESTS: usize = 32;

/// Takes the `params` of each `notifications/resources/updated`.
pub type UpdateSink = Arc<dyn Fn(Members) + Send + Sync>;

/// What a connection is opened with.
#[derive(Clone)]
pub struct Setup {
    pub server: String,
    pub offer: Offer,
    pub log: Arc<Log>,
    pub redactor: Arc<Redactor>,
    pub updates: UpdateSink,
}

struct Pending {
    reply: oneshot::Sender<Result<Reply>>,
    frontend: Option<FrontendHandle>,
    last_sign: Instant,
    /// The questions that its audience is looking at, which are withdrawn when it ends.
    questions: Vec<DropGuard>,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    pending: BTreeMap<u64, Pending>,
    /// The server's open questions, by their ids. Timeouts pause while there is one.
    asking: HashMap<Json, DropGuard>,
}

pub(super) struct Peer {
    pub setup: Setup,
    pub freshness: Freshness,
    /// The id of the newest `subscriptions/listen` that the server has acknowledged.
    pub acknowledged: watch::Sender<u64>,
    /// Whether the server has been asked for resource updates.
    pub subscribed: AtomicBool,
    pub lost: watch::Sender<Option<Error>>,
    /// Weak, since the transport holds this peer as its inbox.
    pub transport: OnceLock<Weak<dyn Transport>>,
    /// The revision in use, once it is agreed.
    pub version: OnceLock<String>,
    table: Mutex<Table>,
    server_requests: Arc<Semaphore>,
    this: Weak<Self>,
}

impl Peer {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            setup,
            freshness: Freshness::default(),
            acknowledged: watch::Sender::default(),
            subscribed: AtomicBool::new(false),
            lost: watch::Sender::default(),
            transport: OnceLock::new(),
            version: OnceLock::new(),
            table: Mutex::default(),
            server_requests: Arc::new(Semaphore::new(SERVER_REQUESTS)),
            this: this.clone(),
        })
    }

    /// Registers a request. Ids are the daemon's own, so callers of a shared server cannot clash.
    pub fn expect(
        &self,
        frontend: Option<FrontendHandle>,
    ) -> Result<(u64, oneshot::Receiver<Result<Reply>>)> {
        if let Some(reason) = &*self.lost.borrow() {
            return Err(Error { kind: Kind::Unreachable, ..reason.clone() });
        }
        let (reply, receiver) = oneshot::channel();
        let mut table = self.table.lock();
        table.last_id += 1;
        let id = table.last_id;
        let pending = Pending { reply, frontend, last_sign: Instant::now(), questions: Vec::new() };
        table.pending.insert(id, pending);
        Ok((id, receiver))
    }

    /// Stops waiting for a request. True when it had no reply yet.
    pub fn forget(&self, id: u64) -> bool {
        self.table.lock().pending.remove(&id).is_some()
    }

    /// When the server last showed that it is working on this request.
    pub fn last_sign(&self, id: u64) -> Instant {
        let table = self.table.lock();
        let pending = table.pending.get(&id).filter(|_| table.asking.is_empty());
        pending.map_or_else(Instant::now, |pending| pending.last_sign)
    }

    /// Sends a notification or a response. Nobody waits for these, so a failure is only logged.
    pub async fn tell(&self, method: Option<&str>, body: Bytes) {
        let Some(transport) = self.transport.get().and_then(Weak::upgrade) else { return };
        let version = self.version.get().map(String::as_str);
        if let Err(error) =
            transport.send(Outgoing { body, method, version, ..Outgoing::default() }).await
        {
            self.log(&format!("could not send {}: {}", method.unwrap_or("a reply"), error.message));
        }
    }

    pub async fn notify(&self, method: &str, params: &Json) {
        self.tell(Some(method), wire::notification(method, params)).await;
    }

    fn finish(&self, id: u64, outcome: Result<Reply>) {
        let pending = self.table.lock().pending.remove(&id);
        if let Some(pending) = pending {
            let _ = pending.reply.send(outcome);
        }
    }

    fn rpc_error(&self, object: Json) -> Error {
        let members = object.members().unwrap_or_default();
        let text = members.text("message").unwrap_or("no message".into());
        let text = log::printable(text.as_bytes(), &self.setup.redactor);
        let code = members.get("code").and_then(|code| code.parse::<i64>().ok());
        let message = code.map_or(text.clone(), |code| format!("{text} (error {code})"));
        Kind::Failed.error(message).caused_by(Cause::Rpc(object))
    }

    fn notified(&self, method: &str, params: Members) {
        match method {
            "notifications/progress" => {
                let Some(id) = params.get("progressToken").and_then(our_id) else { return };
                let frontend = self.table.lock().pending.get_mut(&id).and_then(|pending| {
                    pending.last_sign = Instant::now();
                    pending.frontend.clone()
                });
                if let Some(frontend) = frontend {
                    frontend.report(Notice::Progress(self.redacted(params).to_json()));
                }
            }
            "notifications/resources/updated" => (self.setup.updates)(params),
            "notifications/subscriptions/acknowledged" => {
                let id = params.get("_meta").and_then(|meta| meta.get(wire::META_SUBSCRIPTION));
                let id = id.as_ref().and_then(our_id).unwrap_or(self.table.lock().last_id);
                self.acknowledged.send_modify(|newest| *newest = id.max(*newest));
            }
            "notifications/cancelled" => {
                let Some(id) = params.get("requestId") else { return };
                self.table.lock().asking.remove(id);
                // In the stateless era this ends a `subscriptions/listen` of ours.
                if self.version.get().is_some_and(|version| version == wire::STATELESS)
                    && let Some(id) = our_id(id)
                {
                    self.finish(id, Err(Kind::Failed.error("the server cancelled the request")));
                }
            }
            "notifications/message" => {
                let level = params.text("level").unwrap_or_default();
                let data = params.get("data");
                let text = data.map(|data| data.text().unwrap_or(data.as_str().into()));
                self.log(&format!("{level}: {}", text.unwrap_or_default()));
            }
            _ => ListKind::changed_by(method).for_each(|kind| self.freshness.outdate(kind)),
        }
    }

    fn redacted(&self, mut progress: Members) -> Members {
        if let Some(message) = progress.text("message") {
            let message = Json::of(&log::printable(message.as_bytes(), &self.setup.redactor));
            progress.set("message", message);
        }
        progress
    }

    /// A request of the `initialize` era does not say which call it belongs to. A private
    /// connection has one session, so its newest call stands in, and the next when that one ends.
    async fn put_to_a_caller(&self, params: Json) -> Option<Json> {
        let Setup { server, offer, .. } = &self.setup;
        loop {
            let ended = CancellationToken::new();
            let frontend = self.table.lock().pending.values_mut().rev().find_map(|call| {
                let frontend = call.frontend.clone()?;
                call.questions.push(ended.clone().drop_guard());
                Some(frontend)
            })?;
            let asking = questions::elicit(server, offer, &frontend, params.clone());
            if let Some(answer) = ended.run_until_cancelled(asking).await {
                return answer.map_err(|refusal| frontend.report(Notice::Warning(refusal))).ok();
            }
        }
    }

    async fn elicit(&self, id: &Json, params: Members) -> Result<Json, Json> {
        let Setup { server, offer, .. } = &self.setup;
        if offer.elicitation == Elicitation::Shared {
            let refusal = questions::refusal(server, offer);
            let audiences: Vec<_> = self
                .table
                .lock()
                .pending
                .values()
                .filter_map(|call| call.frontend.clone())
                .collect();
            audiences.iter().for_each(|caller| caller.report(Notice::Warning(refusal.clone())));
            return Err(wire::error(wire::METHOD_NOT_FOUND, &refusal.to_string()));
        }
        let withdrawn = CancellationToken::new();
        self.table.lock().asking.insert(id.detached(), withdrawn.clone().drop_guard());
        let answer = withdrawn.run_until_cancelled(self.put_to_a_caller(params.to_json())).await;
        let mut table = self.table.lock();
        table.asking.remove(id);
        table.pending.values_mut().for_each(|call| call.last_sign = Instant::now());
        Ok(answer.flatten().unwrap_or_else(questions::dismissed))
    }

    async fn answer(&self, id: Json, method: &str, params: Members) {
        let unknown = || wire::error(wire::METHOD_NOT_FOUND, "Clarvis does not offer this method");
        let outcome = match method {
            "ping" => Ok(Json::EMPTY_OBJECT),
            "roots/list" => self.setup.offer.roots_result().await.ok_or_else(unknown),
            questions::ELICIT => self.elicit(&id, params).await,
            _ => Err(unknown()),
        };
        self.tell(None, wire::response(&id, outcome.as_ref())).await;
    }

    async fn handle(&self, text: Bytes) {
        match Message::read(&text).await {
            Some(Message::Response { id, outcome }) => {
                if let Some(id) = our_id(&id) {
                    self.finish(id, outcome.map_err(|object| self.rpc_error(object)));
                }
            }
            Some(Message::Notification { method, params }) => self.notified(&method, params),
            Some(Message::Request { id, method, params }) => {
                let Some(peer) = self.this.upgrade() else { return };
                let Ok(permit) = self.server_requests.clone().acquire_owned().await else { return };
                tokio::spawn(async move {
                    peer.answer(id, &method, params).await;
                    drop(permit);
                });
            }
            None if text.trim_ascii().is_empty() => {}
            None => self.unreadable(text).await,
        }
    }

    /// Noise goes to the log. A reply hidden in it, or spoilt, must not leave its caller waiting.
    async fn unreadable(&self, text: Bytes) {
        // A `print` without a newline, or a byte-order mark, ends up in front of the next message.
        let starts = [&br#"{"jsonrpc""#[..], br#"{"result""#, br#"{"id""#];
        let start = starts.iter().filter_map(|start| memchr::memmem::find(&text, start)).min();
        if let Some(start @ 1..) = start
            && !text.starts_with(b"{")
        {
            self.setup.log.push(&log::printable(&text[..start], &self.setup.redactor));
            return Box::pin(self.handle(text.slice(start..))).await;
        }
        self.setup.log.push(&log::printable(&text, &self.setup.redactor));
        let tail = &text[text.len().saturating_sub(128)..];
        let ends = [&text[..text.len().min(128)], tail].concat();
        let has = |word: &[u8]| memchr::memmem::find(&ends, word).is_some();
        if has(br#""jsonrpc""#)
            && has(br#""result""#)
            && let Some(id) =
                super::framing::member_of_fragments("id", &text, tail).as_ref().and_then(our_id)
        {
            let error = Kind::Failed.error("its reply is not valid JSON in UTF-8");
            let hint =
                format!("`clarvis mcp logs {}` shows the reply", shell_word(&self.setup.server));
            self.finish(id, Err(error.hint(hint)));
        }
    }
}

/// Our ids are numbers, which some servers echo as strings.
fn our_id(id: &Json) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

#[async_trait]
impl Receiver for Peer {
    async fn deliver(&self, message: Bytes) {
        match wire::batch(&message) {
            None => self.handle(message).await,
            Some(messages) => {
                for message in messages {
                    self.handle(message).await;
                }
            }
        }
    }

    fn awaits(&self, id: u64) -> bool {
        self.table.lock().pending.contains_key(&id)
    }

    fn is_subscribed(&self) -> bool {
        self.subscribed.load(Relaxed)
    }

    fn fail(&self, id: u64, error: Error) {
        self.finish(id, Err(error));
    }

    fn log(&self, line: &str) {
        self.setup.log.push(&log::printable(line.as_bytes(), &self.setup.redactor));
    }

    fn lost(&self, reason: Error) {
        let first = self.lost.send_if_modified(|lost| {
            let first = lost.is_none();
            lost.get_or_insert_with(|| reason.clone());
            first
        });
        if first {
            let kind = Kind::OutcomeUnknown;
            let pending = std::mem::take(&mut self.table.lock().pending);
            for call in pending.into_values() {
                let _ = call.reply.send(Err(Error { kind, cause: None, ..reason.clone() }));
            }
        }
    }
}
