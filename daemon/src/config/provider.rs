//! The `providers` list.

use crate::error::Location;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provider {
    pub name: String,
    pub kind: ProviderKind,
    /// A valid `http` or `https` URL. Always set for `OpenAiCompatible`.
    pub base_url: Option<String>,
    pub key: Option<ProviderKey>,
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
    /// `api_key_secret`: a stored secret.
    Secret(String),
}
