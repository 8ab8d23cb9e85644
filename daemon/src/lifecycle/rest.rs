//! Makes a daemon that waits small.

use std::time::Duration;

use futures::FutureExt;

use crate::platform::memory;
use crate::work::Work;

const QUIET: Duration = Duration::from_secs(2);

/// Under steady load the heap is handed back after this many waits all the same.
const WAITS: usize = 15;

/// Gives memory back once clients and work have been still for a while. During a burst it is kept,
/// since the next request would have to fault it all in again.
pub async fn between_bursts(work: Work) {
    loop {
        let mut is_quiet = false;
        for _ in 0..WAITS {
            tokio::time::sleep(QUIET).await;
            is_quiet = work.stirred().now_or_never().is_none();
            if is_quiet {
                break;
            }
        }
        memory::release_heap();
        if is_quiet {
            work.stirred().await;
        }
    }
}
