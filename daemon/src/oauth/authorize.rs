//! The authorization code grant: from discovery to the URL, and from the redirect to the tokens.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;

use rmcp::transport::auth::{AuthError, OAuthClientConfig};
use serde_json::{Value, json};
use url::{Host, Url};

use super::bearer::Bearer;
use super::callback::{Listener, Redirect};
use super::challenge::Challenge;
use super::discovery::{self, AUTHENTICATION_METHODS, Discovery};
use super::http::{Http, quietly, secure};
use super::record::{Authentication, Client, Record, Registration, now};
use super::token::{self, Denial};
use crate::error::{Error, Kind, Result};
use crate::launch::OAuthSettings;
use crate::net::is_loopback;

/// Where a client that somebody registers by hand is redirected to, unless the entry says otherwise.
const FIXED_PORT: u16 = 27182;
const DEFAULT_CALLBACK: &str = "http://127.0.0.1/callback";

/// A login that waits for its redirect.
pub struct Authorization {
    pub url: String,
    pub state: String,
    bearer: Bearer,
    http: Arc<Http>,
    discovery: Discovery,
    record: Record,
    _listener: Arc<Listener>,
}

/// The port that the entry asks for.
fn configured_port(settings: &OAuthSettings) -> Option<u16> {
    settings.callback_port.or(match &settings.callback_url {
        Some(url) if url.scheme() == "http" => url.port(),
        // A proxy forwards it, and must know where to.
        Some(_) => Some(FIXED_PORT),
        None => None,
    })
}

fn redirect_uri(settings: &OAuthSettings, port: u16) -> Url {
    let default = || Url::parse(DEFAULT_CALLBACK).expect("the default is a URL");
    let mut url = settings.callback_url.clone().unwrap_or_else(default);
    if url.scheme() == "http" && url.port().is_none() {
        url.set_port(Some(port)).expect("the URL has a host");
    }
    url
}

async fn listen(bearer: &Bearer, port: u16) -> Result<(Arc<Listener>, Url)> {
    let settings = &bearer.account.remote.oauth;
    let host = settings.callback_url.as_ref().filter(|url| is_loopback(url)).and_then(Url::host);
    let address: IpAddr = match host {
        Some(Host::Ipv4(address)) => address.into(),
        Some(Host::Ipv6(address)) => address.into(),
        _ => Ipv4Addr::LOCALHOST.into(),
    };
    let listener = bearer.oauth.callbacks.listen(SocketAddr::new(address, port)).await;
    let listener = listener.map_err(|error| {
        Kind::NeedsLogin
            .error(format!("cannot listen for the login's redirect on port {port}: {error}"))
            .hint("stop the program that uses that port, or set `oauth.callback_port` to another")
    })?;
    let uri = redirect_uri(settings, listener.port);
    Ok((listener, uri))
}

/// The client that the entry names, if this issuer can use it.
fn named_client(settings: &OAuthSettings, discovery: &Discovery) -> Option<Client> {
    let document = settings.client_metadata_url.as_ref();
    let document = document.filter(|_| discovery.has_flag("client_id_metadata_document_supported"));
    let configured = settings.client_id.as_ref().map(|_| Client::Configured);
    configured.or_else(|| Some(Client::Document(document?.to_string())))
}

fn cannot_register(settings: &OAuthSettings, error: Error) -> Error {
    let uri = redirect_uri(settings, configured_port(settings).unwrap_or(FIXED_PORT));
    error.hint(format!(
        "register a client there with the redirect URI {uri}, and set `oauth.client_id` in the entry"
    ))
}

