//! Requests to an issuer's token and revocation endpoints, and their answers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use http::header::AUTHORIZATION;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::account::Account;
use super::assertion;
use super::issuer_client::{Answer, IssuerClient, fields_of, post};
use super::login::Login;
use super::record::{Authentication, Client, Record, Tokens};
use crate::error::{Error, Kind, Result};
use crate::secret::{ExposeSecret, random_id};

/// A token is renewed when a tenth of its life is left, or this many seconds if that is less.
const RENEWAL_MARGIN: u64 = 30;

/// The fields of a request whose values must never be shown, even if the issuer repeats them.
const SECRET_FIELDS: &[&str] =
    &["code", "code_verifier", "refresh_token", "token", "client_secret", "client_assertion"];

/// How issuers say that a code or a refresh token is spent, expired or revoked: the standard,
/// GitHub, Slack and Supabase.
const DEAD_GRANT_CODES: &[&str] =
    &["invalid_grant", "bad_refresh_token", "invalid_refresh_token", "refresh_token_not_found"];

/// Why there is no token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    /// The code or the refresh token is spent, expired or revoked.
    DeadGrant,
    /// The issuer does not know the client, or its secret is wrong.
    UnknownClient,
    /// `unauthorized_client`: a dead refresh token at some issuers, and a bad client at others.
    UnauthorizedClient,
    /// The issuer objects to the `scope` of the request.
    Scope,
    /// The issuer refuses for a reason that we do not know.
    OtherRefusal,
    /// The request failed, and says nothing about the login.
    Failure,
}

pub struct TokenError {
    pub reason: Reason,
    pub error: Error,
}

impl From<Error> for TokenError {
    fn from(error: Error) -> Self {
        Self { reason: Reason::Failure, error }
    }
}

/// What became of a forgotten login at its issuer.
pub enum Revocation {
    Revoked,
    Unsupported,
    Failed(Error),
}

/// The client's id and secret.
pub fn client_credentials<'a>(
    account: &'a Account,
    client: &'a Client,
) -> (&'a str, Option<&'a str>) {
    let settings = &account.remote.oauth;
    match client {
        Client::Configured => (
            settings.client_id.as_deref().unwrap_or_default(),
            settings.client_secret.as_ref().map(ExposeSecret::expose_secret),
        ),
        Client::Document(url) => (url, None),
        Client::Registered(registration) => (&registration.id, registration.secret.as_deref()),
    }
}

/// The `resource` parameter: as `oauth.resource` says, or else as the server published it.
pub fn resource<'a>(account: &'a Account, record: &'a Record) -> Option<&'a str> {
    account.remote.oauth.resource.as_ref().map_or(Some(&record.resource), |url| url.as_deref())
}

/// Posts `fields` together with the proof of who the client is.
async fn post_as_client(
    login: &Login,
    client: &IssuerClient,
    record: &Record,
    endpoint: &Url,
    fields: &[(&str, &str)],
) -> Result<Answer> {
    let settings = &login.account.remote.oauth;
    let (id, secret) = client_credentials(&login.account, &record.client);
    let (signed, mut fields, mut basic) = (&mut String::new(), fields.to_vec(), None);
    match (&settings.private_key, secret, record.authentication) {
        (Some(key), _, _) => {
            let algorithm = settings.signing_algorithm.as_deref();
            *signed = assertion::sign(key, algorithm, id, &record.issuer.id, login.now())?;
            fields.push(("client_assertion_type", assertion::TYPE));
            fields.push(("client_assertion", signed));
        }
        (None, Some(secret), Authentication::ClientSecretBasic) => {
            let encode = |part: &str| String::from_iter(byte_serialize(part.as_bytes()));
            basic = Some(STANDARD.encode(format!("{}:{}", encode(id), encode(secret))));
        }
        (None, secret, _) => {
            fields.push(("client_id", id));
            fields.extend(secret.map(|secret| ("client_secret", secret)));
        }
    }
    let secret_fields = fields.iter().filter(|(name, _)| SECRET_FIELDS.contains(name));
    for value in secret_fields.map(|(_, value)| *value).chain(secret).chain(basic.as_deref()) {
        client.hide(value);
    }
    let body = Serializer::new(String::new()).extend_pairs(&fields).finish();
    let mut request = post(endpoint, "application/x-www-form-urlencoded", body);
    if let Some(pair) = basic {
        let mut header = HeaderValue::try_from(format!("Basic {pair}")).expect("it is Base64");
        header.set_sensitive(true);
        request.headers_mut().insert(AUTHORIZATION, header);
    }
    client.send(request).await
}

