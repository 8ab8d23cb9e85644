//! Finds a provider's address and key. Both come from the settings and the caller's environment,
//! and never from the daemon's own.

use url::Url;

use crate::env::Env;
use crate::error::{Error, Kind, Result};
use crate::secret::Secret;
use crate::settings::{Provider, ProviderKey, ProviderKind, Settings};
use crate::store::vault::Secrets;

/// A provider that works without settings.
struct Builtin {
    name: &'static str,
    kind: ProviderKind,
    url: &'static str,
    /// The variable that gives it another address, as in the provider's own SDK.
    url_variable: Option<&'static str>,
    keys: &'static [&'static str],
}

const fn compatible(name: &'static str, url: &'static str, keys: &'static [&str]) -> Builtin {
    Builtin { name, kind: ProviderKind::OpenAiCompatible, url, url_variable: None, keys }
}

const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "anthropic",
        kind: ProviderKind::Anthropic,
        url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        keys: &["ANTHROPIC_API_KEY"],
    },
    Builtin {
        name: "openai",
        kind: ProviderKind::OpenAi,
        url: "https://api.openai.com/v1",
        url_variable: Some("OPENAI_BASE_URL"),
        keys: &["OPENAI_API_KEY"],
    },
    Builtin {
        name: "google",
        kind: ProviderKind::Google,
        url: "https://generativelanguage.googleapis.com",
        url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
        keys: &["GEMINI_API_KEY", "GOOGLE_API_KEY"],
    },
    Builtin { url_variable: Some(OLLAMA_HOST), ..compatible("ollama", "127.0.0.1", &[]) },
    compatible("openrouter", "https://openrouter.ai/api/v1", &["OPENROUTER_API_KEY"]),
    compatible("deepseek", "https://api.deepseek.com/v1", &["DEEPSEEK_API_KEY"]),
    compatible("groq", "https://api.groq.com/openai/v1", &["GROQ_API_KEY"]),
    compatible("xai", "https://api.x.ai/v1", &["XAI_API_KEY"]),
];

const OLLAMA_HOST: &str = "OLLAMA_HOST";

/// Where and how to reach a provider.
pub struct Access {
    pub name: String,
    pub kind: ProviderKind,
    /// Its path ends in a slash.
    pub url: Url,
    pub key: Option<Secret>,
    /// Where the key is from, for the error when it is refused.
    pub key_source: Option<String>,
    pub max_context_tokens: Option<usize>,
}

/// The two parts of `provider/model`.
pub fn split_model_name<'a>(name: &'a str, settings: &Settings) -> Result<(&'a str, &'a str)> {
    name.split_once('/').filter(|(_, model)| !model.is_empty()).ok_or_else(|| {
        let word = name.trim_end_matches('/');
        let hint = match names(settings).any(|(known, _)| known == word) {
            true => format!("add the model, as in `{word}/MODEL`"),
            false => format!("write it as PROVIDER/MODEL, such as `ollama/{word}`"),
        };
        Kind::InvalidArgument
            .error(format!("`{name}` does not name a provider and a model"))
            .hint(hint)
    })
}

/// Every provider's name and kind, the configured ones first. An invalid entry has no kind.
pub fn names(settings: &Settings) -> impl Iterator<Item = (&str, Option<ProviderKind>)> {
    let configured = settings.providers.iter();
    let configured = configured.map(|(name, entry)| (&**name, entry.as_ref().ok().map(|p| p.kind)));
    let builtin = BUILTINS.iter().filter(|builtin| !settings.providers.contains_key(builtin.name));
    configured.chain(builtin.map(|builtin| (builtin.name, Some(builtin.kind))))
}

/// Keys get pasted with white space around them, and an empty variable is as good as none.
fn variable<'a>(env: &'a Env, name: &str) -> Option<&'a str> {
    env.get(name).map(str::trim).filter(|value| !value.is_empty())
}

impl Access {
    pub async fn find(
        name: &str,
        settings: &Settings,
        env: &Env,
        secrets: &Secrets,
    ) -> Result<Self> {
        if let Some(entry) = settings.providers.get(name) {
            let provider = entry.as_ref().map_err(Error::clone)?;
            let access = Self::configured(provider, env, secrets).await;
            return access.map_err(|error| error.at(provider.source.clone()));
        }
        let Some(builtin) = BUILTINS.iter().find(|builtin| builtin.name == name) else {
            let known = Vec::from_iter(names(settings).map(|(name, _)| name));
            return Err(Kind::NotFound
                .error(format!("there is no provider `{name}`"))
                .hint(format!("use one of {}, or add it to `providers`", known.join(", ")))
                .suggest(name, known));
        };
        let moved = builtin.url_variable.and_then(|name| variable(env, name));
        let url = moved.unwrap_or(builtin.url);
        let url = match builtin.url_variable {
            Some(OLLAMA_HOST) => ollama_url(url),
            _ => base_url(url, builtin.kind),
        };
        let url = url.ok_or_else(|| {
            let name = builtin.url_variable.unwrap_or_default();
            Kind::InvalidSettings.error(format!("variable {name} is not an HTTP or HTTPS URL"))
        })?;
        Self::keyless(name, builtin.kind, url).keyed_from(env, builtin.keys)
    }

