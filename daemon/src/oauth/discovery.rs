//! Finds a server's issuer, and checks that a login there would be safe.

use std::sync::Arc;

use http::header::ACCEPT;
use http::{HeaderValue, Method, StatusCode};
use indexmap::IndexSet;
use reqwest::Request;
use serde::de::DeserializeOwned;
use url::Url;

use super::account::{Account, add_setting};
use super::challenge::Challenge;
use super::issuer_client::{IssuerClient, post, secure_url};
use super::metadata::{self, IssuerMetadata, ResourceMetadata, is_same_issuer, is_tenant_of};
use super::record::{Authentication, Client, Issuer, Record};
use crate::error::{Error, Kind, Result};
use crate::net;

pub const OFFLINE_ACCESS: &str = "offline_access";

/// How many of the issuers that a server lists are tried.
const MAX_ISSUERS: usize = 4;

/// What was found out about a server's login.
pub struct Discovery {
    pub metadata: IssuerMetadata,
    /// False for a server of revision 2025-03-26 that has only the default endpoints.
    pub published: bool,
    pub issuer: Issuer,
    pub resource: String,
    /// Set when a gateway seems to have blocked a document.
    pub gateway_hint: Option<String>,
    resource_scopes: Vec<String>,
    challenge: Option<Challenge>,
}

/// The state of a discovery that is under way.
struct Search<'a> {
    client: &'a IssuerClient,
    account: &'a Account,
    server: Url,
    /// Why the first document that was found could not be used. Others are still tried.
    objection: Option<Error>,
    /// The last answer that said to try again later.
    outage: Option<Error>,
    gateway_hint: Option<String>,
}

impl Discovery {
    /// Without a `challenge`, it asks the server for one.
    pub async fn run(
        client: &IssuerClient,
        account: &Account,
        challenge: Option<Challenge>,
    ) -> Result<Self> {
        let server = secure_url("the server's `url`", account.public_url().as_str())?;
        let mut search =
            Search { client, account, server, objection: None, outage: None, gateway_hint: None };
        let challenge = match challenge {
            None => search.ask_for_challenge().await?,
            given => given,
        };
        let resource = search.resource_metadata(challenge.as_ref()).await?;
        let found = search.issuer_metadata(&resource).await?;
        let published = found.is_some();
        let Search { server, gateway_hint, .. } = search;
        // The default endpoints are a guess, which is wrong if a gateway hid the real ones.
        let guess_is_blind = gateway_hint.is_some() && account.remote.oauth.client_id.is_some();
        if !published && (challenge.is_none() || guess_is_blind) {
            let error = account.no_oauth();
            return Err(Error { hint: gateway_hint.or(error.hint), ..error });
        }
        let (source, metadata) =
            found.unwrap_or_else(|| (server.clone(), IssuerMetadata::default_endpoints(&server)));
        let endpoint = |what: &str, url: &String| {
            let url = secure_url(what, url)?;
            if !net::may_refer(&source, &url) {
                let message = format!("refusing to log in: {what} is on a private address");
                return Err(Kind::Denied
                    .error(message)
                    .hint("the issuer's operator must fix this"));
            }
            Ok(url)
        };
        let optional = |what, url: &Option<String>| {
            url.as_ref().filter(|url| !url.is_empty()).map(|url| endpoint(what, url)).transpose()
        };
        optional("the registration endpoint", &metadata.registration_endpoint)?;
        let issuer = Issuer {
            id: metadata.issuer.clone().unwrap_or_else(|| metadata.token_endpoint.clone()),
            token_endpoint: endpoint("the token endpoint", &metadata.token_endpoint)?,
            revocation_endpoint: optional(
                "the revocation endpoint",
                &metadata.revocation_endpoint,
            )?,
        };
        Ok(Self {
            metadata,
            published,
            issuer,
            resource: resource.resource.unwrap_or_else(|| server.to_string()),
            gateway_hint,
            resource_scopes: resource.scopes_supported,
            challenge,
        })
    }

    /// Basic, which every issuer must support, unless this one lists only the other.
    pub fn authentication(&self) -> Authentication {
        let supports = |method| self.metadata.supports_authentication(method);
        if supports("client_secret_post") && !supports("client_secret_basic") {
            Authentication::ClientSecretPost
        } else {
            Authentication::ClientSecretBasic
        }
    }

    /// The stored record, unless another issuer made it. That is an error if the entry's client
    /// secret or key would then go to the new one.
    pub fn usable_record(
        &self,
        account: &Account,
        record: Option<Arc<Record>>,
    ) -> Result<Option<Arc<Record>>> {
        let Some(record) = record else { return Ok(None) };
        if record.issuer.id == self.issuer.id {
            return Ok(Some(record));
        }
        if !account.remote.oauth.is_confidential() || !matches!(record.client, Client::Configured) {
            return Ok(None);
        }
        let (old, new) = (&record.issuer.id, &self.issuer.id);
        let message = format!("its issuer has changed from {old} to {new}");
        Err(Kind::NeedsLogin.error(net::excerpt(&account.redactor.redact(&message))).hint(format!(
            "the configured client belongs to the old one; if the new one may see its \
             credentials, run `{}` and try again",
            account.command("logout")
        )))
    }

