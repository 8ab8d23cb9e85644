//! A server's lists, from the cache or the connection.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::timeout;

use super::Lease;
use super::attempt::Effect;
use crate::error::Result;
use crate::frontend::FrontendHandle;
use crate::mcp::catalog::{Catalog, ListKind};
use crate::pool::cache;

/// How long a list that is known already is held back for a newer one.
const REVALIDATION: Duration = Duration::from_secs(2);

impl Lease {
    /// The catalog as it is known, from the connection or the cache. Starts nothing.
    pub async fn known(&self) -> Option<Arc<Catalog>> {
        let live = self.connection().map(|connection| connection.catalog());
        if live.as_ref().is_some_and(|live| live.lists.iter().all(Option::is_some)) {
            return live;
        }
        let pool = &self.slot.pool;
        let cached = pool.cache.get(&pool.cache_name(&self.slot, &self.spec).await).await;
        match (live, cached) {
            (Some(live), Some(cached)) => Some(cache::completed(live, &cached)),
            (live, cached) => live.or(cached),
        }
    }

    /// The catalog, with this list from the server itself. Connects if need be.
    pub async fn live(&self, kind: ListKind, frontend: &FrontendHandle) -> Result<Arc<Catalog>> {
        let catalog = self.connection().map(|connection| connection.catalog());
        if let Some(catalog) = catalog.filter(|catalog| catalog.list(kind).is_some()) {
            return Ok(catalog);
        }
        Box::pin(self.attempt(Effect::Read, frontend, |held| async move {
            // A list that failed earlier may work now, after a login for one.
            let failed_before = held.connection.has_failed(kind);
            match failed_before {
                true => held.connection.refresh(kind).await?,
                false => held.connection.settled(kind).await?,
            }
            Ok(held.connection.catalog())
        }))
        .await
    }

    /// [`Lease::live`], after asking the server again.
    pub async fn refreshed(
        &self,
        kind: ListKind,
        frontend: &FrontendHandle,
    ) -> Result<Arc<Catalog>> {
        if let Some(connection) = self.connection() {
            let _ = timeout(REVALIDATION, connection.refresh(kind)).await;
        }
        self.live(kind, frontend).await
    }

    /// The catalog, with this list. A list that is known starts neither a process nor a login.
    pub async fn listed(&self, kind: ListKind, frontend: &FrontendHandle) -> Result<Arc<Catalog>> {
        let Some(known) = self.known().await.filter(|known| known.list(kind).is_some()) else {
            return self.live(kind, frontend).await;
        };
        let lapsed = known.has_lapsed(kind);
        let revalidating = async {
            match self.connection() {
                Some(connection) if lapsed => connection.refresh(kind).await,
                Some(connection) => connection.settled(kind).await,
                None => self.start(None).await?.connection.settled(kind).await,
            }
        };
        if self.connection().is_none() && !(lapsed && self.spec.is_remote()) {
            return Ok(known);
        }
        let _ = timeout(REVALIDATION, revalidating).await;
        Ok(self.known().await.unwrap_or(known))
    }

    /// Connects, fetches the tools, and keeps the connection for the session.
    pub async fn claim(&self, frontend: &FrontendHandle) -> Result<()> {
        self.live(ListKind::Tools, frontend).await?;
        self.slot.life().inspect(|life| life.claimed.store(true, Relaxed));
        Ok(())
    }
}
