//! Catalogs kept in memory and on disk, so that a session can list tools and start nothing.
//!
//! A file's name is the id of the login that fetched it and a salted digest of its launch. A file
//! that cannot be read or written costs a start, and nothing else.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use jiff::{SignedDuration, Timestamp};
use lru::LruCache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::spec::{Key, ServerSpec};
use crate::digest::Hasher;
use crate::error::Result;
use crate::mcp::catalog::{Catalog, ListKind};
use crate::secret::{Redactor, random_id};
use crate::store::private;
use crate::work::{BackgroundWriter, blocking};

const VERSION: u32 = 1;
const SALT_FILE: &str = "salt";
const MAX_IN_MEMORY: NonZeroUsize = NonZeroUsize::new(512).unwrap();
const MAX_BYTES_IN_MEMORY: usize = 64 << 20;
const MAX_FILES: usize = 1024;
/// A catalog that no server has confirmed for this long is checked in the background.
const MAX_AGE: SignedDuration = SignedDuration::from_hours(24);
/// A catalog that has not changed is written again this often, to record that it was confirmed.
const REWRITE_AFTER: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct CacheKey {
    pub launch: Key,
    pub login: Option<String>,
}

/// What a catalog was fetched from. It is served only while the stamp would still be the same.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    /// A digest of the server's program, files and package version.
    files: Key,
    /// A digest of the latest invalidations that concern it, if there have been any.
    invalidations: Option<Key>,
}

/// One file of the cache.
#[derive(Clone, Serialize, Deserialize)]
pub struct Cached {
    version: u32,
    pub catalog: Arc<Catalog>,
    /// The first release wrote neither of the following.
    #[serde(default)]
    stamp: Option<Stamp>,
    /// In seconds since the Unix epoch.
    #[serde(default)]
    confirmed_at: i64,
}

impl Cached {
    pub fn has_stamp(&self, stamp: Stamp) -> bool {
        self.stamp.map_or(stamp.invalidations.is_none(), |own| own == stamp)
    }

    fn age(&self) -> SignedDuration {
        SignedDuration::from_secs(Timestamp::now().as_second().saturating_sub(self.confirmed_at))
    }

    pub fn is_old(&self) -> bool {
        // A clock that has been set back gives a negative age.
        self.age() > MAX_AGE || self.age().is_negative()
    }
}

/// A catalog in memory.
struct Held {
    cached: Cached,
    bytes: usize,
    /// Its entry's key, and a digest of what the entry said then. `None` if it came from a file.
    entry: Option<(Key, Key)>,
}

struct Memory {
    catalogs: LruCache<CacheKey, Held>,
    bytes: usize,
    /// A random id for each launch or entry that has been invalidated, and "" for the others.
    invalidations: LruCache<Key, String>,
}

struct Store {
    directory: PathBuf,
    salt: OnceLock<String>,
    memory: Mutex<Memory>,
}

pub struct Cache {
    store: Arc<Store>,
    writer: BackgroundWriter,
}

/// Fills the lists that `catalog` lacks from an older one. Older tools come with the older
/// instructions, since the two are reviewed together.
pub fn completed(mut catalog: Arc<Catalog>, older: &Catalog) -> Arc<Catalog> {
    if catalog.list(ListKind::Tools).is_none() && older.list(ListKind::Tools).is_some() {
        Arc::make_mut(&mut catalog).hello = older.hello.clone();
    }
    for (index, list) in older.lists.iter().enumerate() {
        if catalog.lists[index].is_none() && list.is_some() {
            Arc::make_mut(&mut catalog).lists[index] = list.clone();
        }
    }
    catalog
}

/// Blocks.
fn files_in(directory: &Path) -> impl Iterator<Item = fs_err::DirEntry> {
    let files = fs_err::read_dir(directory).into_iter().flatten().flatten();
    files.filter(|file| file.file_name() != SALT_FILE)
}

