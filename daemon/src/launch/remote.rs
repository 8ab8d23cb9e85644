//! The address, headers and login settings of a remote server.

use std::collections::BTreeMap;

use url::Url;

use super::expand::{Expanded, Expander, Reach};
use crate::error::Result;
use crate::launch::Target;
use crate::net;
use crate::secret::Secret;
use crate::settings::{Grant, OAuthEntry, Reference, RemoteEntry, TransportKind, UrlRole};

/// The settings beside `headers` that can wait for the output of a command until they are sent.
const KEYS_FOR_COMMAND_SECRETS: [&str; 6] = [
    "url",
    "oauth.client_id",
    "oauth.client_secret",
    "oauth.private_key",
    "oauth.headers",
    "oauth.authorize_params",
];

impl Expander<'_> {
    pub(super) fn remote(&mut self, entry: &RemoteEntry) -> Expanded {
        self.identity.add(entry.kind.as_str());
        let remote = Remote {
            kind: entry.kind,
            url: self.url(UrlRole::Server(entry.kind), &entry.url)?,
            shown_url: self.facts.shown_target.clone(),
            headers: self.headers(entry)?,
            headers_helper: entry.headers_helper.clone(),
            oauth: self.oauth(&entry.oauth)?,
            network: net::NetworkSettings::of(&self.caller.env),
        };
        // Each entry has its own login, unless it names an account.
        self.identity.add(remote.oauth.account.as_ref().unwrap_or(&self.facts.name));
        if let Some(line) = &remote.headers_helper {
            // The helper is told the entry's name.
            self.identity.add("headersHelper").add(line).add(&self.facts.name);
        }
        let reach =
            if entry.oauth.all_workspaces { Reach::AllWorkspaces } else { Reach::Workspace };
        Ok((Target::Remote(remote), reach))
    }

    /// Expands a string, and makes it part of the launch's identity.
    fn setting(&mut self, key: &str, text: &str) -> Result<String> {
        let entry = &self.facts.definition.entry;
        let is_from_command = |reference: &Reference<'_>| matches!(reference, Reference::Secret(name) if entry.secret_commands.contains_key(*name));
        if entry.template(text).references().iter().any(is_from_command)
            && !KEYS_FOR_COMMAND_SECRETS.iter().any(|allowed| key.starts_with(allowed))
        {
            let error = self.error(key, format!("`{key}` cannot come from `secret_commands`"));
            return Err(error.hint("write the value there, or take it from a variable"));
        }
        let value = self.text(key, text)?.trim().to_owned();
        self.identity.add(key).add(&value);
        Ok(value)
    }

    fn url(&mut self, role: UrlRole, text: &str) -> Result<Url> {
        let text = self.setting(role.key(), text)?;
        role.parse(&text, &self.facts.definition.spots)
    }

    /// A URL as it is written. Parsing may add a slash, and issuers compare such URLs as text.
    fn exact_url(&mut self, role: UrlRole, text: Option<&String>) -> Result<Option<String>> {
        let Some(text) = text else { return Ok(None) };
        let text = self.setting(role.key(), text)?;
        role.parse(&text, &self.facts.definition.spots).map(|_| Some(text))
    }

    /// For one name, `bearer_token_env_var` wins over `env_http_headers`, and that over `headers`.
    fn headers(&mut self, entry: &RemoteEntry) -> Result<Vec<(String, Secret)>> {
        let mut found = Vec::new();
        for (name, value) in &entry.headers {
            let key = format!("headers.{name}");
            found.push((name.as_str(), self.text(&key, value)?, key));
        }
        for (name, variable) in &entry.env_http_headers {
            let key = format!("env_http_headers.{name}");
            found.push((name, self.named(&key, variable)?, key));
        }
        if let Some(variable) = &entry.bearer_token_env_var {
            let key = "bearer_token_env_var".to_owned();
            found.push((
                "Authorization",
                format!("Bearer {}", self.named(&key, variable)?.trim()),
                key,
            ));
        }
        let mut headers = BTreeMap::new();
        for (name, value, key) in &found {
            RemoteEntry::check_header(key, value, self.facts.definition.spots.get(key))?;
            headers.insert(name.to_ascii_lowercase(), (*name, value.trim()));
        }
        for (name, (_, value)) in &headers {
            self.identity.add("header").add(name).add(value);
        }
        Ok(headers.into_values().map(|(name, value)| (name.to_owned(), value.into())).collect())
    }

    /// The value of a variable that `key` names.
    fn named(&mut self, key: &str, variable: &str) -> Result<String> {
        let state = match self.variable(variable) {
            Some(value) if !value.trim().is_empty() => return Ok(value),
            Some(_) => "empty",
            None => "not set",
        };
        Err(self
            .error(key, format!("variable {variable} is {state}"))
            .hint(format!("export {variable}")))
    }

    fn oauth(&mut self, entry: &OAuthEntry) -> Result<OAuthSettings> {
        let mut scopes = Vec::new();
        for written in &entry.scopes {
            scopes.extend(
                self.setting("oauth.scopes", written)?.split_whitespace().map(str::to_owned),
            );
        }
        let mut url = |role, text: &Option<String>| {
            text.as_ref().map(|text| self.url(role, text)).transpose()
        };
        let client_metadata_url = url(UrlRole::ClientMetadata, &entry.client_metadata_url)?;
        let callback_url = url(UrlRole::Callback, &entry.callback_url)?;
        let metadata_url = url(UrlRole::IssuerMetadata, &entry.metadata_url)?;
        let registered_redirect =
            self.exact_url(UrlRole::RegisteredRedirect, entry.registered_redirect.as_ref())?;
        let issuer = self.exact_url(UrlRole::Issuer, entry.issuer.as_ref())?;
        let resource = entry.resource.as_ref();
        let resource =
            resource.map(|it| self.exact_url(UrlRole::Resource, it.url())).transpose()?;
        let (mut authorize_params, mut headers) = (Vec::new(), Vec::new());
        for (name, value) in &entry.authorize_params {
            let value = self.setting(&format!("oauth.authorize_params.{name}"), value)?;
            authorize_params.push((name.clone(), value));
        }
        for (name, value) in &entry.headers {
            let key = format!("oauth.headers.{name}");
            let value = self.setting(&key, value)?;
            RemoteEntry::check_header(&key, &value, self.facts.definition.spots.get(&key))?;
            headers.push((name.clone(), value.into()));
        }
        self.identity.count(resource.is_some().into());
        let grant = entry.grant.unwrap_or_default();
        self.identity.count(entry.callback_port.unwrap_or(0).into()).count(grant as usize);
        // `${ID:-}` is how an entry makes one of these optional.
        let mut text = |key, text: &Option<String>| -> Result<Option<String>> {
            let value = text.as_ref().map(|text| self.setting(key, text)).transpose()?;
            Ok(value.filter(|value| !value.is_empty()))
        };
        Ok(OAuthSettings {
            client_id: text("oauth.client_id", &entry.client_id)?,
            client_secret: text("oauth.client_secret", &entry.client_secret)?.map(Secret::from),
            scopes,
            client_metadata_url,
            redirect_uri: registered_redirect.or(callback_url.map(String::from)),
            account: text("oauth.account", &entry.account)?,
            issuer,
            metadata_url,
            resource,
            authorize_params,
            headers,
            callback_port: entry.callback_port,
            grant,
            private_key: text("oauth.private_key", &entry.private_key)?.map(Secret::from),
            signing_algorithm: text("oauth.signing_algorithm", &entry.signing_algorithm)?,
        })
    }
}

