//! The keys of `http`, `sse` and `ws` entries.

use std::collections::HashSet;

use http::{HeaderName, HeaderValue};
use indexmap::IndexMap;
use serde::Serialize;
use url::Url;

use super::{Format, Grant, Spots, TransportKind, is_false, variable_name};
use crate::error::{Error, Result};
use crate::net::is_loopback;
use crate::settings::parse::document::{Member, Node, Spot};
use crate::settings::parse::fields::{Fields, Keys};

/// The redirect that clients made for Cursor are registered with.
const CURSOR_CALLBACK_PORT: u16 = 8787;

const OAUTH_KEYS: Keys = Keys {
    what: "`oauth`",
    known: &[
        "client_id",
        "client_secret",
        "scopes",
        "client_metadata_url",
        "callback_url",
        "callback_port",
        "all_workspaces",
        "grant",
        "private_key",
        "signing_algorithm",
    ],
    aliases: &[("scope", "scopes"), ("grant_type", "grant"), ("redirect_uri", "callback_url")],
    foreign: &["authServerMetadataUrl"],
};

/// A server that is reached over the network.
#[derive(Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RemoteEntry {
    #[serde(rename = "type")]
    pub kind: TransportKind,
    pub url: String,
    /// Sent with MCP requests to the origin of `url`, and nowhere else.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "crate::settings::parse::schema::Strings"))]
    pub headers: IndexMap<String, String>,
    /// The name of a variable that holds a bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bearer_token_env_var: Option<String>,
    /// Headers, each with the name of the variable that holds its value.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "crate::settings::parse::schema::Strings"))]
    pub env_http_headers: IndexMap<String, String>,
    #[serde(default, skip_serializing_if = "OAuthEntry::is_empty")]
    pub oauth: Box<OAuthEntry>,
}

/// How to log in. Most servers need none of this.
#[derive(Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OAuthEntry {
    /// A client that is registered already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_secret: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
    /// The HTTPS address of a client ID metadata document.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client_metadata_url: Option<String>,
    /// The redirect URI: HTTPS or loopback HTTP, with a path and no query.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_url: Option<String>,
    /// The local port that receives the redirect.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub callback_port: Option<u16>,
    /// One login serves every workspace. User scope only.
    #[serde(default, skip_serializing_if = "is_false")]
    pub all_workspaces: bool,
    /// `client_credentials` logs in without a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    /// A PEM key that signs client assertions, in place of `client_secret`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<String>,
    /// The JWT algorithm for `private_key`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signing_algorithm: Option<String>,
}

impl RemoteEntry {
    pub(super) fn parse(
        node: &Node,
        fields: &Fields<'_>,
        kind: TransportKind,
        format: Format,
        warnings: &mut Vec<Error>,
    ) -> Result<Self> {
        let oauth = match (fields.get("oauth"), fields.get("auth")) {
            (Some(_), Some(auth)) => return Err(auth.repeats("oauth")),
            (Some(oauth), None) => OAuthEntry::parse(oauth, format, warnings)?,
            // Some hosts write `"auth": "oauth"` for what is our default.
            (None, Some(auth)) if auth.node.as_str() != Some("oauth") => {
                OAuthEntry::parse(auth, format, warnings)?
            }
            (None, _) => OAuthEntry::default(),
        };
        let named = |header: &Member| variable_name(&header.node, "env_http_headers").map(drop);
        Ok(Self {
            kind,
            url: fields.require("url", node)?.text()?.trim().to_owned(),
            headers: fields.read("headers", |m| headers(m, |_| Ok(())))?.unwrap_or_default(),
            bearer_token_env_var: fields
                .read("bearer_token_env_var", |member| variable_name(&member.node, &member.name))?,
            env_http_headers: fields
                .read("env_http_headers", |m| headers(m, named))?
                .unwrap_or_default(),
            oauth: Box::new(oauth),
        })
    }

    /// Checks what needs no expansion. The rest is checked at connect time, by the same rules.
    pub(super) fn check(&self, spots: &Spots, is_literal: impl Fn(&str) -> bool) -> Result<()> {
        for (role, text) in [
            (UrlRole::Server(self.kind), Some(&self.url)),
            (UrlRole::Callback, self.oauth.callback_url.as_ref()),
            (UrlRole::ClientMetadata, self.oauth.client_metadata_url.as_ref()),
        ] {
            if let Some(text) = text.filter(|text| is_literal(text)) {
                role.parse(text, spots)?;
            }
        }
        for (name, value) in &self.headers {
            let key = format!("headers.{name}");
            Self::check_header(&key, value, spots.get(&key))?;
        }
        Ok(())
    }

    pub fn check_header(key: &str, value: &str, at: &Spot) -> Result<()> {
        match HeaderValue::from_str(value.trim()) {
            Ok(_) => Ok(()),
            Err(_) => Err(at.error(format!("`{key}` must be printable ASCII, with no line break"))),
        }
    }
}

