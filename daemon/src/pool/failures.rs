//! The recent failures of each launch, across sessions, and the back-off that they earn.

use std::time::Duration;

use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Key;
use crate::error::{Error, Kind};

const KEPT: usize = 1024;
/// This many failures in a row are retried at once.
const FREE_RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Starting,
    Connected,
}

#[derive(Clone)]
pub struct Failure {
    pub stage: Stage,
    pub error: Error,
    in_a_row: u32,
    pub at: Instant,
    /// A connection has been made since.
    pub overcome: bool,
}

impl Failure {
    /// How long until the next start is allowed.
    pub fn pause(&self) -> Duration {
        let Some(doublings) = self.in_a_row.checked_sub(FREE_RETRIES + 1) else {
            return Duration::ZERO;
        };
        (FIRST_PAUSE * 2u32.pow(doublings.min(16)))
            .min(LONGEST_PAUSE)
            .saturating_sub(self.at.elapsed())
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Failures(Mutex<IndexMap<Key, Failure>>);

impl Failures {
    pub fn last(&self, key: &Key) -> Option<Failure> {
        self.0.lock().get(key).cloned()
    }

    pub fn record(&self, key: Key, stage: Stage, error: Error) {
        let mut failures = self.0.lock();
        let earlier = failures.shift_remove(&key).map_or(0, |failure| failure.in_a_row);
        // A server that wants a login is working, and the retry follows the login at once.
        let in_a_row = if error.kind == Kind::NeedsLogin { 0 } else { earlier + 1 };
        if failures.len() == KEPT {
            failures.shift_remove_index(0);
        }
        failures
            .insert(key, Failure { stage, error, in_a_row, at: Instant::now(), overcome: false });
    }

    /// The count stands: a crash loop connects every time.
    pub fn connected(&self, key: &Key) {
        if let Some(failure) = self.0.lock().get_mut(key) {
            failure.overcome = true;
        }
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().shift_remove(key);
    }

    pub fn forget_kind(&self, kind: Kind) {
        self.0.lock().retain(|_, failure| failure.error.kind != kind);
    }
}
