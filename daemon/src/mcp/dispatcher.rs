//! The receiving half of a connection: it reads each message of the server, and hands it to the
//! request that waits for it or to `server_messages`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, broadcast, watch};
use tokio::time::Instant;

use super::freshness::Freshness;
use super::log::{self, Log};
use super::offer::Offer;
use super::pending::Pending;
use super::roots::Roots;
use super::server_messages;
use super::tasks::Tasks;
use super::trace::Direction;
use super::transport::{Medium, Outgoing, Receiver, Transport};
use super::wire::{self, Message};
use crate::error::{Cause, Error, Kind, shell_word};
use crate::frontend::HostLink;
use crate::json::{Json, Members};
use crate::secret::Redactor;

/// How many of a server's own requests are handled at once. More wait in its pipe.
const MAX_SERVER_REQUESTS: usize = 32;
/// Some servers answer a notification with an error that has no id, and do so within this time.
const NOTIFICATION_ERROR_WINDOW: Duration = Duration::from_secs(2);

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

pub(super) struct Dispatcher {
    pub setup: Setup,
    pub pending: Pending,
    pub freshness: Freshness,
    pub roots: Roots,
    pub tasks: Tasks,
    /// Fires when the server reports that the person has finished with a page.
    pub visit_completions: broadcast::Sender<()>,
    /// The id of the newest `subscriptions/listen` that the server has acknowledged.
    pub acknowledged: watch::Sender<u64>,
    /// Whether the server has been asked for resource updates.
    pub subscribed: AtomicBool,
    pub lost: watch::Sender<Option<Error>>,
    /// Weak, since the transport holds this dispatcher as its inbox.
    pub transport: OnceLock<Weak<dyn Transport>>,
    /// The revision in use, once it is agreed.
    pub version: OnceLock<String>,
    /// At first the offer's. It changes when another session takes over a slow start.
    host: Mutex<Option<Arc<dyn HostLink>>>,
    last_notification: Mutex<Option<Instant>>,
    server_requests: Arc<Semaphore>,
    this: Weak<Self>,
}

