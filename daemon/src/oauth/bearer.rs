//! Puts a token on each request, and has it renewed where that needs no person.

use std::sync::Arc;

use http::HeaderValue;

use super::challenge::Challenge;
use super::login::Login;
use super::record::Record;
use super::refresh::renew;
use crate::error::{Kind, Result};

/// How often one request is sent, when others keep obtaining newer tokens meanwhile.
const MAX_SENDS: usize = 4;

/// A shorter token could be an ordinary word, and is not redacted.
const MIN_REDACTED_LENGTH: usize = 8;

/// One connection's source of access tokens.
#[derive(Clone)]
pub struct Bearer(Login);

/// The token that one request is sent with, and what has been tried to get a better one.
pub struct RequestToken {
    record: Option<Arc<Record>>,
    /// The outcome of the one renewal that a request may cause.
    renewal: Option<Result<()>>,
    sends: usize,
}

impl RequestToken {
    fn access_token(&self) -> Option<&str> {
        self.record.as_ref()?.access_token()
    }

    pub fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.access_token()?)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }
}

impl Bearer {
    pub(super) fn new(login: Login) -> Self {
        Self(login)
    }

    /// Renews a token that is about to expire. If that fails it is sent anyway: it may still work.
    pub async fn prepare_request(&self) -> RequestToken {
        let login = &self.0;
        let mut token = RequestToken { record: login.stored.current(), renewal: None, sends: 1 };
        let renew_at = token.record.as_ref().and_then(|record| record.tokens.as_ref()?.renew_at);
        if renew_at.is_some_and(|time| time <= login.now()) {
            token.renewal = Some(renew(login, token.access_token(), None).await);
            token.record = login.stored.current();
        }
        token
    }

    /// Answers the server's refusal of `token`. `Ok` when it now holds another to send.
    pub async fn recover(&self, token: &mut RequestToken, challenge: Challenge) -> Result<()> {
        if self.switch_to_newer(token) {
            return Ok(());
        }
        let login = &self.0;
        let is_headless = login.account.remote.oauth.is_headless();
        if is_headless && let Some(record) = &token.record {
            challenge.check_progress(&login.account, record)?;
        }
        // A refresh token cannot add a scope, and the client's own credentials can.
        let renewal_can_help = is_headless || !challenge.wants_more_scope();
        if renewal_can_help && token.renewal.is_none() {
            token.renewal = Some(renew(login, token.access_token(), Some(challenge.clone())).await);
            if self.switch_to_newer(token) {
                return Ok(());
            }
        }
        match token.renewal.take() {
            Some(Err(error)) if renewal_can_help => Err(error),
            _ if is_headless => Err(Kind::NeedsLogin
                .error("it refuses the token that its issuer gave for the client's credentials")
                .hint("check `oauth.scopes`, and the client's rights at the issuer")),
            _ => {
                login.stored.mark_refused();
                Err(challenge.into_error(&login.account))
            }
        }
    }

    fn switch_to_newer(&self, token: &mut RequestToken) -> bool {
        let current = self.0.stored.current();
        let newest = current.as_deref().and_then(Record::access_token);
        let is_newer =
            newest.is_some() && newest != token.access_token() && token.sends < MAX_SENDS;
        if is_newer {
            token.record = current;
            token.sends += 1;
        }
        is_newer
    }

    fn with_access_token<T>(&self, read: impl FnOnce(&str) -> T) -> Option<T> {
        let record = self.0.stored.current()?;
        record.access_token().filter(|token| token.len() >= MIN_REDACTED_LENGTH).map(read)
    }

    pub fn appears_in(&self, text: &[u8]) -> bool {
        let position = self.with_access_token(|token| memchr::memmem::find(text, token.as_bytes()));
        position.flatten().is_some()
    }

    /// A server's text without the access token, which is the only secret of a login that it sees.
    pub fn redact(&self, text: &str) -> String {
        let redacted = self.with_access_token(|token| text.replace(token, "[redacted]"));
        redacted.unwrap_or_else(|| text.into())
    }
}
