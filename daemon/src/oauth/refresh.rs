//! Gets a new access token without a person: with a refresh token, or with the client's own
//! credentials.

use futures::FutureExt;

use super::challenge::Challenge;
use super::discovery::{Discovery, OFFLINE_ACCESS};
use super::login::{Change, Login};
use super::record::{Client, Record, Tokens};
use super::stored::RecordLock;
use super::token::{self, Reason, TokenError};
use crate::error::Result;

const CHECK_CLIENT: &str = "check `oauth.client_id` and its secret or key";

/// Replaces the `stale` token, or joins the renewal that is under way. It runs in a task of its
/// own, since a cancelled refresh would lose a single-use token. `Ok` with no new token means that
/// only a login can help.
pub async fn renew(login: &Login, stale: Option<&str>, challenge: Option<Challenge>) -> Result<()> {
    let start = || {
        let (login, stale) = (login.clone(), stale.map(str::to_owned));
        let busy = login.services.work.track();
        let task = tokio::spawn(async move {
            let _busy = busy;
            // Also after a panic, the next request must be able to start another.
            scopeguard::defer! { login.stored.renewal.lock().take(); }
            replace(&login, stale.as_deref(), challenge).await
        });
        async { task.await.map_err(std::io::Error::from)? }.boxed().shared()
    };
    let renewal = login.stored.renewal.lock().get_or_insert_with(start).clone();
    renewal.await
}

async fn replace(login: &Login, stale: Option<&str>, challenge: Option<Challenge>) -> Result<()> {
    let lock = login.stored.lock().await;
    let record = login.stored.current();
    if record.as_deref().and_then(Record::access_token) != stale {
        return Ok(());
    }
    match record {
        _ if login.account.remote.oauth.is_headless() => {
            let outcome = use_client_credentials(login, &lock, challenge).await;
            outcome.map_err(|error| error.context("cannot get a token for the client"))
        }
        Some(record) => {
            let outcome = use_refresh_token(login, &lock, &record).await;
            outcome.map_err(|error| error.context("cannot refresh the login"))
        }
        None => Ok(()),
    }
}

/// The scope to repeat in a refresh: what was granted, or else what was asked for. Entra leaves
/// `offline_access` out of the granted scope, and wants it again for the next refresh token.
fn refresh_scope(record: &Record, tokens: &Tokens) -> String {
    let Some(granted) = &tokens.scope else { return record.scopes.join(" ") };
    let was_asked_for = record.scopes.iter().any(|scope| scope == OFFLINE_ACCESS);
    if was_asked_for && !granted.contains(OFFLINE_ACCESS) {
        return format!("{granted} {OFFLINE_ACCESS}");
    }
    granted.clone()
}

async fn use_refresh_token(login: &Login, lock: &RecordLock<'_>, record: &Record) -> Result<()> {
    let Some(old @ Tokens { refresh: Some(refresh), .. }) = &record.tokens else { return Ok(()) };
    // Without `scope`, Entra gives a token for another audience. With it, Salesforce refuses.
    let scope = refresh_scope(record, old);
    let grant = [("grant_type", "refresh_token"), ("refresh_token", refresh), ("scope", &scope)];
    let without_scope = &grant[..2];
    let first = if record.scopes.is_empty() { without_scope } else { &grant };
    let outcome = match token::request(login, record, first).await {
        Err(TokenError { reason: Reason::Scope, .. }) => {
            token::request(login, record, without_scope).await
        }
        outcome => outcome,
    };
    let TokenError { reason, error } = match outcome {
        Ok(new) => {
            let refresh = new.refresh.or_else(|| Some(refresh.clone()));
            let tokens =
                Tokens { login: old.login.clone(), scope: old.scope.clone(), refresh, ..new };
            lock.save_or_retry(Record { tokens: Some(tokens), ..record.clone() }).await;
            return Ok(());
        }
        Err(refusal) => refusal,
    };
    let is_registered = matches!(record.client, Client::Registered(_));
    match reason {
        Reason::Failure => return Err(error),
        Reason::UnknownClient | Reason::UnauthorizedClient if is_registered => {
            lock.erase().await?;
        }
        // The secret is this caller's, and other callers may have the right one.
        Reason::UnknownClient if login.account.remote.oauth.is_confidential() => {
            return Err(error.hint(CHECK_CLIENT));
        }
        Reason::DeadGrant | Reason::UnknownClient => {
            lock.save_or_retry(Record { tokens: None, ..record.clone() }).await;
        }
        // The token may still be good, so it stays until a new login replaces it.
        Reason::UnauthorizedClient | Reason::Scope | Reason::OtherRefusal => {
            let (server, why) = (&login.account.server, error.message);
            tracing::warn!(server, why, "a refresh was refused");
        }
    }
    Ok(())
}

async fn use_client_credentials(
    login: &Login,
    lock: &RecordLock<'_>,
    challenge: Option<Challenge>,
) -> Result<()> {
    let account = &login.account;
    let discovery = Discovery::run(&login.issuer_client(), account, challenge).await?;
    let earlier = discovery.usable_record(account, login.stored.current())?;
    let mut scopes = discovery.scopes(account, earlier.as_deref());
    scopes.retain(|scope| scope != OFFLINE_ACCESS);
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
    let outcome = token::request(login, &record, &grant).await;
    let mut tokens = outcome.map_err(|TokenError { reason, error }| match reason {
        Reason::UnknownClient | Reason::UnauthorizedClient => error.hint(CHECK_CLIENT),
        _ => error,
    })?;
    let earlier_id = earlier.and_then(|earlier| Some(earlier.tokens.as_ref()?.login.clone()));
    let is_first = earlier_id.is_none();
    tokens.login = earlier_id.unwrap_or(tokens.login);
    record.tokens = Some(tokens);
    lock.save_or_retry(record).await;
    if is_first {
        login.services.announce(Change::LoggedIn);
    }
    Ok(())
}
