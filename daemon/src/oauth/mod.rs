//! OAuth logins for remote servers.
//!
//! rmcp does discovery, scope selection, registration, the authorization URL and the code exchange,
//! over our own HTTP adapter. Refresh is ours: rmcp's needs a discovery first to know the
//! `resource`, and does not tell `invalid_client` from a network error.

mod account;
mod assertion;
mod authorize;
mod bearer;
mod callback;
mod challenge;
mod discovery;
mod flow;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod http;
mod record;
mod slot;
mod token;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::broadcast;

use self::account::Account;
pub use self::bearer::Bearer;
pub use self::challenge::Challenge;
use self::http::Http;
use self::slot::Slot;
pub use self::token::Revocation;
use crate::error::{Kind, Result};
use crate::frontend::{FrontendHandle, LoginMode};
use crate::launch::Launch;
use crate::launch::Target;
use crate::net::Clients;
use crate::settings::Grant;
use crate::store::vault::{Shelf, Vault};
use crate::work::Work;

/// How many records stay in memory when nothing uses them.
const IDLE_SLOTS: usize = 256;

/// Which credential a server would be sent.
#[derive(Clone, Debug, Default)]
pub struct LoginStatus {
    /// The random id of the stored login. It survives refreshes.
    pub login: Option<String>,
    /// In words, for `mcp get`.
    pub credential: String,
    /// When the access token expires, in seconds since 1970.
    pub expires_at: Option<u64>,
    pub renewable: bool,
}

#[derive(Clone, Debug)]
pub enum Change {
    LoggedIn,
    LoggedOut { login: String },
}

pub struct OAuth {
    shelf: Arc<Shelf>,
    clients: Arc<Clients>,
    work: Work,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    callbacks: callback::Callbacks,
    changes: broadcast::Sender<Change>,
}

impl OAuth {
    pub fn new(
        vault: Arc<Vault>,
        clients: Arc<Clients>,
        _spawner: Arc<crate::process::Spawner>,
        work: Work,
    ) -> Arc<Self> {
        Arc::new(Self {
            shelf: Arc::new(Shelf::new(vault, "mcp-oauth.json")),
            clients,
            work,
            slots: Mutex::default(),
            callbacks: callback::Callbacks::default(),
            changes: broadcast::Sender::new(64),
        })
    }

    pub fn shelf(&self) -> &Shelf {
        &self.shelf
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.changes.subscribe()
    }

    fn announce(&self, change: Change) {
        // Nobody may be listening.
        let _ = self.changes.send(change);
    }

