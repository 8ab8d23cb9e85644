//! The context that every step of a login works in.

use std::sync::Arc;

use tokio::sync::broadcast;

use super::account::Account;
use super::callback::Callbacks;
use super::issuer_client::{HttpSender, IssuerClient};
use super::stored::StoredLogin;
use crate::work::Work;

/// Tells the time in seconds since 1970.
pub type Clock = Box<dyn Fn() -> u64 + Send + Sync>;

/// What open connections need to hear about.
#[derive(Clone, Debug)]
pub enum Change {
    LoggedIn,
    LoggedOut { login: String },
}

/// What all logins share.
pub struct LoginServices {
    sender: Arc<dyn HttpSender>,
    clock: Clock,
    pub work: Work,
    pub callbacks: Callbacks,
    pub changes: broadcast::Sender<Change>,
}

impl LoginServices {
    pub fn new(sender: Arc<dyn HttpSender>, clock: Clock, work: Work) -> Arc<Self> {
        let (callbacks, changes) = (Callbacks::default(), broadcast::Sender::new(64));
        Arc::new(Self { sender, clock, work, callbacks, changes })
    }

    pub fn announce(&self, change: Change) {
        // Nobody may be listening.
        let _ = self.changes.send(change);
    }
}

/// One caller's settings for a server, together with the stored login that they refer to.
#[derive(Clone)]
pub struct Login {
    pub services: Arc<LoginServices>,
    pub account: Arc<Account>,
    pub stored: Arc<StoredLogin>,
}

impl Login {
    pub fn now(&self) -> u64 {
        (self.services.clock)()
    }

    pub fn issuer_client(&self) -> IssuerClient {
        IssuerClient::new(self.services.sender.clone(), self.account.clone())
    }
}
