//! The one way an MCP request leaves for the network: with credentials, and to one origin only.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use reqwest::{Client, Request, Response};
use url::Url;

use super::cookies::Cookies;
use super::credentials::ConfiguredHeaders;
use super::failure::cut_off;
use super::mirror;
use crate::error::{Error, Kind, Result};
use crate::launch::{Launch, Remote};
use crate::mcp::transport::Outgoing;
use crate::net;
use crate::oauth::{Bearer, Challenge};
use crate::secret::Redactor;

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

const MAX_REDIRECTS: usize = 5;

/// A request that does nothing. Its answer shows whether a refusal was about the connection, or
/// about the one request that drew it.
const PROBE: &[u8] = br#"{"jsonrpc":"2.0","id":"clarvis-probe","method":"ping"}"#;

/// Whether a message can do no harm by arriving twice.
pub fn is_harmless(message: &Outgoing<'_>) -> bool {
    let is_read = |method: &str| {
        method.ends_with("/list")
            || ["initialize", "server/discover", "resources/read", "prompts/get"].contains(&method)
    };
    message.id.is_none() || message.method.is_some_and(is_read)
}

pub struct Endpoint {
    /// HTTP or HTTPS, without a user name. It may hold a secret.
    pub url: Url,
    /// What messages call `url`.
    pub shown: String,
    client: Client,
    configured: ConfiguredHeaders,
    cookies: Cookies,
    bearer: Option<Bearer>,
    redactor: Arc<Redactor>,
}

impl Endpoint {
    pub fn new(
        launch: &Launch,
        remote: &Remote,
        client: Client,
        configured: ConfiguredHeaders,
        bearer: Option<Bearer>,
    ) -> Self {
        let mut url = remote.url.clone();
        // These fail only for a URL without a host, which settings do not let through.
        let _ = url.set_username("").and(url.set_password(None));
        let _ = url.set_scheme(&url.scheme().replace("ws", "http"));
        let (shown, redactor) = (remote.shown_url.clone(), launch.redactor.clone());
        Self { url, shown, client, configured, cookies: Cookies::default(), bearer, redactor }
    }

    /// Sends a request with no body to the configured URL.
    pub async fn request(&self, method: Method, headers: &HeaderMap) -> Result<Response> {
        self.send(&method, &self.url, headers, None).await
    }

    /// Sends a message to `url`, which has the configured origin.
    pub async fn post(
        &self,
        url: &Url,
        headers: &HeaderMap,
        message: &Outgoing<'_>,
    ) -> Result<Response> {
        self.send(&Method::POST, url, headers, Some(message)).await
    }

    /// Sends a `ping` in place of the message that had these headers.
    pub async fn probe(&self, url: &Url, headers: &HeaderMap) -> Result<Response> {
        let ping = Outgoing { body: Bytes::from_static(PROBE), ..Outgoing::default() };
        self.post(url, &mirror::for_ping(headers), &ping).await
    }

    /// When the credential is refused, the request did not run. It is then repeated with a new one,
    /// from the entry's commands or from a token refresh.
    async fn send(
        &self,
        method: &Method,
        url: &Url,
        own_headers: &HeaderMap,
        message: Option<&Outgoing<'_>>,
    ) -> Result<Response> {
        let mut oauth = match &self.bearer {
            Some(bearer) => Some((bearer, bearer.prepare_request().await)),
            None => None,
        };
        let mut may_run_commands = true;
        loop {
            let (mut headers, configured) = (own_headers.clone(), self.configured.current());
            for (name, value) in configured.iter() {
                headers.entry(name).or_insert_with(|| value.clone());
            }
            if let Some(token) = oauth.as_ref().and_then(|(_, token)| token.header()) {
                headers.insert(AUTHORIZATION, token);
            }
            let body = message.map(|message| &message.body);
            let response = self.follow_redirects(method, url, &headers, body).await?;
            let Some(challenge) = Challenge::of(response.status(), response.headers()) else {
                return Ok(response);
            };
            let has_credential = headers.contains_key(AUTHORIZATION) || !configured.is_empty();
            if has_credential
                && !response.headers().contains_key(WWW_AUTHENTICATE)
                && message.is_some_and(|message| !is_harmless(message))
                && !self.refuses_credential(url, &headers).await
            {
                // The tool has passed on a 401 of its own, so it may have run.
                return Ok(response);
            }
            if response.status() == StatusCode::UNAUTHORIZED
                && std::mem::take(&mut may_run_commands)
                && self.configured.renew(&configured).await?
            {
                continue;
            }
            let Some((bearer, token)) = &mut oauth else { return Ok(response) };
            bearer.recover(token, challenge).await?;
        }
    }

