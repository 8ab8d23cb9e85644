//! The services and stores that every instance uses.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::task::TaskTracker;

use super::cache::{Cache, CacheKey, Stamp};
use super::changes::ToolChanges;
use super::failures::Failures;
use super::habits::Habits;
use super::instance::Instance;
use super::logs::Logs;
use super::spec::ServerSpec;
use super::watch::WatchedFiles;
use crate::digest::Hasher;
use crate::error::{Error, Kind, Result};
use crate::events::EventBus;
use crate::home::Home;
use crate::mcp::catalog::Catalog;
use crate::net;
use crate::oauth::OAuth;
use crate::packages::Packages;
use crate::settings::SettingsStore;
use crate::store::vault::Secrets;
use crate::work::{BackgroundWriter, Work};

/// What the pool needs to make connections, and to notice when one is no longer wanted.
pub struct PoolServices {
    pub work: Work,
    pub settings_store: Arc<SettingsStore>,
    pub secrets: Arc<Secrets>,
    pub clients: Arc<net::Clients>,
    pub oauth: Arc<OAuth>,
    pub packages: Arc<Packages>,
    pub events: EventBus,
}

/// The daemon's services, and the pool's own records that every instance uses.
pub struct PoolContext {
    pub services: PoolServices,
    pub cache: Cache,
    pub tool_changes: Arc<ToolChanges>,
    pub habits: Habits,
    pub failures: Failures,
    /// The instances that have stopped answering. Some may have recovered or ended since.
    pub unresponsive: Mutex<Vec<Weak<Instance>>>,
    pub logs: Arc<Logs>,
    pub writer: BackgroundWriter,
    /// Closed once the daemon is shutting down.
    pub supervisors: TaskTracker,
    /// Fires when a cached catalog or a login changes.
    pub changed: watch::Sender<()>,
    /// Stands in for every process.
    #[cfg(test)]
    pub fake_server: std::sync::OnceLock<Arc<Mutex<super::tests::FakeServer>>>,
}

/// What a request gets once the daemon is shutting down.
pub fn stopping() -> Error {
    Kind::Unreachable.error("the daemon is stopping").hint("try again")
}

impl PoolContext {
    pub fn new(home: &Home, services: PoolServices) -> Self {
        let (state, writer, logs) =
            (home.state(), BackgroundWriter::default(), Arc::<Logs>::default());
        let tool_changes =
            ToolChanges::new(state.join("tools"), services.events.clone(), logs.clone());
        Self {
            cache: Cache::new(state.join("catalogs"), writer.clone()),
            tool_changes: Arc::new(tool_changes),
            habits: Habits::new(state.join("habits"), writer.clone()),
            services,
            failures: Failures::default(),
            unresponsive: Mutex::default(),
            logs,
            writer,
            supervisors: TaskTracker::new(),
            changed: watch::Sender::default(),
            #[cfg(test)]
            fake_server: Default::default(),
        }
    }

    pub async fn cache_key(&self, spec: &ServerSpec) -> CacheKey {
        let login = self.services.oauth.login_status(&spec.launch).await.login;
        CacheKey { launch: spec.catalog_key(), login }
    }

    /// Records the catalog's tools, and gives the catalog without what is withheld.
    pub async fn review(
        &self,
        spec: &Arc<ServerSpec>,
        catalog: &Arc<Catalog>,
    ) -> Result<Arc<Catalog>> {
        if spec.is_trial() {
            return Ok(catalog.clone());
        }
        let login = async { Box::pin(self.cache_key(spec)).await.login };
        self.tool_changes.review(spec, catalog, login).await
    }

    /// What a cached catalog of this server has to carry to be served now.
    pub async fn stamp(&self, spec: &ServerSpec) -> Stamp {
        let mut files = Hasher::default();
        if !spec.is_remote() {
            files.add(self.services.packages.stamp(&spec.launch).await);
        }
        if let Some(watched) = WatchedFiles::of(spec) {
            files.add(watched.digest().await.unwrap_or_default());
        }
        self.cache.stamp(files.finish(), [spec.entry_key, spec.launch.catalog_identity]).await
    }
}