async fn register(
    bearer: &Bearer,
    http: &Http,
    discovery: &mut Discovery,
    redirect_uri: &Url,
    scopes: &[&str],
) -> Result<(Client, Authentication)> {
    let settings = &bearer.account.remote.oauth;
    let Some(endpoint) = &discovery.metadata.registration_endpoint else {
        let error = Kind::NeedsLogin.error("its issuer does not let clients register themselves");
        return Err(cannot_register(settings, error));
    };
    secure("the registration endpoint", endpoint)?;
    http.take_latest();
    let registering = discovery.manager.register_client("Clarvis", redirect_uri.as_str(), scopes);
    let outcome = quietly(registering).await;
    let (client, answer) = match (outcome, http.take_latest().transpose()?) {
        (Ok(client), Some(answer)) => (client, answer),
        (Err(error), None) => return Err(http.explain(error)),
        _ if !discovery.published => return Err(discovery::no_oauth(&bearer.account)),
        (_, answer) => {
            let error = token::refusal(http, &answer.unwrap_or_default());
            let error = error.context("cannot register a client");
            return Err(if error.hint.is_some() {
                error
            } else {
                cannot_register(settings, error)
            });
        }
    };
    let body: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
    let method = &body["token_endpoint_auth_method"];
    let registration = Registration {
        id: client.client_id,
        secret: client.client_secret.filter(|_| method != "none"),
        reusable_until: body["client_secret_expires_at"].as_u64().filter(|time| *time > 0),
        redirect_uri: redirect_uri.clone(),
        scopes: body["scope"].as_str().map(|scope| scope.split(' ').map(str::to_owned).collect()),
    };
    let method = serde_json::from_value(method.clone()).unwrap_or(discovery.authentication());
    Ok((Client::Registered(registration), method))
}

/// Listens where the stored registration is redirected to, if it can still be used.
async fn reuse(
    bearer: &Bearer,
    record: &Record,
    scopes: &[String],
) -> Option<(Arc<Listener>, Url)> {
    let Client::Registered(registration) = &record.client else { return None };
    let expired = registration.reusable_until.is_some_and(|time| time <= now());
    // An issuer may hold a client to the scopes that it registered with.
    let outgrown = registration
        .scopes
        .as_ref()
        .is_some_and(|registered| scopes.iter().any(|scope| !registered.contains(scope)));
    if expired || outgrown {
        return None;
    }
    let port =
        configured_port(&bearer.account.remote.oauth).or(registration.redirect_uri.port())?;
    listen(bearer, port).await.ok().filter(|(_, uri)| *uri == registration.redirect_uri)
}

impl Authorization {
    pub async fn begin(bearer: Bearer, challenge: Option<Challenge>) -> Result<Self> {
        let account = &bearer.account;
        let settings = &account.remote.oauth;
        let http = bearer.oauth.http(account).await?;
        let mut discovery = Discovery::run(&http, account, challenge).await?;
        let metadata = &discovery.metadata;
        if metadata.authorization_endpoint.is_empty() {
            return Err(Kind::NeedsLogin
                .error("its issuer offers no login in a browser")
                .hint("set `oauth.grant` to \"client_credentials\", with a client from there"));
        }
        secure("the authorization endpoint", &metadata.authorization_endpoint)?;
        let lists = |list: &Option<Vec<String>>, name| list.iter().flatten().any(|it| it == name);
        if discovery.published && !lists(&metadata.code_challenge_methods_supported, "S256") {
            return Err(Kind::Denied
                .error("refusing to log in: its issuer does not advertise PKCE with S256")
                .hint("a stolen code would be enough to log in; use a credential in `headers`"));
        }

        let earlier = discovery.earlier(account, bearer.slot.current())?;
        let mut scopes = discovery.scopes(account, earlier.as_deref()).await;
        let offline = "offline_access".to_owned();
        if lists(&metadata.scopes_supported, &offline) && !scopes.contains(&offline) {
            scopes.push(offline);
        }
        let scope_names: Vec<_> = scopes.iter().map(String::as_str).collect();

        let port = configured_port(settings);
        let ((listener, redirect_uri), (client, authentication)) =
            if let Some(client) = named_client(settings, &discovery) {
                let callback = listen(&bearer, port.unwrap_or(FIXED_PORT)).await?;
                (callback, (client, discovery.authentication()))
            } else if let Some(earlier) = &earlier
                && let Some(callback) = reuse(&bearer, earlier, &scopes).await
            {
                (callback, (earlier.client.clone(), earlier.authentication))
            } else {
                let callback = listen(&bearer, port.unwrap_or(0)).await?;
                let client = register(&bearer, &http, &mut discovery, &callback.1, &scope_names);
                let client = client.await?;
                (callback, client)
            };

        // rmcp picks the way to present a secret from this list.
        let mut metadata = discovery.metadata.clone();
        metadata.additional_fields.insert(AUTHENTICATION_METHODS.into(), json!([authentication]));
        discovery.manager.set_metadata(metadata);
        let (id, secret) = token::credentials(account, &client);
        let mut config = OAuthClientConfig::new(id, redirect_uri);
        config.client_secret = secret.map(str::to_owned);
        let address = async {
            discovery.manager.configure_client(config)?;
            let url = Url::parse(&discovery.manager.get_authorization_url(&scope_names).await?)?;
            let state = url.query_pairs().filter(|(name, _)| name == "state").last();
            let state = state.ok_or(AuthError::NoAuthorizationSupport)?.1.into_owned();
            Ok((url.into(), state))
        };
        let (url, state) = quietly(address).await.map_err(|error| http.explain(error))?;

        let (issuer, resource) = (discovery.issuer.clone(), discovery.resource.clone());
        let record = Record { issuer, resource, client, authentication, scopes, tokens: None };
        // Saving now keeps the registration, and reports a store that cannot be written before the
        // person has done anything. A working login stays until there is a new one.
        if bearer.slot.current().is_none_or(|stored| stored.tokens.is_none()) {
            bearer.slot.turn().await.save(record.clone()).await?;
        }
        Ok(Self { url, state, bearer, http, discovery, record, _listener: listener })
    }