    async fn refuses_credential(&self, url: &Url, headers: &HeaderMap) -> bool {
        let (headers, ping) = (mirror::for_ping(headers), Bytes::from_static(PROBE));
        let answer = self.follow_redirects(&Method::POST, url, &headers, Some(&ping)).await;
        answer.is_ok_and(|answer| answer.status() == StatusCode::UNAUTHORIZED)
    }

    async fn follow_redirects(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: Option<&Bytes>,
    ) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut headers = headers.clone();
            self.cookies.add_to(&mut headers, &url);
            let mut request = Request::new(method.clone(), url);
            *request.headers_mut() = headers;
            *request.body_mut() = body.cloned().map(Into::into);
            let response = self.client.execute(request).await.map_err(|e| self.failure(&e))?;
            self.cookies.store(response.headers(), response.url());
            // After a POST, a 302 or 303 may mean that the request has run.
            let moved = match response.status() {
                StatusCode::FOUND | StatusCode::SEE_OTHER => method == Method::GET,
                status => status.is_redirection(),
            };
            match response.headers().get(LOCATION).filter(|_| moved) {
                Some(location) => {
                    let location = String::from_utf8_lossy(location.as_bytes());
                    url = self.resolve(response.url(), &location)?;
                }
                None => return Ok(response),
            }
        }
        Err(Kind::Failed.error(format!("{} redirects more than {MAX_REDIRECTS} times", self.shown)))
    }

    /// Resolves a reference that the server gave, and refuses one that leaves the origin.
    pub fn resolve(&self, base: &Url, reference: &str) -> Result<Url> {
        let Ok(url) = base.join(reference) else {
            return Err(Kind::Failed.error(format!("{} points to an invalid URL", self.shown)));
        };
        if url.origin() == self.url.origin() {
            return Ok(url);
        }
        let origin = self.quote(&url.origin().ascii_serialization());
        Err(Kind::Failed
            .error(format!("{} points to another origin, {origin}", self.shown))
            .hint("requests and credentials go only to the origin of `url`: change it if you trust the new one"))
    }

    fn failure(&self, error: &reqwest::Error) -> Error {
        let why = self.quote(&net::reason(error));
        if !error.is_connect() {
            return cut_off(why);
        }
        let message = format!("cannot connect to {}: {why}", self.shown);
        Kind::Unreachable.error(message).hint(net::connect_hint(error))
    }

    /// Others' text, without the credentials that it may echo.
    pub fn redact(&self, text: &str) -> String {
        let text = self.redactor.redact(text);
        match &self.bearer {
            Some(bearer) => bearer.redact(&text),
            None => text.into_owned(),
        }
    }

    /// The start of others' text, fit for an error.
    pub fn quote(&self, text: &str) -> String {
        net::excerpt(&self.redact(text))
    }
}

pub fn has_type(response: &Response, media_type: &str) -> bool {
    let value = response.headers().get(CONTENT_TYPE).map_or(&[][..], HeaderValue::as_bytes);
    let essence = value.split(|byte| *byte == b';').next().unwrap_or_default();
    essence.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes())
}
