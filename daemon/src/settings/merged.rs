//! What a workspace's sessions may act on.

use std::sync::Arc;

use indexmap::IndexMap;

use super::ApprovedEntry;
use crate::error::{Error, Kind, Location, Result};
use crate::settings::{
    ActivityLimits, Agent, Hook, Options, Permissions, Plugin, Profile, Provider, Scope,
    TransportKind,
};
use crate::store::vault;
use crate::trust::TrustState;

/// The settings of one workspace, after precedence and trust.
pub struct Settings {
    /// The winning entry of each name, sorted.
    pub servers: IndexMap<String, Arc<DeclaredServer>>,
    pub trust: TrustState,
    /// A Clarvis file does not parse. The rest is from its last good version, and new calls and
    /// runs fail with this, since the file may hold deny rules.
    pub broken: Option<Error>,
    pub warnings: Vec<Error>,
    pub permissions: Permissions,
    pub hooks: Vec<Hook>,
    pub agents: IndexMap<String, Result<Agent>>,
    /// Every installed plugin, enabled or not.
    pub plugins: Vec<Plugin>,
    /// An invalid entry stays under its name, so that no built-in provider stands in for it.
    pub providers: IndexMap<String, Result<Provider>>,
    /// The variables and secrets that providers name as their keys, valid or not.
    pub provider_keys: Vec<String>,
    pub default_model: Option<String>,
    pub profiles: IndexMap<String, Profile>,
    pub activity: ActivityLimits,
    /// `search.embedding_model`, as `provider/model`.
    pub embedding_model: Option<String>,
    pub credential_store: vault::Mode,
}

impl Settings {
    pub fn profile(&self, name: &str) -> Result<&Profile> {
        self.profiles.get(name).ok_or_else(|| {
            Kind::NotFound
                .error(format!("there is no profile `{name}`"))
                .hint("define it under `profiles` in your settings")
                .suggest(name, self.profiles.keys().map(String::as_str))
        })
    }

    pub fn unknown_server(&self, name: &str) -> Error {
        Kind::NotFound
            .error(format!("there is no server `{name}`"))
            .hint("`clarvis mcp list` shows the servers")
            .suggest(name, self.servers.keys().map(String::as_str))
    }
}

/// A server as it is configured.
pub struct DeclaredServer {
    pub name: String,
    pub scope: Scope,
    pub source: Option<Location>,
    pub transport: Option<TransportKind>,
    /// The command line or URL, unexpanded and with literal credentials masked.
    pub target: String,
    /// False for `sample` once anything else is configured.
    pub listed: bool,
    pub options: Options,
    pub status: LaunchStatus,
}

/// Whether a server may be launched. Each error is what a call to it gets.
#[derive(Clone, PartialEq)]
pub enum LaunchStatus {
    Approved(ApprovedEntry),
    Disabled(Error),
    Untrusted(Error),
    Invalid(Error),
}
