//! Files of credentials, sealed with one key from the OS keyring where there is one.

mod key;
mod keyring;
mod secrets;
mod shelf;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

pub use self::secrets::Secrets;
pub use self::shelf::Shelf;
use crate::home::Home;

/// The `credential_store` setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Seal when there is a keyring.
    #[default]
    Auto,
    /// Save nothing without a keyring.
    Keyring,
    /// Save owner-only plain JSON.
    File,
}

/// What the credential files share. Nothing is read before its first use.
pub struct Vault {
    directory: PathBuf,
    mode: Mutex<Mode>,
    keyring: keyring::Keyring,
}

impl Vault {
    pub fn new(home: &Home) -> Arc<Self> {
        Arc::new(Self {
            directory: home.state(),
            mode: Mutex::default(),
            keyring: keyring::Keyring::default(),
        })
    }

    /// Takes effect at the next save.
    pub fn set_mode(&self, mode: Mode) {
        *self.mode.lock() = mode;
    }
}
