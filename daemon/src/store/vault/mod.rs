//! Files of credentials, sealed with one key from the OS keyring where there is one.

mod key;
mod keyring;
mod record_file;
mod secrets;

use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use self::keyring::{IfMissing, KeyringError};
pub use self::record_file::{Inspection, RecordFile};
pub use self::secrets::Secrets;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyringState {
    Usable,
    Locked,
    Absent,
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

    /// Asks the keyring, and creates nothing in it.
    pub async fn keyring(&self) -> KeyringState {
        match self.keyring.key(IfMissing::Fail).await {
            Ok(_) | Err(KeyringError::KeyMissing) => KeyringState::Usable,
            Err(KeyringError::Locked) => KeyringState::Locked,
            Err(KeyringError::Absent) => KeyringState::Absent,
        }
    }

    /// Takes effect at the next save.
    pub fn set_mode(&self, mode: Mode) {
        *self.mode.lock() = mode;
    }
}
