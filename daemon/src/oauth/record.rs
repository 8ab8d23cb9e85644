//! What is stored about one login. These types hold tokens, so they have no printable form.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub issuer: Issuer,
    /// The default `resource` of requests, byte for byte as the server published it.
    pub resource: String,
    pub client: Client,
    pub authentication: Authentication,
    /// What the login asked for, which a step-up adds to.
    pub scopes: Vec<String>,
    /// Unset before the login, and once the issuer has withdrawn it. The registration stays.
    pub tokens: Option<Tokens>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Issuer {
    /// Its identifier or, if it publishes no metadata, its token endpoint.
    pub id: String,
    pub token_endpoint: Url,
    pub revocation_endpoint: Option<Url>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Client {
    /// The entry's `client_id` and `client_secret`, which are never stored.
    Configured,
    /// The URL of a client metadata document.
    Document(String),
    Registered(Registration),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Registration {
    pub id: String,
    pub secret: Option<String>,
    /// A login after this time registers again.
    pub reusable_until: Option<u64>,
    pub redirect_uri: Url,
    /// What the issuer allows this client, if it said.
    pub scopes: Option<Vec<String>>,
}

/// How a client that has a secret presents it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Authentication {
    ClientSecretBasic,
    ClientSecretPost,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    /// Names this login for caches. It survives refreshes.
    pub login: String,
    pub access: String,
    pub refresh: Option<String>,
    /// When to get a new access token, a little before this one expires.
    pub renew_at: Option<u64>,
    pub expires_at: Option<u64>,
    /// The scope that the issuer granted at the login, if it said.
    pub scope: Option<String>,
}

/// Seconds since 1970. A monotonic clock would miss restarts and the time a laptop sleeps.
pub fn system_time() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

impl Registration {
    /// An issuer may hold a client to the scopes that it registered with.
    pub fn is_reusable(&self, scopes: &[String], now: u64) -> bool {
        self.reusable_until.is_none_or(|time| now < time)
            && self.scopes.as_ref().is_none_or(|own| scopes.iter().all(|scope| own.contains(scope)))
    }
}

impl Record {
    pub fn access_token(&self) -> Option<&str> {
        Some(&self.tokens.as_ref()?.access)
    }
}
