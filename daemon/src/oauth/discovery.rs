//! Finds a server's issuer, and checks that a login there would be safe.

use std::sync::Arc;

use http::Request;
use http::header::{ACCEPT, CONTENT_TYPE};
use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationMetadata};
use serde_json::Value;
use url::Url;

use super::account::Account;
use super::challenge::Challenge;
use super::http::{Http, quietly, secure};
use super::record::{Authentication, Client, Issuer, Record};
use crate::error::{Error, Kind, Result};

pub const AUTHENTICATION_METHODS: &str = "token_endpoint_auth_methods_supported";

pub struct Discovery {
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    /// False for a server of revision 2025-03-26 that has only the default endpoints.
    pub published: bool,
    pub issuer: Issuer,
    pub resource: String,
    challenge: Option<Challenge>,
}

pub fn no_oauth(account: &Account) -> Error {
    Kind::NeedsLogin
        .error(format!("{} offers no OAuth login", account.remote.shown_url))
        .hint("if it takes an API key, give a valid one in `headers` or `bearer_token_env_var`")
}

/// Draws a challenge, which many servers give only to a POST.
async fn provoke(http: &Http, account: &Account) -> Result<Option<Challenge>> {
    let mut url = account.public_url();
    url.set_query(account.remote.url.query());
    let request = Request::post(url.as_str())
        .header(ACCEPT, "application/json, text/event-stream")
        .header(CONTENT_TYPE, "application/json")
        .body(br#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#.into())
        .map_err(|_| Kind::InvalidSettings.error("`url` cannot be requested"))?;
    let answer = http.send(request).await?;
    Ok(Challenge::of(answer.status(), answer.headers()))
}

/// The `resource` that rmcp has validated. It shows it only in an authorization URL.
async fn resource(manager: &mut AuthorizationManager, any_url: &Url) -> Result<String, AuthError> {
    let mut metadata = AuthorizationMetadata::default();
    metadata.authorization_endpoint = any_url.to_string();
    metadata.token_endpoint = any_url.to_string();
    manager.set_metadata(metadata);
    manager.configure_client_id("unused")?;
    let url = Url::parse(&manager.get_authorization_url(&[]).await?)?;
    let resource = url.query_pairs().find(|(name, _)| name == "resource");
    Ok(resource.ok_or(AuthError::NoAuthorizationSupport)?.1.into_owned())
}

impl Discovery {
    pub async fn run(
        http: &Arc<Http>,
        account: &Account,
        mut challenge: Option<Challenge>,
    ) -> Result<Self> {
        let url = secure("the server's `url`", account.public_url().as_str())?;
        if challenge.is_none() {
            challenge = provoke(http, account).await?;
        }
        let discover = async {
            let mut manager =
                AuthorizationManager::new_with_oauth_http_client(url.clone(), http.clone()).await?;
            // The specification requires `iss` only of an issuer that advertises it.
            manager.set_allow_missing_response_issuer(true);
            let header = challenge.as_ref().map(|challenge| challenge.header.as_str());
            let found = manager.resolve_metadata_from_challenge(header).await?;
            let resource = resource(&mut manager, &url).await?;
            manager.set_metadata(found.metadata.clone());
            Ok((manager, found, resource))
        };
        let (manager, found, resource) = quietly(discover)
            .await
            .map_err(|error| http.explain(error).context("cannot find out how to log in"))?;
        let (metadata, published) = (found.metadata, found.source.is_discovered());
        if !published && challenge.is_none() {
            return Err(no_oauth(account));
        }
        let revocation = metadata.additional_fields.get("revocation_endpoint");
        let issuer = Issuer {
            id: metadata.issuer.clone().unwrap_or_else(|| metadata.token_endpoint.clone()),
            token_endpoint: secure("the token endpoint", &metadata.token_endpoint)?,
            revocation_endpoint: revocation
                .and_then(Value::as_str)
                .map(|url| secure("the revocation endpoint", url))
                .transpose()?,
        };
        Ok(Self { manager, metadata, published, issuer, resource, challenge })
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.metadata.additional_fields.get(name) == Some(&Value::Bool(true))
    }

    /// Basic, which every issuer must support, unless this one lists only the other.
    pub fn authentication(&self) -> Authentication {
        let methods = self.metadata.additional_fields.get(AUTHENTICATION_METHODS);
        let methods = methods.and_then(Value::as_array);
        let lists = |method: &str| methods.is_some_and(|list| list.iter().any(|m| m == method));
        if lists("client_secret_post") && !lists("client_secret_basic") {
            Authentication::ClientSecretPost
        } else {
            Authentication::ClientSecretBasic
        }
    }

    /// What is still of use in the stored record: nothing, if another issuer made it.
    pub fn earlier(
        &self,
        account: &Account,
        record: Option<Arc<Record>>,
    ) -> Result<Option<Arc<Record>>> {
        let Some(record) = record else { return Ok(None) };
        if record.issuer.id == self.issuer.id {
            return Ok(Some(record));
        }
        let settings = &account.remote.oauth;
        let confidential = settings.client_secret.is_some() || settings.private_key.is_some();
        if !confidential || !matches!(record.client, Client::Configured) {
            return Ok(None);
        }
        let (old, new) = (&record.issuer.id, &self.issuer.id);
        let message = format!("its issuer has changed from {old} to {new}");
        Err(Kind::NeedsLogin.error(account.redactor.redact(&message)).hint(format!(
            "the configured client belongs to the old one; if the new one may see its \
             credentials, run `{}` and try again",
            account.command("logout")
        )))
    }

    /// What to ask for: the configured scopes or else the server's choice, what the challenge
    /// names, and whatever the last login asked for.
    pub async fn scopes(&self, account: &Account, earlier: Option<&Record>) -> Vec<String> {
        let mut scopes = account.remote.oauth.scopes.clone();
        let step_up = self.challenge.as_ref().filter(|challenge| challenge.wants_more_scope());
        if scopes.is_empty() {
            scopes = self.manager.select_initial_scopes(&[]).await;
        }
        let more = earlier.into_iter().flat_map(|record| record.scopes.clone());
        scopes.extend(more.chain(step_up.into_iter().flat_map(|step| step.scopes(account))));
        scopes.into_iter().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}
