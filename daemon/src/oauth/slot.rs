//! One record in memory, shared by every connection that uses it.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::sync::MutexGuard;

use super::flow::Flow;
use super::record::Record;
use crate::error::Result;
use crate::json::Json;
use crate::store::vault::Shelf;
use crate::work::Work;

const FIRST_RETRY: Duration = Duration::from_millis(500);
const LAST_RETRY: Duration = Duration::from_secs(60);

pub type Renewal = Shared<BoxFuture<'static, Result<()>>>;

#[derive(Default)]
struct State {
    record: Option<Arc<Record>>,
    loaded: bool,
    /// The record is newer than the file, and a task is trying to save it.
    unsaved: bool,
    /// The access token that the server has turned down with no refresh left to try.
    refused: Option<String>,
}

pub struct Slot {
    key: String,
    shelf: Arc<Shelf>,
    work: Work,
    state: Mutex<State>,
    turn: tokio::sync::Mutex<()>,
    pub renewal: Mutex<Option<Renewal>>,
    pub flow: Mutex<Option<Arc<Flow>>>,
}

/// The right to change the record. A refresh holds it from reading the old token to saving the new.
pub struct Turn<'a> {
    slot: &'a Arc<Slot>,
    _guard: MutexGuard<'a, ()>,
}

impl Slot {
    pub fn new(key: String, shelf: Arc<Shelf>, work: Work) -> Self {
        Self {
            key,
            shelf,
            work,
            state: Mutex::default(),
            turn: tokio::sync::Mutex::default(),
            renewal: Mutex::default(),
            flow: Mutex::default(),
        }
    }

    pub fn current(&self) -> Option<Arc<Record>> {
        self.state.lock().record.clone()
    }

    /// Reads the record again, since the person may have moved the file away.
    pub async fn load(&self) -> Result<Option<Arc<Record>>> {
        let _turn = match self.turn.try_lock() {
            Ok(turn) => turn,
            Err(_) if self.state.lock().loaded => return Ok(self.current()),
            Err(_) => self.turn.lock().await,
        };
        if !self.state.lock().unsaved {
            let record = self.shelf.get(&self.key).await;
            let mut state = self.state.lock();
            state.loaded = record.is_ok();
            state.record = record?.map(Arc::new);
        }
        Ok(self.current())
    }

    pub async fn turn<'a>(self: &'a Arc<Self>) -> Turn<'a> {
        Turn { slot: self, _guard: self.turn.lock().await }
    }

    pub fn mark_refused(&self, access_token: Option<&str>) {
        self.state.lock().refused = access_token.map(str::to_owned);
    }

    /// True when a login has finished since the last challenge.
    pub fn has_untried_token(&self) -> bool {
        let state = self.state.lock();
        let token = state.record.as_ref().and_then(|record| record.access_token());
        token.is_some() && token != state.refused.as_deref()
    }

    /// Tries until the record is saved or replaced, and a last time when the daemon stops.
    async fn keep_saving(self: Arc<Self>) {
        let _busy = self.work.track();
        let mut pause = FIRST_RETRY;
        loop {
            let stopping = tokio::time::timeout(pause, self.work.draining()).await.is_ok();
            let turn = self.turn().await;
            let record = self.current().filter(|_| self.state.lock().unsaved);
            let Some(record) = record else { return };
            match turn.save((*record).clone()).await {
                Ok(()) => return,
                Err(error) if stopping => return tracing::error!(%error, "a login is lost"),
                Err(_) => pause = (pause * 2).min(LAST_RETRY),
            }
        }
    }
}

impl Turn<'_> {
    /// Saves, and then publishes. On failure nothing changes.
    pub async fn save(&self, record: Record) -> Result<()> {
        self.slot.shelf.put(vec![(self.slot.key.clone(), Json::of(&record))]).await?;
        let mut state = self.slot.state.lock();
        (state.record, state.unsaved) = (Some(Arc::new(record)), false);
        Ok(())
    }

    /// For what the issuer has already acted on. If the save fails, the record is used from memory
    /// and saved later: the old refresh token may be spent.
    pub async fn keep(&self, record: Record) {
        let Err(error) = self.save(record.clone()).await else { return };
        tracing::warn!(%error, "cannot save a login, and will try again");
        let mut state = self.slot.state.lock();
        state.record = Some(Arc::new(record));
        if !std::mem::replace(&mut state.unsaved, true) {
            tokio::spawn(self.slot.clone().keep_saving());
        }
    }

    /// Removes the record, and returns it.
    pub async fn erase(&self) -> Result<Option<Arc<Record>>> {
        self.slot.shelf.remove(&self.slot.key).await?;
        let mut state = self.slot.state.lock();
        state.unsaved = false;
        Ok(state.record.take())
    }
}