/// Makes room in a directory of cache files once it is full. Blocks.
pub fn remove_oldest_files(directory: &Path) -> Result<()> {
    let mut files: Vec<_> = files_in(directory).collect();
    if files.len() > MAX_FILES {
        files.sort_by_cached_key(|file| file.metadata().and_then(|it| it.modified()).ok());
        for file in &files[..MAX_FILES / 4] {
            fs_err::remove_file(file.path())?;
        }
    }
    Ok(())
}

impl Memory {
    fn insert(&mut self, key: CacheKey, cached: Cached, entry: Option<(Key, Key)>) {
        let bytes = cached.catalog.bytes();
        self.bytes += bytes;
        let replaced = self.catalogs.push(key, Held { cached, bytes, entry });
        self.bytes -= replaced.map_or(0, |(_, held)| held.bytes);
        while self.bytes > MAX_BYTES_IN_MEMORY && self.catalogs.len() > 1 {
            self.bytes -= self.catalogs.pop_lru().map_or(0, |(_, held)| held.bytes);
        }
    }

    fn retain(&mut self, is_kept: impl Fn(&CacheKey, &Held) -> bool) {
        self.catalogs.retain(|key, held| is_kept(key, held));
        self.bytes = self.catalogs.iter().map(|(_, held)| held.bytes).sum();
    }
}

/// Every method blocks.
impl Store {
    fn salt(&self) -> &str {
        let read = || std::fs::read_to_string(self.directory.join(SALT_FILE));
        self.salt.get_or_init(|| read().unwrap_or_else(|_| random_id()))
    }

    fn salted(&self, key: &Key) -> String {
        hex::encode(&Sha256::new().chain_update(self.salt()).chain_update(key).finalize()[..16])
    }

    fn catalog_path(&self, key: &CacheKey) -> PathBuf {
        let login = key.login.as_deref().unwrap_or("none");
        self.directory.join(format!("{login}.{}.json", self.salted(&key.launch)))
    }

    fn invalidation_path(&self, key: &Key) -> PathBuf {
        self.directory.join(format!("invalidated.{}", self.salted(key)))
    }

    fn read(&self, key: &CacheKey) -> Option<Cached> {
        let bytes = std::fs::read(self.catalog_path(key)).ok()?;
        let cached: Cached = serde_json::from_slice(&bytes).ok()?;
        // This fills in the lists' digests, which is too slow for the runtime's thread.
        cached.catalog.revision();
        (cached.version == VERSION).then_some(cached)
    }

    fn write(&self, path: PathBuf, text: &str) -> Result<()> {
        let salt = self.directory.join(SALT_FILE);
        if !salt.exists() {
            private::write_cache(&salt, self.salt().as_bytes())?;
        }
        let is_new = !path.exists();
        private::write_cache(&path, text.as_bytes())?;
        // The oldest go first, so an invalidation outlasts the catalogs that it invalidated.
        if is_new { remove_oldest_files(&self.directory) } else { Ok(()) }
    }

    fn write_catalog(&self, key: &CacheKey, redactor: &Redactor) -> Result<()> {
        let cached = self.memory.lock().catalogs.peek(key).map(|held| held.cached.clone());
        let Some(cached) = cached else { return Ok(()) };
        let catalog = serde_json::to_string(&cached.catalog).expect("plain data");
        if redactor.redact(&catalog) != catalog {
            // The server repeats a secret in its catalog, which therefore stays in memory.
            let _ = std::fs::remove_file(self.catalog_path(key));
            return Ok(());
        }
        self.write(self.catalog_path(key), &serde_json::to_string(&cached).expect("plain data"))
    }
}

impl Cache {
    pub fn new(directory: PathBuf, writer: BackgroundWriter) -> Self {
        let memory = Mutex::new(Memory {
            catalogs: LruCache::sparse(MAX_IN_MEMORY),
            bytes: 0,
            invalidations: LruCache::sparse(MAX_IN_MEMORY),
        });
        Self { store: Arc::new(Store { directory, salt: OnceLock::new(), memory }), writer }
    }

    fn in_memory(&self, key: &CacheKey) -> Option<Cached> {
        self.store.memory.lock().catalogs.get(key).map(|held| held.cached.clone())
    }

