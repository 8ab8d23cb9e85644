//! Everything that the daemon takes from its own environment, read once at start-up.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clarvis_proto::endpoint::Places;

use crate::error::Result;
use crate::platform;

/// The Clarvis home and its user. Paths are absolute, with symlinks resolved.
#[derive(Clone)]
pub struct Home(Arc<Facts>);

struct Facts {
    places: Places,
    os_user: String,
    managed_settings: PathBuf,
    executable: PathBuf,
    path: Option<OsString>,
}

impl Home {
    pub fn from_env() -> Result<Self> {
        let managed = env::var_os("CLARVIS_MANAGED_SETTINGS").filter(|path| !path.is_empty());
        let system = || platform::system_settings().join("clarvis").join("managed-settings.json");
        Self::new(Places::from_env()?, managed.map_or_else(system, PathBuf::from))
    }

    /// A home at `.clarvis` in `user_home`, with its managed settings beside it.
    #[cfg(any(test, fuzzing))]
    pub fn scratch(user_home: &Path) -> Self {
        let places = Places::new(&user_home.join(".clarvis"), user_home);
        Self::new(places, user_home.join("managed-settings.json")).unwrap()
    }

    fn new(places: Places, managed_settings: PathBuf) -> Result<Self> {
        let executable = env::current_exe()?;
        let os_user = platform::user_name();
        let path = env::var_os("PATH");
        Ok(Self(Arc::new(Facts { places, os_user, managed_settings, executable, path })))
    }

    pub fn places(&self) -> &Places {
        &self.0.places
    }

    pub fn root(&self) -> &Path {
        self.0.places.root()
    }

    pub fn user_home(&self) -> &Path {
        self.0.places.user_home()
    }

    pub fn state(&self) -> PathBuf {
        self.root().join("state")
    }

    pub fn run(&self) -> PathBuf {
        self.0.places.run()
    }

    pub fn os_user(&self) -> &str {
        &self.0.os_user
    }

    pub fn managed_settings(&self) -> &Path {
        &self.0.managed_settings
    }

    /// The daemon's own `PATH`. A server gets its caller's instead.
    pub fn search_path(&self) -> Option<&OsStr> {
        self.0.path.as_deref()
    }

    /// Where `clarvisd` was when it started. After an upgrade, the new version is there.
    pub fn executable(&self) -> &Path {
        &self.0.executable
    }
}
