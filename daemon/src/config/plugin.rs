//! Plugins: `plugins/<name>/`.

use std::path::{Path, PathBuf};

use super::Scope;
use crate::error::{Error, Result};

/// What an installed plugin holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plugin {
    /// The name of its folder.
    pub name: String,
    /// `User` or `Project`.
    pub scope: Scope,
    pub path: PathBuf,
    /// Named in an `enabledPlugins` that counts, and allowed by trust.
    pub enabled: bool,
    pub version: Option<String>,
    pub description: String,
    /// Full names, `<plugin>:<server>`.
    pub servers: Vec<String>,
    /// Full names, `<plugin>:<agent>`.
    pub agents: Vec<String>,
    /// Contributions that Clarvis does not run, such as `hooks` and `skills`.
    pub unsupported: Vec<String>,
    pub problem: Option<Error>,
}

impl Plugin {
    /// Checks a folder that is about to be installed. The result bears the name in its manifest, or
    /// else `fallback_name`, and that name is safe to use as a folder's. Blocks.
    pub fn inspect(_folder: &Path, _fallback_name: &str) -> Result<Plugin> {
        todo!()
    }
}
