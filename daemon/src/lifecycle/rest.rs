//! Makes a daemon that waits small.

use std::time::Duration;

use crate::platform::memory;
use crate::work::Work;

const QUIET: Duration = Duration::from_secs(2);

/// Under steady load the heap is handed back after this many waits all the same.
const WAITS: usize = 15;

/// Gives memory back once requests have stopped coming. During a burst it is kept, since the next
/// request would have to fault it all in again.
pub async fn between_bursts(work: Work) {
    let mut lulls = work.lulls();
    // Starting up has left something to give back, too.
    lulls.mark_changed();
    while lulls.changed().await.is_ok() {
        let mut is_quiet = false;
        for _ in 0..WAITS {
            lulls.mark_unchanged();
            tokio::time::sleep(QUIET).await;
            is_quiet = !lulls.has_changed().unwrap_or(false);
            if is_quiet {
                break;
            }
        }
        memory::release_heap();
        if is_quiet {
            memory::release_code();
        }
    }
}
