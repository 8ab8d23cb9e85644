//! The authorization code grant: from discovery to the page's URL, and from the redirect to the
//! tokens.

use indexmap::IndexMap;
use oauth2::basic::BasicClient;
use oauth2::{AuthUrl, ClientId, CsrfToken, PkceCodeChallenge, PkceCodeVerifier, Scope};
use serde_json::json;
use url::Url;

use super::account::{Account, add_setting};
use super::callback::{Callback, FIXED_PORT, Redirect, configured_port};
use super::challenge::Challenge;
use super::discovery::{Discovery, OFFLINE_ACCESS};
use super::issuer_client::{IssuerClient, secure_url, setting_for_refusal};
use super::login::Login;
use super::metadata::{ANY_TENANT, IssuerMetadata, is_tenant_of};
use super::record::{Authentication, Client, Record};
use super::registration::{register, register_by_hand};
use super::token::{self, Reason, TokenError};
use crate::error::{Error, Kind, Result};

/// A login that waits for its redirect.
pub struct Authorization {
    /// The page to send the person to.
    pub url: String,
    pub state: String,
    login: Login,
    metadata: IssuerMetadata,
    record: Record,
    callback: Callback,
    verifier: PkceCodeVerifier,
}

impl Authorization {
    pub async fn begin(login: Login, challenge: Option<Challenge>) -> Result<Self> {
        let (account, http) = (&login.account, login.issuer_client());
        let discovery = Discovery::run(&http, account, challenge).await?;
        let endpoint = discovery.metadata.authorization_endpoint.as_ref();
        let Some(endpoint) = endpoint.filter(|url| !url.is_empty()) else {
            return Err(Kind::NeedsLogin.error("its issuer offers no login in a browser").hint(
                format!(
                    "get a client and its secret from there, and set `oauth.grant`: {}",
                    add_setting("grant", "client_credentials")
                ),
            ));
        };
        let endpoint = secure_url("the authorization endpoint", endpoint)?;
        check_pkce(account, &discovery)?;

        let earlier = discovery.usable_record(account, login.stored.current())?;
        let mut scopes = discovery.scopes(account, earlier.as_deref());
        // Alone, `offline_access` would replace the issuer's default scopes with nothing.
        if !scopes.is_empty()
            && discovery.metadata.supports_scope(OFFLINE_ACCESS)
            && !scopes.iter().any(|scope| scope == OFFLINE_ACCESS)
        {
            scopes.push(OFFLINE_ACCESS.to_owned());
        }
        let (callback, client, authentication) =
            choose_client(&login, &http, &discovery, earlier.as_deref(), &scopes).await?;
        let Discovery { metadata, issuer, resource, .. } = discovery;
        let record = Record { issuer, resource, client, authentication, scopes, tokens: None };

        let mut parameters = refresh_token_parameters(&endpoint, &metadata, &record.scopes);
        let configured = account.remote.oauth.authorize_params.iter();
        parameters.extend(configured.map(|(name, value)| (name.as_str(), value.as_str())));
        parameters.retain(|_, value| !value.is_empty());
        // As text, since a URL type would add a slash that the issuer may not expect.
        parameters.insert("redirect_uri", &callback.redirect_uri);
        parameters.extend(token::resource(account, &record).map(|url| ("resource", url)));
        let (pkce_challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client_id = token::client_credentials(account, &record.client).0.to_owned();
        let oauth2_client =
            BasicClient::new(ClientId::new(client_id)).set_auth_uri(AuthUrl::from_url(endpoint));
        let request = oauth2_client
            .authorize_url(CsrfToken::new_random)
            .set_pkce_challenge(pkce_challenge)
            .add_scopes(record.scopes.iter().cloned().map(Scope::new));
        let (url, state) = parameters
            .into_iter()
            .fold(request, |request, (name, value)| request.add_extra_param(name, value))
            .url();

        // Saving now keeps the registration, and reports a store that cannot be written before the
        // person has done anything. A working login stays until there is a new one.
        let lock = login.stored.lock().await;
        let has_tokens = login.stored.current().is_some_and(|stored| stored.tokens.is_some());
        if !has_tokens && !login.stored.can_migrate().await? {
            lock.save(record.clone()).await?;
        }
        drop(lock);
        let (url, state) = (url.into(), state.into_secret());
        Ok(Self { url, state, login, metadata, record, callback, verifier })
    }

    /// Checks the redirect, exchanges its code, and stores the login.
    pub async fn complete(&self, redirect: &Redirect) -> Result<()> {
        let again = format!("run `{}` to try again", self.login.account.command("login"));
        // This comes first, since an error from another issuer must not be shown either.
        if !self.is_from_issuer(redirect.get("iss")) {
            let Some(iss) = redirect.get("iss") else {
                let message =
                    "refusing the login: the redirect has no `iss`, which its issuer promises";
                return Err(Kind::Denied.error(message).hint(again));
            };
            let iss = self.login.issuer_client().quote(iss);
            return Err(Kind::Denied
                .error(format!(
                    "refusing the login: the redirect's `iss` names another issuer, {iss}"
                ))
                .hint(format!("if that is this service's own, {}", add_setting("issuer", iss))));
        }
        let Some(code) = redirect.get("code").filter(|_| redirect.get("error").is_none()) else {
            let [error, description] =
                ["error", "error_description"].map(|name| redirect.get(name));
            let setting =
                setting_for_refusal(&json!({"error": error, "error_description": description}));
            let words = Vec::from_iter(error.into_iter().chain(description)).join(": ");
            let words = self.login.issuer_client().quote(&words);
            let message = format!("the login was refused: {words}");
            return Err(Kind::NeedsLogin.error(message).hint(setting.unwrap_or(again)));
        };
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", self.verifier.secret()),
            ("redirect_uri", &self.callback.redirect_uri),
        ];
        match token::request(&self.login, &self.record, &grant).await {
            Ok(tokens) => {
                let record = Record { tokens: Some(tokens), ..self.record.clone() };
                self.login.stored.lock().await.save_or_retry(record).await;
                Ok(())
            }
            Err(TokenError { reason, error }) => {
                if matches!(reason, Reason::UnknownClient | Reason::UnauthorizedClient) {
                    self.forget_registration().await;
                }
                let error = error.context("cannot finish the login");
                Err(Error { hint: error.hint.or(Some(again)), ..error })
            }
        }
    }

