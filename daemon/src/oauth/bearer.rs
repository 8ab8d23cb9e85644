//! Puts a token on each request, and renews it without a person where that can be done.

use std::sync::Arc;

use futures::FutureExt;
use http::HeaderValue;

use super::account::Account;
use super::challenge::Challenge;
use super::discovery::Discovery;
use super::record::{Client, Record, Tokens, now};
use super::slot::{Slot, Turn};
use super::token::{self, Denial};
use super::{Change, OAuth};
use crate::error::{Error, Kind, Result};
use crate::settings::Grant;

/// How often one request moves on to a token that somebody else has obtained meanwhile.
const MAX_SENDS: usize = 4;

const CHECK_CLIENT: &str = "check `oauth.client_id` and its secret or key";

#[derive(Clone)]
pub struct Bearer {
    pub(super) oauth: Arc<OAuth>,
    pub(super) account: Arc<Account>,
    pub(super) slot: Arc<Slot>,
}

/// One request's dealings with the token.
pub struct Attempt {
    /// What the request is sent with.
    record: Option<Arc<Record>>,
    /// The outcome of the one renewal that a request may cause.
    renewal: Option<Result<()>>,
    sends: usize,
}

impl Attempt {
    fn token(&self) -> Option<&str> {
        self.record.as_ref()?.access_token()
    }

    pub fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.token()?)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

impl Bearer {
    fn is_headless(&self) -> bool {
        self.account.remote.oauth.grant == Grant::ClientCredentials
    }

    fn is_confidential(&self) -> bool {
        let settings = &self.account.remote.oauth;
        settings.client_secret.is_some() || settings.private_key.is_some()
    }

    /// Begins a request. If an expiring token cannot be renewed it is sent anyway: it may still work.
    pub async fn attempt(&self) -> Attempt {
        let mut attempt = Attempt { record: self.slot.current(), renewal: None, sends: 1 };
        let tokens = attempt.record.as_ref().and_then(|record| record.tokens.as_ref());
        if tokens.is_some_and(|tokens| tokens.renew_at.is_some_and(|time| time <= now())) {
            attempt.renewal = Some(self.renew(attempt.token(), None).await);
            attempt.record = self.slot.current();
        }
        attempt
    }

    /// `Ok` when `attempt` has another token to send the request with.
    pub async fn recover(&self, attempt: &mut Attempt, challenge: Challenge) -> Result<()> {
        if self.move_on(attempt) {
            return Ok(());
        }
        if self.is_headless()
            && let Some(record) = &attempt.record
        {
            challenge.check_progress(&self.account, record)?;
        }
        if attempt.renewal.is_none() && (self.is_headless() || !challenge.wants_more_scope()) {
            attempt.renewal = Some(self.renew(attempt.token(), Some(challenge.clone())).await);
            if self.move_on(attempt) {
                return Ok(());
            }
        }
        match attempt.renewal.take() {
            Some(Err(error)) if self.is_headless() || !challenge.wants_more_scope() => Err(error),
            _ if self.is_headless() => Err(Kind::NeedsLogin
                .error("it refuses the token that its issuer gave for the client's credentials")
                .hint("check `oauth.scopes`, and the client's rights at the issuer")),
            _ => {
                self.slot
                    .mark_refused(self.slot.current().as_deref().and_then(Record::access_token));
                Err(challenge.into_error(&self.account))
            }
        }
    }

    fn move_on(&self, attempt: &mut Attempt) -> bool {
        let current = self.slot.current();
        let token = current.as_deref().and_then(Record::access_token);
        let is_new = token.is_some() && token != attempt.token() && attempt.sends < MAX_SENDS;
        if is_new {
            attempt.record = current;
            attempt.sends += 1;
        }
        is_new
    }

    /// Gets a new token with the client's own credentials.
    pub(super) async fn obtain(&self) -> Result<()> {
        self.renew(self.slot.current().as_deref().and_then(Record::access_token), None).await
    }

    /// Replaces the `stale` token, or joins the renewal that is under way. It runs in a task of its
    /// own, since a cancelled refresh would lose a single-use token. `Ok` with no new token means
    /// that only a login can help.
    async fn renew(&self, stale: Option<&str>, challenge: Option<Challenge>) -> Result<()> {
        let start = || {
            let (this, stale) = (self.clone(), stale.map(str::to_owned));
            let busy = self.oauth.work.track();
            let task = tokio::spawn(async move {
                let outcome = this.replace(stale.as_deref(), challenge).await;
                this.slot.renewal.lock().take();
                drop(busy);
                outcome
            });
            async { task.await.map_err(std::io::Error::from)? }.boxed().shared()
        };
        let renewal = self.slot.renewal.lock().get_or_insert_with(start).clone();
        renewal.await
    }

