//! What a workspace's sessions may act on.

use std::sync::Arc;

use indexmap::IndexMap;

use super::ApprovedEntry;
use crate::error::{Error, Kind, Location, Result};
use crate::settings::{
    ActivityLimits, Agent, Caller, Hook, Options, Permissions, Plugin, Profile, Provider, Scope,
    TransportKind, Workspace,
};
use crate::store::vault;
use crate::trust::TrustState;
use crate::trust::snapshot::Snapshot;

/// The settings of one workspace, after precedence and trust.
#[derive(Clone)]
pub struct Settings {
    /// The winning entry of each name, sorted.
    pub servers: IndexMap<String, Arc<DeclaredServer>>,
    /// The state of the workspace's own files or, if it has none, of the workspace around it.
    pub trust: TrustState,
    /// The state of the workspace and those around it, taken together, as its review shows it.
    pub overall_trust: TrustState,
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
    /// The names that a project's unapproved files give to profiles, each with its refusal.
    pub(super) withheld_profiles: IndexMap<String, Error>,
    pub activity: ActivityLimits,
    /// `search.embedding_model`, as `provider/model`.
    pub embedding_model: Option<String>,
    pub credential_store: vault::Mode,
    /// The files as they were read, before precedence and trust.
    pub snapshot: Arc<Snapshot>,
}

impl Settings {
    pub fn profile(&self, name: &str) -> Result<&Profile> {
        self.withheld_profiles.get(name).cloned().map_or(Ok(()), Err)?;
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
#[derive(Clone)]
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
    /// The outer workspace that declares it, when the session is in a subfolder of that.
    pub outer_workspace: Option<Workspace>,
}

impl DeclaredServer {
    /// The caller to launch it for. A repository's server has the same directory, process and login
    /// in a subfolder as at the repository's root.
    pub fn caller_for(&self, caller: Arc<Caller>) -> Arc<Caller> {
        match self.outer_workspace.clone() {
            Some(workspace) => Arc::new(Caller { workspace, ..(*caller).clone() }),
            None => caller,
        }
    }
}

/// Whether a server may be launched. Each error is what a call to it gets.
#[derive(Clone, PartialEq)]
pub enum LaunchStatus {
    Approved(ApprovedEntry),
    Disabled(Error),
    Untrusted(Error),
    Invalid(Error),
}
