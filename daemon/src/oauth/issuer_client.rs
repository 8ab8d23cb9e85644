//! Sends the requests of a login: only by HTTPS or to loopback, through the session's proxy, and
//! with none of the entry's `headers`.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method, Response, StatusCode};
use reqwest::Request;
use serde_json::{Map, Value};
use url::Url;

use super::account::{Account, add_setting};
use crate::error::{Error, Kind, Result};
use crate::net::{self, BodyError, Clients, NetworkSettings};
use crate::secret::{ExposeSecret, Redactor};

const MAX_BODY: usize = 1 << 20;
const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

/// A response with its whole body.
pub type Answer = Response<Vec<u8>>;

/// The network, which tests replace.
pub trait HttpSender: Send + Sync {
    /// Follows no redirect. The error does not name the URL, which may hold a secret.
    fn send<'a>(
        &'a self,
        network: &'a NetworkSettings,
        request: Request,
    ) -> BoxFuture<'a, Result<Answer>>;
}

impl HttpSender for Clients {
    fn send<'a>(
        &'a self,
        network: &'a NetworkSettings,
        request: Request,
    ) -> BoxFuture<'a, Result<Answer>> {
        Box::pin(async move {
            let failed = |error: reqwest::Error| {
                Kind::Unreachable.error(net::reason(&error)).hint(net::connect_hint(&error))
            };
            let response = self.unpooled(network).await?.execute(request).await.map_err(failed)?;
            let mut answer = Answer::default();
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            // Looking for a challenge may open an event stream, which never ends.
            let media_type = answer.headers().get(CONTENT_TYPE).map(HeaderValue::as_bytes);
            if !media_type.is_some_and(|name| name.starts_with(b"text/event-stream")) {
                let body =
                    net::read_body(response, MAX_BODY).await.map_err(|error| match error {
                        BodyError::Broken(error) => failed(error),
                        BodyError::TooLarge => {
                            Kind::LimitExceeded.error("it is over the limit of 1 MiB")
                        }
                    })?;
                *answer.body_mut() = body.into();
            }
            Ok(answer)
        })
    }
}

/// Parses the URL of an endpoint that will see codes or tokens.
pub fn secure_url(what: &str, url: &str) -> Result<Url> {
    Url::parse(url).ok().filter(net::is_secure).ok_or_else(|| {
        Kind::Denied
            .error(format!("refusing to log in: {what} is neither HTTPS nor HTTP on loopback"))
            .hint(
                "anybody on the network could read the token; the server's operator must fix this",
            )
    })
}

pub fn post(url: &Url, media_type: &'static str, body: String) -> Request {
    let mut request = Request::new(Method::POST, url.clone());
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    *request.body_mut() = Some(body.into());
    request
}

/// The fields of an answer: a JSON object, or a form as some token endpoints send.
pub fn fields_of(answer: &Answer) -> Value {
    serde_json::from_slice(answer.body()).unwrap_or_else(|_| {
        let form = url::form_urlencoded::parse(answer.body().trim_ascii()).into_owned();
        form.map(|(name, value)| (name, Value::from(value))).collect::<Map<_, _>>().into()
    })
}

pub struct IssuerClient {
    sender: Arc<dyn HttpSender>,
    account: Arc<Account>,
    /// Knows the codes and tokens that were sent, since an issuer may repeat them in an error.
    sent_secrets: Redactor,
}

impl IssuerClient {
    pub fn new(sender: Arc<dyn HttpSender>, account: Arc<Account>) -> Self {
        Self { sender, account, sent_secrets: Redactor::default() }
    }

    /// Keeps `secret` out of every later [`Self::quote`].
    pub fn hide(&self, secret: &str) {
        self.sent_secrets.add(secret.into());
    }

    /// The start of others' text, without the entry's secrets or those that were sent.
    pub fn quote(&self, text: &str) -> String {
        net::excerpt(&self.sent_secrets.redact(&self.account.redactor.redact(text)))
    }

