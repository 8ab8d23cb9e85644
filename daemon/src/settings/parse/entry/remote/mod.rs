//! The keys of `http`, `sse` and `ws` entries.

mod headers;
mod oauth;
mod url_role;

use indexmap::IndexMap;
use serde::Serialize;

pub use self::oauth::OAuthEntry;
pub use self::url_role::UrlRole;
use super::{Format, Spots, TransportKind, variable_name};
use crate::error::{Error, Result};
use crate::settings::parse::document::{Member, Node, Spot};
use crate::settings::parse::fields::Fields;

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
    /// A shell command that prints more headers as a JSON object. It runs for each connection, and
    /// again after a 401.
    #[serde(rename = "headersHelper", skip_serializing_if = "Option::is_none")]
    pub headers_helper: Option<String>,
    #[serde(default, skip_serializing_if = "OAuthEntry::is_empty")]
    pub oauth: Box<OAuthEntry>,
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
            headers: fields.read("headers", |m| headers::parse(m, |_| Ok(())))?.unwrap_or_default(),
            bearer_token_env_var: fields
                .read("bearer_token_env_var", |member| variable_name(&member.node, &member.name))?,
            env_http_headers: fields
                .read("env_http_headers", |m| headers::parse(m, named))?
                .unwrap_or_default(),
            headers_helper: fields.read("headersHelper", Member::text)?,
            oauth: Box::new(oauth),
        })
    }

    /// Visits each string in which references are expanded, as [`super::Entry::visit`] describes.
    pub(super) fn visit(&mut self, visit: &mut impl FnMut(&str, &str, &mut String)) {
        visit("url", "", &mut self.url);
        for (name, value) in &mut self.headers {
            visit(&format!("headers.{name}"), name, value);
        }
        self.oauth.visit(visit);
    }

    /// Checks what needs no expansion. The rest is checked at connect time, by the same rules.
    pub(super) fn check(&self, spots: &Spots, is_literal: impl Fn(&str) -> bool) -> Result<()> {
        for (role, text) in [
            (UrlRole::Server(self.kind), Some(&self.url)),
            (UrlRole::Callback, self.oauth.callback_url.as_ref()),
            (UrlRole::RegisteredRedirect, self.oauth.registered_redirect.as_ref()),
            (UrlRole::IssuerMetadata, self.oauth.metadata_url.as_ref()),
            (UrlRole::Issuer, self.oauth.issuer.as_ref()),
            (UrlRole::Resource, self.oauth.resource.as_ref().and_then(|resource| resource.url())),
            (UrlRole::ClientMetadata, self.oauth.client_metadata_url.as_ref()),
        ] {
            if let Some(text) = text.filter(|text| is_literal(text)) {
                role.parse(text, spots)?;
            }
        }
        for (key, headers) in [("headers", &self.headers), ("oauth.headers", &self.oauth.headers)] {
            for (name, value) in headers {
                let key = format!("{key}.{name}");
                Self::check_header(&key, value, spots.get(&key))?;
            }
        }
        Ok(())
    }

    pub fn check_header(key: &str, value: &str, at: &Spot) -> Result<()> {
        match http::HeaderValue::from_str(value.trim()) {
            Ok(_) => Ok(()),
            Err(_) => Err(at.error(format!("`{key}` must be printable ASCII, with no line break"))),
        }
    }
}
