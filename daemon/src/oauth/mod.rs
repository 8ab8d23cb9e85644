//! OAuth logins for remote servers: the flow, its callback, and refresh.

use std::sync::Arc;

use tokio::sync::broadcast;

use crate::error::{Kind, Result};
use crate::frontend::Audience;
use crate::net::Clients;
use crate::store::vault::Vault;
use crate::trust::Launch;
use crate::work::Work;

/// Which credential a server would be sent.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// The random id of the stored login. It survives refreshes.
    pub login: Option<String>,
    /// In words, for `mcp get`.
    pub credential: String,
}

#[derive(Clone, Debug)]
pub enum Change {
    LoggedIn,
    LoggedOut { login: String },
}

pub struct OAuth {
    changes: broadcast::Sender<Change>,
}

impl OAuth {
    pub fn new(_vault: Arc<Vault>, _clients: Arc<Clients>, _work: Work) -> Arc<Self> {
        Arc::new(Self { changes: broadcast::Sender::new(64) })
    }

    pub async fn standing(&self, _launch: &Launch) -> Result<Standing> {
        Ok(Standing::default())
    }

    pub async fn login(
        self: &Arc<Self>,
        _launch: &Launch,
        _challenge: &str,
        _audience: &Audience,
    ) -> Result<()> {
        Err(Kind::NeedsLogin.error("the server needs a login"))
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }
}
