//! Requests to an issuer's token and revocation endpoints, and their answers.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, StatusCode};
use serde_json::Value;
use url::Url;
use url::form_urlencoded::{Serializer, byte_serialize};

use super::account::Account;
use super::assertion;
use super::http::{Answer, Http};
use super::record::{Authentication, Client, Record, Tokens, now};
use crate::error::{Error, Kind, Result};
use crate::secret::{ExposeSecret, random_id};

/// A token is renewed when a tenth of its life is left, or this many seconds if that is less.
const MARGIN: u64 = 30;

/// Why an issuer gave no token.
pub enum Denial {
    /// The code or the refresh token is spent, expired or revoked.
    Grant(Error),
    /// It does not know the client.
    Client(Error),
    /// Nothing that says our record is wrong.
    Other(Error),
}

impl From<Error> for Denial {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Denial> for Error {
    fn from((Denial::Grant(error) | Denial::Client(error) | Denial::Other(error)): Denial) -> Self {
        error
    }
}

/// What became of a forgotten login at its issuer.
pub enum Revocation {
    Revoked,
    Unsupported,
    Failed(Error),
}

/// The client's id and secret.
pub fn credentials<'a>(account: &'a Account, client: &'a Client) -> (&'a str, Option<&'a str>) {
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

fn form(
    account: &Account,
    record: &Record,
    endpoint: &Url,
    fields: &[(&str, &str)],
) -> Result<Request<Vec<u8>>> {
    let mut request =
        Request::post(endpoint.as_str()).header(CONTENT_TYPE, "application/x-www-form-urlencoded");
    let mut body = Serializer::new(String::new());
    body.extend_pairs(fields);
    let settings = &account.remote.oauth;
    match (credentials(account, &record.client), &settings.private_key, record.authentication) {
        ((id, _), Some(key), _) => {
            let algorithm = settings.signing_algorithm.as_deref();
            let assertion = assertion::sign(key, algorithm, id, &record.issuer.id)?;
            body.append_pair("client_assertion_type", assertion::TYPE);
            body.append_pair("client_assertion", &assertion);
        }
        ((id, Some(secret)), None, Authentication::ClientSecretBasic) => {
            let [id, secret] =
                [id, secret].map(|part| String::from_iter(byte_serialize(part.as_bytes())));
            let pair = STANDARD.encode(format!("{id}:{secret}"));
            request = request.header(AUTHORIZATION, format!("Basic {pair}"));
        }
        ((id, secret), None, _) => {
            body.append_pair("client_id", id);
            body.extend_pairs(secret.map(|secret| ("client_secret", secret)));
        }
    }
    let request = request.body(body.finish().into_bytes());
    request.map_err(|_| Kind::Failed.error("the issuer's endpoint cannot be requested"))
}

/// Asks for tokens with `grant`, which is `grant_type` and its own fields.
pub async fn request(
    http: &Http,
    account: &Account,
    record: &Record,
    grant: &[(&str, &str)],
) -> Result<Tokens, Denial> {
    let fields = [grant, &[("resource", &record.resource)]].concat();
    let answer = http.send(form(account, record, &record.issuer.token_endpoint, &fields)?).await?;
    read(http, &answer)
}

/// Reads a token endpoint's answer as a new login.
pub fn read(http: &Http, answer: &Answer) -> Result<Tokens, Denial> {
    let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let text = |name: &str| body[name].as_str().filter(|text| !text.is_empty());
    let Some(access) = text("access_token").filter(|_| answer.status().is_success()) else {
        let error = refusal(http, answer);
        return Err(match text("error").filter(|_| error.kind != Kind::Unreachable) {
            // GitHub has a word of its own.
            Some("invalid_grant" | "bad_refresh_token") => Denial::Grant(error),
            Some("invalid_client") => Denial::Client(error),
            _ => Denial::Other(error),
        });
    };
    let bound = text("token_type").is_some_and(|kind| kind.eq_ignore_ascii_case("dpop"));
    if bound || HeaderValue::try_from(access).is_err() {
        return Err(Kind::Failed.error("the issuer's token is not a bearer token").into());
    }
    // Some issuers send the number as a string, and some send 0 for a token that does not expire.
    let life = body["expires_in"].as_f64().or_else(|| text("expires_in")?.parse().ok());
    let life = life.map(|seconds| seconds as u64).filter(|seconds| *seconds > 0);
    Ok(Tokens {
        login: random_id(),
        access: access.to_owned(),
        refresh: text("refresh_token").map(str::to_owned),
        renew_at: life.map(|life| now().saturating_add(life - (life / 10).min(MARGIN))),
    })
}

/// An issuer's error, in its own words where it gave any.
pub fn refusal(http: &Http, answer: &Answer) -> Error {
    let status = answer.status();
    let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let words = ["error", "error_description"].into_iter().filter_map(|name| body[name].as_str());
    let words: String = words.map(|words| format!(": {words}")).collect();
    let message = format!("the issuer answered HTTP {status}{}", http.quote(&words));
    if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
        return Kind::Unreachable.error(message).hint("try again later");
    }
    Kind::NeedsLogin.error(message)
}

/// The refresh token goes first: most issuers then revoke the whole grant.
pub async fn revoke(
    http: &Http,
    account: &Account,
    record: &Record,
    tokens: &Tokens,
) -> Revocation {
    let Some(endpoint) = &record.issuer.revocation_endpoint else { return Revocation::Unsupported };
    let revoke = async |kind: &str, token: &str| {
        let mut fields = vec![("token", token), ("token_type_hint", kind)];
        // The Python SDK's issuer insists on this field, and an empty one counts as left out.
        if credentials(account, &record.client).1.is_none() {
            fields.push(("client_secret", ""));
        }
        let answer = http.send(form(account, record, endpoint, &fields)?).await?;
        if answer.status().is_success() { Ok(()) } else { Err(refusal(http, &answer)) }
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