fn headers(
    member: &Member,
    check: impl Fn(&Member) -> Result<()>,
) -> Result<IndexMap<String, String>> {
    let mut seen = HashSet::new();
    for header in member.pairs()? {
        // The name is not quoted: it is often a whole `Authorization: Bearer ...` line.
        let name = HeaderName::try_from(&header.name).map_err(|_| {
            let error =
                header.at.error(format!("a name in `{}` is not a header name", member.name));
            error.hint(r#"write "Name": "value", with no colon or space in the name"#)
        })?;
        if !seen.insert(name) {
            return Err(header.repeats(&header.name));
        }
    }
    member.map(check)
}

impl OAuthEntry {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn parse(member: &Member, format: Format, warnings: &mut Vec<Error>) -> Result<Self> {
        let fields = OAUTH_KEYS.read(&member.node, warnings)?;
        let text = |key| fields.read(key, Member::text);
        let grants = [
            ("authorization_code", Grant::AuthorizationCode),
            ("client_credentials", Grant::ClientCredentials),
        ];
        let mut oauth = Self {
            client_id: text("client_id")?,
            client_secret: text("client_secret")?,
            scopes: fields.read("scopes", Member::one_or_more)?.unwrap_or_default(),
            client_metadata_url: text("client_metadata_url")?,
            callback_url: text("callback_url")?,
            callback_port: fields.read("callback_port", |port| port.number(1..=u16::MAX))?,
            all_workspaces: fields.read("all_workspaces", Member::flag)?.unwrap_or_default(),
            grant: fields.read("grant", |grant| grant.choice(&grants))?,
            private_key: text("private_key")?,
            signing_algorithm: text("signing_algorithm")?,
        };
        // A client that was registered for another host accepts only that host's redirect.
        let for_claude = format == Format::Claude || member.node.get("callbackPort").is_some();
        let for_cursor = member.name == "auth" && oauth.client_id.is_some();
        let port = oauth.callback_port.filter(|_| for_claude || for_cursor);
        if let Some(port) = port.or(for_cursor.then_some(CURSOR_CALLBACK_PORT)) {
            oauth.callback_url.get_or_insert(format!("http://localhost:{port}/callback"));
        }
        match oauth.contradiction() {
            Some(message) => Err(member.at.error(message)),
            None => Ok(oauth),
        }
    }

    fn contradiction(&self) -> Option<&'static str> {
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        if has_proof && self.client_id.is_none() {
            Some("`client_secret` and `private_key` need a `client_id`")
        } else if self.client_secret.is_some() && self.private_key.is_some() {
            Some("give `client_secret` or `private_key`, not both")
        } else if self.grant == Some(Grant::ClientCredentials) && !has_proof {
            Some("`client_credentials` needs a `client_id`, and a `client_secret` or `private_key`")
        } else {
            None
        }
    }
}

/// What a URL in an entry is for. Each use has its own rules.
#[derive(Clone, Copy)]
pub enum UrlRole {
    Server(TransportKind),
    Callback,
    ClientMetadata,
}

impl UrlRole {
    pub fn key(self) -> &'static str {
        match self {
            Self::Server(_) => "url",
            Self::Callback => "oauth.callback_url",
            Self::ClientMetadata => "oauth.client_metadata_url",
        }
    }

    /// The error does not quote `text`, which may have been expanded.
    pub fn parse(self, text: &str, spots: &Spots) -> Result<Url> {
        Url::parse(text).ok().filter(|url| self.allows(url)).ok_or_else(|| {
            let rule = match self {
                Self::Server(TransportKind::Ws) => "a URL that starts with ws:// or wss://",
                Self::Server(_) => "a URL that starts with http:// or https://",
                Self::Callback => {
                    "an HTTPS or loopback HTTP URL, with a path and with no query or fragment"
                }
                Self::ClientMetadata => "an HTTPS URL with a path",
            };
            spots.get(self.key()).error(format!("`{}` must be {rule}", self.key()))
        })
    }

    fn allows(self, url: &Url) -> bool {
        if !url.has_host() {
            return false;
        }
        let is_page = url.path() != "/" && url.fragment().is_none() && url.username().is_empty();
        match (self, url.scheme()) {
            (Self::Server(TransportKind::Ws), scheme) => matches!(scheme, "ws" | "wss"),
            (Self::Server(_), scheme) => matches!(scheme, "http" | "https"),
            (Self::Callback, scheme) => {
                (scheme == "https" || scheme == "http" && is_loopback(url))
                    && is_page
                    && url.query().is_none()
            }
            (Self::ClientMetadata, scheme) => scheme == "https" && is_page,
        }
    }
}
