//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long a test waits for anything. It only ends a hang, so a loaded machine must not reach it.
pub const DEADLINE: Duration = Duration::from_secs(90);

/// Polls until `probe` yields a value, or `limit` has passed.
pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    let mut pause = Duration::from_millis(1);
    loop {
        let late = start.elapsed() > limit;
        match probe() {
            None if !late => std::thread::sleep(pause),
            found => return found,
        }
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}

/// Blocks until `probe` yields a value, and panics at the deadline.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    match poll(DEADLINE, probe) {
        Some(found) => found,
        None => panic!("gave up waiting for: {what}"),
    }
}

/// Blocks until `condition` holds, and panics at the deadline.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Awaits `future`, and panics at the deadline.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    let outcome = tokio::time::timeout(DEADLINE, future).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for: {what}"))
}
