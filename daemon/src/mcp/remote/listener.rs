//! The GET streams of the `initialize` era: the standing one, and those that resume another.

use std::sync::Arc;
use std::time::Duration;

use http::header::ACCEPT;
use http::{HeaderMap, HeaderValue, Method};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::Endpoint;
use super::events::{self, Events, ResumePoint};
use super::failure::session_expired;
use super::refusal::Refusal;
use crate::error::{Cause, Error, Kind, Result};
use crate::mcp::transport::Inbox;
use crate::net::backoff;

/// How many connections in a row may fail or bring nothing before we stop trying.
const MAX_FAILURES: usize = 4;

/// Keeps a server that closes the standing stream at once from making the daemon spin.
const MIN_RECONNECT_PAUSE: Duration = Duration::from_millis(250);

/// Some servers send no headers until they have an event, so a call waits no longer than this.
const OPEN_TIMEOUT: Duration = Duration::from_millis(200);

/// A stream that lasted this long has worked, even if it brought nothing.
const HEALTHY_LIFETIME: Duration = Duration::from_secs(5);

/// Opens an event stream at the endpoint. `headers` name the session, if there is one.
pub async fn open(
    endpoint: &Endpoint,
    mut headers: HeaderMap,
    position: &ResumePoint,
) -> Result<(url::Url, Events)> {
    headers.insert(ACCEPT, HeaderValue::from_static(events::MEDIA_TYPE));
    if let Some(id) = &position.last_id {
        headers.insert("last-event-id", id.clone());
    }
    let response = endpoint.request(Method::GET, &headers).await?;
    if !events::is_stream(&response) {
        return Err(Refusal::read(endpoint, response).await.into_error(endpoint));
    }
    Ok((response.url().clone(), Events::new(response)))
}

fn is_temporary(error: &Error) -> bool {
    matches!(error.kind, Kind::Unreachable | Kind::OutcomeUnknown)
}

/// First exactly the pause that the server asked for, and then growing ones.
fn pauses(first: Duration) -> impl Iterator<Item = Duration> + Send {
    std::iter::once(first).chain(backoff(first))
}

/// Takes up a stream that ended before its reply. `None` when the server cannot or will not.
pub async fn resume(
    endpoint: &Endpoint,
    headers: &HeaderMap,
    from: &ResumePoint,
) -> Option<Events> {
    from.last_id.as_ref()?;
    for pause in pauses(from.pause()).take(MAX_FAILURES) {
        sleep(pause).await;
        match open(endpoint, headers.clone(), from).await {
            Ok((_, events)) => return Some(events),
            Err(error) if is_temporary(&error) => {}
            Err(_) => break,
        }
    }
    None
}

/// Receives what the server sends outside any request, until it is dropped.
pub struct Listener {
    signals: Arc<Signals>,
    opening_ends: Instant,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Signals {
    /// The first GET has had its answer.
    answered: CancellationToken,
    /// A request has gone through, so the server is there and accepts our credential.
    alive: Notify,
}

impl Listener {
    pub fn start(endpoint: Arc<Endpoint>, headers: HeaderMap, inbox: Inbox) -> Self {
        let signals = Arc::<Signals>::default();
        let task = tokio::spawn(listen(endpoint, headers, inbox, signals.clone()));
        let opening_ends = Instant::now() + OPEN_TIMEOUT;
        Self { signals, opening_ends, _task: AbortOnDropHandle::new(task) }
    }

    /// A server drops the questions that it would send on this stream while it is not open.
    pub fn opened(&self) -> impl Future<Output = ()> + use<> {
        let (answered, deadline) = (self.signals.answered.clone(), self.opening_ends);
        async move {
            let _ = timeout_at(deadline, answered.cancelled()).await;
        }
    }

    pub fn server_is_alive(&self) {
        self.signals.alive.notify_waiters();
    }
}

async fn listen(endpoint: Arc<Endpoint>, headers: HeaderMap, inbox: Inbox, signals: Arc<Signals>) {
    let mut position = ResumePoint::default();
    let (mut failures, mut has_opened) = (0, false);
    let mut next_pauses = pauses(MIN_RECONNECT_PAUSE);
    loop {
        let (began, began_at) = (Instant::now(), position.last_id.clone());
        let opened = open(&endpoint, headers.clone(), &position).await;
        signals.answered.cancel();
        has_opened |= opened.is_ok();
        let error = match opened {
            Ok((_, mut events)) => loop {
                if let Err(error) = events.relay(&inbox, &mut position).await {
                    if began.elapsed() > HEALTHY_LIFETIME || position.last_id != began_at {
                        failures = 0;
                    }
                    break error;
                }
            },
            Err(error) => error,
        };
        failures += 1;
        match error.cause() {
            // A conflict: the server has not yet noticed that the last stream is gone.
            Some(Cause::Rejected(409 | 429)) => {}
            // The pool gives subscribers a new session.
            Some(Cause::Rejected(400 | 404))
                if position.last_id.is_none() && has_opened && inbox.is_subscribed() =>
            {
                return inbox.lost(session_expired());
            }
            Some(Cause::Rejected(_)) if position.last_id.is_none() => return,
            Some(Cause::Challenge(_)) => failures = MAX_FAILURES,
            // Going on from the same place would fail in the same way.
            _ if !is_temporary(&error) => position.last_id = None,
            _ => {}
        }
        let may_change = is_temporary(&error) || matches!(error.cause(), Some(Cause::Rejected(_)));
        if failures == 1 {
            next_pauses = pauses(position.pause().max(MIN_RECONNECT_PAUSE));
        }
        let pause = next_pauses.next().unwrap_or(MIN_RECONNECT_PAUSE);
        if failures < MAX_FAILURES {
            sleep(pause).await;
        } else if inbox.is_subscribed() && may_change {
            // A subscriber may never send the request that would wake us, so we keep trying.
            let _ = timeout(pause, signals.alive.notified()).await;
        } else {
            // An idle daemon does not poll a server that is down.
            inbox.log(&format!("not listening until the next request: {}", error.message));
            signals.alive.notified().await;
            failures = 0;
        }
    }
}
