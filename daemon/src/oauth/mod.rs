//! OAuth logins for remote servers.
//!
//! [`OAuth`] is the way in. Beneath it, `bearer` puts tokens on requests, `refresh` renews them
//! without a person, and `browser_login` waits for one. Those use `authorize`, `discovery`,
//! `registration` and `token` to talk to the issuer, and `stored` to keep the result.
//!
//! The `oauth2` crate makes the authorization request. Token requests are made here, because real
//! issuers answer them in ways that it rejects: with a form, or with an error under status 200.

mod account;
mod assertion;
mod authorize;
mod bearer;
mod browser_login;
mod callback;
mod challenge;
mod command_output;
mod discovery;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod issuer_client;
mod login;
mod metadata;
mod record;
mod refresh;
mod registration;
mod stored;
#[cfg(test)]
mod tests;
mod token;

use std::sync::Arc;

use tokio::sync::broadcast;

use self::account::{Account, LoginKey, has_authorization};
pub use self::bearer::Bearer;
use self::browser_login::BrowserLogins;
pub use self::challenge::Challenge;
pub use self::login::Change;
use self::login::{Login, LoginServices};
use self::record::Record;
use self::stored::{StoredLogin, StoredLogins};
pub use self::token::Revocation;
use crate::error::{Kind, Result};
use crate::frontend::{FrontendHandle, LoginMode};
use crate::launch::{Launch, Remote, Target};
use crate::net::Clients;
use crate::process::Spawner;
use crate::store::vault::{RecordFile, Vault};
use crate::work::Work;

/// Which credential a server would be sent.
#[derive(Clone, Debug, Default)]
pub struct LoginStatus {
    /// The random id of the stored login. It survives refreshes.
    pub login: Option<String>,
    /// In words, for `mcp get`.
    pub credential: String,
    /// When the access token expires, in seconds since 1970.
    pub expires_at: Option<u64>,
    /// Whether a new access token can be had without a person.
    pub renewable: bool,
}

pub struct OAuth {
    services: Arc<LoginServices>,
    spawner: Arc<Spawner>,
    stored: StoredLogins,
    browser_logins: Arc<BrowserLogins>,
}

impl OAuth {
    pub fn new(
        vault: Arc<Vault>,
        clients: Arc<Clients>,
        spawner: Arc<Spawner>,
        work: Work,
    ) -> Arc<Self> {
        Arc::new(Self {
            stored: StoredLogins::new(vault, work.clone()),
            services: LoginServices::new(clients, Box::new(record::system_time), work),
            spawner,
            browser_logins: Arc::default(),
        })
    }

    pub fn file(&self) -> &RecordFile {
        &self.stored.file
    }

    pub fn changes(&self) -> broadcast::Receiver<Change> {
        self.services.changes.subscribe()
    }

    /// Sends no request, runs no command and changes nothing. A store that cannot be read is
    /// described, and is no error.
    pub async fn login_status(&self, launch: &Launch) -> LoginStatus {
        let Target::Remote(remote) = &launch.target else { return LoginStatus::default() };
        let record = match LoginKey::of(launch) {
            Some(key) => self.peek(&key).await,
            None => Ok(None),
        };
        let tokens = record.as_ref().ok().and_then(|record| record.as_ref()?.tokens.as_ref());
        let names: Vec<_> = remote.headers.iter().map(|(name, _)| name.as_str()).collect();
        let mut credential = match (&record, tokens) {
            (Err(error), _) if error.kind == Kind::NeedsLogin => error.message.clone(),
            (_, Some(_)) if has_authorization(remote) => {
                "OAuth token, in place of the configured Authorization header".into()
            }
            (_, Some(_)) => "OAuth token".into(),
            _ if remote.headers_helper.is_some() => "headers from `headersHelper`".into(),
            _ if has_authorization(remote) => "configured Authorization header".into(),
            _ if !names.is_empty() => format!("configured headers ({})", names.join(", ")),
            _ => "none".into(),
        };
        if let Some(account) = remote.oauth.account.as_ref().filter(|_| tokens.is_some()) {
            credential += &format!(" (account `{}`)", launch.redactor.redact(account));
        }
        LoginStatus {
            login: tokens.map(|tokens| tokens.login.clone()),
            credential,
            expires_at: tokens.and_then(|tokens| tokens.expires_at.or(tokens.renew_at)),
            renewable: tokens
                .is_some_and(|tokens| tokens.refresh.is_some() || remote.oauth.is_headless()),
        }
    }

    /// The record that a connection would use.
    async fn peek(&self, key: &LoginKey) -> Result<Option<Arc<Record>>> {
        match self.stored.get(key).load().await? {
            None => Ok(self.stored.file.get(&key.without_account).await?.map(Arc::new)),
            own => Ok(own),
        }
    }

    /// Runs the entry's credential commands, if it has any, and returns its settings with their
    /// output filled in.
    pub async fn run_credential_commands(&self, launch: &Launch) -> Result<Remote> {
        command_output::fill_in(&self.spawner, launch).await
    }