    /// Checks the redirect, exchanges its code, and stores the login.
    pub async fn complete(&self, redirect: &Redirect) -> Result<()> {
        let again = format!("run `{}` to try again", self.bearer.account.command("login"));
        let issuer = self.discovery.metadata.issuer.as_deref();
        // An error from another issuer must not be shown either, and rmcp checks only codes.
        let genuine = match redirect.get("iss") {
            None => !self.discovery.has_flag("authorization_response_iss_parameter_supported"),
            given => given == issuer,
        };
        if !genuine {
            return Err(Kind::Denied
                .error(
                    "refusing the login: the redirect's `iss` is missing or names another issuer",
                )
                .hint(again));
        }
        let Some(code) = redirect.get("code").filter(|_| redirect.get("error").is_none()) else {
            let words = ["error", "error_description"].map(|name| redirect.get(name));
            let words = words.into_iter().flatten().collect::<Vec<_>>().join(": ");
            let message = format!("the login was refused: {}", self.http.quote(&words));
            return Err(Kind::NeedsLogin.error(message).hint(again));
        };

        self.http.take_latest();
        let manager = &self.discovery.manager;
        let exchange =
            manager.exchange_code_for_token_with_issuer(code, &self.state, redirect.get("iss"));
        let outcome = quietly(exchange).await;
        let answer = self.http.take_latest().unwrap_or_else(|| {
            Err(self.http.explain(outcome.err().unwrap_or(AuthError::AuthorizationRequired)))
        })?;
        let tokens = match token::read(&self.http, &answer) {
            Ok(tokens) => tokens,
            Err(denial) => {
                if matches!(denial, Denial::Client(_)) {
                    self.forget_registration().await;
                }
                return Err(Error::from(denial).context("cannot finish the login").hint(again));
            }
        };
        let record = Record { tokens: Some(tokens), ..self.record.clone() };
        self.bearer.slot.turn().await.keep(record).await;
        Ok(())
    }

    /// For an issuer that may have forgotten our client: the next login registers again.
    pub async fn forget_registration(&self) {
        let turn = self.bearer.slot.turn().await;
        let Some(mut record) = self.bearer.slot.current().as_deref().cloned() else { return };
        if let Client::Registered(registration) = &mut record.client {
            registration.reusable_until = Some(0);
            turn.keep(record).await;
        }
    }
}
