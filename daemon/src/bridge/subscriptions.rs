//! The host's subscriptions: `resources/subscribe`, and `subscriptions/listen` in the stateless era.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::dispatch::empty_result;
use super::exchange::Address;
use super::host::for_listener;
use super::outbox::{HostMessage, MessageKind, Outbox};
use super::request::HostRequest;
use super::state::Listener;
use super::{Bridge, relay, resources};
use crate::error::{Kind, Result};
use crate::frontend::{
    Approval, ApprovalRequest, Frontend, FrontendHandle, HostLink, LoginMode, Notice,
};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire::{self, Reply};
use crate::session::{Initiator, ServerRequest};

const ACKNOWLEDGED: &str = "notifications/subscriptions/acknowledged";
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LISTENERS: usize = 256;

/// Has the server's updates of `uri` announced to whoever is subscribed to it then.
async fn attach(bridge: &Arc<Bridge>, uri: &str, frontend: &FrontendHandle) -> Result<()> {
    let (server, own) = resources::route(bridge, uri).await?;
    let prefix = uri[..uri.len() - own.len()].to_owned();
    let (host, uri) = (bridge.host.clone(), uri.to_owned());
    let sink = move |mut update: Members| {
        let shown = format!("{prefix}{}", update.text("uri").unwrap_or_default());
        update.set("uri", Json::of(&shown));
        host.announce(
            "notifications/resources/updated",
            &update,
            |listener| listener.uris.contains(&uri),
            |state| state.uris.contains(&uri),
        );
    };
    let context = bridge.session.new_context(Initiator::Host, frontend);
    bridge.session.subscribe(&server, &own, Arc::new(sink), context).await
}

/// Ends the subscriptions among `uris` that the host no longer has.
async fn release(bridge: &Arc<Bridge>, uris: BTreeSet<String>) {
    for uri in uris {
        if let Ok((server, own)) = resources::route(bridge, &uri).await
            && !bridge.host.state().subscribed_uris().any(|wanted| *wanted == uri)
        {
            bridge.session.unsubscribe(&server, &own);
        }
    }
}

/// Renews the subscriptions that the host made with an earlier daemon.
pub async fn renew(bridge: Arc<Bridge>) {
    let uris: BTreeSet<_> = bridge.host.state().subscribed_uris().cloned().collect();
    let frontend = bridge.background(LoginMode::Refuse);
    for uri in uris {
        if let Err(error) = attach(&bridge, &uri, &frontend).await {
            bridge.host.report(Notice::Warning(error));
        }
    }
}

pub async fn subscribe(request: &HostRequest) -> Result<Reply> {
    let (bridge, uri) = (request.bridge(), request.text("uri")?);
    // First, since a server may send an update before its reply.
    let is_new = bridge.host.update(|state| state.uris.insert(uri.clone()));
    let undo = scopeguard::guard((), |()| {
        bridge.host.update(|state| is_new && state.uris.remove(&uri));
    });
    attach(bridge, &uri, &request.frontend()).await?;
    scopeguard::ScopeGuard::into_inner(undo);
    Ok(empty_result())
}

pub async fn unsubscribe(request: &HostRequest) -> Result<Reply> {
    let (bridge, uri) = (request.bridge(), request.text("uri")?);
    bridge.host.update(|state| state.uris.remove(&uri));
    release(bridge, [uri].into()).await;
    Ok(empty_result())
}

/// Opens a `subscriptions/listen`. Its acknowledgement leaves out what cannot be had.
pub async fn listen(request: HostRequest) -> Result<()> {
    let bridge = request.bridge();
    if bridge.host.state().listeners.len() >= MAX_LISTENERS {
        return Err(Kind::LimitExceeded.error("the bridge is at its limit of 256 subscriptions"));
    }
    let mut filter =
        request.params.get("notifications").and_then(Json::members).unwrap_or_default();
    let wanted = filter.take("resourceSubscriptions").and_then(|uris| uris.parse().ok());
    let mut uris: BTreeSet<String> = wanted.unwrap_or_default();
    for uri in uris.clone() {
        if attach(bridge, &uri, &request.frontend()).await.is_err() {
            uris.remove(&uri);
        }
    }
    let mut lists = ListKind::ALL.map(ListKind::filter).to_vec();
    lists.retain(|name| filter.take(name).is_some_and(|on| on.as_str() == "true"));
    let relayed = RelayedListener::open(&request, filter).await;
    let mut agreed = relayed.as_ref().map(|(_, agreed, _)| agreed.clone()).unwrap_or_default();
    lists.iter().for_each(|name| agreed.set(name, Json::of(&true)));
    if !uris.is_empty() {
        agreed.set("resourceSubscriptions", Json::of(&uris));
    }
    let Some(Address { id, channel, .. }) = request.exchange.close().await else { return Ok(()) };
    let params =
        for_listener(Members::default().with("notifications", agreed.to_json()), Some(&id));
    let acknowledgement = wire::notification(ACKNOWLEDGED, &params);
    channel.outbox.push(HostMessage::whole(acknowledgement, MessageKind::Unprompted));
    let id = id.detached();
    let _relay = relayed.map(|(listener, _, task)| {
        let _ = listener.target.set((id.clone(), channel.outbox.clone()));
        task
    });
    let listener = Listener { id, lists, uris, channel: Some(channel), _relay };
    bridge.host.update(|state| state.listeners.push(listener));
    Ok(())
}

