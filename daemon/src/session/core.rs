//! The services that every session shares.

use std::sync::Arc;

use super::{Questions, Sessions};
use crate::error::Result;
use crate::events::EventBus;
use crate::home::Home;
use crate::net;
use crate::oauth::OAuth;
use crate::packages::Packages;
use crate::pool::{Pool, PoolServices};
use crate::process::Spawner;
use crate::settings::Settings;
use crate::settings::SettingsStore;
use crate::settings::Workspace;
use crate::store::vault::{Secrets, Vault};
use crate::tokens::Tokens;
use crate::work::Work;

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
        let services = PoolServices {
            work: work.clone(),
            settings_store: settings_store.clone(),
            secrets: secrets.clone(),
            clients: clients.clone(),
            oauth: oauth.clone(),
            spawner: spawner.clone(),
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
            pool,
            sessions,
            questions,
        })
    }

    /// Reads a workspace's settings as they are now, and applies the choice of credential store.
    pub async fn reload_settings(&self, workspace: &Workspace) -> Result<Arc<Settings>> {
        let settings = self.settings_store.load(workspace).await?;
        self.vault.set_mode(settings.credential_store);
        Ok(settings)
    }

    /// Ends every connection, and waits until no child is left.
    pub async fn shutdown(&self) {
        self.pool.shutdown().await;
        self.spawner.shutdown().await;
    }
}
