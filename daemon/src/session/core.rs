//! The services that every session shares.

use std::sync::Arc;
use std::time::Duration;

use super::{Questions, Sessions};
use crate::activity::Activity;
use crate::error::Result;
use crate::events::EventBus;
use crate::home::Home;
use crate::net;
use crate::oauth::OAuth;
use crate::packages::Packages;
use crate::pool::{Pool, PoolServices};
use crate::process::Spawner;
use crate::settings::{Found, Settings, SettingsStore, Workspace};
use crate::store::vault::{Secrets, Vault};
use crate::tokens::Tokens;
use crate::work::Work;

const LAST_WRITE_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Core {
    pub home: Home,
    pub work: Work,
    pub settings_store: Arc<SettingsStore>,
    pub vault: Arc<Vault>,
    pub secrets: Arc<Secrets>,
    pub clients: Arc<net::Clients>,
    pub oauth: Arc<OAuth>,
    pub spawner: Arc<Spawner>,
    pub packages: Arc<Packages>,
    pub tokens: Arc<Tokens>,
    pub events: EventBus,
    pub activity: Arc<Activity>,
    pub pool: Arc<Pool>,
    pub sessions: Sessions,
    pub questions: Questions,
}

impl Core {
    /// Must be called on the runtime.
    pub fn new(home: Home, work: Work) -> Arc<Self> {
        let settings_store = SettingsStore::new(home.clone());
        let vault = Vault::new(&home);
        let secrets = Arc::new(Secrets::new(vault.clone()));
        let clients = Arc::new(net::Clients::default());
        let spawner = Arc::new(Spawner::new(&home));
        let oauth = OAuth::new(vault.clone(), clients.clone(), spawner.clone(), work.clone());
        let tokens = Tokens::new(&home);
        let packages = Packages::new(home.clone(), spawner.clone(), work.clone());
        let events = EventBus::default();
        let activity = Activity::start(&home, &events);
        let services = PoolServices {
            work: work.clone(),
            settings_store: settings_store.clone(),
            secrets: secrets.clone(),
            clients: clients.clone(),
            oauth: oauth.clone(),
            packages: packages.clone(),
            events: events.clone(),
        };
        let pool = Pool::new(&home, services);
        let (sessions, questions) = Default::default();
        Arc::new(Self {
            home,
            work,
            settings_store,
            vault,
            secrets,
            clients,
            oauth,
            spawner,
            packages,
            tokens,
            events,
            activity,
            pool,
            sessions,
            questions,
        })
    }

    /// Reads a workspace's settings as they are now, and applies those that concern the whole
    /// daemon.
    pub async fn reload_settings(&self, workspace: &Workspace) -> Result<Arc<Settings>> {
        let settings = self.settings_store.load(workspace).await?;
        self.vault.set_mode(settings.credential_store);
        self.activity.configure(&settings);
        Ok(settings)
    }

    /// The same for a request that belongs to no workspace. The user's home has no project files.
    pub async fn reload_user_settings(&self) -> Result<Arc<Settings>> {
        let root = self.home.user_home().to_owned();
        self.reload_settings(&Workspace::at(root, Found::Fallback)).await
    }

    /// Ends every connection, and waits until no child is left.
    pub async fn shutdown(&self) {
        self.pool.shutdown().await;
        self.spawner.shutdown().await;
        // A disk that hangs must not hold up a stop.
        let _ = tokio::time::timeout(LAST_WRITE_TIMEOUT, self.activity.flush()).await;
    }
}
