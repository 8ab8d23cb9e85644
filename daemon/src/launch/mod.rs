//! Turns an approved entry into a command or an endpoint, for one caller.

mod credential_commands;
mod environment;
mod expand;
mod guard;
pub mod lockfile;
mod package;
mod program;
mod remote;
mod stdio;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::credential_commands::CredentialCommands;
pub use self::environment::is_registry_credential;
pub use self::guard::is_code_or_config;
use self::lockfile::LockedPackage;
pub use self::package::{PackageRequest, Runner, is_package_runner};
pub use self::program::program_name;
pub use self::remote::*;
use crate::error::Error;
use crate::platform::Limits;
use crate::secret::Redactor;

/// Everything needed to start or reach a server. It holds secrets, so it has no printable form.
#[derive(Clone)]
pub struct Launch {
    pub server: String,
    pub owner: String,
    /// `None` when one process or login serves all workspaces.
    pub workspace: Option<PathBuf>,
    /// Equal exactly when two launches are interchangeable. It is not salted: never store it.
    pub identity: [u8; 32],
    /// Equal when two launches should list the same tools. It is not salted either.
    pub catalog_identity: [u8; 32],
    /// Knows every value that came from a variable, a secret or an `envFile`, and literal
    /// credentials.
    pub redactor: Arc<Redactor>,
    pub commands: CredentialCommands,
    pub limits: Limits,
    pub target: Target,
    /// Keeps other modules from making a launch without an approved entry.
    _approved: (),
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a launch is shared, not moved about")]
pub enum Target {
    Stdio(Stdio),
    Remote(Remote),
}

#[derive(Clone)]
pub struct Stdio {
    /// The command as the entry has it.
    pub command: Command,
    /// What an `npx` or `uvx` command asks for, if Clarvis may install and start that itself.
    pub package: Option<PackageRequest>,
    /// What the lockfile has under the server's name.
    pub lock: Option<Arc<LockedPackage>>,
    /// False until the workspace is approved: none of its files may decide what runs.
    pub may_use_workspace: bool,
    /// Why `command` must not run, when only a direct start of `package` is safe.
    pub refusal: Option<Error>,
    /// Helpers that leave the server's session may outlive it.
    pub keep_detached: bool,
}

#[derive(Clone)]
pub struct Command {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    /// The child's whole environment.
    pub env: Vec<(String, String)>,
}

impl Command {
    /// Names ignore case on Windows, as they do for the OS.
    pub fn variable(&self, name: &str) -> Option<&str> {
        let found = self.env.iter().find(|(known, _)| is_same_variable(known, name));
        found.map(|(_, value)| value.as_str())
    }

    pub fn set_variable(&mut self, name: &str, value: impl Into<String>) {
        self.env.retain(|(known, _)| !is_same_variable(known, name));
        self.env.push((name.to_owned(), value.into()));
    }

    /// The directories in the child's `PATH`.
    pub fn search_path(&self) -> Vec<PathBuf> {
        let directories = std::env::split_paths(self.variable("PATH").unwrap_or_default());
        let named = directories.filter(|directory| !directory.as_os_str().is_empty());
        named.map(|directory| self.cwd.join(directory)).collect()
    }

    /// Puts `directories` at the front of the child's `PATH`.
    pub fn prepend_to_path(&mut self, directories: impl IntoIterator<Item = PathBuf>) {
        let rest = self.variable("PATH").into_iter().flat_map(std::env::split_paths);
        if let Ok(joined) = std::env::join_paths(directories.into_iter().chain(rest)) {
            self.set_variable("PATH", joined.to_string_lossy());
        }
    }
}

fn is_same_variable(a: &str, b: &str) -> bool {
    a == b || cfg!(windows) && a.eq_ignore_ascii_case(b)
}

impl Launch {
    pub fn stdio(&self) -> Option<&Stdio> {
        match &self.target {
            Target::Stdio(stdio) => Some(stdio),
            Target::Remote(_) => None,
        }
    }

    pub fn is_locked(&self) -> bool {
        self.stdio().is_some_and(|stdio| stdio.lock.is_some())
    }

    /// This launch as it would be if the lockfile held `lock`.
    pub fn with_lock(&self, lock: Arc<LockedPackage>) -> Self {
        let mut launch = self.clone();
        for identity in [&mut launch.identity, &mut launch.catalog_identity] {
            let mut hasher = crate::digest::Hasher::default();
            *identity = hasher.add(*identity).add(&lock.resolution.tree).finish();
        }
        if let Target::Stdio(stdio) = &mut launch.target {
            stdio.lock = Some(lock);
        }
        launch
    }
}