/// Asks for tokens with `grant`, which is `grant_type` and its own fields. They get a new login id.
pub async fn request(
    login: &Login,
    record: &Record,
    grant: &[(&str, &str)],
) -> Result<Tokens, TokenError> {
    let (client, mut fields) = (login.issuer_client(), grant.to_vec());
    fields.extend(resource(&login.account, record).map(|resource| ("resource", resource)));
    let endpoint = &record.issuer.token_endpoint;
    let answer = post_as_client(login, &client, record, endpoint, &fields).await?;

    let body = fields_of(&answer);
    let text = |name: &str| body[name].as_str().filter(|text| !text.is_empty());
    let Some(access) = text("access_token").filter(|_| answer.status().is_success()) else {
        let mut error = client.refusal(&answer);
        error.hint = error.hint.or_else(|| client.gateway_hint(endpoint, answer.status()));
        let mentions_scope = ["error", "error_description", "message"]
            .into_iter()
            .any(|name| text(name).is_some_and(|words| words.to_lowercase().contains("scope")));
        let reason = match text("error").or(text("error_code")).unwrap_or_default() {
            _ if error.kind == Kind::Unreachable => Reason::Failure,
            _ if mentions_scope && grant.iter().any(|(name, _)| *name == "scope") => Reason::Scope,
            code if DEAD_GRANT_CODES.contains(&code) => Reason::DeadGrant,
            "invalid_client" => Reason::UnknownClient,
            "unauthorized_client" => Reason::UnauthorizedClient,
            _ => Reason::OtherRefusal,
        };
        return Err(TokenError { reason, error });
    };
    let is_bound = text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
    if is_bound || HeaderValue::try_from(access).is_err() {
        return Err(Kind::Failed.error("the issuer's token is not a bearer token").into());
    }
    // Some issuers send the number as a string, and some send 0 for a token that does not expire.
    let life = body["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
    let life = life.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0);
    let after = |seconds| login.now().saturating_add(seconds);
    Ok(Tokens {
        login: random_id(),
        access: access.to_owned(),
        refresh: text("refresh_token").map(str::to_owned),
        renew_at: life.map(|life| after(life - (life / 10).min(RENEWAL_MARGIN))),
        expires_at: life.map(after),
        scope: text("scope").map(str::to_owned),
    })
}

/// The refresh token goes first: most issuers then revoke the whole grant.
pub async fn revoke(login: &Login, record: &Record) -> Revocation {
    let (Some(endpoint), Some(tokens)) = (&record.issuer.revocation_endpoint, &record.tokens)
    else {
        return Revocation::Unsupported;
    };
    let client = login.issuer_client();
    let revoke = async |kind: &str, token: &str| {
        let mut fields = vec![("token", token), ("token_type_hint", kind)];
        // The Python SDK's issuer insists on this field, and an empty one counts as left out.
        if client_credentials(&login.account, &record.client).1.is_none() {
            fields.push(("client_secret", ""));
        }
        let answer = post_as_client(login, &client, record, endpoint, &fields).await?;
        if answer.status().is_success() { Ok(()) } else { Err(client.refusal(&answer)) }
    };
    let outcome = match &tokens.refresh {
        None => revoke("access_token", &tokens.access).await,
        Some(refresh) => {
            let outcome = revoke("refresh_token", refresh).await;
            if outcome.is_ok() {
                // An issuer need not be able to revoke access tokens, which soon expire.
                let _ = revoke("access_token", &tokens.access).await;
            }
            outcome
        }
    };
    outcome.map_or_else(Revocation::Failed, |()| Revocation::Revoked)
}
