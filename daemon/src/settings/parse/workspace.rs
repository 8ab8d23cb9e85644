//! Finding the workspace that a frontend runs in.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::{Format, Scope};
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::platform::canonicalize;

/// A project's settings files, highest precedence first.
const PROJECT_FILES: [(&str, Format); 4] = [
    (".clarvis/settings.json", Format::Clarvis),
    (".mcp.json", Format::Claude),
    (".cursor/mcp.json", Format::Cursor),
    (".vscode/mcp.json", Format::VsCode),
];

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

impl Workspace {
    /// A relative `named` starts at `cwd`.
    pub fn find(home: &Home, cwd: &Path, named: Option<&Path>) -> Result<Workspace> {
        if let Some(named) = named {
            let root = directory(&cwd.join(named), "workspace")?;
            return Ok(Self { root, found: Found::Named });
        }
        let cwd = directory(cwd, "working directory")?;
        let marked = cwd.ancestors().find(|directory| {
            directory.join(".git").exists()
                || project_files(home, directory).any(|(file, _)| file.exists())
        });
        Ok(match marked {
            Some(root) => Self { root: root.to_owned(), found: Found::Marker },
            None => Self { root: cwd, found: Found::Fallback },
        })
    }

    /// The directory to offer as an MCP root. A server may take a root as leave to read all of it.
    pub fn as_root(&self, home: &Home) -> Option<&Path> {
        let too_wide = self.root.parent().is_none() || self.root == home.user_home();
        (self.found != Found::Fallback && !too_wide).then_some(&self.root)
    }

    /// The name of the files that the Clarvis home keeps for this workspace: readable, and unique.
    pub fn key(&self) -> String {
        let name = self.root.file_name().unwrap_or_default().to_string_lossy();
        let is_plain = |c: &char| c.is_ascii_alphanumeric() || "_-".contains(*c);
        let name: String = name.chars().filter(is_plain).take(40).collect();
        let digest = Sha256::digest(self.root.as_os_str().as_encoded_bytes());
        format!("{name}-{}", hex::encode(&digest[..16]))
    }

    /// The file that Clarvis writes for `scope`.
    pub fn settings_file(&self, home: &Home, scope: Scope) -> Result<PathBuf> {
        let refuse = |message: String| {
            Err(Kind::InvalidArgument.error(message).hint("use `--scope local` or `--scope user`"))
        };
        match scope {
            Scope::User => Ok(home.root().join("settings.json")),
            Scope::Local => Ok(home.root().join("local").join(self.key() + ".json")),
            Scope::Project => match project_files(home, &self.root).next() {
                Some((file, Format::Clarvis)) => Ok(file),
                _ => refuse(format!(
                    "{} holds your own settings, so it has no project scope",
                    self.root.display()
                )),
            },
            _ => refuse(format!("settings of {scope} scope cannot be edited")),
        }
    }
}

/// What `directory` would have as a project. In the user's home, and in the Clarvis home, files of
/// these names are personal ones.
pub(super) fn project_files(
    home: &Home,
    directory: &Path,
) -> impl Iterator<Item = (PathBuf, Format)> {
    let files = PROJECT_FILES.iter().filter(move |_| directory != home.user_home());
    let files = files
        .map(|(name, format)| (directory.join(name).components().collect::<PathBuf>(), *format));
    files.filter(|(file, _)| file.parent() != Some(home.root()))
}

fn directory(path: &Path, role: &str) -> Result<PathBuf> {
    let refuse = |reason: &dyn std::fmt::Display| {
        Kind::InvalidArgument.error(format!("cannot use the {role} `{}`: {reason}", path.display()))
    };
    if !path.is_absolute() {
        return Err(refuse(&"it is not an absolute path"));
    }
    match canonicalize(path) {
        Ok(path) if path.is_dir() => Ok(path),
        Ok(_) => Err(refuse(&"it is not a directory")),
        Err(error) => Err(refuse(&error)),
    }
}
