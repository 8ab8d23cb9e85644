//! Returns free heap memory to the OS when the daemon is idle.

use std::time::Duration;

use futures::FutureExt;

use crate::platform::memory;
use crate::work::Work;

const QUIET_TIME: Duration = Duration::from_secs(2);

/// Under steady load the heap is handed back after this many waits all the same.
const MAX_WAITS: usize = 15;

/// Gives memory back once clients and work have been quiet for a while. During a burst it is kept,
/// since the next request would have to fault it all in again.
pub async fn trim_when_idle(work: Work) {
    loop {
        let mut is_quiet = false;
        for _ in 0..MAX_WAITS {
            tokio::time::sleep(QUIET_TIME).await;
            is_quiet = work.next_activity().now_or_never().is_none();
            if is_quiet {
                break;
            }
        }
        memory::release_heap();
        if is_quiet {
            work.next_activity().await;
        }
    }
}
