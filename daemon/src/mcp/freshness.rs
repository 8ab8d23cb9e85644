//! Which of a connection's lists are waiting for a fetch.

use tokio::sync::watch;

use super::catalog::ListKind;
use crate::error::{Error, Result};

/// The fetches of one list are numbered from 1.
#[derive(Default)]
struct Fetches {
    due: u64,
    /// The latest that somebody waits for.
    awaited: u64,
    done: u64,
    failure: Option<Error>,
}

#[derive(Default)]
pub struct Freshness([watch::Sender<Fetches>; 4]);

impl Freshness {
    pub fn outdate(&self, kind: ListKind) {
        self.0[kind as usize].send_modify(|fetches| fetches.due += 1);
    }

    pub fn has_failed(&self, kind: ListKind) -> bool {
        let fetches = self.0[kind as usize].borrow();
        fetches.failure.is_some() && fetches.done == fetches.due
    }

    async fn wait_for<T>(&self, kind: ListKind, pick: impl Fn(&Fetches) -> Option<T>) -> T {
        let mut fetches = self.0[kind as usize].subscribe();
        let found = fetches.wait_for(|fetches| pick(fetches).is_some()).await;
        found.ok().and_then(|fetches| pick(&fetches)).expect("`self` holds the sender")
    }

    /// Waits for the fetches that are due now, and gives the outcome of the last.
    pub async fn settled(&self, kind: ListKind) -> Result<()> {
        let due = self.0[kind as usize].borrow().due;
        self.0[kind as usize]
            .send_if_modified(|fetches| std::mem::replace(&mut fetches.awaited, due) < due);
        let outcome = |fetches: &Fetches| fetches.failure.clone().map_or(Ok(()), Err);
        self.wait_for(kind, |fetches| (fetches.done >= due).then(|| outcome(fetches))).await
    }

    /// Waits until a fetch is due, and returns its number.
    pub async fn due(&self, kind: ListKind) -> u64 {
        self.wait_for(kind, |fetches| (fetches.due > fetches.done).then_some(fetches.due)).await
    }

    /// Waits until somebody waits for a fetch that is due.
    pub async fn awaited(&self, kind: ListKind) {
        self.wait_for(kind, |fetches| (fetches.awaited > fetches.done).then_some(())).await;
    }

    /// Records how a fetch ended.
    pub fn finish(&self, kind: ListKind, number: u64, failure: Option<Error>) {
        self.0[kind as usize].send_modify(|it| (it.done, it.failure) = (number, failure));
    }
}
