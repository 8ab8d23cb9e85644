//! One file of named records.
//!
//! Each record is sealed alone and the names are in the clear, so that learning that a record is
//! absent never opens the keyring.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::key::Key;
use super::keyring::{IfMissing, KeyringError};
use super::{Mode, Vault};
use crate::error::{Error, Kind, Result};
use crate::json::Json;
use crate::store::private;
use crate::work::blocking;

const FORMAT: &str = "clarvis-credentials";
const VERSION: u32 = 1;
const MAX_FILE: usize = 32 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Contents {
    format: String,
    version: u32,
    /// The id of the key that seals every record. Without one they are plain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    records: BTreeMap<String, Json>,
}

impl Default for Contents {
    fn default() -> Self {
        Self { format: FORMAT.into(), version: VERSION, key: None, records: BTreeMap::new() }
    }
}

#[derive(Default)]
struct Loaded {
    /// The time and size of the file that was read. Unset when there is none.
    version_on_disk: Option<(SystemTime, u64)>,
    contents: Contents,
}

/// What `clarvis doctor` says about one file.
pub struct Inspection {
    pub path: PathBuf,
    pub records: usize,
    pub sealed: bool,
}

pub struct RecordFile {
    vault: Arc<Vault>,
    path: PathBuf,
    loaded: Arc<Mutex<Loaded>>,
    /// Held for a whole change. Readers do not take it.
    changing: Mutex<()>,
}

impl RecordFile {
    pub fn new(vault: Arc<Vault>, file_name: &str) -> Self {
        let path = vault.directory.join(file_name);
        Self { vault, path, loaded: Arc::default(), changing: Mutex::default() }
    }

    pub async fn names(&self) -> Result<Vec<String>> {
        Ok(self.load().await?.contents.records.keys().cloned().collect())
    }

    pub async fn contains(&self, name: &str) -> Result<bool> {
        Ok(self.load().await?.contents.records.contains_key(name))
    }

