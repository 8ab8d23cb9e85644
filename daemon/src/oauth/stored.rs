//! The records of `mcp-oauth.json` in memory. Each is shared by every connection that uses it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use super::account::LoginKey;
use super::record::Record;
use crate::error::Result;
use crate::json::Json;
use crate::net::backoff;
use crate::store::vault::{RecordFile, Vault};
use crate::work::Work;

/// How many records stay in memory when nothing uses them.
const MAX_UNUSED: usize = 256;

const FIRST_SAVE_RETRY: Duration = Duration::from_millis(500);

/// A refresh that is under way. Every request that needs it waits for the same one.
pub type Renewal = Shared<BoxFuture<'static, Result<()>>>;

pub struct StoredLogins {
    pub file: Arc<RecordFile>,
    work: Work,
    by_name: Mutex<HashMap<String, Arc<StoredLogin>>>,
}

impl StoredLogins {
    pub fn new(vault: Arc<Vault>, work: Work) -> Self {
        let file = Arc::new(RecordFile::new(vault, "mcp-oauth.json"));
        Self { file, work, by_name: Mutex::default() }
    }

    /// The one [`StoredLogin`] of this key. Two would refresh with the same single-use token, so
    /// one that is in use is never evicted, as it would be from an LRU cache.
    pub fn get(&self, key: &LoginKey) -> Arc<StoredLogin> {
        let mut by_name = self.by_name.lock();
        if by_name.len() >= MAX_UNUSED {
            by_name.retain(|name, stored| *name == key.name || Arc::strong_count(stored) > 1);
        }
        let new = || StoredLogin {
            key: key.clone(),
            file: self.file.clone(),
            work: self.work.clone(),
            state: Mutex::default(),
            writer: tokio::sync::Mutex::default(),
            renewal: Mutex::default(),
        };
        by_name.entry(key.name.clone()).or_insert_with(|| Arc::new(new())).clone()
    }
}

#[derive(Default)]
struct State {
    record: Option<Arc<Record>>,
    loaded: bool,
    /// The record is newer than the file, and a task is trying to save it.
    unsaved: bool,
    /// The access token that the server has turned down with no refresh left to try.
    refused: Option<String>,
}

pub struct StoredLogin {
    pub key: LoginKey,
    file: Arc<RecordFile>,
    work: Work,
    state: Mutex<State>,
    writer: tokio::sync::Mutex<()>,
    pub renewal: Mutex<Option<Renewal>>,
}

/// The right to change one record. A refresh holds it from reading the old token to saving the new.
/// Readers never wait for it.
pub struct RecordLock<'a> {
    stored: &'a Arc<StoredLogin>,
    _guard: MutexGuard<'a, ()>,
}

impl StoredLogin {
    pub fn current(&self) -> Option<Arc<Record>> {
        self.state.lock().record.clone()
    }

    /// Reads the record again, since the person may have moved the file away.
    pub async fn load(&self) -> Result<Option<Arc<Record>>> {
        let _writer = match self.writer.try_lock() {
            Ok(writer) => writer,
            Err(_) if self.state.lock().loaded => return Ok(self.current()),
            Err(_) => self.writer.lock().await,
        };
        self.read_from_file().await
    }

    /// The caller holds `writer`.
    async fn read_from_file(&self) -> Result<Option<Arc<Record>>> {
        if !self.state.lock().unsaved {
            let record = self.file.get(&self.key.name).await;
            let mut state = self.state.lock();
            state.loaded = record.is_ok();
            state.record = record?.map(Arc::new);
        }
        Ok(self.current())
    }

    /// Like [`Self::load`]. An entry with no record of its own takes over the one that Clarvis 0.1
    /// stored for its URL. The record is moved and not copied, since a refresh token may work only
    /// once, and since no second entry may silently become the same account.
    pub async fn load_or_migrate(&self) -> Result<()> {
        if self.load().await?.is_none() {
            let _writer = self.writer.lock().await;
            self.file.rename(&self.key.without_account, &self.key.name).await?;
            self.read_from_file().await?;
        }
        Ok(())
    }

    /// Whether there is a record from Clarvis 0.1 that this entry could still take over.
    pub async fn can_migrate(&self) -> Result<bool> {
        self.file.contains(&self.key.without_account).await
    }

    /// Removes the record, and returns it. One from Clarvis 0.1 goes too, or else the entry would
    /// take it over and be logged in again.
    pub async fn log_out(self: &Arc<Self>) -> Result<Option<Arc<Record>>> {
        self.load_or_migrate().await?;
        let lock = self.lock().await;
        self.file.remove(&self.key.without_account).await?;
        lock.erase().await
    }

    pub async fn lock<'a>(self: &'a Arc<Self>) -> RecordLock<'a> {
        RecordLock { stored: self, _guard: self.writer.lock().await }
    }

    /// Notes that the server has turned down the current access token.
    pub fn mark_refused(&self) {
        let mut state = self.state.lock();
        state.refused = state.record.as_deref().and_then(Record::access_token).map(str::to_owned);
    }

    /// True when a login has finished since the last challenge.
    pub fn has_untried_token(&self) -> bool {
        let state = self.state.lock();
        let token = state.record.as_deref().and_then(Record::access_token);
        token.is_some() && token != state.refused.as_deref()
    }

    /// Tries until the record is saved or replaced, and a last time when the daemon stops.
    async fn retry_saving(self: Arc<Self>) {
        let _busy = self.work.track();
        for pause in backoff(FIRST_SAVE_RETRY) {
            let stopping = tokio::time::timeout(pause, self.work.draining()).await.is_ok();
            let lock = self.lock().await;
            let record = self.current().filter(|_| self.state.lock().unsaved);
            let Some(record) = record else { return };
            match lock.save((*record).clone()).await {
                Ok(()) => return,
                Err(error) if stopping => return tracing::error!(%error, "a login is lost"),
                Err(_) => {}
            }
        }
    }
}

impl RecordLock<'_> {
    /// Saves the record, and then lets requests use it. On failure nothing changes.
    pub async fn save(&self, record: Record) -> Result<()> {
        self.stored.file.put(vec![(self.stored.key.name.clone(), Json::of(&record))]).await?;
        let mut state = self.stored.state.lock();
        (state.record, state.loaded, state.unsaved) = (Some(Arc::new(record)), true, false);
        Ok(())
    }

    /// For a change that the issuer has already acted on. If the save fails, the record is used
    /// from memory and saved later, since the old refresh token may be spent.
    pub async fn save_or_retry(&self, record: Record) {
        let Err(error) = self.save(record.clone()).await else { return };
        tracing::warn!(%error, "cannot save a login, and will try again");
        let mut state = self.stored.state.lock();
        state.record = Some(Arc::new(record));
        if !std::mem::replace(&mut state.unsaved, true) {
            tokio::spawn(self.stored.clone().retry_saving());
        }
    }

    /// Removes the record, and returns it.
    pub async fn erase(&self) -> Result<Option<Arc<Record>>> {
        self.stored.file.remove(&self.stored.key.name).await?;
        let mut state = self.stored.state.lock();
        state.unsaved = false;
        Ok(state.record.take())
    }
}
