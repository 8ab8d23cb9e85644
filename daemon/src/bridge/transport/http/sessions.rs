//! An endpoint's bridges: one for each `Mcp-Session-Id`, and one for the stateless requests of each
//! token. Each has private servers of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Endpoint;
use super::response::Refusal;
use crate::bridge::{Bridge, OpenBridge};
use crate::error::Kind;
use crate::secret::random_id;
use crate::tokens::Token;

const MAX_SESSIONS: usize = 64;
/// A session with no request and no open stream for this long is closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(1800);
/// The same for a session whose last act was to close its stream, once its token has opened another.
/// That is how n8n and others leave, after each step of a workflow.
const ABANDONED_TIMEOUT: Duration = Duration::from_secs(30);
/// Many clients never close their sessions, so a new one may replace one that is idle this long.
const EVICTABLE_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Session(String),
    /// The hash of a token.
    Stateless(String),
}

#[derive(Clone, Copy)]
struct LastUse {
    ended: Instant,
    was_stream: bool,
}

struct Entry {
    bridge: OpenBridge,
    token: Arc<Token>,
    /// Each [`InUse`] holds this too.
    last_use: Arc<Mutex<LastUse>>,
    /// Its token has opened another session since this one.
    has_successor: bool,
}

impl Entry {
    fn idle_time(&self) -> Duration {
        let is_busy =
            Arc::strong_count(&self.last_use) > 1 || !self.bridge.0.exchanges.running.is_empty();
        if is_busy { Duration::ZERO } else { self.last_use.lock().ended.elapsed() }
    }

    fn time_left(&self) -> Duration {
        let is_abandoned = self.has_successor && self.last_use.lock().was_stream;
        let timeout = if is_abandoned { ABANDONED_TIMEOUT } else { IDLE_TIMEOUT };
        timeout.saturating_sub(self.idle_time())
    }

    fn in_use(&self) -> InUse {
        let (bridge, last_use) = (self.bridge.0.clone(), self.last_use.clone());
        InUse { bridge, last_use, is_stream: false }
    }
}

/// Keeps a session from counting as idle.
pub struct InUse {
    pub bridge: Arc<Bridge>,
    last_use: Arc<Mutex<LastUse>>,
    /// It is held by the stream for what belongs to no request.
    pub is_stream: bool,
}

impl Drop for InUse {
    fn drop(&mut self) {
        *self.last_use.lock() = LastUse { ended: Instant::now(), was_stream: self.is_stream };
    }
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Key, Entry>>);

impl Sessions {
    /// A session belongs to the token that opened it.
    pub fn get(&self, id: &str, token: &Arc<Token>) -> Result<InUse, Refusal> {
        let sessions = self.0.lock();
        let entry = sessions.get(&Key::Session(id.to_owned()));
        entry.filter(|entry| Arc::ptr_eq(&entry.token, token)).map(Entry::in_use).ok_or_else(|| {
            Refusal::new(StatusCode::NOT_FOUND, "the session has ended; send `initialize` again")
        })
    }

    pub fn close(&self, id: &str) {
        self.remove(&Key::Session(id.to_owned()));
    }

    fn remove(&self, key: &Key) {
        let entry = self.0.lock().remove(key);
        drop(entry);
    }

    fn make_room(&self) -> Result<(), Refusal> {
        let sessions = self.0.lock();
        if sessions.len() < MAX_SESSIONS {
            return Ok(());
        }
        let idle = sessions.iter().filter(|(_, entry)| entry.idle_time() >= EVICTABLE_AFTER);
        let oldest = idle.max_by_key(|(_, entry)| entry.idle_time()).map(|(key, _)| key.clone());
        drop(sessions);
        let message = "the endpoint is at its limit of 64 sessions; close one, or try again later";
        self.remove(&oldest.ok_or_else(|| Refusal::new(StatusCode::SERVICE_UNAVAILABLE, message))?);
        Ok(())
    }
}

/// A new session, and its id.
pub async fn open(
    endpoint: &Arc<Endpoint>,
    token: &Arc<Token>,
) -> Result<(String, InUse), Refusal> {
    let id = random_id();
    Ok((id.clone(), insert(endpoint, Key::Session(id), token).await?))
}

pub async fn stateless(endpoint: &Arc<Endpoint>, token: &Arc<Token>) -> Result<InUse, Refusal> {
    let key = Key::Stateless(token.hash.clone());
    let existing = endpoint.sessions.0.lock().get(&key).map(Entry::in_use);
    match existing {
        Some(session) => Ok(session),
        None => Box::pin(insert(endpoint, key, token)).await,
    }
}

async fn insert(endpoint: &Arc<Endpoint>, key: Key, token: &Arc<Token>) -> Result<InUse, Refusal> {
    let mut options = endpoint.options.clone();
    if let (Some(ours), Some(theirs)) = (&options.actor.profile, &token.profile)
        && ours != theirs
    {
        let message =
            format!("this endpoint serves the profile `{ours}`, and the token is for `{theirs}`");
        return Err(Refusal::new(StatusCode::FORBIDDEN, &message));
    }
    options.actor.profile = options.actor.profile.or_else(|| token.profile.clone());
    options.actor.token = Some(token.name.clone());
    // A named session would be one for all tokens, under the profile of the latest.
    options.session_name.clear();
    let bridge = Bridge::open(&endpoint.core, options, endpoint.notices.clone()).await;
    let bridge = bridge.map_err(|error| match error.kind {
        Kind::Unreachable | Kind::LimitExceeded => {
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, &error.message)
        }
        _ => Refusal::new(StatusCode::FORBIDDEN, &error.message),
    })?;
    // Another stateless request of this token may have been faster.
    if let Some(existing) = endpoint.sessions.0.lock().get(&key) {
        return Ok(existing.in_use());
    }
    endpoint.sessions.make_room()?;
    bridge.0.spawn(expire(endpoint.clone(), key.clone(), token.clone()));
    let last_use = Arc::new(Mutex::new(LastUse { ended: Instant::now(), was_stream: false }));
    let entry = Entry { bridge, token: token.clone(), last_use, has_successor: false };
    let session = entry.in_use();
    let mut sessions = endpoint.sessions.0.lock();
    for earlier in sessions.values_mut().filter(|earlier| Arc::ptr_eq(&earlier.token, token)) {
        earlier.has_successor = true;
    }
    sessions.insert(key, entry);
    Ok(session)
}

/// Closes a session when it has been idle too long, its token is revoked or its endpoint closes.
async fn expire(endpoint: Arc<Endpoint>, key: Key, token: Arc<Token>) {
    let idle = async {
        let mut wait = IDLE_TIMEOUT;
        while !wait.is_zero() {
            // Its stream may close meanwhile.
            tokio::time::sleep(wait.min(ABANDONED_TIMEOUT)).await;
            wait = endpoint.sessions.0.lock().get(&key).map_or(Duration::ZERO, Entry::time_left);
        }
    };
    tokio::select! {
        () = idle => {}
        () = token.revoked.cancelled() => {}
        () = endpoint.closed.cancelled() => {}
    }
    endpoint.sessions.remove(&key);
}
