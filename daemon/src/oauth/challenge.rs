//! A server's demand for a token, or for a better one.

use std::sync::LazyLock;

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, StatusCode};
use regex::Regex;

use super::account::Account;
use super::record::Record;
use crate::error::{Cause, Error, Kind, Result};
use crate::net;

/// `name=token` or `name="quoted string"`.
static PARAMETER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([A-Za-z0-9_-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|([^ \t,;"]*))"#)
        .expect("the pattern is valid")
});

#[derive(Clone)]
pub struct Challenge {
    /// The `WWW-Authenticate` value, which may be empty.
    header: String,
}

impl Challenge {
    pub(super) fn new(header: &str) -> Self {
        Self { header: header.to_owned() }
    }

    /// The challenge of a 401, or of a 403 that asks for more scope.
    pub fn of(status: StatusCode, headers: &HeaderMap) -> Option<Self> {
        matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN).then_some(())?;
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        let values: Vec<_> =
            values.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        let challenge = Self { header: values.join(", ") };
        (status == StatusCode::UNAUTHORIZED || challenge.wants_more_scope()).then_some(challenge)
    }

    pub(super) fn wants_more_scope(&self) -> bool {
        self.header.contains("insufficient_scope")
    }

    /// A backslash can only be an escape here, since no scope and no URL holds one.
    pub(super) fn parameter(&self, name: &str) -> Option<String> {
        let mut parameters = PARAMETER.captures_iter(&self.header);
        let found = parameters.find(|parameter| parameter[1].eq_ignore_ascii_case(name))?;
        Some(found.get(2).or(found.get(3))?.as_str().replace('\\', ""))
    }

    pub(super) fn scopes(&self) -> Vec<String> {
        self.parameter("scope").unwrap_or_default().split_whitespace().map(str::to_owned).collect()
    }

    /// Refuses a step-up that would ask for nothing new, and so could go round for ever.
    pub(super) fn check_progress(&self, account: &Account, record: &Record) -> Result<()> {
        let scopes = self.scopes();
        if !self.wants_more_scope() || scopes.iter().any(|scope| !record.scopes.contains(scope)) {
            return Ok(());
        }
        let message = if scopes.is_empty() {
            "it wants a token with more scope, and does not say which".to_owned()
        } else {
            let scopes = net::excerpt(&scopes.join(" "));
            format!("it wants scope `{scopes}`, which the login asked for and did not get")
        };
        Err(Kind::NeedsLogin.error(message).hint(format!(
            "check `oauth.scopes` and the account's rights, and then run `{}`",
            account.command("login")
        )))
    }

    pub(super) fn into_error(self, account: &Account) -> Error {
        let mut error = account.needs_login();
        if self.wants_more_scope() {
            error.message = "it needs a login with more scope".to_owned();
        }
        error.caused_by(Cause::Challenge(self.header))
    }
}

#[test]
fn a_parameter_is_not_found_inside_another() {
    let header =
        r#"Bearer error_description="set scope=\"x\"", my_scope=y, Scope = "a b", realm=r"#;
    let challenge = Challenge::new(header);
    assert_eq!(challenge.scopes(), ["a", "b"]);
    assert_eq!(challenge.parameter("realm").unwrap(), "r");
}
