//! The `oauth` object of a remote entry.

use indexmap::IndexMap;
use serde::Serialize;
use url::Url;

use super::headers;
use super::url_role::UrlRole;
use crate::error::{Error, Result};
use crate::settings::parse::document::{Member, Value};
use crate::settings::parse::entry::{Format, Grant, is_false};
use crate::settings::parse::fields::Keys;

/// The port of the redirect that clients made for Cursor are registered with.
const CURSOR_CALLBACK_PORT: u16 = 8787;

/// The redirect that clients made for VS Code are registered with.
const VS_CODE_REDIRECT: &str = "http://127.0.0.1:33418/";

/// The parameters of an authorization request that `authorize_params` may not set, each with the
/// key that does.
const RESERVED_PARAMETERS: [(&str, Option<&str>); 8] = [
    ("client_id", Some("client_id")),
    ("redirect_uri", Some("callback_url")),
    ("scope", Some("scopes")),
    ("resource", Some("resource")),
    ("response_type", None),
    ("state", None),
    ("code_challenge", None),
    ("code_challenge_method", None),
];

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
        "account",
        "issuer",
        "metadata_url",
        "resource",
        "authorize_params",
        "headers",
        "registered_redirect",
    ],
    aliases: &[
        ("scope", "scopes"),
        ("grant_type", "grant"),
        ("redirect_uri", "callback_url"),
        ("authServerMetadataUrl", "metadata_url"),
    ],
    foreign: &[],
};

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
    /// Names a login that entries with the same URL share. The entry's own name by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account: Option<String>,
    /// The issuer to accept, where its metadata names another one than the server does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Where the issuer's metadata is, if it cannot be discovered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata_url: Option<String>,
    /// The `resource` parameter to send, or false to send none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// More parameters for the authorization page. An empty value removes one that Clarvis adds.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "crate::settings::parse::schema::Strings"))]
    pub authorize_params: IndexMap<String, String>,
    /// Sent with the OAuth requests that go to the origin of `url`, for a gateway there.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "crate::settings::parse::schema::Strings"))]
    pub headers: IndexMap<String, String>,
    /// The redirect URI of a client that was registered for another host. It needs no path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub registered_redirect: Option<String>,
}

/// The `resource` parameter of OAuth requests, in place of the one that the server publishes.
#[derive(Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(untagged)]
pub enum Resource {
    Url(String),
    /// Always false: the parameter is left out.
    Sent(bool),
}

impl Resource {
    fn parse(member: &Member) -> Result<Self> {
        match member.node.value {
            Value::Bool(false) => Ok(Self::Sent(false)),
            Value::String(_) => member.text().map(Self::Url),
            _ => Err(member.must_be("false, or a URL")),
        }
    }

    /// `None` when the parameter is left out.
    pub fn url(&self) -> Option<&String> {
        match self {
            Self::Url(url) => Some(url),
            Self::Sent(_) => None,
        }
    }
}

fn refuse_reserved(parameter: &Member) -> Result<()> {
    let name = &parameter.name;
    let Some((_, key)) = RESERVED_PARAMETERS.iter().find(|(reserved, _)| reserved == name) else {
        return Ok(());
    };
    let hint = key.map_or("remove it".into(), |key| format!("use `oauth.{key}` instead"));
    Err(parameter.at.error(format!("`authorize_params` cannot set `{name}`")).hint(hint))
}

impl OAuthEntry {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(super) fn parse(
        member: &Member,
        format: Format,
        warnings: &mut Vec<Error>,
    ) -> Result<Self> {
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
            account: text("account")?,
            issuer: text("issuer")?,
            metadata_url: text("metadata_url")?,
            resource: fields.read("resource", Resource::parse)?,
            authorize_params: fields
                .read("authorize_params", |parameters| parameters.map(refuse_reserved))?
                .unwrap_or_default(),
            headers: fields
                .read("headers", |member| headers::parse(member, |_| Ok(())))?
                .unwrap_or_default(),
            registered_redirect: text("registered_redirect")?,
        };
        oauth.keep_foreign_redirect(member, format);
        match oauth.contradiction() {
            Some(message) => Err(member.at.error(message)),
            None => Ok(oauth),
        }
    }

    /// A client that was registered for another host accepts only that host's redirect.
    fn keep_foreign_redirect(&mut self, member: &Member, format: Format) {
        if self.registered_redirect.is_some() {
            return;
        }
        if self.callback_url.is_some() {
            let breaks_our_rules = |text: &mut String| {
                Url::parse(text).is_ok_and(|url| !UrlRole::Callback.allows(&url))
            };
            if format != Format::Clarvis {
                self.registered_redirect = self.callback_url.take_if(breaks_our_rules);
            }
            return;
        }
        let for_claude = format == Format::Claude || member.node.get("callbackPort").is_some();
        let for_cursor = member.name == "auth" && self.client_id.is_some();
        let port = self.callback_port.filter(|_| for_claude || for_cursor);
        if let Some(port) = port.or(for_cursor.then_some(CURSOR_CALLBACK_PORT)) {
            self.callback_url = Some(format!("http://localhost:{port}/callback"));
        } else if format == Format::VsCode
            && self.client_id.is_some()
            && self.callback_port.is_none()
        {
            self.registered_redirect = Some(VS_CODE_REDIRECT.to_owned());
        }
    }

    pub(super) fn visit(&mut self, visit: &mut impl FnMut(&str, &str, &mut String)) {
        self.scopes.iter_mut().for_each(|scope| visit("oauth.scopes", "", scope));
        for (name, value) in [
            ("client_id", &mut self.client_id),
            ("client_secret", &mut self.client_secret),
            ("client_metadata_url", &mut self.client_metadata_url),
            ("callback_url", &mut self.callback_url),
            ("private_key", &mut self.private_key),
            ("signing_algorithm", &mut self.signing_algorithm),
            ("account", &mut self.account),
            ("issuer", &mut self.issuer),
            ("metadata_url", &mut self.metadata_url),
            ("registered_redirect", &mut self.registered_redirect),
        ] {
            value.iter_mut().for_each(|value| visit(&format!("oauth.{name}"), name, value));
        }
        if let Some(Resource::Url(url)) = &mut self.resource {
            visit("oauth.resource", "resource", url);
        }
        for (key, pairs) in
            [("authorize_params", &mut self.authorize_params), ("headers", &mut self.headers)]
        {
            for (name, value) in pairs {
                visit(&format!("oauth.{key}.{name}"), name, value);
            }
        }
    }

    fn contradiction(&self) -> Option<&'static str> {
        let has_proof = self.client_secret.is_some() || self.private_key.is_some();
        if has_proof && self.client_id.is_none() {
            Some("`client_secret` and `private_key` need a `client_id`")
        } else if self.client_secret.is_some() && self.private_key.is_some() {
            Some("give `client_secret` or `private_key`, not both")
        } else if self.callback_url.is_some() && self.registered_redirect.is_some() {
            Some("give `callback_url` or `registered_redirect`, not both")
        } else if self.grant == Some(Grant::ClientCredentials) && !has_proof {
            Some("`client_credentials` needs a `client_id`, and a `client_secret` or `private_key`")
        } else {
            None
        }
    }
}
