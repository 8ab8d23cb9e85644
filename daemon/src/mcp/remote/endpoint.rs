//! The one way an MCP request leaves for the network: with credentials, and to one origin only.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use percent_encoding::percent_decode_str;
use reqwest::{Client, Request, Response};
use url::Url;

use super::cut_off;
use crate::error::{Error, Kind, Result};
use crate::launch::Launch;
use crate::launch::Remote;
use crate::net;
use crate::oauth::{Bearer, Challenge};
use crate::secret::{ExposeSecret, Redactor};

pub const JSON: HeaderValue = HeaderValue::from_static("application/json");

const MAX_REDIRECTS: usize = 5;

pub struct Endpoint {
    /// HTTP or HTTPS, without a user name. It may hold a secret.
    pub url: Url,
    /// What messages call `url`.
    pub shown: String,
    client: Client,
    configured: HeaderMap,
    bearer: Option<Bearer>,
    redactor: Arc<Redactor>,
}

impl Endpoint {
    pub fn new(
        launch: &Launch,
        remote: &Remote,
        client: Client,
        bearer: Option<Bearer>,
    ) -> Result<Self> {
        let mut configured = HeaderMap::new();
        let mut url = remote.url.clone();
        let basic = (!url.username().is_empty() || url.password().is_some()).then(|| {
            let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            format!("Basic {}", STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>()))
        });
        let headers = remote.headers.iter().map(|(name, value)| (&**name, value.expose_secret()));
        for (name, value) in basic.iter().map(|basic| ("authorization", &**basic)).chain(headers) {
            let invalid = || Kind::InvalidSettings.error(format!("header `{name}` is not valid"));
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            configured.insert(HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        // These fail only for a URL without a host, which settings do not let through.
        let _ = url.set_username("").and(url.set_password(None));
        let _ = url.set_scheme(&url.scheme().replace("ws", "http"));
        let (shown, redactor) = (remote.shown_url.clone(), launch.redactor.clone());
        Ok(Self { url, shown, client, configured, bearer, redactor })
    }

    /// Sends a request to `url`, which has the configured origin. A refused token is refreshed and
    /// the request repeated, since a challenge proves that it did not run.
    pub async fn request(
        &self,
        method: Method,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<&Bytes>,
    ) -> Result<Response> {
        for (name, value) in &self.configured {
            headers.entry(name).or_insert_with(|| value.clone());
        }
        let Some(bearer) = &self.bearer else {
            return self.follow(&method, url, &headers, None, body).await;
        };
        let mut attempt = bearer.attempt().await;
        loop {
            let response = self.follow(&method, url, &headers, attempt.header(), body).await?;
            match Challenge::of(response.status(), response.headers()) {
                None => return Ok(response),
                Some(challenge) => bearer.recover(&mut attempt, challenge).await?,
            }
        }
    }

    async fn follow(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        token: Option<HeaderValue>,
        body: Option<&Bytes>,
    ) -> Result<Response> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(method.clone(), url);
            *request.headers_mut() = headers.clone();
            if let Some(token) = &token {
                request.headers_mut().insert(AUTHORIZATION, token.clone());
            }
            *request.body_mut() = body.cloned().map(Into::into);
            let response = self.client.execute(request).await.map_err(|e| self.failure(&e))?;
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
