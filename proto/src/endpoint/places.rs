//! The paths in the Clarvis home that both ends need.

use std::path::{Path, PathBuf};
use std::{env, io};

use sha2::{Digest, Sha256};

use super::os;

/// One Clarvis home and its socket. Nothing here has to exist yet.
#[derive(Clone, Debug)]
pub struct Places {
    user_home: PathBuf,
    root: PathBuf,
    named_socket: Option<PathBuf>,
}

impl Places {
    /// Reads `HOME`, `CLARVIS_HOME` and `CLARVIS_SOCKET`, and nothing else: other variables differ
    /// between shells, and some hosts strip them.
    pub fn from_env() -> io::Result<Self> {
        let user_home = env::home_dir().filter(|home| home.is_absolute()).ok_or_else(|| {
            io::Error::other("cannot find your home directory: set HOME to an absolute path")
        })?;
        let variable = |name| {
            let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
            // A host's settings file is not a shell, so `~` arrives as it was typed.
            let path = path.strip_prefix("~").map_or(path.clone(), |rest| user_home.join(rest));
            Some(std::path::absolute(path))
        };
        let root = variable("CLARVIS_HOME").unwrap_or_else(|| Ok(user_home.join(".clarvis")))?;
        let named_socket = variable("CLARVIS_SOCKET").transpose()?;
        Ok(Self { named_socket, ..Self::new(&root, &user_home) })
    }

    /// The home at the absolute path `root`, with its usual socket.
    pub fn new(root: &Path, user_home: &Path) -> Self {
        Self { user_home: resolve(user_home), root: resolve(root), named_socket: None }
    }

    pub fn user_home(&self) -> &Path {
        &self.user_home
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn run(&self) -> PathBuf {
        self.root.join("run")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    pub fn log_file(&self) -> PathBuf {
        self.logs().join("clarvisd.log")
    }

    /// The one older log that is kept.
    pub fn previous_log_file(&self) -> PathBuf {
        self.logs().join("clarvisd.log.1")
    }

    pub fn lifetime_lock(&self) -> PathBuf {
        self.run().join("clarvisd.lock")
    }

    /// The value of `CLARVIS_SOCKET`, if it is set.
    pub fn named_socket(&self) -> Option<&Path> {
        self.named_socket.as_deref()
    }

    /// The path of the socket, or the name of the pipe on Windows.
    pub fn socket(&self) -> PathBuf {
        self.named_socket.clone().unwrap_or_else(|| os::default_socket(self))
    }

    /// A short name that differs from home to home.
    pub(super) fn digest(&self) -> String {
        hex::encode(&Sha256::digest(self.root.as_os_str().as_encoded_bytes())[..8])
    }
}

/// Resolves the symlinks in as much of `path` as exists, so that every spelling of one home leads
/// to one socket, before and after the home is created.
fn resolve(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => path.to_owned(),
    })
}
