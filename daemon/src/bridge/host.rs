//! The host, as something to send to: our requests, and notifications outside of any request.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::budget::Budget;
use super::channel::Channel;
use super::outbox::{HostMessage, MessageKind, Outbox};
use super::state::HostState;
use crate::frontend::{
    Approval, ApprovalRequest, Frontend, FrontendHandle, HostLink, LoginMode, Notice,
};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire;
use crate::secret::random_id;

/// With more than this unread, the host's private servers wait.
const MAX_BACKLOG: usize = 4 << 20;
/// How many notifications are kept for a host whose `initialize` has not been answered yet.
const MAX_EARLY: usize = 256;

pub struct Host {
    /// For what belongs to no request. On stdio it carries everything else too.
    pub channel: Arc<Channel>,
    /// Cancelled once its `initialize` has been answered.
    greeted: CancellationToken,
    /// Cancelled when it will send nothing more.
    pub input_ended: CancellationToken,
    pub closed: CancellationToken,
    state: Mutex<HostState>,
    early: Mutex<Vec<Bytes>>,
    /// By list kind: a change has been relayed, and the host has made no request since.
    relayed_changes: Mutex<[bool; 4]>,
    /// Our requests, by id.
    requests: Mutex<HashMap<Json, oneshot::Sender<Result<Json, Json>>>>,
    notices: mpsc::Sender<Notice>,
}

/// `params` for the stream of one `subscriptions/listen`, or for none.
pub fn for_listener(mut params: Members, listener: Option<&Json>) -> Json {
    let mut meta = params.take("_meta").and_then(|meta| meta.members()).unwrap_or_default();
    meta.take(wire::META_SUBSCRIPTION);
    if let Some(id) = listener {
        meta.set(wire::META_SUBSCRIPTION, id.clone());
    }
    if !meta.is_empty() {
        params.set("_meta", meta.to_json());
    }
    params.to_json()
}

impl Host {
    pub fn new(notices: mpsc::Sender<Notice>) -> Self {
        let closed = CancellationToken::new();
        Self {
            channel: Channel::new(Outbox::new(Budget::for_output())),
            greeted: CancellationToken::new(),
            input_ended: closed.child_token(),
            closed,
            state: Mutex::default(),
            early: Mutex::default(),
            relayed_changes: Mutex::default(),
            requests: Mutex::default(),
            notices,
        }
    }

    /// The budget for everything that it has not read.
    pub fn output(&self) -> &Arc<Budget> {
        &self.channel.outbox.budget
    }

