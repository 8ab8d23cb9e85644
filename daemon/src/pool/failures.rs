//! The recent failures of each launch, and how long the next start has to wait after them.

use std::num::NonZeroUsize;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use lru::LruCache;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::spec::Key;
use crate::error::{Error, Kind};

const MAX_REMEMBERED: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
/// This many failures in a row are retried at once.
const IMMEDIATE_RETRIES: u32 = 2;
const FIRST_DELAY: Duration = Duration::from_millis(500);
const MAX_DELAY: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FailureKey {
    pub launch: Key,
    /// Set for failures that hold back one lease group only.
    pub group: Option<u64>,
}

impl FailureKey {
    /// The key of the failures that hold back every session with this launch.
    pub fn for_all_groups(self) -> Self {
        Self { group: None, ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Running,
}

#[derive(Clone)]
pub struct Failure {
    pub stage: Stage,
    pub error: Error,
    pub at: Instant,
    /// A connection has been made since.
    pub has_recovered: bool,
    delay: Duration,
}

impl Failure {
    /// How long until the next start is allowed.
    pub fn remaining_delay(&self) -> Duration {
        self.delay.saturating_sub(self.at.elapsed())
    }
}

/// Failures in a row.
struct Streak {
    last: Failure,
    count: u32,
    delays: ExponentialBackoff,
}

pub struct Failures(Mutex<LruCache<FailureKey, Streak>>);

impl Default for Failures {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_REMEMBERED)))
    }
}

impl Failures {
    /// The latest failure of this group or of all groups.
    pub fn last(&self, key: FailureKey) -> Option<Failure> {
        let streaks = self.0.lock();
        let found = [key, key.for_all_groups()].into_iter().filter_map(|key| streaks.peek(&key));
        found.map(|streak| &streak.last).max_by_key(|failure| failure.at).cloned()
    }

    pub fn record(&self, key: FailureKey, stage: Stage, error: Error) {
        let mut streaks = self.0.lock();
        // A server that wants a login is working, and the retry follows the login at once.
        let earlier = streaks.pop(&key).filter(|_| error.kind != Kind::NeedsLogin);
        let (count, mut delays) = match earlier {
            Some(streak) => (streak.count + 1, streak.delays),
            None => {
                let delays = ExponentialBuilder::new()
                    .with_min_delay(FIRST_DELAY)
                    .with_max_delay(MAX_DELAY)
                    .with_jitter()
                    .without_max_times();
                (u32::from(error.kind != Kind::NeedsLogin), delays.build())
            }
        };
        let delay = (count > IMMEDIATE_RETRIES).then(|| delays.next()).flatten();
        let delay = delay.unwrap_or_default().min(MAX_DELAY);
        let last = Failure { stage, error, at: Instant::now(), has_recovered: false, delay };
        streaks.put(key, Streak { last, count, delays });
    }

    /// The count stands, since a server in a crash loop connects every time.
    pub fn note_connection(&self, key: FailureKey) {
        let mut streaks = self.0.lock();
        for key in [key, key.for_all_groups()] {
            if let Some(streak) = streaks.peek_mut(&key) {
                (streak.last.has_recovered, streak.last.delay) = (true, Duration::ZERO);
            }
        }
    }

    pub fn forget(&self, key: FailureKey) {
        let mut streaks = self.0.lock();
        streaks.pop(&key);
        streaks.pop(&key.for_all_groups());
    }

    pub fn forget_kind(&self, kind: Kind) {
        self.0.lock().retain(|_, streak| streak.last.error.kind != kind);
    }
}
