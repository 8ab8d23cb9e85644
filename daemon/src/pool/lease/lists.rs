//! A server's lists, from the cache or the connection. No catalog leaves here unreviewed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::Lease;
use super::request::Effect;
use crate::error::{Kind, Result};
use crate::frontend::{FrontendHandle, Notice};
use crate::mcp::catalog::{Catalog, ListKind};
use crate::pool::cache::{self, Cached};
use crate::pool::changes::{ChangeReport, PendingChanges, review_hint};
use crate::pool::instance::Purpose;
use crate::pool::supervisor;

/// How long a list that is known already is held back for a newer one.
const REVALIDATION_TIMEOUT: Duration = Duration::from_secs(2);

impl Lease {
    /// The cached catalog, if the server's files are still those that it was fetched from. They
    /// are looked at again unless the catalog matches what this lease last saw of them.
    async fn cached(&self) -> Option<Cached> {
        if self.spec.is_trial() {
            return None;
        }
        let context = &self.group.context;
        let cached = context.cache.get(&context.cache_key(&self.spec).await).await?;
        if self.seen.lock().stamp.is_some_and(|stamp| cached.has_stamp(stamp)) {
            return Some(cached);
        }
        let stamp = context.stamp(&self.spec).await;
        self.seen.lock().stamp = Some(stamp);
        cached.has_stamp(stamp).then_some(cached)
    }

    /// The connection's catalog, with the lists that it still lacks from the cache.
    async fn current_catalog(&self) -> Option<Arc<Catalog>> {
        let live = self.connection().map(|connection| connection.catalog());
        if live.as_ref().is_some_and(|live| live.lists.iter().all(Option::is_some)) {
            return live;
        }
        merged(live, Box::pin(self.cached()).await.map(|cached| cached.catalog))
    }

    async fn reviewed(&self, catalog: &Arc<Catalog>) -> Result<Arc<Catalog>> {
        let reviewed = self.group.context.review(&self.spec, catalog).await;
        reviewed.map_err(|error| self.with_context("is unavailable", error))
    }

    /// Reviews a catalog for a request, whose frontend hears of a change if nobody has yet.
    async fn serve(
        &self,
        catalog: Arc<Catalog>,
        frontend: &FrontendHandle,
    ) -> Result<Arc<Catalog>> {
        let visible = self.reviewed(&catalog).await?;
        if let Some(notice) = self.group.context.tool_changes.take_notice(&self.spec) {
            frontend.report(Notice::Warning(notice));
        }
        self.remember(&catalog);
        Ok(visible)
    }

    fn remember(&self, catalog: &Arc<Catalog>) {
        self.with_member(|member| member.has_listed = true);
        // What a remote server showed may belong to a login, and must not outlast that.
        if !self.spec.is_remote() {
            let mut last = self.last_catalog.lock();
            *last = merged(Some(catalog.clone()), last.take());
        }
    }

    /// The catalog as it is known, from the connection or the cache. Starts nothing.
    pub async fn known(&self) -> Option<Arc<Catalog>> {
        let current = self.current_catalog().await;
        let known = merged(current, self.last_catalog.lock().clone())?;
        self.reviewed(&known).await.ok()
    }

    /// The catalog, with this list from the server itself. Connects if need be.
    pub async fn live(&self, kind: ListKind, frontend: &FrontendHandle) -> Result<Arc<Catalog>> {
        let ready = self.ready().map(|guard| guard.connection.catalog());
        let catalog = match ready.filter(|catalog| catalog.list(kind).is_some()) {
            Some(catalog) => catalog,
            None => Box::pin(self.fetch(kind, frontend)).await?,
        };
        self.serve(catalog, frontend).await
    }

    async fn fetch(&self, kind: ListKind, frontend: &FrontendHandle) -> Result<Arc<Catalog>> {
        self.attempt(Effect::Read, frontend, |guard| async move {
            let connection = &guard.connection;
            if connection.catalog().list(kind).is_none() {
                // A list that failed earlier may work now, after a login for one.
                match connection.has_failed(kind) {
                    true => connection.refresh(kind).await?,
                    false => connection.settled(kind).await?,
                }
            }
            Ok(guard.connection.catalog())
        })
        .await
    }