/// Closes the `subscriptions/listen` with this id, if there is one.
pub fn stop_listening(bridge: &Arc<Bridge>, id_space: u64, id: &Json) {
    let is_meant = |listener: &Listener| {
        listener.id == *id && listener.channel.as_ref().map_or(0, |it| it.id_space) == id_space
    };
    let Some(index) = bridge.host.state().listeners.iter().position(is_meant) else { return };
    let uris = bridge.host.update(|state| state.listeners.remove(index)).uris;
    let this = bridge.clone();
    bridge.spawn(async move { release(&this, uris).await });
}

/// The part of a `subscriptions/listen` that an extension defines. The server serves it.
struct RelayedListener {
    bridge: Arc<Bridge>,
    capabilities: Option<Json>,
    acknowledged: Mutex<Option<oneshot::Sender<Members>>>,
    /// The id of the host's request, and its stream.
    target: OnceLock<(Json, Arc<Outbox>)>,
}

impl RelayedListener {
    /// Also gives what the server has agreed to, and the task that keeps the request open.
    async fn open(
        request: &HostRequest,
        filter: Members,
    ) -> Option<(Arc<Self>, Members, AbortOnDropHandle<()>)> {
        let bridge = request.bridge().clone();
        (!filter.is_empty() && relay::has_stateless_server(&bridge).await).then_some(())?;
        let (acknowledged, acknowledgement) = oneshot::channel();
        let listener = Arc::new(Self {
            bridge: bridge.clone(),
            capabilities: request.exchange.request_capabilities().cloned(),
            acknowledged: Mutex::new(Some(acknowledged)),
            target: OnceLock::new(),
        });
        let params = request.params.clone().with("notifications", filter.to_json());
        let mut listen =
            ServerRequest::new(bridge.relayed_server()?, "subscriptions/listen", params);
        listen.meta = request.meta.clone();
        let context = bridge.session.new_context(Initiator::Host, &(listener.clone() as _));
        let ended = listener.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            // The acknowledgement tells the host what it will not get.
            let _ = bridge.session.send(listen, context).await;
            ended.acknowledged.lock().take();
        }));
        let agreed = tokio::time::timeout(ACKNOWLEDGEMENT_TIMEOUT, acknowledgement).await;
        Some((listener, agreed.ok()?.ok()?, task))
    }
}

impl Frontend for RelayedListener {
    fn report(&self, notice: Notice) {
        self.bridge.host.report(notice);
    }

    fn login_mode(&self) -> LoginMode {
        LoginMode::Refuse
    }

    fn elicit<'a>(&'a self, _server: &'a str, _params: Json) -> BoxFuture<'a, Option<Json>> {
        Box::pin(async move { None })
    }

    fn approve(&self, _request: ApprovalRequest) -> BoxFuture<'_, Option<Approval>> {
        Box::pin(async move { None })
    }

    fn host(&self) -> Option<&dyn HostLink> {
        Some(self)
    }
}

impl HostLink for RelayedListener {
    fn request_capabilities(&self) -> Option<&Json> {
        self.capabilities.as_ref()
    }

    fn notify(&self, method: &str, mut params: Members) {
        if method == ACKNOWLEDGED {
            let agreed = params.get("notifications").and_then(Json::members).unwrap_or_default();
            if let Some(acknowledged) = self.acknowledged.lock().take() {
                let _ = acknowledged.send(agreed);
            }
            return;
        }
        let session = &self.bridge.session;
        let is_guarded = !session.settings().hooks.is_empty() || session.actor().profile.is_some();
        if method == "notifications/tasks" && is_guarded {
            // The host then fetches the outcome with `tasks/get`, where the guards see it.
            params.take("result");
            params.take("error");
        }
        if let Some((id, outbox)) = self.target.get() {
            outbox.push_notification(wire::notification(method, &for_listener(params, Some(id))));
        }
    }

    fn request<'a>(
        &'a self,
        _method: &'a str,
        _params: Json,
    ) -> BoxFuture<'a, Option<Result<Json, Json>>> {
        Box::pin(async move { None })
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