    /// For reading. Changes go through [`Host::update`].
    pub fn state(&self) -> MutexGuard<'_, HostState> {
        self.state.lock()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut HostState) -> T) -> T {
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        state.unsaved = true;
        self.channel.outbox.wake();
        outcome
    }

    /// The state as JSON if it has changed since the last time, and otherwise nothing.
    pub fn take_unsaved_state(&self) -> Bytes {
        let mut state = self.state.lock();
        if std::mem::take(&mut state.unsaved) {
            Json::of(&*state).into_bytes()
        } else {
            Bytes::new()
        }
    }

    /// Lets through what its server sent while the host waited for its `initialize` result.
    pub fn mark_greeted(&self) {
        self.greeted.cancel();
        for message in std::mem::take(&mut *self.early.lock()) {
            self.channel.outbox.push_notification(message);
        }
    }

    pub fn note_request(&self) {
        *self.relayed_changes.lock() = [false; 4];
    }

    pub fn close(&self) {
        self.closed.cancel();
        self.state.lock().listeners.clear();
        self.channel.outbox.close();
    }

    /// Passes a warning or a login to the command that runs the bridge.
    pub fn report(&self, notice: Notice) {
        if !matches!(notice, Notice::Starting { .. } | Notice::Progress(_)) {
            let _ = self.notices.try_send(notice);
        }
    }

    pub fn background_frontend(self: &Arc<Self>, login: LoginMode) -> FrontendHandle {
        Arc::new(Background { host: self.clone(), login })
    }

    /// Sends a request to a host of the `initialize` era. `None` when it can no longer answer.
    pub async fn request_on(
        &self,
        outbox: &Outbox,
        method: &str,
        params: &Json,
    ) -> Option<Result<Json, Json>> {
        self.input_ended.run_until_cancelled(self.greeted.cancelled()).await?;
        // Ids are random, so that a late answer to an earlier daemon matches nothing.
        let (id, (sender, answer)) = (Json::of(&random_id()), oneshot::channel());
        let request = wire::request(&id, method, &params.members()?, &Members::default());
        self.requests.lock().insert(id.clone(), sender);
        outbox.push(HostMessage::whole(request, MessageKind::Unprompted));
        let _cancel = scopeguard::guard(id, |id| {
            if self.requests.lock().remove(&id).is_some() && !self.input_ended.is_cancelled() {
                let params = Members::default().with("requestId", id).to_json();
                let cancelled = wire::notification("notifications/cancelled", &params);
                self.channel.outbox.push_notification(cancelled);
            }
        });
        self.input_ended.run_until_cancelled(answer).await?.ok()
    }

    /// Takes the host's response to a request of ours.
    pub fn answered(&self, id: &Json, outcome: Result<Json, Json>) {
        if let Some(sender) = self.requests.lock().remove(id) {
            let _ = sender.send(outcome);
        }
    }

    /// Sends a notification of a change to the listeners that `want` it, and outside of any
    /// listener if `is_subscribed`.
    pub fn announce(
        &self,
        method: &str,
        params: &Members,
        want: impl Fn(&super::state::Listener) -> bool,
        is_subscribed: impl Fn(&HostState) -> bool,
    ) {
        let state = self.state.lock();
        let listeners = state.listeners.iter().filter(|listener| want(listener));
        for listener in listeners.map(Some).chain(is_subscribed(&state).then_some(None)) {
            let params = for_listener(params.clone(), listener.map(|listener| &listener.id));
            let channel = listener.and_then(|listener| listener.channel.as_ref());
            channel
                .unwrap_or(&self.channel)
                .outbox
                .push_change(wire::notification(method, &params));
        }
    }

    pub fn announce_list_change(&self, kind: ListKind, params: &Members) {
        let (method, filter) = (kind.notification(), kind.filter());
        let is_subscribed = |state: &HostState| state.initialized && self.greeted.is_cancelled();
        self.announce(&method, params, |listener| listener.lists.contains(&filter), is_subscribed);
    }

    /// A server that reports a change at each of our own fetches is relayed once for each request.
    fn relay_list_change(&self, method: &str, kind: ListKind, params: &Members) {
        self.update(|state| {
            ListKind::changed_by(method).for_each(|kind| state.served[kind as usize] = None);
        });
        if !std::mem::replace(&mut self.relayed_changes.lock()[kind as usize], true) {
            self.announce_list_change(kind, params);
        }
    }
}

impl HostLink for Host {
    fn request_capabilities(&self) -> Option<&Json> {
        None
    }

    fn notify(&self, method: &str, params: Members) {
        if let Some(kind) = ListKind::changed_by(method).next() {
            return self.relay_list_change(method, kind, &params);
        }
        // A stateless host gets only what belongs to one of its requests.
        if !self.state().initialized || self.closed.is_cancelled() {
            return;
        }
        let message = wire::notification(method, &params.to_json());
        let mut early = self.early.lock();
        if self.greeted.is_cancelled() {
            self.channel.outbox.push_notification(message);
        } else if early.len() < MAX_EARLY && message.len() < MAX_BACKLOG / MAX_EARLY {
            early.push(message);
        }
    }

    fn request<'a>(
        &'a self,
        method: &'a str,
        params: Json,
    ) -> BoxFuture<'a, Option<Result<Json, Json>>> {
        Box::pin(async move {
            let takes_requests = self.state().initialized;
            takes_requests.then_some(())?;
            self.request_on(&self.channel.outbox, method, &params).await
        })
    }

    fn is_behind(&self) -> bool {
        self.output().used() > MAX_BACKLOG && !self.closed.is_cancelled()
    }

    fn caught_up(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            self.closed.run_until_cancelled(self.output().at_most(MAX_BACKLOG)).await;
        })
    }
}

/// The frontend of work that belongs to no request, such as listing a new server.
struct Background {
    host: Arc<Host>,
    login: LoginMode,
}

impl Frontend for Background {
    fn report(&self, notice: Notice) {
        self.host.report(notice);
    }

    fn login_mode(&self) -> LoginMode {
        self.login
    }

    fn elicit<'a>(&'a self, _server: &'a str, _params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move { None })
    }

    fn approve(&self, _request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move { None })
    }
}
