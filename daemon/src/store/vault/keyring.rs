//! The one item that Clarvis keeps in the OS keyring. Each OS has its own keyring.

use std::sync::Arc;
use std::time::Duration;

#[cfg(target_os = "macos")]
use apple_native_keyring_store::keychain::Store;
use keyring_core::Error;
use keyring_core::api::CredentialStoreApi;
use tokio::sync::{Mutex, oneshot};
#[cfg(windows)]
use windows_native_keyring_store::Store;
#[cfg(all(unix, not(target_os = "macos")))]
use zbus_secret_service_keyring_store::Store;

use super::key::Key;

const SERVICE: &str = "clarvis";
const ACCOUNT: &str = "store-key";

/// Long enough for a person to answer an unlock dialog, which stays open after we give up.
const UNLOCK_TIMEOUT: Duration = Duration::from_secs(20);

pub(super) enum KeyringError {
    /// This system, or this login session, has no keyring.
    Absent,
    Locked,
    /// The keyring works and does not hold the key.
    KeyMissing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfMissing {
    Create,
    Fail,
}

#[derive(Default)]
enum State {
    #[default]
    Unknown,
    Asking(IfMissing, oneshot::Receiver<Result<Key, KeyringError>>),
    Known(Arc<Key>),
}

/// Remembers the key and no failure, since a keyring may be unlocked or started later.
#[derive(Default)]
pub(super) struct Keyring(Mutex<State>);

impl Keyring {
    /// A keyring that has a new key, and never asks the OS.
    #[cfg(test)]
    pub fn in_memory() -> Self {
        Self(Mutex::new(State::Known(Arc::new(Key::from_text(&Key::generate()).unwrap()))))
    }

    pub async fn key(&self, if_missing: IfMissing) -> Result<Arc<Key>, KeyringError> {
        tokio::time::timeout(UNLOCK_TIMEOUT, self.wait(if_missing))
            .await
            .unwrap_or(Err(KeyringError::Locked))
    }

    /// A caller that gives up leaves its question for the next, so there is one dialog at most.
    async fn wait(&self, if_missing: IfMissing) -> Result<Arc<Key>, KeyringError> {
        let mut state = self.0.lock().await;
        loop {
            match &mut *state {
                State::Known(key) => return Ok(key.clone()),
                State::Unknown => {
                    // Not `spawn_blocking`: an unanswered dialog would hold up the daemon's exit.
                    let (sender, receiver) = oneshot::channel();
                    let ask = move || drop(sender.send(fetch(if_missing)));
                    // If no thread can be started, the dropped sender reports that below.
                    let _ = std::thread::Builder::new().spawn(ask);
                    *state = State::Asking(if_missing, receiver);
                }
                State::Asking(asked, receiver) => {
                    let same_question = *asked == if_missing;
                    match receiver.await.unwrap_or(Err(KeyringError::Locked)) {
                        Ok(key) => *state = State::Known(Arc::new(key)),
                        Err(error) => {
                            *state = State::Unknown;
                            if same_question {
                                return Err(error);
                            }
                        }
                    }
                }
            }
        }
    }
}

fn fetch(if_missing: IfMissing) -> Result<Key, KeyringError> {
    let store = Store::new().map_err(|_| KeyringError::Absent)?;
    let entry = store.build(SERVICE, ACCOUNT, None).map_err(classify)?;
    let text = match entry.get_password() {
        // Read it back: the daemon of another home may have made one at the same moment.
        Err(Error::NoEntry) if if_missing == IfMissing::Create => {
            entry.set_password(&Key::generate()).and_then(|()| entry.get_password())
        }
        found => found,
    };
    Key::from_text(&text.map_err(classify)?).ok_or(KeyringError::KeyMissing)
}

fn classify(error: Error) -> KeyringError {
    tracing::debug!(%error, "the keyring gave no key");
    match error {
        Error::NoEntry => KeyringError::KeyMissing,
        Error::NoStorageAccess(cause) if has_nowhere_to_store(&*cause) => KeyringError::Absent,
        _ => KeyringError::Locked,
    }
}

/// A Secret Service that D-Bus starts on a headless machine has no default collection.
#[cfg(all(unix, not(target_os = "macos")))]
fn has_nowhere_to_store(cause: &(dyn std::error::Error + 'static)) -> bool {
    matches!(cause.downcast_ref(), Some(secret_service::Error::NoResult))
}

/// Windows refuses access when the logon session has no credential set, as over SSH. On macOS a
/// refusal means that the keychain is unavailable or read-only.
#[cfg(any(windows, target_os = "macos"))]
fn has_nowhere_to_store(_cause: &(dyn std::error::Error + 'static)) -> bool {
    true
}
