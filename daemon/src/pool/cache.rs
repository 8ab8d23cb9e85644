//! Catalogs kept in memory and on disk, so that a session can list tools and start nothing.
//!
//! A file is named by a salted digest of its launch, after the id of the login that fetched it. It
//! is only a cache: one that cannot be read or written costs a start, and nothing else.

use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio_util::task::TaskTracker;

use super::Key;
use crate::error::Result;
use crate::mcp::catalog::Catalog;
use crate::secret::{Redactor, random_id};
use crate::store::private;
use crate::work::Work;

const VERSION: u32 = 1;
const SALT_FILE: &str = "salt";
const IN_MEMORY: usize = 512;
const IN_MEMORY_BYTES: usize = 64 << 20;
const ON_DISK: usize = 1024;
/// A larger file is parsed off the runtime's thread.
const PARSE_ELSEWHERE: u64 = 256 << 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Name {
    pub key: Key,
    pub login: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct File {
    version: u32,
    catalog: Arc<Catalog>,
}

struct Held {
    catalog: Arc<Catalog>,
    bytes: usize,
}

#[derive(Default)]
struct Memory {
    /// Oldest first.
    held: IndexMap<Name, Held>,
    unwritten: IndexMap<Name, Arc<Redactor>>,
    writing: bool,
}

struct Shared {
    directory: PathBuf,
    salt: OnceLock<String>,
    memory: Mutex<Memory>,
    /// Held while a file is written or a login's files are removed.
    disk: Mutex<()>,
}

pub struct Cache {
    shared: Arc<Shared>,
    work: Work,
    writers: TaskTracker,
}

/// Fills the lists that `catalog` lacks from an older one.
pub fn completed(mut catalog: Arc<Catalog>, older: &Catalog) -> Arc<Catalog> {
    for (index, list) in older.lists.iter().enumerate() {
        if catalog.lists[index].is_none() && list.is_some() {
            Arc::make_mut(&mut catalog).lists[index] = list.clone();
        }
    }
    catalog
}

fn read(path: &Path) -> Option<Arc<Catalog>> {
    let file: File = serde_json::from_slice(&std::fs::read(path).ok()?).ok()?;
    (file.version == VERSION).then_some(file.catalog)
}

impl Memory {
    fn hold(&mut self, name: Name, catalog: Arc<Catalog>) {
        self.held.shift_remove(&name);
        self.held.insert(name, Held { bytes: catalog.bytes(), catalog });
        let mut bytes: usize = self.held.values().map(|held| held.bytes).sum();
        while self.held.len() > IN_MEMORY || (bytes > IN_MEMORY_BYTES && self.held.len() > 1) {
            bytes -= self.held.shift_remove_index(0).map_or(0, |(_, held)| held.bytes);
        }
    }
}

impl Shared {
    fn path(&self, name: &Name) -> PathBuf {
        let salt = self.salt.get_or_init(|| {
            std::fs::read_to_string(self.directory.join(SALT_FILE)).unwrap_or_else(|_| random_id())
        });
        let digest = Sha256::new().chain_update(salt).chain_update(name.key).finalize();
        let login = name.login.as_deref().unwrap_or("none");
        self.directory.join(format!("{login}.{}.json", hex::encode(&digest[..16])))
    }

    fn write(&self, name: &Name, redactor: &Redactor) -> Result<()> {
        let _disk = self.disk.lock();
        let catalog = self.memory.lock().held.get(name).map(|held| held.catalog.clone());
        let Some(catalog) = catalog else { return Ok(()) };
        let path = self.path(name);
        let text = serde_json::to_string(&File { version: VERSION, catalog }).expect("plain data");
        if redactor.redact(&text) != text {
            // The server repeats a secret in its catalog, which therefore stays in memory.
            let _ = std::fs::remove_file(path);
            return Ok(());
        }
        let salt = self.directory.join(SALT_FILE);
        if !salt.exists() {
            private::write_cache(&salt, self.salt.wait().as_bytes())?;
        }
        let is_new = !path.exists();
        private::write_cache(&path, text.as_bytes())?;
        if is_new { self.prune() } else { Ok(()) }
    }

    fn files(&self) -> Result<impl Iterator<Item = fs_err::DirEntry>> {
        Ok(fs_err::read_dir(&self.directory)?
            .flatten()
            .filter(|file| file.file_name() != SALT_FILE))
    }

    fn prune(&self) -> Result<()> {
        let mut files: Vec<_> = self.files()?.collect();
        if files.len() > ON_DISK {
            files
                .sort_by_cached_key(|file| file.metadata().and_then(|facts| facts.modified()).ok());
            for file in &files[..ON_DISK / 4] {
                fs_err::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    fn write_all(&self) {
        loop {
            let mut memory = self.memory.lock();
            let Some((name, redactor)) = memory.unwritten.pop() else {
                memory.writing = false;
                return;
            };
            drop(memory);
            if let Err(error) = self.write(&name, &redactor) {
                tracing::warn!("cannot cache a catalog: {}", error.message);
            }
        }
    }
}

impl Cache {
    pub fn new(directory: PathBuf, work: Work) -> Self {
        let shared = Shared {
            directory,
            salt: OnceLock::new(),
            memory: Mutex::default(),
            disk: Mutex::default(),
        };
        Self { shared: Arc::new(shared), work, writers: TaskTracker::new() }
    }

    fn held(&self, name: &Name) -> Option<Arc<Catalog>> {
        self.shared.memory.lock().held.get(name).map(|held| held.catalog.clone())
    }

    pub async fn get(&self, name: &Name) -> Option<Arc<Catalog>> {
        if let Some(catalog) = self.held(name) {
            return Some(catalog);
        }
        let path = self.shared.path(name);
        let catalog = match path.metadata().ok()?.len() {
            ..PARSE_ELSEWHERE => read(&path)?,
            _ => tokio::task::spawn_blocking(move || read(&path)).await.ok()??,
        };
        // A connection may have brought a newer one meanwhile.
        self.held(name).or_else(|| {
            self.shared.memory.lock().hold(name.clone(), catalog.clone());
            Some(catalog)
        })
    }

    /// Keeps a catalog, and writes it in the background. True when its contents are new.
    pub fn put(&self, name: Name, catalog: Arc<Catalog>, redactor: &Arc<Redactor>) -> bool {
        let older = self.held(&name);
        let catalog = older.iter().fold(catalog, |catalog, older| completed(catalog, older));
        let changed = older.is_none_or(|older| older.revision() != catalog.revision());
        let mut memory = self.shared.memory.lock();
        memory.hold(name.clone(), catalog);
        if changed {
            memory.unwritten.insert(name, redactor.clone());
            if !std::mem::replace(&mut memory.writing, true) {
                let shared = self.shared.clone();
                self.writers.spawn_blocking(move || shared.write_all());
            }
        }
        changed
    }

    pub fn forget_login(&self, login: &str) {
        self.shared.memory.lock().held.retain(|name, _| name.login.as_deref() != Some(login));
        let (shared, prefix, busy) = (self.shared.clone(), format!("{login}."), self.work.track());
        self.writers.spawn_blocking(move || {
            let _held = (shared.disk.lock(), busy);
            for file in shared.files().into_iter().flatten() {
                if file.file_name().to_string_lossy().starts_with(&prefix)
                    && let Err(error) = fs_err::remove_file(file.path())
                {
                    tracing::warn!("cannot drop a cached catalog: {error}");
                }
            }
        });
    }

    /// Waits for the writes that are under way.
    pub async fn written(&self) {
        self.writers.close();
        self.writers.wait().await;
    }
}