    /// What to ask for: the configured scopes or else the server's choice, then what a working
    /// login has asked for, and then what a step-up adds.
    pub fn scopes(&self, account: &Account, earlier: Option<&Record>) -> Vec<String> {
        let challenged = self.challenge.as_ref().map(Challenge::scopes).unwrap_or_default();
        let choices = [&account.remote.oauth.scopes, &challenged, &self.resource_scopes];
        let first = choices.into_iter().find(|scopes| !scopes.is_empty());
        let mut scopes: IndexSet<_> = first.into_iter().flatten().cloned().collect();
        let working = earlier.filter(|record| record.tokens.is_some());
        let kept = working.into_iter().flat_map(|record| &record.scopes);
        scopes.extend(kept.filter(|scope| *scope != OFFLINE_ACCESS).cloned());
        if self.challenge.as_ref().is_some_and(Challenge::wants_more_scope) {
            scopes.extend(challenged);
        }
        scopes.into_iter().collect()
    }
}

impl Search<'_> {
    /// Many servers challenge only a POST, and those of the SSE transport only a GET.
    async fn ask_for_challenge(&self) -> Result<Option<Challenge>> {
        let mut url = self.server.clone();
        url.set_query(self.account.remote.url.query());
        let challenge_to = async |mut request: Request| {
            let accepted = HeaderValue::from_static("application/json, text/event-stream");
            request.headers_mut().insert(ACCEPT, accepted);
            let answer = if request.method() == Method::GET {
                self.client.send(request).await?
            } else {
                self.client.send_following_redirects(request).await?
            };
            Result::<_>::Ok(Challenge::of(answer.status(), answer.headers()))
        };
        let ping = r#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#.to_owned();
        match challenge_to(post(&url, "application/json", ping)).await? {
            None => Ok(challenge_to(Request::new(Method::GET, url)).await.unwrap_or_default()),
            found => Ok(found),
        }
    }

    /// `None` when there is no such document at `url`.
    async fn fetch<T: DeserializeOwned>(&mut self, url: &Url) -> Result<Option<T>> {
        let request = Request::new(Method::GET, url.clone());
        let answer = match self.client.send_following_redirects(request).await {
            // Some servers answer every path with a large web page.
            Err(error) if error.kind == Kind::LimitExceeded => return Ok(None),
            answer => answer.map_err(|error| error.context("cannot find out how to log in"))?,
        };
        if answer.status() == StatusCode::OK {
            let body = answer.body();
            let text = body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body);
            return Ok(serde_json::from_slice(text).ok());
        }
        let refusal = Some(self.client.refusal(&answer));
        self.outage =
            refusal.filter(|error| error.kind == Kind::Unreachable).or(self.outage.take());
        self.gateway_hint =
            self.gateway_hint.take().or_else(|| self.client.gateway_hint(url, answer.status()));
        Ok(None)
    }

    /// An empty document when the server publishes none.
    async fn resource_metadata(
        &mut self,
        challenge: Option<&Challenge>,
    ) -> Result<ResourceMetadata> {
        let advertised = challenge
            .and_then(|challenge| self.server.join(&challenge.parameter("resource_metadata")?).ok())
            .filter(|url| net::is_secure(url) && net::may_refer(&self.server, url));
        let guesses = metadata::resource_metadata_urls(&self.server);
        for url in IndexSet::<Url>::from_iter(advertised.clone().into_iter().chain(guesses)) {
            let Some(mut found) = self.fetch::<ResourceMetadata>(&url).await? else { continue };
            found.authorization_servers.extend(found.authorization_server.take());
            if found.resource.is_none() && found.authorization_servers.is_empty() {
                continue;
            }
            match self.check_resource(&found) {
                Ok(()) => return Ok(found),
                Err(error) if advertised == Some(url) => return Err(error),
                // A document that we only guessed at may describe another server on this host.
                Err(error) => drop(self.objection.get_or_insert(error)),
            }
        }
        Ok(ResourceMetadata::default())
    }

    /// A server that could name any `resource` could collect tokens that are good at another.
    fn check_resource(&self, found: &ResourceMetadata) -> Result<()> {
        let is_configured = self.account.remote.oauth.resource.is_some();
        let resource = found.resource.as_ref().filter(|_| !is_configured);
        let Some(other) = resource.filter(|it| !metadata::resource_covers(it, &self.server)) else {
            return Ok(());
        };
        let other = self.client.quote(other);
        Err(Kind::Denied
            .error(format!("refusing to log in: it wants a token for another resource, {other}"))
            .hint(format!("if that is this same server, {}", add_setting("resource", other))))
    }

    /// The document with its address, or `None` when the server names no issuer and is none itself.
    async fn issuer_metadata(
        &mut self,
        resource: &ResourceMetadata,
    ) -> Result<Option<(Url, IssuerMetadata)>> {
        let settings = &self.account.remote.oauth;
        if let Some(url) = &settings.metadata_url {
            let found = self.first_document(vec![url.clone()], &[]).await?;
            let missing = "there is no issuer's metadata at `oauth.metadata_url`";
            return found.map(Some).ok_or_else(|| {
                self.failure(Kind::InvalidSettings.error(missing).hint("correct it, or remove it"))
            });
        }
        let listed = &resource.authorization_servers;
        for reference in listed.iter().take(MAX_ISSUERS) {
            let reference = reference.trim();
            let absolute = self.server.join(reference).map(String::from).unwrap_or_default();
            let url = secure_url("its issuer", &absolute)?;
            if !net::may_refer(&self.server, &url) {
                let issuer = self.client.quote(reference);
                let message =
                    format!("refusing to log in: its issuer, {issuer}, is on a private address");
                let hint = format!("if you trust it, {}", add_setting("issuer", issuer));
                self.objection.get_or_insert(Kind::Denied.error(message).hint(hint));
                continue;
            }
            let expected = [reference, &absolute].map(metadata::issuer_named_by);
            let urls = metadata::issuer_metadata_urls(&url);
            if let Some(found) = self.first_document(urls, &expected).await? {
                return Ok(Some(found));
            }
        }
        let mut urls = Vec::new();
        if listed.is_empty() {
            urls = metadata::issuer_metadata_urls(&self.server);
        }
        let configured = settings.issuer.as_ref().filter(|it| !it.contains(metadata::ANY_TENANT));
        let configured = configured.and_then(|issuer| Url::parse(issuer).ok());
        urls.extend(configured.iter().flat_map(metadata::issuer_metadata_urls));
        let own_names = [self.server.to_string(), self.server.origin().ascii_serialization()];
        let found = self.first_document(urls, &own_names).await?;
        let may_guess = listed.is_empty() && settings.issuer.is_none() && self.objection.is_none();
        if found.is_some() || may_guess {
            return Ok(found);
        }
        let hint = format!("if you know where it is, {}", add_setting("metadata_url", "URL"));
        let error = Kind::NeedsLogin.error("cannot find its issuer's metadata");
        Err(self.failure(error.hint(self.gateway_hint.clone().unwrap_or(hint))))
    }

    /// The most telling reason why no document could be used.
    fn failure(&mut self, otherwise: Error) -> Error {
        self.objection.take().or(self.outage.take()).unwrap_or(otherwise)
    }

    /// The first document among `urls` that [`Self::check_issuer`] accepts.
    async fn first_document(
        &mut self,
        urls: Vec<Url>,
        expected: &[String],
    ) -> Result<Option<(Url, IssuerMetadata)>> {
        for url in urls {
            let found = self.fetch::<IssuerMetadata>(&url).await?;
            let Some(found) = found.filter(|it| !it.token_endpoint.is_empty()) else { continue };
            match self.check_issuer(found.issuer.as_deref(), expected) {
                Ok(()) => return Ok(Some((url, found))),
                Err(error) => drop(self.objection.get_or_insert(error)),
            }
        }
        Ok(None)
    }

    /// A document that could claim any issuer could send that issuer's codes to its own token
    /// endpoint. So it must name `oauth.issuer` if that is set, and otherwise one of `expected`,
    /// which is empty for a document that the entry itself points to.
    fn check_issuer(&self, named: Option<&str>, expected: &[String]) -> Result<()> {
        let configured = self.account.remote.oauth.issuer.as_ref();
        let is_accepted = match (named, configured) {
            (None, Some(_)) => true,
            (Some(named), Some(own)) => is_same_issuer(named, own) || is_tenant_of(named, own),
            (_, None) if expected.is_empty() => true,
            (_, None) => named.is_some_and(|it| expected.iter().any(|e| is_same_issuer(it, e))),
        };
        if is_accepted {
            return Ok(());
        }
        let wanted = self.client.quote(configured.or(expected.first()).map_or("", String::as_str));
        let named = named.map(|named| self.client.quote(named));
        let problem = match &named {
            Some(named) => format!("names another issuer, {named}"),
            None => "names no issuer".to_owned(),
        };
        let message = format!("refusing to log in: the metadata for {wanted} {problem}");
        let setting = add_setting("issuer", named.unwrap_or(wanted));
        Err(Kind::Denied.error(message).hint(format!("if that is this service's own, {setting}")))
    }
}
