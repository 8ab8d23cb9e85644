//! The activity record: what every frontend asked of the servers, and what the servers did.
//!
//! It listens to the event bus and writes in batches on another thread, so that a slow, full or
//! damaged disk never holds up a call. What cannot be written is counted, and becomes a gap record.

mod database;
mod query;
mod record;
#[cfg(test)]
mod tests;
mod totals;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{Notify, broadcast, watch};

use self::database::Database;
pub use self::query::{Filter, Page};
pub use self::record::{Labels, Record, micros};
pub use self::totals::{Grouping, Stats};
use crate::error::{Kind, Result};
use crate::events::{Event, EventBus, RequestSummary};
use crate::home::Home;
use crate::settings::{ActivityLimits, Settings};
use crate::work::blocking;

/// How long events gather before they are written. A killed daemon loses this much.
const WRITE_DELAY: Duration = Duration::from_millis(200);
/// The most memory that events may take while they wait for a slow disk.
const MAX_QUEUED_BYTES: usize = 32 << 20;

#[derive(Default)]
struct Queue {
    /// `None` until the user's settings have been read. Nothing is written or deleted before that.
    limits: Option<ActivityLimits>,
    /// Each with the time at which it arrived.
    events: Vec<(Event, SystemTime)>,
    bytes: usize,
    /// Events that were dropped, and that no gap record counts yet.
    lost: u64,
    running: HashMap<u64, Arc<RequestSummary>>,
}

pub struct Activity {
    queue: Mutex<Queue>,
    has_events: Notify,
    /// Held across a write or a query, so that batches are written in order.
    database: Arc<tokio::sync::Mutex<Database>>,
    written: watch::Sender<()>,
}

impl Activity {
    /// Must be called on the runtime.
    pub fn start(home: &Home, bus: &EventBus) -> Arc<Self> {
        let activity = Arc::new(Self {
            queue: Mutex::default(),
            has_events: Notify::new(),
            database: Arc::new(Database::new(home).into()),
            written: watch::Sender::default(),
        });
        tokio::spawn(activity.clone().collect(bus.subscribe()));
        tokio::spawn(activity.clone().write_batches());
        activity
    }

    /// Takes the limits from the settings. A file that does not parse may be the one that sets
    /// them, so the last known limits then stay.
    pub fn configure(&self, settings: &Settings) {
        if settings.broken.is_none() {
            self.queue.lock().limits = Some(settings.activity.clone());
        }
    }

    async fn collect(self: Arc<Self>, mut events: broadcast::Receiver<Event>) {
        loop {
            match events.recv().await {
                Ok(event) => self.enqueue(event),
                Err(RecvError::Lagged(missed)) => {
                    let mut queue = self.queue.lock();
                    // A request is two events, and its end may be among those missed.
                    queue.lost += missed.div_ceil(2);
                    queue.running.clear();
                }
                Err(RecvError::Closed) => return,
            }
        }
    }

    fn enqueue(&self, event: Event) {
        let mut queue = self.queue.lock();
        match &event {
            Event::RequestStarted(request) => {
                queue.running.insert(request.id, request.clone());
                return;
            }
            Event::RequestFinished(request, _) => drop(queue.running.remove(&request.id)),
            Event::Server(_) => {}
        }
        if !queue.limits.as_ref().is_some_and(|limits| limits.enabled) {
            return;
        }
        let size = record::queued_size(&event);
        if queue.bytes + size > MAX_QUEUED_BYTES {
            queue.lost += 1;
            return;
        }
        if queue.events.is_empty() {
            self.has_events.notify_one();
        }
        queue.bytes += size;
        queue.events.push((event, SystemTime::now()));
    }

    async fn write_batches(self: Arc<Self>) {
        loop {
            self.has_events.notified().await;
            tokio::time::sleep(WRITE_DELAY).await;
            self.flush().await;
        }
    }

    /// Writes what is queued, and deletes what is past the limits. It does so in a task of its own,
    /// so that a caller who leaves loses nothing.
    pub async fn flush(self: &Arc<Self>) {
        let activity = self.clone();
        let _ = tokio::spawn(async move { activity.write_queue().await }).await;
    }

    async fn write_queue(&self) {
        let mut database = self.database.clone().lock_owned().await;
        let (limits, events, lost) = {
            let mut queue = self.queue.lock();
            let Some(limits) = queue.limits.clone() else { return };
            queue.bytes = 0;
            let lost = if limits.enabled { std::mem::take(&mut queue.lost) } else { 0 };
            (limits, std::mem::take(&mut queue.events), lost)
        };
        let count = events.len() as u64 + lost;
        let writing = blocking(move || database.write(&events, lost, &limits, SystemTime::now()));
        match writing.await {
            Ok(()) if count == 0 => return,
            Ok(()) => {}
            Err(error) => {
                // Only the first failure of a series is logged, since the log may share the disk.
                if lost == 0 && count > 0 {
                    tracing::warn!("activity is not being recorded: {error}");
                }
                self.queue.lock().lost += count;
            }
        }
        self.written.send_replace(());
    }

    /// Runs a query over everything that has happened so far.
    async fn read<T: Default + Send + 'static>(
        self: &Arc<Self>,
        query: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.flush().await;
        let database = self.database.clone().lock_owned().await;
        blocking(move || database.read(query)).await
    }

    /// The newest `limit` records that match.
    pub async fn newest(self: &Arc<Self>, filter: Filter, limit: usize) -> Result<Page> {
        self.read(move |connection| query::newest(connection, &filter, limit)).await
    }

    /// The first `limit` matching records that were written after the one with the id `after`.
    pub async fn after(self: &Arc<Self>, filter: Filter, after: i64, limit: usize) -> Result<Page> {
        self.read(move |connection| query::after(connection, &filter, after, limit)).await
    }

    pub async fn get(self: &Arc<Self>, id: i64) -> Result<Record<'static>> {
        self.read(move |connection| query::get(connection, id)).await?.ok_or_else(|| {
            Kind::NotFound
                .error(format!("there is no activity record {id}"))
                .hint("`clarvis activity` lists the records that are kept")
        })
    }

    pub async fn stats(self: &Arc<Self>, filter: Filter, by: Grouping) -> Result<Stats> {
        let mut stats = self.read(move |connection| totals::stats(connection, &filter, by)).await?;
        stats.lost += self.lost();
        Ok(stats)
    }

    /// Deletes every record, and returns how many there were.
    pub async fn clear(self: &Arc<Self>) -> Result<u64> {
        self.flush().await;
        let database = self.database.clone().lock_owned().await;
        self.queue.lock().lost = 0;
        blocking(move || database.clear()).await
    }

    /// Changes after each batch, written or lost.
    pub fn batches(&self) -> watch::Receiver<()> {
        self.written.subscribe()
    }

    /// How many records were lost since the last write that worked.
    pub fn lost(&self) -> u64 {
        self.queue.lock().lost
    }

    pub fn is_disabled(&self) -> bool {
        self.queue.lock().limits.as_ref().is_some_and(|limits| !limits.enabled)
    }

    /// How many of the requests that are running now match.
    pub fn running(&self, filter: &Filter) -> usize {
        let queue = self.queue.lock();
        queue.running.values().filter(|request| filter.matches(&Labels::of(request, "ok"))).count()
    }
}
