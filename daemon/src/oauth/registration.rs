//! Registers Clarvis as a client at an issuer (RFC 7591).

use http::StatusCode;
use serde_json::json;
use url::Url;

use super::account::{Account, add_setting};
use super::callback::fixed_redirect_uri;
use super::discovery::Discovery;
use super::issuer_client::{IssuerClient, fields_of, post, secure_url};
use super::record::{Authentication, Registration};
use crate::error::{Error, Kind, Result};

/// The hint for an issuer at which the person has to register a client.
pub fn register_by_hand(account: &Account) -> String {
    format!(
        "register a client there with the redirect URI {}, and set `oauth.client_id`: {}",
        fixed_redirect_uri(&account.remote.oauth),
        add_setting("client_id", "ID")
    )
}

pub async fn register(
    client: &IssuerClient,
    account: &Account,
    discovery: &Discovery,
    redirect_uri: &str,
    scopes: &[String],
) -> Result<(Registration, Authentication)> {
    let metadata = &discovery.metadata;
    let Some(endpoint) = metadata.registration_endpoint.as_ref().filter(|url| !url.is_empty())
    else {
        let error = Kind::NeedsLogin.error("its issuer does not let clients register themselves");
        return Err(error.hint(register_by_hand(account)));
    };
    let endpoint = secure_url("the registration endpoint", endpoint)?;
    let redirect: Url = secure_url("the redirect URI", redirect_uri)?;
    let mut body = json!({
        "client_name": "Clarvis",
        "application_type": if redirect.scheme() == "http" { "native" } else { "web" },
        "redirect_uris": [redirect_uri],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    if !scopes.is_empty() {
        body["scope"] = scopes.join(" ").into();
    }
    let request = post(&endpoint, "application/json", body.to_string());
    let answer = client.send_following_redirects(request).await?;
    let (status, fields) = (answer.status(), fields_of(&answer));
    let text = |name: &str| fields[name].as_str().filter(|text| !text.is_empty());
    let Some(id) = text("client_id").filter(|_| status.is_success()) else {
        let gateway = client.gateway_hint(&endpoint, status).or(discovery.gateway_hint.clone());
        let error = if !discovery.published {
            account.no_oauth()
        } else if status == StatusCode::FORBIDDEN && gateway.is_none() {
            not_admitted(client.refusal(&answer))
        } else {
            client.refusal(&answer).context("cannot register a client")
        };
        let hint = gateway.or(error.hint).unwrap_or_else(|| register_by_hand(account));
        return Err(Error { hint: Some(hint), ..error });
    };
    let method = &fields["token_endpoint_auth_method"];
    let registration = Registration {
        id: id.to_owned(),
        secret: text("client_secret").filter(|_| method != "none").map(str::to_owned),
        reusable_until: fields["client_secret_expires_at"].as_u64().filter(|time| *time > 0),
        redirect_uri: redirect,
        scopes: text("scope").map(|scope| scope.split(' ').map(str::to_owned).collect()),
    };
    let method = serde_json::from_value(method.clone()).unwrap_or(discovery.authentication());
    Ok((registration, method))
}

/// Figma, for one, registers only the hosts on its own list. Clarvis never claims another's name.
fn not_admitted(refusal: Error) -> Error {
    refusal.context("its issuer admits only certain hosts, and Clarvis is not one of them").hint(
        format!(
            "use this server directly from a host that it lists, or ask its operator to admit \
             Clarvis; if they give you a client id, {}",
            add_setting("client_id", "ID")
        ),
    )
}
