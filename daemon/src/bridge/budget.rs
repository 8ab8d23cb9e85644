//! How many bytes the daemon holds for hosts: for each host, and for all of them together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

pub const PER_HOST: usize = 128 << 20;
pub const IN_TOTAL: usize = 256 << 20;
/// A host may always use this much, so that others' trouble never shuts it out.
const GUARANTEED: usize = 1 << 20;

static ALL_REQUESTS: AtomicUsize = AtomicUsize::new(0);
static ALL_OUTPUT: AtomicUsize = AtomicUsize::new(0);

/// One host's share of one of the two budgets.
pub struct Budget {
    used: AtomicUsize,
    total: &'static AtomicUsize,
    released: Notify,
}

/// Bytes that count against a budget until this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    /// For requests that have not been answered.
    pub fn for_requests() -> Arc<Self> {
        Self::new(&ALL_REQUESTS)
    }

    /// For messages that the host has not read.
    pub fn for_output() -> Arc<Self> {
        Self::new(&ALL_OUTPUT)
    }

    fn new(total: &'static AtomicUsize) -> Arc<Self> {
        Arc::new(Self { used: AtomicUsize::new(0), total, released: Notify::new() })
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        let own = self.used() + bytes;
        own <= GUARANTEED || (own <= PER_HOST && self.total.load(Relaxed) + bytes <= IN_TOTAL)
    }

    pub fn try_reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        self.has_room_for(bytes).then(|| self.reserve(bytes))
    }

    /// Reserves past the limit too, for what cannot be refused.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        self.used.fetch_add(bytes, Relaxed);
        self.total.fetch_add(bytes, Relaxed);
        Reservation { budget: self.clone(), bytes }
    }

    /// Waits until no more than `bytes` are in use.
    pub async fn at_most(&self, bytes: usize) {
        loop {
            let released = self.released.notified();
            if self.used() <= bytes {
                return;
            }
            released.await;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
        self.budget.total.fetch_sub(self.bytes, Relaxed);
        self.budget.released.notify_waiters();
    }
}

/// The two limits, for an error message.
pub fn limits() -> String {
    format!("{} MiB for one host, and {} MiB for all", PER_HOST >> 20, IN_TOTAL >> 20)
}
