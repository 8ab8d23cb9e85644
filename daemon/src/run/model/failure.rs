//! Sorts a failed model request by what can be done about it.

use std::time::Duration;

use genai::webc::{self, StreamTimeout};
use http::HeaderMap;
use serde_json::Value;

use crate::error::{Error, Kind};
use crate::net;
use crate::provider::Access;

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
    /// The context is full, and a shorter history may fit.
    Trim,
    /// The model has changed how it asks, so the request can be sent again at once.
    Resend,
    /// The provider blocks this prompt, so later runs must leave it out.
    DropPrompt,
    /// The provider refused something in the request, with these words in lower case.
    Amend(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error, Remedy::None)
    }
}

impl Failure {
    pub fn new(error: Error, remedy: Remedy) -> Self {
        Self { error, remedy }
    }

    /// genai's own messages are not shown, since they may hold the URL or the whole request.
    pub fn of(access: &Access, error: &genai::Error) -> Self {
        use genai::Error::*;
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
                    Self::silent(access)
                } else {
                    Self::cut_off(access)
                }
            }
            _ => Self::new(access.unreadable_answer(), Remedy::None),
        }
    }

    pub fn cut_off(access: &Access) -> Self {
        let message = format!("the answer of provider `{}` was cut off", access.name);
        Self::new(Kind::OutcomeUnknown.error(message), Remedy::Retry(None))
    }

    pub fn too_long() -> Self {
        let message = format!("the answer passed the limit of {} MiB", super::MAX_ANSWER >> 20);
        Kind::LimitExceeded.error(message).into()
    }

    pub fn silent(access: &Access) -> Self {
        let minutes = super::SILENCE_TIMEOUT.as_secs() / 60;
        let message = format!("provider `{}` was silent for {minutes} minutes", access.name);
        Self::new(Kind::TimedOut.error(message), Remedy::None)
    }

    pub fn transport(access: &Access, error: &reqwest::Error) -> Self {
        let is_lasting = error.is_builder() || error.is_connect();
        let remedy = if is_lasting { Remedy::None } else { Remedy::Retry(None) };
        Self::new(access.transport_error(error), remedy)
    }

    /// An error answer or, with no `status`, an error inside a stream.
    pub fn refusal(access: &Access, status: Option<u16>, body: &str, headers: &HeaderMap) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        // Inside a stream, OpenRouter and Google give the status as the error's `code`.
        let code = json.get("error").unwrap_or(&json)["code"].as_u64();
        let code = code.filter(|code| (400..600).contains(code)).map(|code| code as u16);
        let remedy = remedy(status.or(code), body.to_lowercase(), retry_after(headers, &json));
        Self::new(access.refusal(status, body), remedy)
    }
}

fn remedy(status: Option<u16>, body: String, wait: Option<Duration>) -> Remedy {
    match status {
        Some(429) if body.contains("insufficient_quota") => Remedy::None,
        Some(408 | 429) => Remedy::Retry(wait),
        Some(413) => Remedy::Trim,
        _ if OVERFLOW.iter().any(|words| body.contains(words)) => Remedy::Trim,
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
        assert_eq!(remedy(400, "exceeds the available context size"), Remedy::Trim);
    }
}