    fn slot(&self, account: &Account) -> Arc<Slot> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get(&account.key) {
            return slot.clone();
        }
        if slots.len() >= IDLE_SLOTS {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1);
        }
        let slot = Arc::new(Slot::new(account.key.clone(), self.shelf.clone(), self.work.clone()));
        slots.insert(account.key.clone(), slot.clone());
        slot
    }

    async fn http(&self, account: &Account) -> Result<Arc<Http>> {
        let client = self.clients.unpooled(&account.remote.network).await?;
        Ok(Arc::new(Http::new(client, account.redactor.clone())))
    }

    /// Sends no request. A store that cannot be read is described, not an error.
    pub async fn login_status(&self, launch: &Launch) -> LoginStatus {
        let Target::Remote(remote) = &launch.target else { return LoginStatus::default() };
        let record = match Account::of(launch) {
            Some(account) => self.slot(&account).load().await,
            None => Ok(None),
        };
        let tokens = record.as_ref().ok().and_then(|record| record.as_ref()?.tokens.as_ref());
        let names: Vec<_> = remote.headers.iter().map(|(name, _)| name.as_str()).collect();
        let credential = match (&record, tokens) {
            (Err(error), _) if error.kind == Kind::NeedsLogin => error.message.clone(),
            (_, Some(_)) if account::has_authorization(remote) => {
                "OAuth token, in place of the configured Authorization header".into()
            }
            (_, Some(_)) => "OAuth token".into(),
            _ if account::has_authorization(remote) => "configured Authorization header".into(),
            _ if !names.is_empty() => format!("configured headers ({})", names.join(", ")),
            _ => "none".into(),
        };
        LoginStatus {
            login: tokens.map(|tokens| tokens.login.clone()),
            credential,
            expires_at: tokens.and_then(|tokens| tokens.renew_at),
            renewable: tokens.is_some_and(|tokens| tokens.refresh.is_some()),
        }
    }

    /// The source of tokens for a connection, if its transport can use OAuth.
    pub async fn bearer(self: &Arc<Self>, launch: &Launch) -> Result<Option<Bearer>> {
        let Some(account) = Account::of(launch) else { return Ok(None) };
        let slot = self.slot(&account);
        match slot.load().await {
            // There is a login that the keyring withholds: going on would use another identity.
            Err(error) if error.kind == Kind::NeedsLogin => Err(error),
            // A file that is not ours matters only when a server asks for a login.
            Ok(_) | Err(_) => Ok(Some(Bearer { oauth: self.clone(), account, slot })),
        }
    }

    /// Answers a challenge. `Ok` means that the refused request is worth one more try.
    pub async fn login(
        self: &Arc<Self>,
        launch: &Launch,
        challenge: &str,
        frontend: &FrontendHandle,
    ) -> Result<()> {
        let bearer = self.required_bearer(launch).await?;
        let challenge = Challenge::new(challenge);
        let record = bearer.slot.current();
        if bearer.slot.has_untried_token() {
            return Ok(());
        }
        if let Some(record) = record.filter(|record| record.tokens.is_some()) {
            challenge.check_progress(&bearer.account, &record)?;
        }
        match frontend.login_mode() {
            LoginMode::Refuse => Err(bearer.account.no_browser()),
            LoginMode::Wait => flow::join(&bearer, Some(challenge)).attend(frontend).await,
            LoginMode::Background => {
                Err(flow::join(&bearer, Some(challenge)).watch(frontend).await)
            }
        }
    }

    /// `mcp login`: a new login, whatever is stored. It stays if the new one fails.
    pub async fn login_afresh(
        self: &Arc<Self>,
        launch: &Launch,
        frontend: &FrontendHandle,
    ) -> Result<()> {
        let bearer = self.required_bearer(launch).await?;
        match bearer.account.remote.oauth.grant {
            Grant::ClientCredentials => bearer.obtain().await,
            Grant::AuthorizationCode => flow::join(&bearer, None).attend(frontend).await,
        }
    }

    /// Completes login `id` with the address that the browser was sent to.
    pub fn submit_redirect(&self, id: &str, address: &str) -> Result<()> {
        self.callbacks.submit(id, address)
    }

    /// Forgets the login and the registration, and then asks the issuer to revoke the tokens.
    /// `None` when there was no login.
    pub async fn logout(self: &Arc<Self>, launch: &Launch) -> Result<Option<Revocation>> {
        let Bearer { oauth, account, slot } = self.required_bearer(launch).await?;
        let busy = self.work.track();
        // A task, so that a caller who leaves cannot keep connections from hearing of it.
        let task = tokio::spawn(async move {
            let _busy = busy;
            flow::cancel(&slot);
            let Some(record) = slot.turn().await.erase().await? else { return Ok(None) };
            let Some(tokens) = &record.tokens else { return Ok(None) };
            oauth.announce(Change::LoggedOut { login: tokens.login.clone() });
            Ok(Some(match oauth.http(&account).await {
                Ok(http) => token::revoke(&http, &account, &record, tokens).await,
                Err(error) => Revocation::Failed(error),
            }))
        });
        task.await.map_err(std::io::Error::from)?
    }

    async fn required_bearer(self: &Arc<Self>, launch: &Launch) -> Result<Bearer> {
        let account = Account::of(launch).ok_or_else(|| {
            Kind::InvalidArgument
                .error(format!("server `{}` has no OAuth login", launch.server))
                .hint("only http and sse servers log in; give the others `env` or `headers`")
        })?;
        let slot = self.slot(&account);
        slot.load().await?;
        Ok(Bearer { oauth: self.clone(), account, slot })
    }
}
