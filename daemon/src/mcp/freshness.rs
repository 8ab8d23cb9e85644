//! Which of a connection's lists are waiting for a fetch.

use tokio::sync::watch;

use super::catalog::ListKind;
use crate::error::{Error, Result};

#[derive(Default)]
struct Generation {
    wanted: u64,
    fetched: u64,
    failure: Option<Error>,
}

#[derive(Default)]
pub struct Freshness([watch::Sender<Generation>; 4]);

impl Freshness {
    pub fn outdate(&self, kind: ListKind) {
        self.0[kind as usize].send_modify(|generation| generation.wanted += 1);
    }

    pub fn has_failed(&self, kind: ListKind) -> bool {
        let generation = self.0[kind as usize].borrow();
        generation.failure.is_some() && generation.fetched == generation.wanted
    }

    /// Waits for the fetches that are due now, and gives the outcome of the last.
    pub async fn settled(&self, kind: ListKind) -> Result<()> {
        let mut generation = self.0[kind as usize].subscribe();
        let wanted = generation.borrow().wanted;
        let settled = generation.wait_for(|generation| generation.fetched >= wanted).await;
        settled.ok().and_then(|generation| generation.failure.clone()).map_or(Ok(()), Err)
    }

    /// Waits until a fetch is due, and returns its number.
    pub async fn due(&self, kind: ListKind) -> u64 {
        let mut generation = self.0[kind as usize].subscribe();
        let due = generation.wait_for(|due| due.wanted > due.fetched).await;
        due.expect("`self` holds the sender").wanted
    }

    /// Records how a fetch ended. True when another has become due meanwhile.
    pub fn finish(&self, kind: ListKind, number: u64, failure: Option<Error>) -> bool {
        let generation = &self.0[kind as usize];
        generation.send_modify(|now| (now.fetched, now.failure) = (number, failure));
        generation.borrow().wanted > number
    }
}