    /// Fails as reading a record would.
    pub async fn inspect(&self) -> Result<Inspection> {
        let Contents { key, records, .. } = self.load().await?.contents.clone();
        let sealed = self.existing_key(key.as_deref()).await?.is_some();
        Ok(Inspection { path: self.path.clone(), records: records.len(), sealed })
    }

    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let (stored, key_id) = {
            let contents = &self.load().await?.contents;
            let Some(stored) = contents.records.get(name) else { return Ok(None) };
            (stored.clone(), contents.key.clone())
        };
        let key = self.existing_key(key_id.as_deref()).await?;
        let value = self.open(key.as_deref(), name, stored)?;
        value.parse().map(Some).map_err(|_| unusable(&self.path, "has a damaged record"))
    }

    /// On failure nothing has changed. If the caller is cancelled, the save happens whole or not
    /// at all.
    pub async fn put(&self, records: Vec<(String, Json)>) -> Result<()> {
        let contents_and_keys = async || {
            let contents = self.load().await?.contents.clone();
            let old_key = self.existing_key(contents.key.as_deref()).await?;
            let adds = records.iter().any(|(name, _)| !contents.records.contains_key(name));
            let new_key = self.key_for_saving(old_key.as_ref(), adds).await?;
            Result::<_>::Ok((contents, old_key, new_key))
        };
        // Any unlock dialog is waited for here, where it holds up no other change.
        contents_and_keys().await?;
        let _changing = self.changing.lock().await;
        let (mut contents, old_key, new_key) = contents_and_keys().await?;
        if old_key.is_some() != new_key.is_some() {
            contents.key = new_key.as_ref().map(|key| key.id.clone());
            for (name, stored) in &mut contents.records {
                let value = self.open(old_key.as_deref(), name, stored.clone())?;
                *stored = seal(new_key.as_deref(), name, value);
            }
        }
        for (name, value) in records {
            let sealed = seal(new_key.as_deref(), &name, value);
            contents.records.insert(name, sealed);
        }
        self.save(contents).await
    }

    /// Returns whether there was such a record. It needs no key.
    pub async fn remove(&self, name: &str) -> Result<bool> {
        let _changing = self.changing.lock().await;
        let mut contents = self.load().await?.contents.clone();
        if contents.records.remove(name).is_none() {
            return Ok(false);
        }
        contents.key.take_if(|_| contents.records.is_empty());
        self.save(contents).await.map(|()| true)
    }

    /// Gives the record `from` the name `to`, in one save. It does nothing unless `from` exists and
    /// `to` does not.
    pub async fn rename(&self, from: &str, to: &str) -> Result<()> {
        if !self.contains(from).await? {
            return Ok(());
        }
        let _changing = self.changing.lock().await;
        let mut contents = self.load().await?.contents.clone();
        let Some(stored) = contents.records.remove(from) else { return Ok(()) };
        if contents.records.contains_key(to) {
            return Ok(());
        }
        let key = self.existing_key(contents.key.as_deref()).await?;
        let value = self.open(key.as_deref(), from, stored)?;
        contents.records.insert(to.to_owned(), seal(key.as_deref(), to, value));
        self.save(contents).await
    }

    /// Locks the contents, and reads the file again if somebody has replaced or removed it.
    async fn load(&self) -> Result<OwnedMutexGuard<Loaded>> {
        let mut loaded = self.loaded.clone().lock_owned().await;
        let path = self.path.clone();
        blocking(move || {
            let version_on_disk = match fs_err::metadata(&path) {
                Ok(file) => Some((file.modified()?, file.len())),
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                Err(error) => return Err(error.into()),
            };
            if version_on_disk != loaded.version_on_disk {
                let contents = read(&path, version_on_disk.map_or(0, |(_, size)| size))?;
                *loaded = Loaded { version_on_disk, contents };
            }
            Ok(loaded)
        })
        .await
    }

    /// The lock goes along to the writing thread, so a cancelled save cannot overtake a later one.
    async fn save(&self, contents: Contents) -> Result<()> {
        let mut loaded = self.load().await?;
        let path = self.path.clone();
        let write = move || {
            let text = Json::of(&contents);
            if text.as_bytes().len() > MAX_FILE {
                let message = format!("{} would pass the limit of 32 MiB", path.display());
                return Err(Kind::LimitExceeded.error(message));
            }
            private::write(&path, text.as_bytes())?;
            let file = fs_err::metadata(&path)?;
            *loaded = Loaded { version_on_disk: Some((file.modified()?, file.len())), contents };
            Ok(())
        };
        blocking(write).await
    }

    async fn existing_key(&self, id: Option<&str>) -> Result<Option<Arc<Key>>> {
        let Some(id) = id else { return Ok(None) };
        let sealed = |why| {
            let path = self.path.display();
            Kind::NeedsLogin.error(format!("{path} is sealed, and the OS keyring {why}"))
        };
        match self.vault.keyring.key(IfMissing::Fail).await {
            Ok(key) if key.id == id => Ok(Some(key)),
            Ok(_) | Err(KeyringError::KeyMissing) => {
                let lost = unusable(
                    &self.path,
                    "is sealed with a key that the OS keyring no longer holds",
                );
                Err(Error { kind: Kind::NeedsLogin, ..lost })
            }
            Err(KeyringError::Locked) => Err(sealed("is locked").hint("unlock it and try again")),
            Err(KeyringError::Absent) => Err(sealed("cannot be reached").hint(
                "start the keyring, or run `clarvis daemon restart` in the desktop session that \
                 has it",
            )),
        }
    }

    async fn key_for_saving(
        &self,
        current: Option<&Arc<Key>>,
        adds_a_record: bool,
    ) -> Result<Option<Arc<Key>>> {
        let mode = *self.vault.mode.lock();
        match (mode, current) {
            (Mode::File, _) => return Ok(None),
            (_, Some(key)) => return Ok(Some(key.clone())),
            // A token refresh must not raise an unlock dialog for a file that is plain already.
            (Mode::Auto, None) if !adds_a_record => return Ok(None),
            (Mode::Auto | Mode::Keyring, None) => {}
        }
        let why = match self.vault.keyring.key(IfMissing::Create).await {
            Ok(key) => return Ok(Some(key)),
            Err(KeyringError::Absent) if mode == Mode::Auto => return Ok(None),
            Err(KeyringError::Absent) => "there is no OS keyring",
            Err(KeyringError::Locked) => "the OS keyring is locked",
            Err(KeyringError::KeyMissing) => "the OS keyring's `clarvis` item is not a key",
        };
        Err(Kind::NeedsLogin.error(format!("cannot seal {}: {why}", self.path.display())).hint(
            "start and unlock the keyring, or set \"credential_store\": \"file\" in your user \
             settings to save owner-only plain files",
        ))
    }

    fn open(&self, key: Option<&Key>, name: &str, stored: Json) -> Result<Json> {
        let Some(key) = key else { return Ok(stored) };
        let value = stored.text().and_then(|sealed| Json::new(key.open(name, &sealed)?).ok());
        value.ok_or_else(|| unusable(&self.path, "has a damaged record"))
    }
}

/// Blocks.
fn read(path: &Path, size: u64) -> Result<Contents> {
    if size == 0 {
        return Ok(Contents::default());
    }
    if size > MAX_FILE as u64 {
        return Err(unusable(path, "is larger than the limit of 32 MiB"));
    }
    let contents = serde_json::from_slice::<Contents>(&fs_err::read(path)?).ok();
    contents.filter(|file| file.format == FORMAT && file.version == VERSION).ok_or_else(|| {
        unusable(path, "was written by another program or a newer Clarvis, or is damaged")
    })
}

fn unusable(path: &Path, why: &str) -> Error {
    Kind::InvalidSettings.error(format!("{} {why}", path.display())).hint(
        "Clarvis leaves it as it is: move it aside to start afresh, or set CLARVIS_HOME to \
         another directory",
    )
}

fn seal(key: Option<&Key>, name: &str, value: Json) -> Json {
    match key {
        Some(key) => Json::of(&key.seal(name, value.as_bytes())),
        None => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::vault::keyring::Keyring;

    #[tokio::test]
    async fn a_sealed_record_opens_under_its_new_name_and_replaces_no_other() {
        let scratch = tempfile::tempdir().unwrap();
        let directory = scratch.path().to_owned();
        let vault = Vault { directory, mode: Mode::Keyring.into(), keyring: Keyring::in_memory() };
        let file = RecordFile::new(Arc::new(vault), "records.json");
        file.put(vec![("a".into(), Json::of(&1)), ("b".into(), Json::of(&2))]).await.unwrap();
        file.rename("a", "b").await.unwrap();
        file.rename("a", "c").await.unwrap();
        assert!(file.inspect().await.unwrap().sealed);
        assert_eq!(file.names().await.unwrap(), ["b", "c"]);
        assert_eq!(file.get("b").await.unwrap(), Some(2));
        assert_eq!(file.get("c").await.unwrap(), Some(1));
    }
}
