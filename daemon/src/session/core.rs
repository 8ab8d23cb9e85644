//! The services that every session shares.

use std::sync::Arc;

use super::{Questions, Sessions};
use crate::config::Workspace;
use crate::home::Home;
use crate::net;
use crate::oauth::OAuth;
use crate::pool::{Pool, Services};
use crate::process::Spawner;
use crate::store::vault::{Secrets, Vault};
use crate::trust::{Gate, View};
use crate::work::Work;

pub struct Core {
    pub home: Home,
    pub work: Work,
    pub gate: Arc<Gate>,
    pub vault: Arc<Vault>,
    pub secrets: Arc<Secrets>,
    pub clients: Arc<net::Clients>,
    pub oauth: Arc<OAuth>,
    pub spawner: Arc<Spawner>,
    pub pool: Arc<Pool>,
    pub sessions: Sessions,
    pub questions: Questions,
}

impl Core {
    /// Must be called on the runtime.
    pub fn new(home: Home, work: Work) -> Arc<Self> {
        let gate = Gate::new(home.clone());
        let vault = Vault::new(&home);
        let secrets = Arc::new(Secrets::new(vault.clone()));
        let clients = Arc::new(net::Clients::default());
        let oauth = OAuth::new(vault.clone(), clients.clone(), work.clone());
        let spawner = Arc::new(Spawner::new(&home));
        let services = Services {
            work: work.clone(),
            gate: gate.clone(),
            secrets: secrets.clone(),
            clients: clients.clone(),
            oauth: oauth.clone(),
            spawner: spawner.clone(),
        };
        let pool = Pool::new(&home, services);
        let (sessions, questions) = Default::default();
        Arc::new(Self {
            home,
            work,
            gate,
            vault,
            secrets,
            clients,
            oauth,
            spawner,
            pool,
            sessions,
            questions,
        })
    }

    /// A workspace's settings as they are now, with the choice of credential store applied.
    pub fn view(&self, workspace: &Workspace) -> Arc<View> {
        let view = self.gate.view(workspace);
        self.vault.set_mode(view.credential_store);
        view
    }

    /// Ends every connection, and waits until no child is left.
    pub async fn shutdown(&self) {
        self.pool.shutdown().await;
        self.spawner.shutdown().await;
    }
}