    /// [`Lease::live`], after asking the server again.
    pub async fn refreshed(
        &self,
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<Arc<Catalog>> {
        if let Some(connection) = self.connection() {
            let _ = timeout(REVALIDATION_TIMEOUT, connection.refresh(kind)).await;
        }
        self.live(kind, frontend).await
    }

    /// The catalog, with this list. A valid cached list waits for neither a process nor a login.
    pub async fn listed(&self, kind: ListKind, frontend: &FrontendHandle) -> Result<Arc<Catalog>> {
        self.end_if_outdated().await;
        self.seen.lock().stamp = None;
        let Some(known) = self.current_catalog().await.filter(|it| it.list(kind).is_some()) else {
            return self.live(kind, frontend).await;
        };
        let has_lapsed = known.has_lapsed(kind);
        if self.connection().is_none() && !(has_lapsed && self.spec.is_remote()) {
            if self.cached().await.is_some_and(|cached| cached.is_old()) {
                supervisor::start_in_background(&self.group, &self.spec);
            }
            return self.serve(known, frontend).await;
        }
        let revalidating = async {
            match self.connection() {
                Some(connection) if has_lapsed => connection.refresh(kind).await,
                Some(connection) => connection.settled(kind).await,
                None => self.start(None).await?.connection.settled(kind).await,
            }
        };
        let _ = timeout(REVALIDATION_TIMEOUT, revalidating).await;
        let newer = self.current_catalog().await.filter(|newer| newer.list(kind).is_some());
        self.serve(newer.unwrap_or(known), frontend).await
    }

    /// Connects, fetches the tools, and keeps the connection for the session.
    pub async fn claim(&self, frontend: &FrontendHandle) -> Result<()> {
        self.live(ListKind::Tools, frontend).await?;
        self.group.current().inspect(|instance| instance.keep_for(Purpose::Requests));
        Ok(())
    }

    /// Fails when the connected server has this tool, and it awaits acceptance.
    pub async fn refuse_if_withheld(&self, tool: &str) -> Result<()> {
        let Some(catalog) = self.connection().map(|connection| connection.catalog()) else {
            return Ok(());
        };
        let has_tool =
            |it: &Catalog| it.list(ListKind::Tools).is_some_and(|list| list.get(tool).is_some());
        if !has_tool(&catalog) || has_tool(&*self.reviewed(&catalog).await?) {
            return Ok(());
        }
        let server = self.server();
        let message =
            format!("`{server}.{tool}` is new or changed, and is withheld until you accept it");
        Err(Kind::Denied.error(message).hint(review_hint(server)).about(server))
    }

    /// Whether a new or changed tool is withheld until it is accepted.
    pub fn withholds_changes(&self) -> bool {
        self.spec.needs_review()
    }

    pub async fn pending_changes(&self) -> PendingChanges {
        self.group.context.tool_changes.pending(&self.spec).await
    }

    /// The changes that have not been accepted. A stdio server is listed first, since its files
    /// may have changed; a remote one is not, since that could begin a login.
    pub async fn change_report(&self, frontend: &FrontendHandle) -> Result<ChangeReport> {
        if !self.spec.is_remote() {
            self.listed(ListKind::Tools, frontend).await?;
        }
        self.group.context.tool_changes.report(&self.spec).await
    }

    /// Accepts the changes that were last seen, provided that they have `digest` if it is given.
    pub async fn accept_changes(&self, digest: Option<String>) -> Result<ChangeReport> {
        let accepted = self.group.context.tool_changes.accept(&self.spec, digest).await;
        self.group.context.changed.send_replace(());
        accepted
    }
}

/// `newer`, with the lists that it lacks from `older`.
fn merged(newer: Option<Arc<Catalog>>, older: Option<Arc<Catalog>>) -> Option<Arc<Catalog>> {
    match (newer, older) {
        (Some(newer), Some(older)) => Some(cache::completed(newer, &older)),
        (newer, older) => newer.or(older),
    }
}