impl Dispatcher {
    pub fn new(setup: Setup) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            pending: Pending::default(),
            freshness: Freshness::default(),
            roots: Roots::new(setup.offer.roots.clone()),
            tasks: Tasks::default(),
            visit_completions: broadcast::Sender::new(4),
            acknowledged: watch::Sender::default(),
            subscribed: AtomicBool::new(false),
            lost: watch::Sender::default(),
            transport: OnceLock::new(),
            version: OnceLock::new(),
            host: Mutex::new(setup.offer.host.as_ref().map(|host| host.link.clone())),
            last_notification: Mutex::default(),
            server_requests: Arc::new(Semaphore::new(MAX_SERVER_REQUESTS)),
            this: this.clone(),
            setup,
        })
    }

    pub fn is_stateless(&self) -> bool {
        self.version.get().is_some_and(|version| version == wire::STATELESS)
    }

    /// The host that this connection serves alone, if any.
    pub fn host(&self) -> Option<Arc<dyn HostLink>> {
        self.host.lock().clone()
    }

    pub fn set_host(&self, host: Option<Arc<dyn HostLink>>) {
        *self.host.lock() = host;
    }

    fn transport(&self) -> Option<Arc<dyn Transport>> {
        self.transport.get()?.upgrade()
    }

    /// Whether all of the server's messages arrive one after the other.
    fn has_one_stream(&self) -> bool {
        self.transport().is_some_and(|transport| transport.medium() != Medium::Http)
    }

    pub fn trace(&self, direction: Direction, message: &[u8]) {
        self.setup.log.trace.record(direction, message, &self.setup.redactor);
    }

    /// Sends a notification or a response. Nobody waits for these, so a failure is only logged.
    pub async fn tell(&self, method: Option<&str>, body: Bytes) {
        let Some(transport) = self.transport() else { return };
        let version = self.version.get().map(String::as_str);
        self.trace(Direction::ToServer, &body);
        if let Err(error) =
            transport.send(Outgoing { body, method, version, ..Outgoing::default() }).await
        {
            self.log(&format!("could not send {}: {}", method.unwrap_or("a reply"), error.message));
        }
    }

    pub async fn notify(&self, method: &str, params: &Json) {
        *self.last_notification.lock() = Some(Instant::now());
        self.tell(Some(method), wire::notification(method, params)).await;
    }

    /// `object` is the `error` in the message `text`.
    async fn read_error(&self, text: &Bytes, object: Json) -> Error {
        let redactor = self.setup.redactor.clone();
        wire::read_with(text, move |_| failure_from(&object, &redactor)).await
    }

    /// Over HTTP the transport knows which request such an error answers, and delivers it again.
    fn error_without_id(&self, error: Error) {
        self.log(&format!("it sent an error with no id: {}", error.message));
        let just_notified = (self.last_notification.lock())
            .is_some_and(|sent| sent.elapsed() < NOTIFICATION_ERROR_WINDOW);
        let rejects_message = matches!(
            wire::error_code(&error),
            Some(wire::METHOD_NOT_FOUND | wire::INVALID_REQUEST)
        );
        if self.has_one_stream() && !(just_notified && rejects_message) {
            self.pending.finish_unnamed(error);
        }
    }

    async fn handle(&self, text: Bytes) {
        match Message::read(&text).await {
            Some(Message::Response { id, outcome }) => {
                if let Some(id) = our_id(&id) {
                    let outcome = match outcome {
                        Ok(reply) => Ok(reply),
                        Err(object) => Err(self.read_error(&text, object).await),
                    };
                    self.pending.finish(id, outcome);
                }
            }
            Some(Message::ErrorWithoutId(object)) => {
                self.error_without_id(self.read_error(&text, object).await)
            }
            Some(Message::Notification { method, params }) => {
                let Some(dispatcher) = self.this.upgrade() else { return };
                let notify = move |_: &Bytes| {
                    server_messages::notified(&dispatcher, &method, params.clone())
                };
                wire::read_with(&text, notify).await;
            }
            Some(Message::Request { id, method, params }) => {
                let Some(dispatcher) = self.this.upgrade() else { return };
                let Ok(permit) = self.server_requests.clone().acquire_owned().await else { return };
                if method == "roots/list" {
                    // Before the next message is read, which may be the reply that a call waits for.
                    self.roots.asked();
                }
                tokio::spawn(async move {
                    server_messages::answer(&dispatcher, id, &method, params).await;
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
            self.pending.finish(id, Err(error.hint(hint)));
        }
    }

    /// Leaves the server's output unread while its host is not reading, as a pipe between the two
    /// would. The server then waits, and nothing piles up in the daemon.
    async fn wait_for(&self, host: Arc<dyn HostLink>) {
        self.pending.set_paused(true);
        let _resume = scopeguard::guard((), |()| self.pending.set_paused(false));
        let mut lost = self.lost.subscribe();
        tokio::select! {
            () = host.caught_up() => {}
            _ = lost.wait_for(Option::is_some) => {}
        }
    }
}

fn failure_from(object: &Json, redactor: &Redactor) -> Error {
    let members = object.members().unwrap_or_default();
    let text = members.text("message").unwrap_or("no message".into());
    let text = log::printable(text.as_bytes(), redactor);
    let code = wire::code_in(object);
    let message = code.map_or(text.clone(), |code| format!("{text} (error {code})"));
    Kind::Failed.error(message).caused_by(Cause::Rpc(object.clone()))
}

/// Our ids are numbers, which some servers echo as strings.
pub(super) fn our_id(id: &Json) -> Option<u64> {
    id.as_str().trim_matches('"').parse().ok()
}

impl Receiver for Dispatcher {
    fn deliver(&self, message: Bytes) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.trace(Direction::FromServer, &message);
            if let Some(host) = self.host().filter(|host| host.is_behind() && self.has_one_stream())
            {
                Box::pin(self.wait_for(host)).await;
            }
            let Some(messages) = wire::read_batch(&message).await else {
                return self.handle(message).await;
            };
            for message in messages {
                self.handle(message).await;
                tokio::task::coop::consume_budget().await;
            }
        })
    }

    fn awaits(&self, id: u64) -> bool {
        self.pending.contains(id)
    }

    fn is_subscribed(&self) -> bool {
        self.subscribed.load(Relaxed)
    }

    fn fail(&self, id: u64, error: Error) {
        self.pending.finish(id, Err(error));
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
            self.tasks.clear();
            self.pending.fail_all(&Error { kind: Kind::OutcomeUnknown, cause: None, ..reason });
        }
    }
}
