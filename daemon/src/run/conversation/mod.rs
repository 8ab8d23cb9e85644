//! Saved conversations. A turn appends to a journal, and so costs the same however long that is.

mod history;
mod journal;
pub mod record;
mod shelf;

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::history::{Choice, History, Turn};
use self::journal::Journal;
pub use self::journal::replay;
use self::record::{Record, Reply, Shed};
pub use self::shelf::{Shelf, Summary};
use crate::error::{Kind, Result};
use crate::secret::random_id;
use crate::work::{Work, blocking};

/// The histories that stay in memory between runs, and how large they may be together.
const MAX_RECENT: usize = 8;
const MAX_RECENT_BYTES: usize = 2 << 20;

/// A run that was just cancelled may take a moment to let go of its conversation.
const PATIENCE: Duration = Duration::from_secs(2);

struct Recent {
    path: PathBuf,
    /// The length of the journal that it stands for.
    length: u64,
    history: History,
    size: usize,
}

/// Knows which conversations have a run, and keeps the latest few parsed.
#[derive(Default)]
pub struct Conversations {
    claimed: Mutex<HashSet<PathBuf>>,
    released: Notify,
    recent: Mutex<VecDeque<Recent>>,
}

/// The sole right to change one conversation.
struct Claim {
    conversations: Arc<Conversations>,
    path: PathBuf,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.conversations.claimed.lock().remove(&self.path);
        self.conversations.released.notify_waiters();
    }
}

/// A conversation that is open for a run. Dropping it saves the text of an unfinished reply.
pub struct Conversation {
    pub id: String,
    pub shelf: Shelf,
    pub history: History,
    /// What the model has said of a reply that is not recorded yet.
    pub unfinished: String,
    /// `None` until a new conversation has begun.
    journal: Option<Journal>,
    /// Applied to `history`, and saved only once it has led to a reply.
    tentative: Vec<Shed>,
    work: Work,
    claim: Claim,
}

impl Conversations {
    async fn claim(self: &Arc<Self>, shelf: &Shelf, id: &str) -> Result<Claim> {
        let path = shelf.journal(id);
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let released = self.released.notified();
            if self.claimed.lock().insert(path.clone()) {
                return Ok(Claim { conversations: self.clone(), path });
            }
            tokio::time::timeout_at(deadline, released).await.map_err(|_| {
                Kind::Failed
                    .error(format!("conversation {id} has a run under way"))
                    .hint("wait for that run to end, or cancel it")
            })?;
        }
    }

    fn take_recent(&self, claim: &Claim) -> Option<Recent> {
        let mut recent = self.recent.lock();
        let index = recent.iter().position(|recent| recent.path == claim.path)?;
        recent.remove(index)
    }

    fn keep_recent(&self, newest: Recent) {
        let mut recent = self.recent.lock();
        recent.push_back(newest);
        while recent.len() > MAX_RECENT
            || recent.iter().map(|recent| recent.size).sum::<usize>() > MAX_RECENT_BYTES
        {
            recent.pop_front();
        }
    }

    /// Nothing is saved until [`Conversation::begin`].
    pub async fn create(self: &Arc<Self>, shelf: Shelf, work: &Work) -> Result<Conversation> {
        let id = random_id()[..shelf::ID_LENGTH].to_owned();
        let claim = self.claim(&shelf, &id).await?;
        Ok(Conversation::new(id, shelf, work, claim))
    }

    /// Opens the conversation whose id starts with `prefix`, or else the latest.
    pub async fn open(
        self: &Arc<Self>,
        shelf: Shelf,
        prefix: Option<String>,
        work: &Work,
    ) -> Result<Conversation> {
        let finder = shelf.clone();
        let id = blocking(move || finder.find(prefix.as_deref())).await?.id;
        let claim = self.claim(&shelf, &id).await?;
        let recent = self.take_recent(&claim);
        // The claim goes along, since the thread works on if this future is dropped.
        let (claim, journal, history) = blocking(move || {
            let on_disk = fs_err::metadata(&claim.path)?.len();
            let (length, history) = match recent.filter(|recent| recent.length == on_disk) {
                Some(recent) => (recent.length, recent.history),
                None => {
                    let mut history = History::default();
                    (replay(&claim.path, |record| history.apply(record))?, history)
                }
            };
            let journal = Journal::open(&claim.path, length)?;
            Ok((claim, journal, history))
        })
        .await?;
        let mut conversation = Conversation::new(id, shelf, work, claim);
        (conversation.journal, conversation.history) = (Some(journal), history);
        Ok(conversation)
    }

    pub async fn delete(self: &Arc<Self>, shelf: Shelf, prefix: String) -> Result<Summary> {
        let finder = shelf.clone();
        let summary = blocking(move || finder.find(Some(&prefix))).await?;
        let claim = self.claim(&shelf, &summary.id).await?;
        self.take_recent(&claim);
        blocking(move || {
            let _claim = claim;
            shelf.delete(&summary.id).map(|()| summary)
        })
        .await
    }
}

impl Conversation {
    fn new(id: String, shelf: Shelf, work: &Work, claim: Claim) -> Self {
        let (history, unfinished, journal, tentative) = Default::default();
        Self { id, shelf, history, unfinished, journal, tentative, work: work.clone(), claim }
    }

    /// Saves the opening records of a run. A new conversation is created, under `title`.
    pub async fn begin(&mut self, title: String, records: Vec<Record>) -> Result<()> {
        if self.journal.is_none() {
            let path = self.claim.path.clone();
            self.journal = Some(blocking(move || Journal::create(&path, &title)).await?);
        }
        self.save(&records)?;
        records.into_iter().for_each(|record| self.history.apply(record));
        Ok(())
    }

    fn save(&mut self, records: &[Record]) -> Result<()> {
        self.journal.as_mut().expect("the run has begun").append(records)
    }

    /// A failure ends the run, so that no tool is called whose call could not be saved.
    pub fn record(&mut self, record: Record) -> Result<()> {
        let mut records = Vec::new();
        if matches!(record, Record::Reply(_)) {
            self.unfinished.clear();
            records.extend(self.tentative.drain(..).map(Record::Shed));
        }
        records.push(record);
        self.save(&records)?;
        records.pop().into_iter().for_each(|record| self.history.apply(record));
        Ok(())
    }

    /// Makes room in the context, and says what went. If no reply comes of it, nothing is lost:
    /// a prompt that can never fit does not cost the conversation its past.
    pub fn shed(&mut self) -> Option<&'static str> {
        let (shed, what) = self.history.plan_shedding()?;
        self.history.apply(Record::Shed(shed));
        self.tentative.push(shed);
        Some(what)
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let text = std::mem::take(&mut self.unfinished);
        if !text.is_empty()
            && let Err(error) = self.record(Record::Reply(Reply { text, ..Reply::default() }))
        {
            tracing::warn!("{error}");
        }
        let Some(journal) = self.journal.take() else { return };
        if let Some(length) = journal.length().filter(|_| self.tentative.is_empty()) {
            let (path, history) = (self.claim.path.clone(), std::mem::take(&mut self.history));
            let size = history.size();
            self.claim.conversations.keep_recent(Recent { path, length, history, size });
        }
        let busy = self.work.track();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = journal.sync() {
                tracing::warn!("cannot sync a conversation: {error}");
            }
            drop(busy);
        });
    }
}