    /// The source of tokens for a connection, if its transport can use OAuth. `remote` comes from
    /// [`Self::run_credential_commands`].
    pub async fn bearer(&self, launch: &Launch, remote: &Remote) -> Result<Option<Bearer>> {
        let Some(key) = LoginKey::of(launch) else { return Ok(None) };
        let stored = self.stored.get(&key);
        match stored.load_or_migrate().await {
            // There is a login that the keyring withholds: going on would use another identity.
            Err(error) if error.kind == Kind::NeedsLogin => Err(error),
            // A file that is not ours matters only when a server asks for a login.
            Ok(()) | Err(_) => Ok(Some(Bearer::new(self.assemble(launch, remote.clone(), stored)))),
        }
    }

    /// Answers a challenge. `Ok` means that the refused request is worth one more try.
    pub async fn login(
        &self,
        launch: &Launch,
        challenge: &str,
        frontend: &FrontendHandle,
    ) -> Result<()> {
        let stored = self.stored_login(launch).await?;
        if stored.has_untried_token() {
            return Ok(());
        }
        let (challenge, mode) = (Challenge::new(challenge), frontend.login_mode());
        let remote = match (&launch.target, mode) {
            // No request will be made, so no credential command needs to run.
            (Target::Remote(remote), LoginMode::Refuse) => remote.clone(),
            _ => self.run_credential_commands(launch).await?,
        };
        let login = self.assemble(launch, remote, stored);
        if let Some(record) = login.stored.current().filter(|record| record.tokens.is_some()) {
            challenge.check_progress(&login.account, &record)?;
        }
        let join = || self.browser_logins.join(&login, Some(challenge));
        match mode {
            LoginMode::Refuse => Err(login.account.no_browser()),
            LoginMode::Wait => join().wait(frontend).await,
            LoginMode::Background => Err(join().report_later(frontend).await),
        }
    }

    /// `mcp login`: a new login, whatever is stored. The stored one stays if the new one fails.
    pub async fn login_afresh(&self, launch: &Launch, frontend: &FrontendHandle) -> Result<()> {
        let stored = self.stored_login(launch).await?;
        let login = self.assemble(launch, self.run_credential_commands(launch).await?, stored);
        if login.account.remote.oauth.is_headless() {
            let record = login.stored.current();
            return refresh::renew(&login, record.as_deref().and_then(Record::access_token), None)
                .await;
        }
        self.browser_logins.join(&login, None).wait(frontend).await
    }

    /// Completes login `id` with the address that the browser was sent to.
    pub fn submit_redirect(&self, id: &str, address: &str) -> Result<()> {
        self.services.callbacks.submit(id, address)
    }

    /// Forgets the login and the registration, and then asks the issuer to revoke the tokens.
    /// `None` when there was no login.
    pub async fn logout(&self, launch: &Launch) -> Result<Option<Revocation>> {
        let stored = self.stored_login(launch).await?;
        self.browser_logins.cancel(&stored);
        let (services, to_erase) = (self.services.clone(), stored.clone());
        let busy = services.work.track();
        // A task, so that a caller who leaves cannot keep connections from hearing of it.
        let erasing = tokio::spawn(async move {
            let _busy = busy;
            let record = to_erase.log_out().await?;
            if let Some(tokens) = record.as_ref().and_then(|record| record.tokens.as_ref()) {
                services.announce(Change::LoggedOut { login: tokens.login.clone() });
            }
            Result::Ok(record)
        });
        let record: Result<_> = erasing.await.map_err(std::io::Error::from)?;
        let Some(record) = record?.filter(|record| record.tokens.is_some()) else {
            return Ok(None);
        };
        let login = match self.run_credential_commands(launch).await {
            Ok(remote) => self.assemble(launch, remote, stored),
            Err(error) => return Ok(Some(Revocation::Failed(error))),
        };
        let busy = self.services.work.track();
        let revoking = tokio::spawn(async move {
            let _busy = busy;
            token::revoke(&login, &record).await
        });
        Ok(Some(revoking.await.map_err(std::io::Error::from)?))
    }

    async fn stored_login(&self, launch: &Launch) -> Result<Arc<StoredLogin>> {
        let key = LoginKey::of(launch).ok_or_else(|| {
            Kind::InvalidArgument
                .error(format!("server `{}` has no OAuth login", launch.server))
                .hint("only http and sse servers log in; give the others `env` or `headers`")
        })?;
        let stored = self.stored.get(&key);
        stored.load().await?;
        Ok(stored)
    }

    fn assemble(&self, launch: &Launch, remote: Remote, stored: Arc<StoredLogin>) -> Login {
        let account =
            Account { server: launch.server.clone(), remote, redactor: launch.redactor.clone() };
        Login { services: self.services.clone(), account: Arc::new(account), stored }
    }
}