    /// Follows no redirect, so a code or a token goes to the named endpoint and nowhere else.
    pub async fn send(&self, mut request: Request) -> Result<Answer> {
        let origin = secure_url("an endpoint of the login", request.url().as_str())?.origin();
        let remote = &self.account.remote;
        let headers = request.headers_mut();
        headers.entry(ACCEPT).or_insert(HeaderValue::from_static("application/json"));
        for (name, value) in remote.oauth.headers.iter().filter(|_| origin == remote.url.origin()) {
            let invalid = || Kind::InvalidSettings.error(format!("header `{name}` is not valid"));
            let mut value = HeaderValue::try_from(value.expose_secret()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.entry(HeaderName::try_from(name).map_err(|_| invalid())?).or_insert(value);
        }
        let answer =
            tokio::time::timeout(TIMEOUT, self.sender.send(&remote.network, request)).await;
        let timed_out = |_| Err(Kind::Unreachable.error("timed out").hint("try again later"));
        answer.unwrap_or_else(timed_out).map_err(|error| {
            let origin = origin.ascii_serialization();
            let message = self.quote(&format!("no answer from {origin}: {}", error.message));
            Error { message, ..error }
        })
    }

    /// For a request that holds no credential. A GET follows redirects to any address that
    /// [`net::may_refer`] allows, and a POST follows 307 and 308 within the origin. Where a redirect
    /// is not followed, or its target fails, the redirect itself is the answer.
    pub async fn send_following_redirects(&self, mut request: Request) -> Result<Answer> {
        let copy = |request: &Request| request.try_clone().expect("the body is in memory");
        let mut answer = self.send(copy(&request)).await?;
        for _ in 0..MAX_REDIRECTS {
            let location = answer.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let from = request.url();
            let allowed = |to: &Url| match answer.status().as_u16() {
                300..=399 if request.method() == Method::GET => net::may_refer(from, to),
                307 | 308 => from.origin() == to.origin(),
                _ => false,
            };
            let Some(to) = location.and_then(|to| from.join(to).ok()).filter(allowed) else {
                break;
            };
            *request.url_mut() = to;
            let Ok(next) = self.send(copy(&request)).await else { break };
            answer = next;
        }
        Ok(answer)
    }

    /// The hint for an answer that looks like a gateway missing the entry's `headers`, if it does.
    pub fn gateway_hint(&self, url: &Url, status: StatusCode) -> Option<String> {
        let remote = &self.account.remote;
        let names = remote.headers.iter().map(|(name, _)| name);
        let names = names.filter(|name| !name.eq_ignore_ascii_case("authorization"));
        let headers: Map<_, _> = names.map(|name| (name.clone(), "VALUE".into())).collect();
        let is_blocked = matches!(status.as_u16(), 302 | 401 | 403)
            && url.origin() == remote.url.origin()
            && remote.oauth.headers.is_empty();
        (is_blocked && !headers.is_empty()).then(|| {
            format!(
                "check any API key in `headers`; these never go on OAuth requests, so if a gateway \
                 wants them there too, {}",
                add_setting("headers", headers)
            )
        })
    }

    /// An issuer's error, in its own words where it gave any.
    pub fn refusal(&self, answer: &Answer) -> Error {
        let (status, fields) = (answer.status(), fields_of(answer));
        let names = ["error", "error_code", "error_description", "message", "msg"];
        let words = names.into_iter().filter_map(|name| fields[name].as_str());
        let words: String = words.map(|words| format!(": {words}")).collect();
        let message = format!("the issuer answered HTTP {status}{}", self.quote(&words));
        // Slack reports even these under status 200.
        let temporary =
            ["server_error", "temporarily_unavailable", "internal_error", "ratelimited"];
        if matches!(status.as_u16(), 408 | 429 | 500..)
            || temporary.iter().any(|code| fields["error"] == *code)
        {
            return Kind::Unreachable.error(message).hint("try again later");
        }
        Error { hint: setting_for_refusal(&fields), ..Kind::NeedsLogin.error(message) }
    }
}

/// The setting that cures an OAuth error response, if one does.
pub fn setting_for_refusal(fields: &Value) -> Option<String> {
    let description = fields["error_description"].as_str().unwrap_or_default();
    // Entra has codes of its own for a `resource` that it does not want.
    let is_entras = ["AADSTS901002", "AADSTS9010010"].iter().any(|code| description.contains(code));
    if fields["error"] == "invalid_target" || is_entras {
        let setting = add_setting("resource", false);
        return Some(format!(
            "{setting}, or put the URL that the issuer expects in place of false"
        ));
    }
    (fields["error"] == "invalid_scope").then(|| {
        format!("{}, with scopes that the issuer offers", add_setting("scopes", vec!["SCOPE"]))
    })
}
