//! Saved conversations. A turn appends to a journal, and so costs the same however long that is.

mod history;
mod journal;
pub mod record;
mod store;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::history::{History, ModelChoice, Turn};
use self::journal::Journal;
pub use self::journal::replay;
use self::record::{Record, Reply, Trim};
pub use self::store::{ConversationStore, Summary};
use crate::error::{Kind, Result};
use crate::secret::random_id;
use crate::work::{Work, blocking};

/// How many histories stay in memory between runs, and how large they may be together.
const MAX_CACHED: usize = 8;
const MAX_CACHED_BYTES: usize = 2 << 20;

/// A run that was just cancelled may take a moment to release its conversation.
const LOCK_TIMEOUT: Duration = Duration::from_secs(2);

struct CachedHistory {
    /// The length of the journal that it was read from.
    length: u64,
    history: History,
    size: usize,
}

/// Knows which conversations have a run, and keeps the latest few parsed. Both are by the path of
/// the journal.
pub struct Conversations {
    locked: Mutex<HashSet<PathBuf>>,
    released: Notify,
    cached: Mutex<LruCache<PathBuf, CachedHistory>>,
}

impl Default for Conversations {
    fn default() -> Self {
        let (locked, released) = Default::default();
        Self { locked, released, cached: Mutex::new(LruCache::unbounded()) }
    }
}

/// The sole right to change one conversation.
struct ConversationLock {
    conversations: Arc<Conversations>,
    path: PathBuf,
}

impl Drop for ConversationLock {
    fn drop(&mut self) {
        self.conversations.locked.lock().remove(&self.path);
        self.conversations.released.notify_waiters();
    }
}

/// What has yet to be written to a journal.
#[derive(Default)]
struct Unsaved {
    /// Set for a journal that has no header yet.
    title: Option<String>,
    records: Vec<Record>,
}

/// Records are queued on the runtime thread, and encoded and written on another. The queue keeps
/// them in order when a run is cancelled during a write.
struct JournalWriter {
    queued: Mutex<Unsaved>,
    journal: Mutex<Journal>,
}

impl JournalWriter {
    /// Blocks.
    fn flush(&self) -> Result<()> {
        let mut journal = self.journal.lock();
        let Unsaved { title, records } = std::mem::take(&mut *self.queued.lock());
        let header = title.map(journal::header_line);
        let lines: Vec<_> = header.into_iter().chain(records.iter().map(journal::line)).collect();
        if lines.is_empty() { Ok(()) } else { journal.append(&lines.concat()) }
    }
}

/// A conversation that is open for a run. Dropping it saves the text of an unfinished reply.
pub struct Conversation {
    pub id: String,
    pub store: ConversationStore,
    pub history: History,
    /// What the model has said of a reply that is not recorded yet.
    pub unfinished: String,
    is_new: bool,
    /// Applied to `history`, and saved only once they have led to a reply.
    unsaved_trims: Vec<Trim>,
    writer: Arc<JournalWriter>,
    work: Work,
    /// Taken on drop, and released when the last line is written.
    lock: Option<ConversationLock>,
}

impl Conversations {
    async fn lock(
        self: &Arc<Self>,
        store: &ConversationStore,
        id: &str,
    ) -> Result<ConversationLock> {
        let path = store.journal(id);
        let deadline = tokio::time::Instant::now() + LOCK_TIMEOUT;
        loop {
            let released = self.released.notified();
            if self.locked.lock().insert(path.clone()) {
                return Ok(ConversationLock { conversations: self.clone(), path });
            }
            tokio::time::timeout_at(deadline, released).await.map_err(|_| {
                Kind::Failed
                    .error(format!("conversation {id} has a run under way"))
                    .hint("wait for that run to end, or cancel it")
            })?;
        }
    }

    fn cache(&self, path: PathBuf, length: u64, history: History) {
        let size = history.size();
        let mut cached = self.cached.lock();
        cached.put(path, CachedHistory { length, history, size });
        while cached.len() > MAX_CACHED
            || cached.iter().map(|(_, cached)| cached.size).sum::<usize>() > MAX_CACHED_BYTES
        {
            cached.pop_lru();
        }
    }

    /// Nothing is saved until [`Conversation::begin`].
    pub async fn create(
        self: &Arc<Self>,
        store: ConversationStore,
        work: &Work,
    ) -> Result<Conversation> {
        let id = random_id()[..store::ID_LENGTH].to_owned();
        let lock = self.lock(&store, &id).await?;
        Ok(Conversation::new(id, store, work, lock, 0))
    }

