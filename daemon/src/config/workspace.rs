//! Finding the workspace that a frontend runs in.

use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::error::{Kind, Result};
use crate::home::Home;

/// A directory that holds one of these is a workspace root.
const MARKERS: [&str; 5] =
    [".git", ".clarvis/settings.json", ".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workspace {
    /// Canonical.
    pub root: PathBuf,
    pub found: Found,
}

/// How a workspace's root was chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Found {
    /// The frontend named it.
    Named,
    /// It holds `.git` or a project file.
    Marker,
    /// It is merely the working directory.
    Fallback,
}

/// On whose behalf a server is launched.
#[derive(Clone)]
pub struct Caller {
    pub workspace: Workspace,
    pub owner: String,
    pub env: Env,
}

impl Workspace {
    /// A relative `named` starts at `cwd`.
    pub fn find(home: &Home, cwd: &Path, named: Option<&Path>) -> Result<Workspace> {
        if let Some(named) = named {
            let root = directory(&cwd.join(named), "workspace")?;
            return Ok(Self { root, found: Found::Named });
        }
        let cwd = directory(cwd, "working directory")?;
        // `~/.clarvis/settings.json` and `~/.cursor/mcp.json` are personal files, and dotfiles kept
        // in git do not make every folder in the home directory one project.
        let marked = cwd.ancestors().find(|directory| {
            MARKERS.iter().any(|marker| directory.join(marker).exists())
                && !is_personal(home, directory)
        });
        Ok(match marked {
            Some(root) => Self { root: root.to_owned(), found: Found::Marker },
            None => Self { root: cwd, found: Found::Fallback },
        })
    }

    /// The directory to offer as an MCP root. A server may take a root as leave to read all of it.
    pub fn as_root(&self, home: &Home) -> Option<&Path> {
        let too_wide = self.root.parent().is_none() || is_personal(home, &self.root);
        (self.found != Found::Fallback && !too_wide).then_some(&self.root)
    }
}

/// Whether the canonical `directory` is the user's home, whose files belong to no project.
pub(super) fn is_personal(home: &Home, directory: &Path) -> bool {
    directory == home.user_home() || canonical(home.user_home()).is_ok_and(|home| home == directory)
}

/// Resolves symlinks. On Windows the result has no `\\?\` prefix, which many programs refuse.
pub(super) fn canonical(path: &Path) -> std::io::Result<PathBuf> {
    dunce::canonicalize(path)
}

fn directory(path: &Path, role: &str) -> Result<PathBuf> {
    let refuse = |reason: &dyn std::fmt::Display| {
        Kind::InvalidArgument.error(format!("cannot use the {role} `{}`: {reason}", path.display()))
    };
    if !path.is_absolute() {
        return Err(refuse(&"it is not an absolute path"));
    }
    match canonical(path) {
        Ok(path) if path.is_dir() => Ok(path),
        Ok(_) => Err(refuse(&"it is not a directory")),
        Err(error) => Err(refuse(&error)),
    }
}
