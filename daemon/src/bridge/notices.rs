//! Tells the host of list changes and resource updates, in the way of its era.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::asked::Asked;
use super::host::{Host, Listener};
use super::outbox::Outbox;
use super::{Bridge, Tools, lists};
use crate::error::{Kind, Result};
use crate::frontend::{FrontendHandle, LoginMode};
use crate::json::{Json, Members};
use crate::mcp::catalog::ListKind;
use crate::mcp::wire;
use crate::session::{State, Wanted};
use crate::settings::DeclaredServer;

const UPDATED: &str = "notifications/resources/updated";

/// `params` for the stream of one `subscriptions/listen`, or for none.
fn addressed(mut params: Members, listener: Option<&Json>) -> Json {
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

fn announce_update(host: &Host, outbox: &Outbox, uri: &str, update: &Members) {
    let listeners = host.listeners.iter().filter(|listener| listener.uris.contains(uri));
    for listener in
        listeners.map(|listener| Some(&listener.id)).chain(host.uris.contains(uri).then_some(None))
    {
        outbox.send_news(wire::notification(UPDATED, &addressed(update.clone(), listener)));
    }
}

impl Bridge {
    fn announce_change(&self, kind: ListKind) {
        let host = self.host.lock();
        let listeners =
            host.listeners.iter().filter(|listener| listener.lists.contains(&kind.filter()));
        for listener in
            listeners.map(|listener| Some(&listener.id)).chain(host.initialized.then_some(None))
        {
            self.outbox.send_change(wire::notification(
                &kind.notification(),
                &addressed(Members::default(), listener),
            ));
        }
    }

    /// Lists the servers that were added, approved or logged in to. It opens no browser, or a
    /// logout would bring the login page straight back.
    /// `tried` keeps a server whose list fails from being started again and again.
    async fn list_newcomers(self: &Arc<Self>, tried: &mut Vec<Arc<DeclaredServer>>) {
        let earlier = std::mem::take(tried);
        for server in self.unlisted(ListKind::Tools).await {
            let Ok(declared) = self.session.declared(&server) else { continue };
            let status = self.session.status(&declared).await;
            if status.problem.is_some_and(|problem| problem.kind == Kind::NeedsLogin) {
                continue;
            }
            let is_new = !earlier.iter().any(|tried| Arc::ptr_eq(tried, &declared));
            tried.push(declared);
            if is_new && matches!(status.state, State::Declared | State::Connected) {
                let (session, frontend) = (self.session.clone(), self.onlooker(LoginMode::Refuse));
                self.in_background(async move {
                    // A failure shows in the server's state or its log.
                    let _ =
                        session.catalogs(Wanted::One(&server), ListKind::Tools, &frontend).await;
                });
            }
        }
    }

    /// Announces each list that is no longer what the host was served.
    pub(super) async fn follow_changes(self: Arc<Self>) {
        // The host's roots may move the workspace, whose files are then the ones to watch.
        let mut settled = self.settled.subscribe();
        let mut tried = Vec::new();
        let (mut workspace, mut changes) =
            (self.session.caller().workspace.clone(), self.session.changes());
        loop {
            if self.session.caller().workspace != workspace {
                (workspace, changes) =
                    (self.session.caller().workspace.clone(), self.session.changes());
            }
            let _ = self.session.refresh().await;
            let served = self.host.lock().served;
            for kind in ListKind::ALL {
                let Some(served) = served[kind as usize] else { continue };
                let now = lists::digest(&self.shown(kind).await);
                if now != served && (kind != ListKind::Tools || self.tools == Tools::Listed) {
                    self.update_host(|host| host.served[kind as usize] = Some(now));
                    self.announce_change(kind);
                }
            }
            if served.iter().any(Option::is_some) {
                self.list_newcomers(&mut tried).await;
            }
            tokio::select! {
                () = changes.next() => {}
                _ = settled.changed() => {}
            }
        }
    }

    async fn attach(self: &Arc<Self>, uri: &str, frontend: &FrontendHandle) -> Result<()> {
        let (server, own) = self.locate(uri).await?;
        let (host, outbox) = (self.host.clone(), self.outbox.clone());
        let (uri, prefix) = (uri.to_owned(), uri[..uri.len() - own.len()].to_owned());
        let sink = move |mut update: Members| {
            let shown = format!("{prefix}{}", update.text("uri").unwrap_or_default());
            update.set("uri", Json::of(&shown));
            announce_update(&host.lock(), &outbox, &uri, &update);
        };
        self.session
            .subscribe(
                &server,
                &own,
                Arc::new(sink),
                self.session.new_context(crate::session::Initiator::Host, frontend),
            )
            .await
    }

    /// Ends the subscriptions among `uris` that the host no longer has.
    pub(super) async fn release(self: Arc<Self>, uris: BTreeSet<String>) {
        for uri in uris {
            if let Ok((server, own)) = self.locate(&uri).await
                && let Ok(lease) = self.session.lease(&server).await
                && !self.host.lock().wants(&uri)
            {
                lease.unsubscribe(&own);
            }
        }
    }

    /// Renews the subscriptions that the host made with an earlier daemon.
    pub(super) async fn subscribe_again(self: Arc<Self>) {
        let uris: BTreeSet<String> = {
            let host = self.host.lock();
            host.listeners
                .iter()
                .flat_map(|listener| &listener.uris)
                .chain(&host.uris)
                .cloned()
                .collect()
        };
        let frontend = self.onlooker(LoginMode::Refuse);
        for uri in uris {
            if let Err(error) = self.attach(&uri, &frontend).await {
                frontend.report(crate::frontend::Notice::Warning(error));
            }
        }
    }

    pub(super) async fn subscribe(self: &Arc<Self>, asked: &Asked) -> Result<()> {
        let uri = asked.text("uri")?;
        self.attach(&uri, &asked.frontend()).await?;
        self.update_host(|host| host.uris.insert(uri));
        Ok(())
    }

    pub(super) async fn unsubscribe(self: &Arc<Self>, asked: &Asked) -> Result<()> {
        let uri = asked.text("uri")?;
        self.update_host(|host| host.uris.remove(&uri));
        self.clone().release([uri].into()).await;
        Ok(())
    }

    /// Opens a `subscriptions/listen`. Its acknowledgement leaves out resources that cannot be had.
    pub(super) async fn listen(self: &Arc<Self>, asked: &Asked) {
        let filter = asked.params.get("notifications").and_then(Json::members).unwrap_or_default();
        let wanted: BTreeSet<String> = filter
            .get("resourceSubscriptions")
            .and_then(|uris| uris.parse().ok())
            .unwrap_or_default();
        let mut uris = BTreeSet::new();
        for uri in wanted {
            if self.attach(&uri, &asked.frontend()).await.is_ok() {
                uris.insert(uri);
            }
        }
        let mut lists = ListKind::ALL.map(ListKind::filter).to_vec();
        lists.dedup();
        lists.retain(|name| filter.get(name).is_some_and(|on| on.as_str() == "true"));
        let mut agreed =
            lists.iter().fold(Members::default(), |all, name| all.with(name, Json::of(&true)));
        if !uris.is_empty() {
            agreed.set("resourceSubscriptions", Json::of(&uris));
        }
        let Some(id) = asked.exchange.close().await else { return };
        let params =
            addressed(Members::default().with("notifications", agreed.to_json()), Some(&id));
        self.outbox.send(wire::notification("notifications/subscriptions/acknowledged", &params));
        self.update_host(|host| host.listeners.push(Listener { id: id.detached(), lists, uris }));
    }

    /// Closes the `subscriptions/listen` with this id, if there is one, and gives its resources.
    pub(super) fn stop_listening(&self, id: &Json) -> Option<BTreeSet<String>> {
        let index = self.host.lock().listeners.iter().position(|listener| listener.id == *id)?;
        Some(self.update_host(|host| host.listeners.remove(index)).uris)
    }
}