    /// Opens the conversation whose id starts with `prefix`, or else the latest.
    pub async fn open(
        self: &Arc<Self>,
        store: ConversationStore,
        prefix: Option<String>,
        work: &Work,
    ) -> Result<Conversation> {
        let finder = store.clone();
        let id = blocking(move || finder.find(prefix.as_deref())).await?.id;
        let lock = self.lock(&store, &id).await?;
        let (cached, path) = (self.cached.lock().pop(&lock.path), lock.path.clone());
        let (length, history) = blocking(move || {
            let on_disk = fs_err::metadata(&path)?.len();
            if let Some(cached) = cached.filter(|cached| cached.length == on_disk) {
                return Ok((cached.length, cached.history));
            }
            let mut history = History::default();
            Ok((replay(&path, |record| history.apply(record))?, history))
        })
        .await?;
        let mut conversation = Conversation::new(id, store, work, lock, length);
        conversation.history = history;
        Ok(conversation)
    }

    pub async fn delete(
        self: &Arc<Self>,
        store: ConversationStore,
        prefix: String,
    ) -> Result<Summary> {
        let finder = store.clone();
        let summary = blocking(move || finder.find(Some(&prefix))).await?;
        let lock = self.lock(&store, &summary.id).await?;
        self.cached.lock().pop(&lock.path);
        // The lock goes along, since the thread works on if this future is dropped.
        blocking(move || {
            let _lock = lock;
            store.delete(&summary.id).map(|()| summary)
        })
        .await
    }
}

impl Conversation {
    /// `length` is that of the journal so far.
    fn new(
        id: String,
        store: ConversationStore,
        work: &Work,
        lock: ConversationLock,
        length: u64,
    ) -> Self {
        let journal = Mutex::new(Journal::new(lock.path.clone(), length));
        Self {
            id,
            store,
            history: History::default(),
            unfinished: String::new(),
            is_new: length == 0,
            unsaved_trims: Vec::new(),
            writer: Arc::new(JournalWriter { queued: Mutex::default(), journal }),
            work: work.clone(),
            lock: Some(lock),
        }
    }

    /// Saves the opening records of a run. A new conversation is created, under `title`.
    pub async fn begin(&mut self, title: String, records: Vec<Record>) -> Result<()> {
        if std::mem::take(&mut self.is_new) {
            self.writer.queued.lock().title = Some(title);
        }
        records.into_iter().for_each(|record| self.queue(record));
        self.flush().await
    }

    /// A failure ends the run, so that no tool is called whose call could not be saved.
    pub async fn record(&mut self, record: Record) -> Result<()> {
        self.queue(record);
        self.flush().await
    }

    fn queue(&mut self, record: Record) {
        let queued = &mut self.writer.queued.lock().records;
        if matches!(record, Record::Reply(_)) {
            self.unfinished.clear();
            queued.extend(self.unsaved_trims.drain(..).map(Record::Trim));
        }
        queued.push(record.clone());
        self.history.apply(record);
    }

    async fn flush(&self) -> Result<()> {
        let writer = self.writer.clone();
        blocking(move || writer.flush()).await
    }

    /// Makes room in the context, and says what was removed. If no reply follows, the removal is
    /// not saved: a prompt that can never fit does not cost the conversation its past.
    pub fn trim(&mut self) -> Option<&'static str> {
        let (trim, what) = self.history.plan_trim()?;
        self.history.apply(Record::Trim(trim));
        self.unsaved_trims.push(trim);
        Some(what)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let text = std::mem::take(&mut self.unfinished);
        if !text.is_empty() {
            self.queue(Record::Reply(Reply { text, ..Reply::default() }));
        }
        let Some(lock) = self.lock.take().filter(|_| !self.is_new) else { return };
        let history = self.unsaved_trims.is_empty().then(|| std::mem::take(&mut self.history));
        let (writer, busy) = (self.writer.clone(), self.work.track());
        let save = blocking(move || {
            let flushed = writer.flush();
            let journal = writer.journal.lock();
            if let Some((length, history)) = journal.length().zip(history) {
                lock.conversations.cache(lock.path.clone(), length, history);
            }
            drop(lock);
            flushed.and_then(|()| journal.sync())
        });
        tokio::spawn(async move {
            if let Err(error) = save.await {
                tracing::warn!("cannot save a conversation: {error}");
            }
            drop(busy);
        });
    }
}
