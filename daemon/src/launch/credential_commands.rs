//! Commands that print an entry's credentials: `secret_commands` and `headersHelper`.
//!
//! They run when a server is started or connected to, and not when its entry is expanded: listing
//! servers must not ask a password manager for anything. Until then, `${secret:NAME}` expands to a
//! placeholder.

use std::path::PathBuf;

use super::environment::is_terminal_noise;
use crate::digest::Hasher;
use crate::settings::{Caller, EntryFacts, PLUGIN_ROOT_VARIABLES, Scope, Transport, credentials};

/// An entry's `secret_commands`, and the directory and environment in which its commands run.
#[derive(Clone, Default)]
pub struct CredentialCommands {
    /// Each secret's name, with the shell command that prints it.
    pub secrets: Vec<(String, String)>,
    pub directory: PathBuf,
    pub env: Vec<(String, String)>,
}

impl CredentialCommands {
    /// Adds to `identity` all that decides what the commands print, so that callers with different
    /// environments never share a process or a connection.
    pub fn new(facts: &EntryFacts, caller: &Caller, identity: &mut Hasher) -> Self {
        let (entry, folders) = (&facts.definition.entry, &facts.definition.folders);
        let has_helper = match &entry.transport {
            Transport::Remote(remote) => remote.headers_helper.is_some(),
            Transport::Stdio(_) => false,
        };
        if entry.secret_commands.is_empty() && !has_helper {
            return Self::default();
        }
        // A workspace that did not declare the entry must not choose what a relative path runs.
        let is_of_workspace = facts.is_from_project || facts.scope == Scope::Local;
        let home_or_workspace =
            if is_of_workspace { &folders.workspace } else { &folders.user_home };
        let directory = folders.plugin.as_ref().unwrap_or(home_or_workspace).clone();

        // A project's remote entry may not be sent the user's own credentials by any other key either.
        let is_restricted = facts.is_from_project && entry.stdio().is_none();
        let inherited = caller
            .env
            .iter()
            .filter(|(name, _)| !(is_restricted && credentials::is_protected(name)));
        let mut env: Vec<(String, String)> =
            inherited.map(|(name, value)| (name.into(), value.into())).collect();
        env.sort();
        if let Some(plugin) = &folders.plugin {
            let plugin = plugin.to_string_lossy();
            env.extend(PLUGIN_ROOT_VARIABLES.map(|name| (name.into(), plugin.to_string())));
        }
        let secrets = Vec::from_iter(entry.secret_commands.clone());
        identity.path(&directory).count(secrets.len());
        let decisive = env.iter().filter(|(name, _)| !is_terminal_noise(name));
        for (name, value) in secrets.iter().chain(decisive) {
            identity.add(name).add(value);
        }
        Self { secrets, directory, env }
    }

    /// What `${secret:NAME}` expands to, if a command prints that secret. It has only letters and
    /// digits, so it is valid in a URL, a header and an argument.
    pub fn placeholder(&self, name: &str) -> Option<String> {
        self.secrets.iter().any(|(known, _)| known == name).then(|| Self::placeholder_of(name))
    }

    pub fn placeholder_of(name: &str) -> String {
        format!("clarvissecret{}", hex::encode(&Hasher::default().add(name).finish()[..12]))
    }
}
