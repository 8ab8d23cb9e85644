//! Tells a live frontend when to look at its session again.

use tokio::sync::watch;

use super::Session;
use crate::settings::Watch;

pub struct Changes {
    settings: Watch,
    servers: watch::Receiver<()>,
    pool: watch::Receiver<()>,
    secrets: watch::Receiver<()>,
}

impl Session {
    /// Subscribe first and look afterwards, so that no change falls between the two.
    pub fn changes(&self) -> Changes {
        Changes {
            settings: self.core.settings_store.watch(&self.caller().workspace),
            servers: self.holder.changed.subscribe(),
            pool: self.core.pool.changes(),
            secrets: self.core.secrets.changes(),
        }
    }
}

impl Changes {
    /// Waits until the settings, trust, a server's state, a catalog, a login or a secret may have
    /// changed. Cancel-safe.
    pub async fn next(&mut self) {
        tokio::select! {
            () = self.settings.changed() => {}
            Ok(()) = self.servers.changed() => {}
            Ok(()) = self.pool.changed() => {}
            Ok(()) = self.secrets.changed() => {}
        }
    }
}
