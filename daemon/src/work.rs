//! Work in progress: counting what a stop or an upgrade would cut short, and doing what blocks.

use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::error::{Kind, Result};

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
    stirred: Notify,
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
        self.work.stir();
    }
}

impl Work {
    fn count(&self, counter: fn(&mut Counts) -> &mut usize) -> WorkGuard {
        self.0.counts.send_if_modified(|counts| {
            *counter(counts) += 1;
            false
        });
        self.stir();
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
    pub fn stir(&self) {
        self.0.stirred.notify_one();
    }

    /// Waits until work has begun or ended, or a client has spoken, since this last returned.
    #[cfg(target_os = "linux")]
    pub async fn stirred(&self) {
        self.0.stirred.notified().await;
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

/// Does `work` off the daemon's thread. It runs to its end even if the future is dropped.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::from)?
}
