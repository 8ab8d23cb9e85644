//! Keeps a connection's catalog current: paging, limits, and one fetch per list at a time.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::catalog::{Catalog, Entry, Fetched, List, ListKind};
use super::request::{Line, Request};
use super::transport::Receiver;
use super::wire;
use crate::error::{Error, Kind, Result};
use crate::json::{Json, Members};

const MAX_ENTRIES: usize = 10_000;
const MAX_PAGES: usize = 1000;
const MAX_BYTES: usize = 32 << 20;
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a list counts as fresh when its server gives no `ttlMs`.
const DEFAULT_TTL_MS: i64 = 300_000;
/// A server that reports a change during every fetch is asked no more often than this.
const BREATHER: Duration = Duration::from_millis(100);

fn over_limit(kind: ListKind, limit: &str) -> Error {
    let message = format!("its answer to {} is over the limit of {limit}", kind.method());
    Kind::LimitExceeded.error(message).hint("configure the server to offer less")
}

async fn fetch(line: &Line, kind: ListKind) -> Result<Fetched> {
    let mut entries = Vec::new();
    let (mut names, mut cursors) = (HashSet::new(), HashSet::new());
    let mut request = Request::new(kind.method(), Members::default()).within(PAGE_TIMEOUT);
    let (mut bytes, mut ttl) = (0, None::<i64>);
    loop {
        let page = match line.ask(&request, None).await {
            Err(error) if wire::error_code(&error) == Some(wire::METHOD_NOT_FOUND) => break,
            page => page?.members,
        };
        let page_ttl = page.get("ttlMs").and_then(|ttl| ttl.parse::<f64>().ok());
        ttl = ttl.into_iter().chain(page_ttl.map(|ttl| ttl as i64)).min();
        for json in page.get(kind.member()).and_then(Json::elements).unwrap_or_default() {
            let Some(entry) = Entry::parse(kind, &json) else {
                line.peer.log(&format!(
                    "left out a malformed entry of {}: {}",
                    kind.method(),
                    json.as_str()
                ));
                continue;
            };
            if kind == ListKind::Tools
                && let Some(objection) = line.transport.objection(&json)
            {
                line.peer.log(&format!("left out the tool `{}`: {objection}", entry.name));
            } else if names.insert(entry.name.clone()) {
                bytes += json.as_bytes().len();
                entries.push(Arc::new(entry));
            }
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
    Ok(Fetched { list: Arc::new(List::new(entries)), fresh })
}

/// Fetches one list whenever it is outdated. A failed fetch keeps the list as it was.
pub(super) async fn maintain(line: &Line, kind: ListKind, catalog: &watch::Sender<Arc<Catalog>>) {
    loop {
        let number = line.peer.freshness.due(kind).await;
        let failure = match fetch(line, kind).await {
            Ok(mut fetched) => {
                catalog.send_if_modified(|catalog| {
                    let same =
                        catalog.list(kind).filter(|old| old.digest() == fetched.list.digest());
                    let changed = same.is_none();
                    // The old entries hold compiled schemas.
                    fetched.list = same.cloned().unwrap_or(fetched.list);
                    Arc::make_mut(catalog).lists[kind as usize] = Some(fetched);
                    changed
                });
                None
            }
            Err(error) => {
                line.peer.log(&format!("{} failed: {}", kind.method(), error.message));
                Some(error)
            }
        };
        if line.peer.freshness.finish(kind, number, failure) {
            tokio::time::sleep(BREATHER).await;
        }
    }
}