    /// RFC 9207 requires `iss` only of an issuer that advertises it, and compares it exactly.
    fn is_from_issuer(&self, iss: Option<&str>) -> bool {
        let Some(iss) = iss else {
            return !self.metadata.authorization_response_iss_parameter_supported;
        };
        let configured = self.login.account.remote.oauth.issuer.as_deref();
        let published = self.metadata.issuer.as_deref();
        // In place of a template, the entry may name the one tenant that it accepts.
        let expected = published.filter(|it| !it.contains(ANY_TENANT)).or(configured).or(published);
        expected.is_some_and(|expected| expected == iss || is_tenant_of(expected, iss))
    }

    /// For an issuer that may have forgotten our client: the next login registers again.
    pub async fn forget_registration(&self) {
        let lock = self.login.stored.lock().await;
        let Some(mut record) = self.login.stored.current().as_deref().cloned() else { return };
        if let Client::Registered(registration) = &mut record.client {
            registration.reusable_until = Some(0);
            lock.save_or_retry(record).await;
        }
    }
}

/// S256 is always sent. Entra and Cognito support it without listing any method, so a missing list
/// is accepted for a client that the person has registered.
fn check_pkce(account: &Account, discovery: &Discovery) -> Result<()> {
    let refusal =
        || Kind::Denied.error("refusing to log in: its issuer does not advertise PKCE with S256");
    match &discovery.metadata.code_challenge_methods_supported {
        Some(methods) if methods.iter().any(|method| method == "S256") => Ok(()),
        Some(_) => Err(refusal()
            .hint("a stolen code would be enough to log in; use a credential in `headers`")),
        None if !discovery.published || account.remote.oauth.client_id.is_some() => Ok(()),
        None => Err(refusal().hint(register_by_hand(account))),
    }
}

/// What an issuer needs in order to give a refresh token. Others get nothing, since some refuse
/// parameters that they do not know.
fn refresh_token_parameters<'a>(
    endpoint: &Url,
    metadata: &IssuerMetadata,
    scopes: &[String],
) -> IndexMap<&'a str, &'a str> {
    let is_google = endpoint.host_str() == Some("accounts.google.com")
        || metadata.issuer.as_deref() == Some("https://accounts.google.com")
        || scopes.iter().any(|scope| scope.starts_with("https://www.googleapis.com/auth/"));
    if is_google {
        return IndexMap::from([("access_type", "offline"), ("prompt", "consent")]);
    }
    // OpenID Connect ignores `offline_access` without a consent prompt. Entra does not, and there
    // the prompt stops anyone whose administrator has consented for them.
    let is_openid = metadata.id_token_signing_alg_values_supported.is_some()
        || metadata.supports_scope("openid");
    let is_entra = metadata.cloud_instance_name.is_some()
        || endpoint.host_str() == Some("login.microsoftonline.com");
    let wants_consent = is_openid && !is_entra && scopes.iter().any(|it| it == OFFLINE_ACCESS);
    wants_consent.then_some(("prompt", "consent")).into_iter().collect()
}

/// The entry's own client, or else the stored registration, or else a new one.
async fn choose_client(
    login: &Login,
    http: &IssuerClient,
    discovery: &Discovery,
    earlier: Option<&Record>,
    scopes: &[String],
) -> Result<(Callback, Client, Authentication)> {
    let (settings, callbacks) = (&login.account.remote.oauth, &login.services.callbacks);
    let port = configured_port(settings);
    let document = settings.client_metadata_url.as_ref();
    let document = document.filter(|_| discovery.metadata.client_id_metadata_document_supported);
    let configured = settings.client_id.as_ref().map(|_| Client::Configured);
    if let Some(client) = configured.or_else(|| Some(Client::Document(document?.to_string()))) {
        let callback = callbacks.open(settings, port.unwrap_or(FIXED_PORT)).await?;
        return Ok((callback, client, discovery.authentication()));
    }
    if let Some(earlier) = earlier
        && let Client::Registered(registration) = &earlier.client
        && registration.is_reusable(scopes, login.now())
        && let Some(port) = port.or(registration.redirect_uri.port())
        && let Ok(callback) = callbacks.open(settings, port).await
        && Url::parse(&callback.redirect_uri).is_ok_and(|uri| uri == registration.redirect_uri)
    {
        return Ok((callback, earlier.client.clone(), earlier.authentication));
    }
    let callback = callbacks.open(settings, port.unwrap_or(0)).await?;
    let (registration, authentication) =
        register(http, &login.account, discovery, &callback.redirect_uri, scopes).await?;
    Ok((callback, Client::Registered(registration), authentication))
}
