//! An open connection to a server, the same for every transport and revision.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, watch};
use tokio_util::task::AbortOnDropHandle;

pub use super::catalog::Era;
use super::catalog::{Catalog, Fetched, Hello, ListKind};
use super::dispatcher::Dispatcher;
pub use super::dispatcher::{Setup, UpdateSink};
use super::input::{self, Rounds};
use super::offer::Offer;
use super::request::{Request, Requester};
use super::subscriptions::Subscriptions;
use super::transport::{Inbox, Medium, Receiver, Transport};
use super::wire::{self, Reply};
use super::{handshake, lists, tasks};
use crate::error::{Error, Kind, Result};
use crate::json::Json;

/// How long a closing connection waits for its cancellation notices to be sent.
const CANCELLATIONS_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a first request waits to learn whether the server asks for roots.
const FIRST_LIST_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Connection {
    requester: Arc<Requester>,
    hello: Arc<Hello>,
    /// The server has the tasks of revision 2025-11-25.
    has_tasks: bool,
    catalog: Arc<watch::Sender<Arc<Catalog>>>,
    subscriptions: Mutex<Subscriptions>,
    _upkeep: AbortOnDropHandle<()>,
}

/// Keeps the lists current, and tells the server when its roots change.
async fn upkeep(requester: Arc<Requester>, catalog: Arc<watch::Sender<Arc<Catalog>>>) {
    let lists = ListKind::ALL.map(|kind| lists::maintain(&requester, kind, &catalog));
    let roots = async {
        if !requester.is_stateless() {
            requester.dispatcher.roots.maintain(&requester).await;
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
        let dispatcher = Dispatcher::new(setup);
        let transport = dial(dispatcher.clone()).await?;
        let requester = Arc::new(Requester::new(dispatcher, transport));
        let hello = Arc::new(handshake::negotiate(&requester, era).await?);

        let mut catalog = Catalog { hello: hello.clone(), lists: Default::default() };
        // Some servers announce nothing at all, and have tools nonetheless.
        let silent = !ListKind::ALL.iter().any(|kind| hello.announces(kind.capability()));
        for kind in ListKind::ALL {
            if hello.announces(kind.capability()) || (silent && kind == ListKind::Tools) {
                requester.dispatcher.freshness.outdate(kind);
            } else {
                catalog.lists[kind as usize] =
                    Some(Fetched { list: Arc::default(), fresh: 0..i64::MAX });
            }
        }
        let catalog = Arc::new(watch::Sender::new(Arc::new(catalog)));
        let upkeep =
            AbortOnDropHandle::new(tokio::spawn(upkeep(requester.clone(), catalog.clone())));
        let has_tasks = !requester.is_stateless() && hello.announces("tasks");
        Ok(Self {
            requester,
            hello,
            has_tasks,
            catalog,
            subscriptions: Mutex::default(),
            _upkeep: upkeep,
        })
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
        self.requester.dispatcher.freshness.settled(kind).await
    }

    /// True when the last fetch of this list failed, and no other is due.
    pub fn has_failed(&self, kind: ListKind) -> bool {
        self.requester.dispatcher.freshness.has_failed(kind)
    }

    pub async fn refresh(&self, kind: ListKind) -> Result<()> {
        self.requester.dispatcher.freshness.outdate(kind);
        self.settled(kind).await
    }

    /// Subscribes to list changes, and to updates of exactly the resources that `uris` gives once
    /// earlier changes are through. A resource that the server refuses is only logged.
    pub async fn subscribe(&self, uris: impl FnOnce() -> BTreeSet<String>) -> Result<()> {
        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.set(&self.requester, &self.hello, uris(), None).await
    }

    /// [`Connection::subscribe`], which fails if the server refuses `uri`.
    pub async fn subscribe_to(
        &self,
        uri: &str,
        uris: impl FnOnce() -> BTreeSet<String>,
    ) -> Result<()> {
        let mut subscriptions = self.subscriptions.lock().await;
        subscriptions.set(&self.requester, &self.hello, uris(), Some(uri)).await
    }

    /// Sends a request, and answers what the server asks on the way.
    pub async fn request(&self, request: &Request) -> Result<Reply> {
        let requester = &self.requester;
        if requester.dispatcher.roots.are_offered()
            && request.frontend.is_some()
            && !requester.is_stateless()
        {
            Box::pin(self.wait_for_roots()).await;
        }
        let tool = self.called_tool(request);
        let needs_task = |tool: &&Json| {
            self.has_tasks
                && request.params.get("task").is_none()
                && tasks::requires_task(tool.get("execution").as_ref())
        };
        let outcome = match tool.as_ref().filter(needs_task) {
            Some(tool) => Box::pin(tasks::call(requester, request, tool)).await,
            None => requester.ask(request, tool.as_ref()).await,
        };
        let reply = match outcome {
            Ok(reply) if !input::is_required(&reply) => reply,
            outcome => {
                let rounds = Rounds { requester, request: request.clone(), tool: tool.as_ref() };
                Box::pin(rounds.finish(outcome)).await?
            }
        };
        if !reply.json.is_object() {
            return Err(Kind::Failed.error("its result is not a JSON object"));
        }
        Ok(reply)
    }

    fn called_tool(&self, request: &Request) -> Option<Json> {
        let name = request.params.text("name").filter(|_| request.method == "tools/call")?;
        Some(self.catalog.borrow().list(ListKind::Tools)?.get(&name)?.json.clone())
    }

    async fn wait_for_roots(&self) {
        // A server that asks for roots at its start has done so before it answers its first list.
        let unlisted = |kind: &ListKind| self.catalog.borrow().list(*kind).is_none();
        let announced = |kind: &ListKind| self.hello.announces(kind.capability());
        if let Some(kind) = ListKind::ALL.into_iter().find(announced).filter(unlisted) {
            let _ = tokio::time::timeout(FIRST_LIST_TIMEOUT, self.settled(kind)).await;
        }
        self.requester.dispatcher.roots.in_force().await;
    }

    /// Passes on a host's notification, if this connection relays for a host.
    pub async fn relay_notification(&self, method: &str, params: &Json) {
        if self.requester.dispatcher.setup.offer.relay().is_some() {
            self.requester.dispatcher.notify(method, params).await;
        }
    }

    /// Gives the server the host and the roots of `offer`, whose session has taken over a start that
    /// outlived its first caller. The two offers have the same identity.
    pub fn attach(&self, offer: &Offer) {
        self.requester.dispatcher.roots.replace(offer.roots.clone());
        self.requester.dispatcher.set_host(offer.host.as_ref().map(|host| host.link.clone()));
    }

    /// True while the server has a task whose outcome nobody has fetched.
    pub fn has_running_tasks(&self) -> bool {
        self.requester.dispatcher.tasks.any_running()
    }

    /// True while the server's output is left unread, because its host is not reading.
    pub fn is_paused(&self) -> bool {
        self.requester.dispatcher.pending.is_paused()
    }

    /// Only stateless HTTP gives this code that meaning. Elsewhere it may be a tool's own.
    pub fn is_header_mismatch(&self, error: &Error) -> bool {
        self.requester.is_stateless()
            && self.requester.transport.medium() == Medium::Http
            && wire::error_code(error) == Some(wire::HEADER_MISMATCH)
    }

    /// Why the connection is lost, if it is.
    pub fn loss(&self) -> Option<Error> {
        self.requester.dispatcher.lost.borrow().clone()
    }

    /// Waits until the connection is lost, and says why.
    pub async fn lost(&self) -> Error {
        let mut lost = self.requester.dispatcher.lost.subscribe();
        let reason = lost.wait_for(Option::is_some).await.ok().and_then(|reason| reason.clone());
        reason.expect("the dispatcher lives as long as the connection")
    }

    /// Fails the requests in flight with `reason`, and ends the connection and its process.
    pub async fn close(&self, reason: Error) {
        self.requester.cancellations.close();
        let _ =
            tokio::time::timeout(CANCELLATIONS_TIMEOUT, self.requester.cancellations.wait()).await;
        self.requester.dispatcher.lost(reason);
        *self.subscriptions.lock().await = Subscriptions::default();
        self.requester.transport.close().await;
    }
}