    /// The catalog under `key`, whatever its stamp.
    pub async fn get(&self, key: &CacheKey) -> Option<Cached> {
        if let Some(cached) = self.in_memory(key) {
            return Some(cached);
        }
        let (store, wanted) = (self.store.clone(), key.clone());
        let read = blocking(move || Ok(store.read(&wanted))).await.ok().flatten();
        // A connection may have brought a newer one meanwhile.
        self.in_memory(key).or_else(|| {
            read.inspect(|cached| {
                self.store.memory.lock().insert(key.clone(), cached.clone(), None)
            })
        })
    }

    /// Keeps a catalog, and writes it in the background. True when it or its stamp is new.
    pub fn put(
        &self,
        key: CacheKey,
        catalog: Arc<Catalog>,
        stamp: Stamp,
        spec: &ServerSpec,
    ) -> bool {
        let older = self.in_memory(&key).filter(|older| older.stamp == Some(stamp));
        let catalog = older.iter().fold(catalog, |new, older| completed(new, &older.catalog));
        let same = older.filter(|older| older.catalog.revision() == catalog.revision());
        let written_at = same.as_ref().filter(|same| same.age().abs() < REWRITE_AFTER);
        let written_at = written_at.map(|same| same.confirmed_at);
        let confirmed_at = written_at.unwrap_or(Timestamp::now().as_second());
        let cached = Cached { version: VERSION, catalog, stamp: Some(stamp), confirmed_at };
        let (entry, text) = (spec.entry_key, spec.entry_text_key());
        let mut memory = self.store.memory.lock();
        // Catalogs from before an edit of the entry would otherwise pile up. Their files stay.
        memory.retain(|_, held| held.entry.is_none_or(|old| old.0 != entry || old.1 == text));
        memory.insert(key.clone(), cached, Some((entry, text)));
        drop(memory);
        if written_at.is_none() {
            let (store, redactor) = (self.store.clone(), spec.launch.redactor.clone());
            self.writer.queue("cache a catalog", move || store.write_catalog(&key, &redactor));
        }
        same.is_none()
    }

    /// Changes the stamp of every catalog whose stamp was made with `key`.
    pub fn invalidate(&self, key: Key) {
        let (store, id) = (self.store.clone(), random_id());
        store.memory.lock().invalidations.put(key, id.clone());
        let write = move || store.write(store.invalidation_path(&key), &id);
        self.writer.queue("invalidate a catalog", write);
    }

    async fn invalidation(&self, key: Key) -> String {
        if let Some(id) = self.store.memory.lock().invalidations.get(&key) {
            return id.clone();
        }
        let store = self.store.clone();
        let read = blocking(move || match std::fs::read_to_string(store.invalidation_path(&key)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(String::new()),
            read => Ok(read?),
        });
        match read.await {
            Ok(id) => self.store.memory.lock().invalidations.get_or_insert(key, || id).clone(),
            // An id that no catalog has.
            Err(_) => random_id(),
        }
    }

    /// The stamp for a digest of a server's files, which an invalidation of either key changes.
    pub async fn stamp(&self, files: Key, keys: [Key; 2]) -> Stamp {
        let ids = [self.invalidation(keys[0]).await, self.invalidation(keys[1]).await];
        let digest = Hasher::default().add(&ids[0]).add(&ids[1]).finish();
        Stamp { files, invalidations: ids.iter().any(|id| !id.is_empty()).then_some(digest) }
    }

    pub fn forget_login(&self, login: &str) {
        let (store, login) = (self.store.clone(), login.to_owned());
        let forget = |store: &Store, login: &str| {
            store.memory.lock().retain(|key, _| key.login.as_deref() != Some(login));
        };
        forget(&store, &login);
        self.writer.queue("drop a cached catalog", move || {
            for file in files_in(&store.directory) {
                if file.file_name().to_string_lossy().starts_with(&format!("{login}.")) {
                    fs_err::remove_file(file.path())?;
                }
            }
            // A file may have been read again before it was removed.
            forget(&store, &login);
            Ok(())
        });
    }
}
