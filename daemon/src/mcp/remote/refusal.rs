//! What a response means when it is not the one that was asked for.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use reqwest::Response;
use tokio::time::timeout;
use url::Url;

use super::endpoint::{Endpoint, has_type, is_harmless};
use crate::error::{Cause, Error, Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::transport::{Inbox, Outgoing};
use crate::mcp::wire;
use crate::net;

const MAX_BODY: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// How servers say that they do not know a session.
const NO_SESSION: &[&str] = &[
    "session id",
    "sessionid",
    "session not found",
    "session expired",
    "session has expired",
    "session terminated",
    "invalid session",
    "unknown session",
    "no valid session",
    "server not initialized",
];

pub struct Refusal {
    pub status: StatusCode,
    /// The body without credentials. Empty for a web page.
    text: String,
    retry_after: Option<u64>,
}

/// The `error` object of a JSON-RPC message, whatever its id.
pub fn rpc_error(body: &Bytes) -> Option<Json> {
    let error = Members::scan(body)?.take("error")?;
    wire::code_in(&error).map(|_| error)
}

/// Answers request `id` with an error that came without that id.
pub async fn deliver_error(inbox: &Inbox, id: u64, error: &Json) {
    inbox.deliver(wire::response(&Json::of(&id), Err(error))).await;
}

impl Refusal {
    pub async fn read(endpoint: &Endpoint, response: Response) -> Self {
        let status = response.status();
        let retry_after = net::retry_after(response.headers()).map(|wait| wait.as_secs());
        let mut text = String::new();
        if !has_type(&response, "text/html")
            && let Ok(Ok(body)) = timeout(BODY_TIMEOUT, net::read_body(response, MAX_BODY)).await
        {
            text = endpoint.redact(&String::from_utf8_lossy(&body));
        }
        Self { status, text, retry_after }
    }

    fn rpc_error(&self) -> Option<Json> {
        rpc_error(&self.text.clone().into())
    }

    fn code(&self) -> Option<i64> {
        wire::code_in(&self.rpc_error()?)
    }

    /// For a message that named a session: whether the server has forgotten it, and so did not run
    /// the message. A tool's own error can look exactly the same. So before a call is sent again, a
    /// `ping` in the same session must draw the same refusal.
    pub async fn ends_session(
        &self,
        endpoint: &Endpoint,
        url: &Url,
        headers: &HeaderMap,
        message: &Outgoing<'_>,
    ) -> bool {
        if !self.looks_like_no_session() {
            return false;
        }
        if is_harmless(message) {
            return true;
        }
        let Ok(Ok(answer)) = timeout(PROBE_TIMEOUT, endpoint.probe(url, headers)).await else {
            return false;
        };
        if answer.status() != self.status {
            return false;
        }
        let second = Self::read(endpoint, answer).await;
        second.looks_like_no_session() && second.code() == self.code()
    }

    /// The specification says 404, and many servers say 400.
    fn looks_like_no_session(&self) -> bool {
        let text = self.text.to_lowercase().replace(['-', '_'], " ");
        let says_so = NO_SESSION.iter().any(|phrase| text.contains(phrase));
        match (self.status, self.code()) {
            (_, Some(wire::INVALID_PARAMS | wire::METHOD_NOT_FOUND)) => false,
            (StatusCode::NOT_FOUND, Some(wire::INTERNAL_ERROR)) | (StatusCode::BAD_REQUEST, _) => {
                says_so
            }
            (status, _) => status == StatusCode::NOT_FOUND,
        }
    }

    /// For `initialize`: whether the URL may be that of a 2024-11-05 event stream.
    pub fn suggests_sse(&self) -> bool {
        let stateless =
            [wire::HEADER_MISMATCH, wire::MISSING_CAPABILITY, wire::UNSUPPORTED_VERSION];
        matches!(self.status.as_u16(), 400 | 404 | 405)
            && !self.code().is_some_and(|code| stateless.contains(&code))
    }

    /// Ends the message that was refused: with the server's own error where it gave one.
    pub async fn report(self, endpoint: &Endpoint, inbox: &Inbox, id: Option<u64>) -> Result<()> {
        let Some((id, error)) = id.zip(self.rpc_error()) else {
            return Err(self.into_error(endpoint));
        };
        deliver_error(inbox, id, &error).await;
        Ok(())
    }

    pub fn into_error(self, endpoint: &Endpoint) -> Error {
        let mut message = format!("{} answered HTTP {}", endpoint.shown, self.status);
        if !self.text.trim().is_empty() {
            message = format!("{message}: {}", net::excerpt(&self.text));
        }
        let error = match self.status.as_u16() {
            401 => Kind::NeedsLogin
                .error(message)
                .hint("log in again, or give it a valid credential in `headers`"),
            403 => {
                Kind::Denied.error(message).hint("check that the credential may use this server")
            }
            300..=399 | 404 | 405 => {
                Kind::Failed.error(message).hint("check that `url` is the server's MCP endpoint")
            }
            429 => Kind::Failed.error(message).hint(match self.retry_after {
                Some(seconds) => format!("try again in {seconds} s"),
                None => "try again later".to_owned(),
            }),
            500.. => Kind::OutcomeUnknown.error(message),
            _ => Kind::Failed.error(message),
        };
        if self.status.is_client_error() {
            return error.caused_by(Cause::Rejected(self.status.as_u16()));
        }
        error
    }
}