#[derive(Clone)]
pub struct Remote {
    pub kind: TransportKind,
    /// May hold a secret.
    pub url: Url,
    /// The URL as it is written in the settings, for messages.
    pub shown_url: String,
    /// Valid header names, each once, and valid values.
    pub headers: Vec<(String, Secret)>,
    /// A shell command that prints more headers.
    pub headers_helper: Option<String>,
    pub oauth: OAuthSettings,
    pub network: net::NetworkSettings,
}

/// An entry's `oauth`, expanded and validated.
#[derive(Clone, Default)]
pub struct OAuthSettings {
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
    pub scopes: Vec<String>,
    pub client_metadata_url: Option<Url>,
    /// `callback_url` or `registered_redirect`. It is a valid URL.
    pub redirect_uri: Option<String>,
    pub callback_port: Option<u16>,
    pub grant: Grant,
    /// PEM.
    pub private_key: Option<Secret>,
    pub signing_algorithm: Option<String>,
    pub account: Option<String>,
    pub issuer: Option<String>,
    pub metadata_url: Option<Url>,
    /// Unset to send what the server publishes, and `Some(None)` to send no `resource`.
    pub resource: Option<Option<String>>,
    pub authorize_params: Vec<(String, String)>,
    /// For the OAuth requests that go to the server's own origin.
    pub headers: Vec<(String, Secret)>,
}

impl OAuthSettings {
    /// Whether tokens are obtained without a person.
    pub fn is_headless(&self) -> bool {
        self.grant == Grant::ClientCredentials
    }

    /// Whether the entry has a secret or a key that proves who the client is.
    pub fn is_confidential(&self) -> bool {
        self.client_secret.is_some() || self.private_key.is_some()
    }

    /// Whether the two would send a person to the same authorization page.
    pub fn asks_the_same(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|it| {
            let client = (&it.client_metadata_url, &it.redirect_uri, it.callback_port);
            (client, &it.scopes, &it.issuer, &it.metadata_url, &it.resource, &it.authorize_params)
        });
        ours == theirs
    }
}
