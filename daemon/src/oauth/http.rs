//! Every request of a login: HTTPS or loopback, through the session's proxy, and with none of the
//! entry's headers.

use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Request, Response};
use parking_lot::Mutex;
use reqwest::Client;
use rmcp::transport::auth::{AuthError, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use url::Url;

use crate::error::{Error, Kind, Result};
use crate::json::{Json, Members};
use crate::net::{self, BodyError, is_loopback};
use crate::secret::Redactor;

const MAX_BODY: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);

pub type Answer = Response<Vec<u8>>;

/// Parses the URL of an endpoint that will see codes or tokens.
pub fn secure(what: &str, url: &str) -> Result<Url> {
    let is_secure =
        |url: &Url| url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url));
    Url::parse(url).ok().filter(is_secure).ok_or_else(|| {
        Kind::Denied
            .error(format!("refusing to log in: {what} is neither HTTPS nor HTTP on loopback"))
            .hint(
                "anybody on the network could read the token; the server's operator must fix this",
            )
    })
}

/// The fields of a request whose values must never be shown, even if the issuer repeats them.
const SECRET_FIELDS: &[&str] =
    &["code", "code_verifier", "refresh_token", "token", "client_secret", "client_assertion"];

pub struct Http {
    client: Client,
    redactor: Arc<Redactor>,
    /// How rmcp's latest request ended. rmcp flattens errors to text that may quote a secret, and
    /// drops fields that we need.
    latest: Mutex<Option<Result<Answer>>>,
    /// The credentials in the latest request.
    sent: Mutex<Redactor>,
}

impl Http {
    pub fn new(client: Client, redactor: Arc<Redactor>) -> Self {
        Self { client, redactor, latest: Mutex::default(), sent: Mutex::default() }
    }

    /// Follows no redirect. Discovery follows those within an origin by itself.
    pub async fn send(&self, mut request: Request<Vec<u8>>) -> Result<Answer> {
        let url = secure("an endpoint of the login", &request.uri().to_string())?;
        request.headers_mut().entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        let fields = url::form_urlencoded::parse(request.body());
        let fields = fields.filter(|(name, _)| SECRET_FIELDS.contains(&&**name));
        let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let basic = header.and_then(|value| value.strip_prefix("Basic ")).map(Into::into);
        *self.sent.lock() = Redactor::new(fields.map(|(_, value)| (*value).into()).chain(basic));
        let host = self.quote(&url.origin().ascii_serialization());
        let failed = |error: reqwest::Error| {
            let why = self.quote(&net::reason(&error));
            let message = format!("no answer from {host}: {why}");
            Kind::Unreachable.error(message).hint(net::connect_hint(&error))
        };
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let response = self.client.execute(request).await.map_err(failed)?;
        let mut answer = Answer::default();
        *answer.status_mut() = response.status();
        *answer.headers_mut() = response.headers().clone();
        // Looking for a challenge may open an event stream, which never ends.
        let media_type = answer.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
        if !media_type.is_some_and(|name| name.starts_with(b"text/event-stream")) {
            let body = net::read_body(response, MAX_BODY).await.map_err(|error| match error {
                BodyError::Broken(error) => failed(error),
                BodyError::TooLarge => {
                    Kind::LimitExceeded.error(format!("{host} sent more than the limit of 1 MiB"))
                }
            })?;
            *answer.body_mut() = body.into();
        }
        Ok(answer)
    }

    /// How rmcp's request ended, if it has made one since this was last asked.
    pub fn take_latest(&self) -> Option<Result<Answer>> {
        self.latest.lock().take()
    }

    /// Our own error where a request failed, and otherwise rmcp's words.
    pub fn explain(&self, error: AuthError) -> Error {
        if let Some(Err(error)) = self.take_latest() {
            return error;
        }
        let causes = std::iter::successors(Some::<&dyn std::error::Error>(&error), |e| e.source());
        let text = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
        let kind = match error {
            AuthError::DiscoveryRequestFailed { .. } => Kind::Unreachable,
            _ => Kind::NeedsLogin,
        };
        kind.error(self.quote(&text))
    }

    /// The start of others' text, without the entry's secrets or those that were sent.
    pub fn quote(&self, text: &str) -> String {
        net::excerpt(&self.sent.lock().redact(&self.redactor.redact(text)))
    }
}

impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let outcome = self.send(request.request).await;
            *self.latest.lock() = Some(outcome.clone());
            Ok(outcome?.map(with_authorization_endpoint))
        })
    }
}

/// An issuer that serves only machines has no authorization endpoint, and rmcp passes over
/// metadata without one.
fn with_authorization_endpoint(body: Vec<u8>) -> Vec<u8> {
    let metadata = Members::scan(&body.clone().into()).filter(|members| {
        members.get("token_endpoint").is_some() && members.get("authorization_endpoint").is_none()
    });
    metadata.map_or(body, |members| {
        members.with("authorization_endpoint", Json::of("")).to_json().into_bytes().into()
    })
}

/// Awaits a call into rmcp with logging off: it logs codes and URLs.
pub async fn quietly<T>(call: impl Future<Output = T>) -> T {
    use tracing::instrument::WithSubscriber;
    call.with_subscriber(tracing::Dispatch::none()).await
}
