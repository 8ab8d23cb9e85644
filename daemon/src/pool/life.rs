//! One attempt to connect, and the connection that comes of it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::ServerSpec;
use crate::error::{Error, Result};
use crate::mcp::connection::Connection;

#[derive(Clone)]
pub enum Ending {
    /// Requests in flight may finish.
    Gently,
    /// Requests in flight fail with this.
    Now(Error),
}

struct Usage {
    in_flight: usize,
    last: Instant,
}

pub struct Life {
    /// What it was started for.
    pub spec: Arc<ServerSpec>,
    pub began: Instant,
    pub opened: watch::Sender<Option<Result<Arc<Connection>>>>,
    pub ending: watch::Sender<Option<Ending>>,
    /// Cancelled once its process is gone.
    pub over: CancellationToken,
    pub pid: Mutex<Option<u32>>,
    /// The login that its catalog is cached under.
    pub login: Mutex<Option<String>>,
    /// The server has since demanded a login.
    pub refused: Mutex<Option<Error>>,
    /// A session has used it for more than listing, so it may hold that session's state.
    pub claimed: AtomicBool,
    /// It has answered a request, so its end is no crash loop.
    pub served: AtomicBool,
    /// A caller stopped waiting for it to start.
    pub overdue: AtomicBool,
    usage: watch::Sender<Usage>,
}

/// Keeps a connection from being stopped as idle, or gently.
pub struct InUse {
    pub life: Arc<Life>,
    pub connection: Arc<Connection>,
}

impl Drop for InUse {
    fn drop(&mut self) {
        let ending = self.life.ending.borrow().is_some();
        self.life.usage.send_if_modified(|usage| {
            usage.in_flight -= 1;
            usage.last = Instant::now();
            // Waking the supervisor after every call would cost time, so its timer looks instead.
            ending
        });
    }
}

impl Life {
    pub fn new(spec: Arc<ServerSpec>) -> Self {
        let began = Instant::now();
        Self {
            spec,
            began,
            opened: watch::Sender::default(),
            ending: watch::Sender::default(),
            over: CancellationToken::new(),
            pid: Mutex::default(),
            login: Mutex::default(),
            refused: Mutex::default(),
            claimed: AtomicBool::new(false),
            served: AtomicBool::new(false),
            overdue: AtomicBool::new(false),
            usage: watch::Sender::new(Usage { in_flight: 0, last: began }),
        }
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        self.opened.borrow().as_ref()?.as_ref().ok().cloned()
    }

    pub fn use_connection(self: &Arc<Self>, connection: Arc<Connection>) -> InUse {
        self.usage.send_if_modified(|usage| {
            usage.in_flight += 1;
            false
        });
        InUse { life: self.clone(), connection }
    }

    /// Waits for the outcome of the start. The supervisor gives one on every path.
    pub async fn open(self: &Arc<Self>) -> Result<InUse> {
        let mut opened = self.opened.subscribe();
        let outcome =
            opened.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        Ok(self.use_connection(outcome.expect("`self` keeps the sender")?))
    }

    /// An order to end at once replaces a gentle one, and not the other way round.
    pub fn end(&self, ending: Ending) {
        self.ending.send_modify(|current| {
            if !matches!(current, Some(Ending::Now(_))) {
                *current = Some(ending);
            }
        });
    }

    /// Waits for an order to end, or only for one to end at once.
    pub async fn ordered(&self, wanted: fn(&Ending) -> bool) -> Ending {
        let mut ending = self.ending.subscribe();
        let order = ending.wait_for(|order| order.as_ref().is_some_and(wanted)).await;
        order.ok().and_then(|order| order.clone()).expect("`self` keeps the sender")
    }

    /// Waits until no request is in flight. Only for a life that has been ordered to end.
    pub async fn quiet(&self) {
        let _ = self.usage.subscribe().wait_for(|usage| usage.in_flight == 0).await;
    }

    /// How long it has gone unused since `opened`.
    pub fn unused(&self, opened: Instant) -> Duration {
        let usage = self.usage.borrow();
        if usage.in_flight > 0 { Duration::ZERO } else { usage.last.max(opened).elapsed() }
    }

    /// True while no session has a claim on a start that was too slow for its caller.
    pub fn is_spare(&self) -> bool {
        self.overdue.load(Relaxed) && !self.claimed.load(Relaxed)
    }
}
