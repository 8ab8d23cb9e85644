//! Sorts a failed model request by what can be done about it.

use std::time::Duration;

use genai::webc::{self, StreamTimeout};
use http::HeaderMap;
use serde_json::Value;

use super::provider::Access;
use crate::error::{Error, Kind};
use crate::net;
use crate::secret::Redactor;

/// How much of a provider's own words is quoted.
const QUOTED: usize = 1000;

/// No provider has a status for a full context, so it is known by these words.
const OVERFLOW: &[&str] = &[
    "context length",
    "context_length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "maximum prompt length",
    "exceeds the maximum number of tokens",
    "reduce the length",
];

pub struct Failure {
    pub error: Error,
    pub remedy: Remedy,
}

#[derive(Debug, PartialEq)]
pub enum Remedy {
    None,
    /// The same request may work later: after this long, if the provider said so.
    Retry(Option<Duration>),
    Shed,
    /// The provider refused something in the request, with these words in lower case.
    Amend(String),
}

impl Failure {
    pub fn new(error: Error, remedy: Remedy) -> Self {
        Self { error, remedy }
    }

    /// genai's own messages are not shown, since they may hold the URL or the whole request.
    pub fn of(access: &Access, error: &genai::Error) -> Self {
        use genai::Error::*;
        let name = &access.name;
        match error {
            HttpError { status, body, headers, .. }
            | WebAdapterCall {
                webc_error: webc::Error::ResponseFailedStatus { status, body, headers },
                ..
            } => Self::refusal(access, Some(status.as_u16()), body, headers),
            ChatResponse { body, .. } => {
                Self::refusal(access, None, &body.to_string(), &HeaderMap::new())
            }
            // This is also how genai reports OpenAI's `response.failed`.
            StreamParse { serde_error, .. } => {
                Self::refusal(access, None, &serde_error.to_string(), &HeaderMap::new())
            }
            WebAdapterCall { webc_error: webc::Error::Reqwest(error), .. } => {
                Self::transport(access, error)
            }
            WebStream { error, .. } => {
                if let Some(error) = error.downcast_ref() {
                    Self::of(access, error)
                } else if let Some(error) = error.downcast_ref() {
                    Self::transport(access, error)
                } else if error.is::<StreamTimeout>() {
                    let minutes = super::SILENCE.as_secs() / 60;
                    let message = format!("provider `{name}` was silent for {minutes} minutes");
                    Self::new(Kind::TimedOut.error(message), Remedy::None)
                } else {
                    Self::cut_off(access)
                }
            }
            _ => {
                let error = Kind::Failed
                    .error(format!("provider `{name}` gave an answer that cannot be read"))
                    .hint("check its `kind` and `base_url`");
                Self::new(error, Remedy::None)
            }
        }
    }

    pub fn cut_off(access: &Access) -> Self {
        let message = format!("the answer of provider `{}` was cut off", access.name);
        Self::new(Kind::OutcomeUnknown.error(message), Remedy::Retry(None))
    }

    fn transport(access: &Access, error: &reqwest::Error) -> Self {
        let (name, origin) = (&access.name, access.url.origin().ascii_serialization());
        let reason = net::reason(error);
        if error.is_builder() {
            let error = Kind::InvalidSettings
                .error(format!("the key of provider `{name}` cannot be sent: {reason}"));
            return Self::new(error.hint("check it for stray characters"), Remedy::None);
        }
        let failure = Kind::Unreachable
            .error(format!("cannot reach provider `{name}` at {origin}: {reason}"));
        if error.is_connect() {
            Self::new(failure.hint(net::connect_hint(error)), Remedy::None)
        } else {
            Self::new(failure, Remedy::Retry(None))
        }
    }

    /// An error answer or, with no `status`, an error inside a stream.
    fn refusal(access: &Access, status: Option<u16>, body: &str, headers: &HeaderMap) -> Self {
        let redactor = Redactor::new(access.key.clone());
        let body = redactor.redact(body);
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        let words = ["/error/message", "/0/error/message", "/message", "/error", "/detail"]
            .iter()
            .find_map(|pointer| json.pointer(pointer)?.as_str())
            .unwrap_or(body.trim());
        let words = &words[..words.floor_char_boundary(QUOTED)];
        let what = status.map_or("reported an error".into(), |status| format!("answered {status}"));
        let error = Kind::Failed.error(format!("provider `{}` {what}: {words}", access.name));
        let error = match (status, &access.key_source) {
            (Some(401 | 403), Some(source)) => error.hint(format!("check the key in {source}")),
            (Some(401 | 403), None) => error.hint("give the provider an `api_key_env`"),
            (Some(300..=399 | 404), _) => error.hint("check the model's name and the `base_url`"),
            _ => error,
        };
        let wait = retry_after(headers, &json);
        Self::new(error, remedy(status, body.to_lowercase(), wait))
    }
}

fn remedy(status: Option<u16>, body: String, wait: Option<Duration>) -> Remedy {
    match status {
        Some(429) if body.contains("insufficient_quota") => Remedy::None,
        Some(408 | 429) => Remedy::Retry(wait),
        Some(413) => Remedy::Shed,
        _ if OVERFLOW.iter().any(|words| body.contains(words)) => Remedy::Shed,
        Some(400 | 422) => Remedy::Amend(body),
        // llama-server answers 500 to an image that its model cannot take.
        Some(404 | 500) if body.contains("image") => Remedy::Amend(body),
        None | Some(500..) => Remedy::Retry(wait),
        Some(_) => Remedy::None,
    }
}

fn retry_after(headers: &HeaderMap, body: &Value) -> Option<Duration> {
    net::retry_after(headers).or_else(|| {
        // Google says it in the body.
        let mut details = body["error"]["details"].as_array()?.iter();
        let seconds =
            details.find_map(|detail| detail["retryDelay"].as_str()?.strip_suffix('s'))?;
        Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
    })
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_of_a_wait_is_read() {
        let header = |value: &str| {
            let headers =
                HeaderMap::from_iter([(http::header::RETRY_AFTER, value.parse().unwrap())]);
            retry_after(&headers, &Value::Null)
        };
        assert_eq!(header("1.5"), Some(Duration::from_millis(1500)));
        assert_eq!(header("Wed, 21 Oct 2015 07:28:00 GMT"), Some(Duration::ZERO));
        let later = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
        assert!(header(&later).unwrap() > Duration::from_secs(3000));
        assert_eq!((header("-1"), header("1e999"), header("soon")), (None, None, None));
        let body = json!({"error": {"details": [{}, {"retryDelay": "37s"}]}});
        assert_eq!(retry_after(&HeaderMap::new(), &body), Some(Duration::from_secs(37)));
    }

    #[test]
    fn a_rate_limit_is_never_taken_for_a_full_context() {
        let remedy = |status, body: &str| remedy(Some(status), body.into(), None);
        assert_eq!(remedy(429, "reduce the length of the prompt"), Remedy::Retry(None));
        assert_eq!(remedy(429, "insufficient_quota"), Remedy::None);
        assert_eq!(remedy(400, "exceeds the available context size"), Remedy::Shed);
    }
}
