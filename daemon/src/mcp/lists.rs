//! Keeps a connection's catalog current: paging, limits, and one fetch per list at a time.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::FutureExt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::catalog::{Catalog, CatalogEntry, Fetched, List, ListKind};
use super::request::{Request, Requester};
use super::transport::Receiver;
use super::wire;
use crate::error::{Error, Kind, Result};
use crate::json::{Json, Members};
use crate::work::{self, blocking_if_large};

const MAX_ENTRIES: usize = 10_000;
const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 32 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a list counts as fresh when its server gives no `ttlMs`.
const DEFAULT_TTL_MS: i64 = 300_000;
/// A server that keeps reporting changes is asked again after this long. While its list stays the
/// same the delay doubles, unless somebody is waiting for the list.
const RELIST_DELAY: Duration = Duration::from_millis(150);
const MAX_RELIST_DELAY: Duration = Duration::from_secs(30);
/// A change that is reported this long after the last fetch is no consequence of that fetch.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// How many malformed entries of one page are written to the log.
const MAX_LOGGED: usize = 20;

fn over_limit(kind: ListKind, limit: &str) -> Error {
    let message = format!("its answer to {} is over the limit of {limit}", kind.method());
    Kind::LimitExceeded.error(message).hint("configure the server to offer less")
}

/// The usable entries of a page, as far as the limit and one more, and the first malformed ones.
fn parse_page(kind: ListKind, page: &Json) -> (Vec<CatalogEntry>, Vec<Json>) {
    let (mut entries, mut malformed) = (Vec::new(), Vec::new());
    for json in page.elements().unwrap_or_default() {
        match CatalogEntry::parse(kind, &json) {
            Some(_) if entries.len() > MAX_ENTRIES => break,
            Some(entry) => entries.push(entry),
            None if malformed.len() < MAX_LOGGED => malformed.push(json),
            None => {}
        }
    }
    (entries, malformed)
}

async fn fetch(requester: &Requester, kind: ListKind) -> Result<Fetched> {
    let mut entries = Vec::new();
    let (mut names, mut cursors) = (HashSet::new(), HashSet::new());
    let mut request = Request::new(kind.method(), Members::default()).within(PAGE_TIMEOUT);
    let (mut bytes, mut ttl) = (0, None::<i64>);
    loop {
        let page = match requester.ask(&request, None).await {
            Err(error) if wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND) => break,
            page => page?.members,
        };
        let page_ttl = page.get("ttlMs").and_then(|ttl| ttl.parse::<f64>().ok());
        ttl = ttl.into_iter().chain(page_ttl.map(|ttl| ttl as i64)).min();
        let listed = page.get(kind.member()).cloned().unwrap_or(Json::EMPTY_OBJECT);
        let size = listed.as_bytes().len();
        let (parsed, malformed) =
            blocking_if_large(size, move || Ok(parse_page(kind, &listed))).await?;
        for json in malformed {
            let text = &json.as_str()[..json.as_str().floor_char_boundary(super::log::MAX_LINE)];
            requester
                .dispatcher
                .log(&format!("left out a malformed entry of {}: {text}", kind.method()));
        }
        if parsed.len() > MAX_ENTRIES {
            return Err(over_limit(kind, "10,000 entries"));
        }
        for entry in parsed {
            if kind == ListKind::Tools
                && let Some(objection) = requester.transport.objection(&entry.json)
            {
                requester
                    .dispatcher
                    .log(&format!("left out the tool `{}`: {objection}", entry.name));
            } else if names.insert(entry.name.clone()) {
                bytes += entry.json.as_bytes().len();
                entries.push(Arc::new(entry));
            }
            tokio::task::coop::consume_budget().await;
            if entries.len() > MAX_ENTRIES {
                return Err(over_limit(kind, "10,000 entries"));
            } else if bytes > MAX_BYTES {
                return Err(over_limit(kind, "32 MiB"));
            }
        }
        // A cursor is opaque, so an empty one counts too. One that repeats ends the list.
        let next = page.get("nextCursor").filter(|cursor| cursor.as_str() != "null");
        let Some(cursor) = next.filter(|cursor| cursors.insert(cursor.detached())) else { break };
        bytes += cursor.as_bytes().len();
        if cursors.len() >= MAX_PAGES {
            return Err(over_limit(kind, "1,000 pages"));
        }
        request.params.set("cursor", cursor.clone());
    }
    let now = jiff::Timestamp::now().as_millisecond();
    let fresh = now..now.saturating_add(ttl.unwrap_or(DEFAULT_TTL_MS));
    let list = Arc::new(List::new(entries));
    let digested = list.clone();
    blocking_if_large(bytes, move || Ok(digested.digest())).await?;
    Ok(Fetched { list, fresh })
}

/// Puts a list into the catalog. True when its contents are new.
fn store(catalog: &watch::Sender<Arc<Catalog>>, kind: ListKind, mut fetched: Fetched) -> bool {
    catalog.send_if_modified(|catalog| {
        let same = catalog.list(kind).filter(|old| old.digest() == fetched.list.digest());
        let changed = same.is_none();
        // The old entries hold compiled schemas.
        fetched.list = same.cloned().unwrap_or(fetched.list);
        Arc::make_mut(catalog).lists[kind as usize] = Some(fetched);
        changed
    })
}

/// Fetches one list whenever it is outdated. A failed fetch keeps the list as it was.
pub(super) async fn maintain(
    requester: &Requester,
    kind: ListKind,
    catalog: &watch::Sender<Arc<Catalog>>,
) {
    let freshness = &requester.dispatcher.freshness;
    let backoff = ExponentialBuilder::new()
        .with_min_delay(RELIST_DELAY)
        .with_max_delay(MAX_RELIST_DELAY)
        .with_jitter()
        .without_max_times();
    let mut delays = backoff.build();
    loop {
        let number = freshness.due(kind).await;
        let fetched = AssertUnwindSafe(fetch(requester, kind)).catch_unwind().await;
        let outcome = fetched.unwrap_or_else(|_| Err(work::panicked()));
        let changed = outcome.map(|fetched| store(catalog, kind, fetched));
        if let Err(error) = &changed {
            requester.dispatcher.log(&format!("{} failed: {}", kind.method(), error.message));
        }
        let (finished, has_changed) = (Instant::now(), changed == Ok(true));
        freshness.finish(kind, number, changed.err());

        freshness.due(kind).await;
        if has_changed || finished.elapsed() > QUIET_TIME {
            delays = backoff.build();
        }
        let delay = delays.next().unwrap_or(MAX_RELIST_DELAY);
        let _ = timeout_at(finished + delay, freshness.awaited(kind)).await;
    }
}