    fn keyless(name: &str, kind: ProviderKind, url: Url) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            url,
            key: None,
            key_source: None,
            max_context_tokens: None,
        }
    }

    async fn configured(provider: &Provider, env: &Env, secrets: &Secrets) -> Result<Self> {
        let (name, kind) = (&provider.name, provider.kind);
        // A key such as `OPENAI_API_KEY` is sent by default only to its own provider's address.
        let (url, usual_keys) = match &provider.base_url {
            Some(url) => (&**url, &[][..]),
            None => {
                let maker = BUILTINS.iter().find(|builtin| builtin.kind == kind);
                maker.map_or(("", &[][..]), |maker| (maker.url, maker.keys))
            }
        };
        let url = base_url(url, kind).ok_or_else(|| {
            Kind::InvalidSettings.error(format!("provider `{name}` has no valid `base_url`"))
        })?;
        let max_context_tokens = provider.max_context_tokens;
        let access = Self { max_context_tokens, ..Self::keyless(name, kind, url) };
        match &provider.key {
            None => access.keyed_from(env, usual_keys),
            Some(ProviderKey::Variable(variable)) => access.keyed_from(env, &[variable]),
            Some(ProviderKey::Secret(secret)) => {
                let key = secrets.get(secret).await?.ok_or_else(|| {
                    Kind::InvalidSettings
                        .error(format!("provider `{name}` has no key: secret {secret} is not set"))
                        .hint(format!("run `clarvis secret set {secret}`"))
                })?;
                Ok(Self { key: Some(key), key_source: Some(format!("secret {secret}")), ..access })
            }
        }
    }

    /// Takes the first of `variables` that is set. With none to look at, it needs no key.
    fn keyed_from(self, env: &Env, variables: &[&str]) -> Result<Self> {
        let Some(usual) = variables.first() else { return Ok(self) };
        match variables.iter().find_map(|name| Some((name, variable(env, name)?))) {
            Some((name, key)) => {
                let key_source = Some(format!("variable {name}"));
                Ok(Self { key: Some(key.into()), key_source, ..self })
            }
            None => Err(Kind::InvalidSettings
                .error(format!("provider `{}` has no key: variable {usual} is not set", self.name))
                .hint(format!("export {usual}"))),
        }
    }
}

/// Anthropic's and Google's own clients take a URL without the API version, and others take it
/// with one. Both work here, and so does a pasted URL of the chat endpoint itself.
fn base_url(text: &str, kind: ProviderKind) -> Option<Url> {
    let mut url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/');
    let (endpoint, version) = match kind {
        ProviderKind::OpenAiCompatible => ("/chat/completions", ""),
        ProviderKind::OpenAi => ("/responses", ""),
        ProviderKind::Anthropic => ("/messages", "/v1"),
        ProviderKind::Google => ("/models", "/v1beta"),
    };
    let path = path.strip_suffix(endpoint).unwrap_or(path);
    let versioned = path.rsplit('/').next().is_some_and(|last| last.starts_with("v1"));
    url.set_path(&format!("{path}{}/", if versioned { "" } else { version }));
    Some(url)
}

/// `OLLAMA_HOST` may leave out the scheme and the port.
fn ollama_url(host: &str) -> Option<Url> {
    let host = host.trim_end_matches('/').trim_end_matches("/v1");
    let has_port = host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    let url = match (host.contains("://"), has_port) {
        (true, _) => format!("{host}/v1"),
        (false, true) => format!("http://{host}/v1"),
        (false, false) => format!("http://{host}:11434/v1"),
    };
    base_url(&url, ProviderKind::OpenAiCompatible)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::PROVIDER_KEYS;

    #[test]
    fn urls_work_as_people_write_them() {
        for (written, kind, meant) in [
            ("http://h", ProviderKind::Anthropic, "http://h/v1/"),
            ("http://h/a/v1/", ProviderKind::Anthropic, "http://h/a/v1/"),
            ("http://h/v1beta", ProviderKind::Google, "http://h/v1beta/"),
            ("http://h/v4?a=1", ProviderKind::OpenAiCompatible, "http://h/v4/?a=1"),
            ("http://h/v1/chat/completions", ProviderKind::OpenAiCompatible, "http://h/v1/"),
        ] {
            assert_eq!(base_url(written, kind).unwrap().as_str(), meant);
        }
        for (written, meant) in [
            ("127.0.0.1", "http://127.0.0.1:11434/v1/"),
            ("[::1]", "http://[::1]:11434/v1/"),
            ("box:1234", "http://box:1234/v1/"),
            ("https://box/", "https://box/v1/"),
        ] {
            assert_eq!(ollama_url(written).unwrap().as_str(), meant);
        }
    }

    #[test]
    fn hooks_are_denied_every_built_in_key() {
        let mut keys = BUILTINS.iter().flat_map(|builtin| builtin.keys);
        assert!(keys.all(|key| PROVIDER_KEYS.contains(key)));
    }
}
