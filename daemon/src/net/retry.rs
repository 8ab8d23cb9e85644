//! How long to wait before another try.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBuilder};
use http::HeaderMap;
use http::header::RETRY_AFTER;

/// The longest pause before jitter, which can double it.
const MAX_PAUSE: Duration = Duration::from_secs(30);

/// Endless pauses that double from `first`, with jitter.
pub fn backoff(first: Duration) -> impl Iterator<Item = Duration> + Send {
    ExponentialBuilder::new()
        .with_min_delay(first)
        .with_max_delay(MAX_PAUSE.max(first))
        .with_jitter()
        .without_max_times()
        .build()
}

/// `Retry-After`, as seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?;
    match httpdate::parse_http_date(value) {
        Ok(date) => Some(date.duration_since(SystemTime::now()).unwrap_or_default()),
        Err(_) => Duration::try_from_secs_f64(value.trim().parse().ok()?).ok(),
    }
}