    async fn replace(&self, stale: Option<&str>, challenge: Option<Challenge>) -> Result<()> {
        let turn = self.slot.turn().await;
        let record = self.slot.current();
        if record.as_deref().and_then(Record::access_token) != stale {
            return Ok(());
        }
        match record {
            _ if self.is_headless() => {
                let outcome = self.present_credentials(&turn, record, challenge).await;
                outcome.map_err(|error| error.context("cannot get a token for the client"))
            }
            Some(record) => self.refresh(&turn, &record).await,
            None => Ok(()),
        }
    }

    async fn refresh(&self, turn: &Turn<'_>, record: &Record) -> Result<()> {
        let Some(Tokens { login, refresh: Some(refresh), .. }) = &record.tokens else {
            return Ok(());
        };
        let http = self.oauth.http(&self.account).await?;
        let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh)];
        match token::request(&http, &self.account, record, &grant).await {
            Ok(new) => {
                let refresh = new.refresh.or_else(|| Some(refresh.clone()));
                let tokens = Some(Tokens { login: login.clone(), refresh, ..new });
                turn.keep(Record { tokens, ..record.clone() }).await;
            }
            Err(Denial::Client(_)) if matches!(record.client, Client::Registered(_)) => {
                turn.erase().await?;
            }
            // The secret is this caller's, and other callers may have the right one.
            Err(Denial::Client(error)) if self.is_confidential() => {
                return Err(error.context("cannot refresh the login").hint(CHECK_CLIENT));
            }
            Err(Denial::Grant(_) | Denial::Client(_)) => {
                turn.keep(Record { tokens: None, ..record.clone() }).await;
            }
            Err(Denial::Other(error)) => {
                let again = format!("run `{}`", self.account.command("login"));
                let hint = Some(error.hint.clone().unwrap_or(again));
                return Err(Error { hint, ..error.context("cannot refresh the login") });
            }
        }
        Ok(())
    }

    async fn present_credentials(
        &self,
        turn: &Turn<'_>,
        stored: Option<Arc<Record>>,
        challenge: Option<Challenge>,
    ) -> Result<()> {
        let (account, http) = (&self.account, self.oauth.http(&self.account).await?);
        let discovery = Discovery::run(&http, account, challenge).await?;
        let earlier = discovery.earlier(account, stored)?;
        let mut scopes = discovery.scopes(account, earlier.as_deref()).await;
        scopes.retain(|scope| scope != "offline_access");
        let mut record = Record {
            authentication: discovery.authentication(),
            issuer: discovery.issuer,
            resource: discovery.resource,
            client: Client::Configured,
            scopes,
            tokens: None,
        };
        let scope = record.scopes.join(" ");
        let mut grant = vec![("grant_type", "client_credentials")];
        grant.extend((!scope.is_empty()).then_some(("scope", &*scope)));
        let mut tokens = match token::request(&http, account, &record, &grant).await {
            Err(Denial::Client(error)) => {
                return Err(error.hint(CHECK_CLIENT));
            }
            outcome => outcome?,
        };
        let login = earlier.and_then(|earlier| Some(earlier.tokens.as_ref()?.login.clone()));
        let is_first = login.is_none();
        tokens.login = login.unwrap_or(tokens.login);
        record.tokens = Some(tokens);
        turn.keep(record).await;
        if is_first {
            self.oauth.announce(Change::LoggedIn);
        }
        Ok(())
    }

    /// The access token, unless it is so short that it could be an ordinary word.
    fn with_token<T>(&self, look: impl FnOnce(&str) -> T) -> Option<T> {
        self.slot.current()?.access_token().filter(|token| token.len() >= 8).map(look)
    }

    pub fn appears_in(&self, text: &[u8]) -> bool {
        self.with_token(|token| memchr::memmem::find(text, token.as_bytes())).flatten().is_some()
    }

    /// A server's text without the access token, which is the only secret of ours that it sees.
    pub fn redact(&self, text: &str) -> String {
        self.with_token(|token| text.replace(token, "[redacted]")).unwrap_or_else(|| text.into())
    }
}
