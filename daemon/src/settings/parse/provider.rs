//! The `providers` list.

use indexmap::IndexMap;
use url::Url;

use super::document::{Member, Node};
use super::entry::variable_name;
use super::fields::Keys;
use super::template::{Reference, Template};
use crate::error::{Error, Location, Result};

const KEYS: Keys = Keys {
    what: "a provider",
    known: &["name", "kind", "base_url", "api_key_env", "api_key", "max_context_tokens"],
    aliases: &[("type", "kind")],
    foreign: &[],
};

pub(super) const KINDS: [(&str, ProviderKind); 4] = [
    ("openai-compatible", ProviderKind::OpenAiCompatible),
    ("openai", ProviderKind::OpenAi),
    ("anthropic", ProviderKind::Anthropic),
    ("google", ProviderKind::Google),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: String,
    pub kind: ProviderKind,
    /// A valid `http` or `https` URL. Always set for `OpenAiCompatible`.
    pub base_url: Option<String>,
    pub key: Option<ProviderKey>,
    /// The largest context to ask an Ollama server for.
    pub max_context_tokens: Option<usize>,
    pub source: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProviderKind {
    OpenAiCompatible,
    OpenAi,
    Anthropic,
    Google,
}

/// Where a provider's key is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderKey {
    /// `api_key_env`: a variable of the caller.
    Variable(String),
    /// `"api_key": "${secret:NAME}"`: a stored secret.
    Secret(String),
}

impl Provider {
    /// An invalid provider stays under its name. One without a name can only be a warning.
    pub(super) fn parse_list(
        member: &Member,
        warnings: &mut Vec<Error>,
    ) -> IndexMap<String, Result<Provider>> {
        let mut providers = IndexMap::new();
        let items = member.items().map_err(|error| warnings.push(error)).unwrap_or_default();
        for item in items {
            let Some(name) = item.get("name").and_then(Node::as_str) else {
                warnings.push(item.at.error("a provider without a `name` is ignored"));
                continue;
            };
            let provider = match providers.contains_key(name) {
                true => Err(item.at.error("it is given twice").hint("keep one of the two")),
                false => Self::parse(name, item, warnings),
            };
            let provider =
                provider.map_err(|error| error.context(format!("provider `{name}` is invalid")));
            warnings.extend(provider.as_ref().err().cloned());
            providers.insert(name.to_owned(), provider);
        }
        providers
    }

    /// Every variable or secret that the list names as a key, even in an invalid entry. Hooks and
    /// servers are denied these.
    pub(super) fn key_names(member: &Member) -> Vec<String> {
        let members = member.items().unwrap_or_default().iter().flat_map(|item| item.members());
        let keys = members.filter(|member| member.name.to_lowercase().contains("key"));
        let name = |text: &str| match Template::parse(text)
            .ok()
            .and_then(|template| template.sole_reference())
        {
            Some(Reference::Secret(name) | Reference::Variable(name)) => name.to_owned(),
            _ => text.trim().trim_start_matches('$').to_owned(),
        };
        keys.filter_map(|member| member.node.as_str()).map(name).collect()
    }

    fn parse(name: &str, node: &Node, warnings: &mut Vec<Error>) -> Result<Provider> {
        let fields = KEYS.read(node, warnings)?;
        if name.is_empty() || name.contains('/') {
            return Err(fields.require("name", node)?.must_be("a word without `/`"));
        }
        let kind = fields.require("kind", node)?.choice(&KINDS)?;
        if kind == ProviderKind::OpenAiCompatible {
            fields.require("base_url", node)?;
        }
        let base_url = fields.read("base_url", |member| {
            let text = member.text()?.trim().to_owned();
            let is_web =
                Url::parse(&text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
            let rule = "a URL that starts with http:// or https://, with no `${...}` in it";
            (is_web && !text.contains("${")).then_some(text).ok_or_else(|| member.must_be(rule))
        })?;
        let mut keys = fields.iter().filter(|(key, _)| key.starts_with("api_key"));
        let key = keys.next();
        if let Some(((first, _), (_, second))) = key.zip(keys.next()) {
            return Err(second.repeats(first));
        }
        let key = key.map(|(key, member)| ProviderKey::parse(key, member)).transpose()?;
        let max_context_tokens =
            fields.read("max_context_tokens", |limit| limit.number(256..=100_000_000))?;
        let (name, source) = (name.to_owned(), node.at.location());
        Ok(Provider { name, kind, base_url, key, max_context_tokens, source })
    }
}

impl ProviderKey {
    fn parse(key: &str, member: &Member) -> Result<Self> {
        let text = member.text()?;
        match (key, Template::parse(&text).ok().and_then(|template| template.sole_reference())) {
            ("api_key_env", _) => variable_name(&member.node, key).map(Self::Variable),
            (_, Some(Reference::Secret(name))) => Ok(Self::Secret(name.to_owned())),
            (_, Some(Reference::Variable(name))) => Ok(Self::Variable(name.to_owned())),
            _ => Err(member
                .must_be("${secret:NAME} or ${NAME}, and never the key itself")
                .hint(r#"run `clarvis secret set NAME`, and write "api_key": "${secret:NAME}""#)),
        }
    }
}
