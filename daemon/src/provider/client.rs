//! JSON requests to a provider, and the errors that they end in.

use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use reqwest::{Method, RequestBuilder, Response};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Access;
use crate::env::Env;
use crate::error::{Error, Kind, Result};
use crate::net::{self, BodyError};
use crate::secret::{ExposeSecret, Redactor};
use crate::settings::{ProviderKind, Settings};
use crate::store::vault::Secrets;
use crate::work::blocking;

/// How much of a provider's own words is quoted.
const MAX_QUOTE: usize = 1000;
const MAX_BODY: usize = 32 << 20;
const MAX_ERROR_BODY: usize = 1 << 20;

#[derive(Clone)]
pub struct ProviderClient {
    pub access: Arc<Access>,
    pub http: reqwest::Client,
}

pub enum RequestError {
    Transport(reqwest::Error),
    Refused { status: u16, body: String, headers: HeaderMap },
}

impl ProviderClient {
    /// Sends nothing yet.
    pub async fn find(
        name: &str,
        settings: &Settings,
        env: &Env,
        secrets: &Secrets,
        clients: &net::Clients,
    ) -> Result<Self> {
        let access = Arc::new(Access::find(name, settings, env, secrets).await?);
        Ok(Self { access, http: clients.get(&net::NetworkSettings::of(env)).await? })
    }

    /// The URL of `path` under the base URL, whose query stays.
    pub fn url(&self, path: &str) -> Url {
        let mut url = self.access.url.clone();
        url.set_path(&format!("{}{path}", url.path()));
        url
    }

    /// A request that carries the key in the way of the provider's kind.
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        let mut request = self.http.request(method, url);
        if self.access.kind == ProviderKind::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        match (self.access.key.as_ref().map(ExposeSecret::expose_secret), self.access.kind) {
            (None, _) => request,
            (Some(key), ProviderKind::Anthropic) => request.header("x-api-key", key),
            (Some(key), ProviderKind::Google) => request.header("x-goog-api-key", key),
            (Some(key), _) => request.bearer_auth(key),
        }
    }

    /// The response, if its status is one of success.
    pub async fn send(request: RequestBuilder) -> Result<Response, RequestError> {
        let response = request.send().await.map_err(RequestError::Transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let body = net::read_body(response, MAX_ERROR_BODY).await.unwrap_or_default();
        Err(RequestError::Refused { status, body: String::from_utf8_lossy(&body).into(), headers })
    }

    /// Sends a request, and parses its answer off the runtime thread.
    pub async fn json<T: DeserializeOwned + Send + 'static>(
        &self,
        request: RequestBuilder,
        timeout: Duration,
    ) -> Result<T> {
        let access = self.access.clone();
        let response = Self::send(request.timeout(timeout)).await.map_err(|error| match error {
            RequestError::Transport(error) => access.transport_error(&error),
            RequestError::Refused { status, body, .. } => access.refusal(Some(status), &body),
        })?;
        let body = net::read_body(response, MAX_BODY).await.map_err(|error| match error {
            BodyError::Broken(error) => access.transport_error(&error),
            BodyError::TooLarge => access.unreadable_answer(),
        })?;
        blocking(move || serde_json::from_slice(&body).map_err(|_| access.unreadable_answer()))
            .await
    }
}

/// The message in an error's body. A gateway such as OpenRouter says only that its upstream failed,
/// and has the cause in `metadata.raw`.
fn message_in(body: &str) -> String {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    let message = ["/error/message", "/0/error/message", "/message", "/error", "/detail"]
        .iter()
        .find_map(|pointer| json.pointer(pointer)?.as_str())
        .unwrap_or(body.trim());
    match json.get("error").unwrap_or(&json).pointer("/metadata/raw") {
        None | Some(Value::Null) => message.to_owned(),
        Some(Value::String(cause)) => format!("{message}: {}", message_in(cause)),
        Some(cause) => format!("{message}: {}", message_in(&cause.to_string())),
    }
}

impl Access {
    /// A provider's own words, without the key and at a length that fits an error.
    pub fn quote(&self, words: &str) -> String {
        let redactor = Redactor::new(self.key.clone());
        let words = redactor.redact(words);
        words[..words.floor_char_boundary(MAX_QUOTE)].to_owned()
    }

    /// An error answer or, with no `status`, an error inside a stream.
    pub fn refusal(&self, status: Option<u16>, body: &str) -> Error {
        let words = self.quote(&message_in(body));
        let what = status.map_or("reported an error".into(), |status| format!("answered {status}"));
        let error = Kind::Failed.error(format!("provider `{}` {what}: {words}", self.name));
        match (status, &self.key_source) {
            (Some(401 | 403), Some(source)) => error.hint(format!("check the key in {source}")),
            (Some(401 | 403), None) => error.hint("give the provider an `api_key_env`"),
            (Some(300..=399 | 404), _) => error.hint("check the model's name and the `base_url`"),
            _ => error,
        }
    }

    pub fn transport_error(&self, error: &reqwest::Error) -> Error {
        let (name, reason) = (&self.name, net::reason(error));
        if error.is_builder() {
            return Kind::InvalidSettings
                .error(format!("the key of provider `{name}` cannot be sent: {reason}"))
                .hint("check it for stray characters");
        }
        if error.is_timeout() && !error.is_connect() {
            return Kind::TimedOut.error(format!("provider `{name}` did not answer in time"));
        }
        let origin = self.url.origin().ascii_serialization();
        let failure = Kind::Unreachable
            .error(format!("cannot reach provider `{name}` at {origin}: {reason}"));
        if error.is_connect() { failure.hint(net::connect_hint(error)) } else { failure }
    }

    pub fn unreadable_answer(&self) -> Error {
        Kind::Failed
            .error(format!("provider `{}` gave an answer that cannot be read", self.name))
            .hint("check its `kind` and `base_url`")
    }
}
