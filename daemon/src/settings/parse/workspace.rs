//! Finding the workspace that a frontend runs in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use super::{Format, Scope, read_text};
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

/// Git's files that link a worktree to its repository hold one path each.
const MAX_GIT_LINK: u64 = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Workspace {
    /// Canonical.
    pub root: PathBuf,
    pub found: Found,
    /// Leaves out local and project servers, so that none hides one of the user's. The bridge sets
    /// this for an adopted entry, which must keep the server that it replaced.
    pub user_servers_first: bool,
    /// For a subfolder with project files of its own: the next workspace above it in the same
    /// repository, whose settings it adds to.
    pub outer: Option<Arc<Workspace>>,
    repository: Option<Arc<Repository>>,
}

/// Where a workspace is in its git repository.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Repository {
    /// The main worktree, or the directory of a bare repository.
    main: PathBuf,
    /// The folder in `main` that corresponds to the workspace's root.
    main_root: PathBuf,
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
    /// A workspace that is part of no repository.
    pub fn at(root: PathBuf, found: Found) -> Self {
        Self { root, found, user_servers_first: false, outer: None, repository: None }
    }

    /// A relative `named` starts at `cwd`. Blocks.
    pub fn find(home: &Home, cwd: &Path, named: Option<&Path>) -> Result<Workspace> {
        let start = match named {
            Some(named) => directory(&cwd.join(named), "workspace")?,
            None => directory(cwd, "working directory")?,
        };
        let checkout = start.ancestors().find(|directory| directory.join(".git").exists());
        let is_marked = |directory: &&Path| {
            Some(*directory) == checkout
                || project_files(home, directory).any(|(file, _)| file.exists())
        };
        let (root, found) = match named {
            Some(_) => (&*start, Found::Named),
            None => match start.ancestors().find(is_marked) {
                Some(root) => (root, Found::Marker),
                None => (&*start, Found::Fallback),
            },
        };
        // A home directory that is kept in git does not make one project of everything in it.
        let Some(checkout) = checkout.filter(|checkout| *checkout != home.user_home()) else {
            return Ok(Self::at(root.to_owned(), found));
        };
        let main = main_worktree(checkout).unwrap_or_else(|| checkout.to_owned());
        let in_repository = |root: &Path, found, outer: Option<Self>| {
            let folder = root.strip_prefix(checkout).unwrap_or(root);
            let main_root = main.join(folder).components().collect();
            let repository = Some(Arc::new(Repository { main: main.clone(), main_root }));
            Self { outer: outer.map(Arc::new), repository, ..Self::at(root.to_owned(), found) }
        };
        let above = root.ancestors().skip(1).take_while(|above| above.starts_with(checkout));
        let above: Vec<&Path> = above.filter(|above| named.is_none() && is_marked(above)).collect();
        let outer = (above.into_iter().rev())
            .fold(None, |outer, root| Some(in_repository(root, Found::Marker, outer)));
        Ok(in_repository(root, found, outer))
    }

    /// The directory to offer as an MCP root. A server may take a root as permission to read all of it.
    pub fn as_root(&self, home: &Home) -> Option<&Path> {
        let too_wide = self.root.parent().is_none() || self.root == home.user_home();
        (self.found != Found::Fallback && !too_wide).then_some(&self.root)
    }

    /// The same workspace without `user_servers_first`.
    pub fn with_usual_precedence(self) -> Self {
        Self { user_servers_first: false, ..self }
    }

    /// This workspace, and then each one around it.
    pub fn and_outer(&self) -> impl Iterator<Item = &Workspace> {
        std::iter::successors(Some(self), |workspace| workspace.outer.as_deref())
    }

    /// The same folder in the repository's main worktree. Outside a linked worktree it is `root`.
    pub fn main_root(&self) -> &Path {
        self.repository.as_ref().map_or(&self.root, |repository| &repository.main_root)
    }

    /// A path that is the same for all of a repository's worktrees and subfolders.
    pub fn repository(&self) -> &Path {
        self.repository.as_ref().map_or(&self.root, |repository| &repository.main)
    }

    /// The name of the files that the Clarvis home keeps for this directory: readable, and unique.
    pub fn key(&self) -> String {
        key_of(&self.root)
    }

    /// Like [`Workspace::key`], for files that a repository's worktrees share.
    pub fn shared_key(&self) -> String {
        key_of(self.main_root())
    }

    /// The local settings that version 1 kept for a linked worktree alone. They still count there.
    pub fn worktree_settings_file(&self, home: &Home) -> Option<PathBuf> {
        let file = || home.root().join("local").join(self.key() + ".json");
        (self.root != self.main_root()).then(file)
    }

    /// Where `mcp lock` keeps the packages of `scope`.
    pub fn lockfile(&self, home: &Home, scope: Scope) -> Result<PathBuf> {
        let settings = self.settings_file(home, scope)?;
        Ok(match scope {
            Scope::Local => settings.with_extension("lock.json"),
            _ => settings.with_file_name("mcp-lock.json"),
        })
    }

    /// The file that Clarvis writes for `scope`.
    pub fn settings_file(&self, home: &Home, scope: Scope) -> Result<PathBuf> {
        let refuse = |message: String| {
            Err(Kind::InvalidArgument.error(message).hint("use `--scope local` or `--scope user`"))
        };
        match scope {
            Scope::User => Ok(home.root().join("settings.json")),
            Scope::Local => Ok(home.root().join("local").join(self.shared_key() + ".json")),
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

fn key_of(root: &Path) -> String {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "_-".contains(*c);
    let name: String = name.chars().filter(is_plain).take(40).collect();
    let digest = Sha256::digest(root.as_os_str().as_encoded_bytes());
    format!("{name}-{}", hex::encode(&digest[..16]))
}

/// The main worktree of the repository that `checkout` is a linked worktree of.
///
/// An unpacked archive can hold a `.git` file that names any repository. So the link counts only
/// when that repository's own `worktrees` folder points back at `checkout`.
fn main_worktree(checkout: &Path) -> Option<PathBuf> {
    let path_in = |file: &Path, prefix: &str| {
        let text = read_text(file, MAX_GIT_LINK).ok()??.text;
        canonicalize(file.parent()?.join(text.strip_prefix(prefix)?.trim())).ok()
    };
    let link = checkout.join(".git");
    let metadata = path_in(&link, "gitdir:")?;
    let git = metadata.parent().filter(|folder| folder.ends_with("worktrees"))?.parent()?;
    if path_in(&metadata.join("gitdir"), "")? != link || !git.join("HEAD").is_file() {
        return None;
    }
    Some(if git.ends_with(".git") { git.parent()? } else { git }.to_owned())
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
