//! Work in progress: counting what a stop or an upgrade would cut short, and doing what blocks.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Kind, Result};

/// Parsing this much takes about as long as handing it to another thread.
pub const SMALL_INPUT: usize = 16 << 10;

/// How many writes a [`BackgroundWriter`] holds for a disk that has stopped answering.
const MAX_QUEUED_WRITES: usize = 4096;

#[derive(Clone, Copy, Default)]
struct Counts {
    tasks: usize,
    holds: usize,
}

/// The daemon's work in progress. Clones count together.
#[derive(Clone, Default)]
pub struct Work(Arc<Shared>);

#[derive(Default)]
struct Shared {
    counts: watch::Sender<Counts>,
    activity: Notify,
    draining: CancellationToken,
}

/// One piece of work, counted until it is dropped.
pub struct WorkGuard {
    work: Work,
    counter: fn(&mut Counts) -> &mut usize,
}

impl Drop for WorkGuard {
    fn drop(&mut self) {
        self.work.0.counts.send_if_modified(|counts| {
            let count = (self.counter)(counts);
            *count -= 1;
            *count == 0
        });
        self.work.note_activity();
    }
}

impl Work {
    fn count(&self, counter: fn(&mut Counts) -> &mut usize) -> WorkGuard {
        self.0.counts.send_if_modified(|counts| {
            *counter(counts) += 1;
            false
        });
        self.note_activity();
        WorkGuard { work: self.clone(), counter }
    }

    /// Counts a request or a run, which a drain waits for. Refused once a drain has begun.
    pub fn begin(&self) -> Result<WorkGuard> {
        if self.0.draining.is_cancelled() {
            return Err(Kind::Unreachable.error("the daemon is stopping").hint("try again"));
        }
        Ok(self.track())
    }

    /// Counts something that must not be cut off, such as saving a refreshed token, even during a
    /// drain.
    pub fn track(&self) -> WorkGuard {
        self.count(|counts| &mut counts.tasks)
    }

    /// Counts a private process or a login: it holds off an upgrade, and not a stop.
    pub fn hold(&self) -> WorkGuard {
        self.count(|counts| &mut counts.holds)
    }

    pub fn is_idle(&self) -> bool {
        let counts = *self.0.counts.borrow();
        counts.tasks == 0 && counts.holds == 0
    }

    /// Waits until the daemon could be replaced without anybody losing anything.
    pub async fn idle(&self) {
        self.until(|counts| counts.tasks == 0 && counts.holds == 0).await;
    }

    /// Notes that the daemon is not at rest.
    pub fn note_activity(&self) {
        self.0.activity.notify_one();
    }

    /// Waits until work has begun or ended, or a client has spoken, since this last returned.
    #[cfg(target_os = "linux")]
    pub async fn next_activity(&self) {
        self.0.activity.notified().await;
    }

    /// Refuses new work from now on.
    pub fn drain(&self) {
        self.0.draining.cancel();
    }

    /// Waits until a drain has begun.
    pub async fn draining(&self) {
        self.0.draining.cancelled().await;
    }

    /// Waits until a drain has begun and its work has ended. Endless streams stop here.
    pub async fn drained(&self) {
        self.draining().await;
        self.until(|counts| counts.tasks == 0).await;
    }

    async fn until(&self, condition: impl FnMut(&Counts) -> bool) {
        // `self` keeps the sender alive, so waiting cannot fail.
        let _ = self.0.counts.subscribe().wait_for(condition).await;
    }
}

/// What a request fails with when the code that served it has panicked.
pub fn panicked() -> Error {
    Kind::Failed
        .error("Clarvis hit an internal error")
        .hint("try again; `clarvis daemon logs` has the details for a bug report")
}

/// Does `work` off the daemon's thread. Once begun it runs to its end, even if the future is
/// dropped. When the OS has no thread for it, it fails and never runs.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let work = Arc::new(Mutex::new(Some(work)));
    let queued = work.clone();
    let run = move || {
        let work = queued.lock().take();
        work.map(|work| work())
    };
    // Tokio panics when it has no thread and cannot start one, and keeps the job in its queue.
    match catch_unwind(AssertUnwindSafe(|| tokio::task::spawn_blocking(run))) {
        Ok(job) => job.await.ok().flatten().unwrap_or_else(|| Err(panicked())),
        Err(_) => {
            work.lock().take();
            Err(Kind::LimitExceeded
                .error("the daemon cannot start a thread, since the limit on processes is reached")
                .hint("try again, or raise the limit (`ulimit -u`, or a container's `pids.max`)"))
        }
    }
}

/// Does `work`, which takes time in proportion to `bytes`, off the daemon's thread if that is long
/// enough to hold up other sessions.
pub async fn blocking_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    if bytes <= SMALL_INPUT { work() } else { Box::pin(blocking(work)).await }
}

type QueuedWrite = (&'static str, Box<dyn FnOnce() -> Result<()> + Send>);

/// Does writes that nobody waits for, one at a time and in order. A failure is only logged.
#[derive(Clone, Default)]
pub struct BackgroundWriter {
    /// `None` while no task is working through it.
    queue: Arc<Mutex<Option<VecDeque<QueuedWrite>>>>,
    tasks: TaskTracker,
}

impl BackgroundWriter {
    /// `what` completes "cannot ...".
    pub fn queue(&self, what: &'static str, write: impl FnOnce() -> Result<()> + Send + 'static) {
        let mut queue = self.queue.lock();
        if queue.is_none() {
            self.tasks.spawn(self.clone().work_through_queue());
        }
        match queue.get_or_insert_default() {
            full if full.len() >= MAX_QUEUED_WRITES => {
                tracing::warn!("cannot {what}: the disk is not keeping up");
            }
            queue => queue.push_back((what, Box::new(write))),
        }
    }

    fn next_write(&self) -> Option<QueuedWrite> {
        let mut queue = self.queue.lock();
        queue.take_if(|queue| queue.is_empty());
        queue.as_mut()?.pop_front()
    }

    async fn work_through_queue(self) {
        while let Some((what, write)) = self.next_write() {
            if let Err(error) = blocking(write).await {
                tracing::warn!("cannot {what}: {}", error.message);
            }
        }
    }

    /// Waits for the writes that have been queued.
    pub async fn finish(&self) {
        self.tasks.close();
        self.tasks.wait().await;
    }
}
