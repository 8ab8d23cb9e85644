//! One process or remote connection, from its start to its end.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::spec::{Key, ServerSpec};
use crate::error::{Cause, Error, Kind, Result};
use crate::mcp::connection::Connection;
use crate::mcp::offer::Offer;
use crate::process::Process;

/// An instance only moves down this list, and may skip states.
pub enum InstanceState {
    Starting,
    Running {
        connection: Arc<Connection>,
        /// It has demanded a login, or has stopped answering.
        problem: Option<Error>,
    },
    /// It takes no new requests, and those in flight may finish.
    Draining,
    /// The requests in flight fail with this error.
    Stopping(Error),
    /// Its process is gone.
    Stopped(Error),
}

/// Why an instance is kept while nobody uses it. Later variants keep it longer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// It was started only to be listed.
    Listing,
    /// Its start took too long for a caller, who may try again.
    Retry,
    /// A session is likely to use it.
    Expected,
    /// A session has used it, so it may hold state.
    Requests,
}

/// The files that a process was started from, as far as a change to them calls for a new one.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Origin {
    /// Tells its working directory from a later one at the same path.
    pub directory: Option<u64>,
    /// A digest of the files that the entry's `watch` names.
    pub watched: Option<Key>,
}

impl Origin {
    /// Adding `watch` to an entry, or taking it away, restarts nothing.
    pub fn is_outdated_by(self, now: Self) -> bool {
        self.directory != now.directory
            || self.watched.zip(now.watched).is_some_and(|(a, b)| a != b)
    }
}

#[derive(Clone, Copy)]
pub struct Usage {
    pub purpose: Purpose,
    /// How many requests have been answered.
    pub answered: u64,
    /// How many of the requests in flight began before the last [`Instance::mark_in_flight`].
    pub marked_in_flight: usize,
    marks: u64,
    in_flight: usize,
    last_used: Instant,
}

pub struct Instance {
    pub id: u64,
    /// What it was started for.
    pub spec: Arc<ServerSpec>,
    pub began: Instant,
    /// The latest line about a slow start, such as the package that is being installed.
    pub progress: watch::Sender<String>,
    /// Notified when there is reason to check that it still answers.
    pub health_check_wanted: Notify,
    /// The offer of the session that has taken over its start.
    pub successor_offer: Mutex<Option<Offer>>,
    state: watch::Sender<InstanceState>,
    usage: watch::Sender<Usage>,
    process: Mutex<Option<Process>>,
    origin: Mutex<Option<Origin>>,
    /// The login that its catalog is cached under.
    login: Mutex<Option<String>>,
}

/// The reason for a stop that nothing went wrong to cause.
pub fn stopped() -> Error {
    Kind::Unreachable.error("it was stopped")
}

fn start_replaced() -> Error {
    Kind::Unreachable
        .error("it was changed or restarted during its start")
        .hint("nothing was sent to it, so try again")
        .caused_by(Cause::StartReplaced)
}

/// Counts as a request in flight: the instance is not idle, and a drain waits for it.
pub struct InstanceGuard {
    pub instance: Arc<Instance>,
    pub connection: Arc<Connection>,
    marks: u64,
}

impl Drop for InstanceGuard {
    fn drop(&mut self) {
        let is_draining = matches!(*self.instance.state.borrow(), InstanceState::Draining);
        self.instance.usage.send_if_modified(|usage| {
            usage.in_flight -= 1;
            usage.marked_in_flight -= usize::from(usage.marks != self.marks);
            usage.last_used = Instant::now();
            // Only a drain waits for this. The idle timer looks when it expires.
            is_draining
        });
    }
}

impl Instance {
    pub fn new(spec: Arc<ServerSpec>) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let began = Instant::now();
        let usage = Usage {
            purpose: Purpose::Listing,
            answered: 0,
            marked_in_flight: 0,
            marks: 0,
            in_flight: 0,
            last_used: began,
        };
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            spec,
            began,
            progress: watch::Sender::default(),
            health_check_wanted: Notify::new(),
            successor_offer: Mutex::default(),
            state: watch::Sender::new(InstanceState::Starting),
            usage: watch::Sender::new(usage),
            process: Mutex::default(),
            origin: Mutex::default(),
            login: Mutex::default(),
        })
    }

    pub fn pid(&self) -> Option<u32> {
        self.process.lock().as_ref().map(Process::pid)
    }

    pub fn set_process(&self, process: Process) {
        *self.process.lock() = Some(process);
    }

    pub fn origin(&self) -> Option<Origin> {
        *self.origin.lock()
    }

    pub fn set_origin(&self, origin: Origin) {
        *self.origin.lock() = Some(origin);
    }

    pub fn login(&self) -> Option<String> {
        self.login.lock().clone()
    }

    pub fn set_login(&self, login: Option<String>) {
        *self.login.lock() = login;
    }

    pub fn is_starting(&self) -> bool {
        matches!(*self.state.borrow(), InstanceState::Starting)
    }

    /// True while it is starting or running.
    pub fn takes_requests(&self) -> bool {
        match &*self.state.borrow() {
            InstanceState::Starting => true,
            InstanceState::Running { connection, .. } => connection.loss().is_none(),
            _ => false,
        }
    }

    pub fn is_stopping(&self) -> bool {
        matches!(*self.state.borrow(), InstanceState::Stopping(_) | InstanceState::Stopped(_))
    }

    pub fn connection(&self) -> Option<Arc<Connection>> {
        match &*self.state.borrow() {
            InstanceState::Running { connection, .. } => Some(connection.clone()),
            _ => None,
        }
    }

    pub fn problem(&self) -> Option<Error> {
        match &*self.state.borrow() {
            InstanceState::Running { problem, .. } => problem.clone(),
            _ => None,
        }
    }

    pub fn set_problem(&self, new: Option<Error>) {
        self.state.send_if_modified(|state| match state {
            InstanceState::Running { problem, .. } if *problem != new => {
                *problem = new;
                true
            }
            _ => false,
        });
    }

    fn change_state(&self, next: impl FnOnce(&InstanceState) -> Option<InstanceState>) {
        self.state.send_if_modified(|state| next(state).map(|next| *state = next).is_some());
    }

    pub fn set_running(&self, connection: Arc<Connection>) {
        self.usage.send_modify(|usage| usage.last_used = Instant::now());
        self.change_state(|state| {
            matches!(state, InstanceState::Starting)
                .then_some(InstanceState::Running { connection, problem: None })
        });
    }

    /// Stops it once the requests in flight have finished.
    pub fn drain(&self) {
        self.change_state(|state| match state {
            InstanceState::Starting => Some(InstanceState::Stopping(start_replaced())),
            InstanceState::Running { .. } => Some(InstanceState::Draining),
            _ => None,
        });
    }

    /// Stops it now. The first reason stands.
    pub fn stop(&self, reason: Error) {
        self.change_state(|state| match state {
            InstanceState::Stopping(_) | InstanceState::Stopped(_) => None,
            _ => Some(InstanceState::Stopping(reason)),
        });
    }

    /// Like [`Instance::stop`], for a process that does not answer. It gets no chance to wake up
    /// and run the calls that are waiting in its input.
    pub fn kill(&self, reason: Error) {
        self.stop(reason);
        if let Some(process) = self.process.lock().clone() {
            tokio::spawn(async move { process.kill().await });
        }
    }

    /// Waits for the end of its process, and records that it has stopped.
    pub async fn finish_stopping(&self) {
        let process = self.process.lock().clone();
        if let Some(process) = process {
            process.stop().await;
        }
        self.change_state(|state| match state {
            InstanceState::Stopping(reason) => Some(InstanceState::Stopped(reason.clone())),
            _ => None,
        });
    }

    pub fn state_changes(&self) -> watch::Receiver<InstanceState> {
        self.state.subscribe()
    }

    /// Waits for the first state that `pick` makes something of.
    async fn wait_for<T>(&self, pick: impl Fn(&InstanceState) -> Option<T>) -> T {
        let mut states = self.state.subscribe();
        loop {
            if let Some(picked) = pick(&states.borrow_and_update()) {
                return picked;
            }
            // `self` keeps the sender, so this cannot fail.
            let _ = states.changed().await;
        }
    }

    /// Waits for the outcome of the start.
    pub async fn started(&self) -> Result<Arc<Connection>> {
        self.wait_for(|state| match state {
            InstanceState::Starting => None,
            InstanceState::Running { connection, .. } => Some(Ok(connection.clone())),
            InstanceState::Draining => Some(Err(start_replaced())),
            InstanceState::Stopping(why) | InstanceState::Stopped(why) => Some(Err(why.clone())),
        })
        .await
    }

    /// Waits until it is draining and no request is in flight.
    pub async fn drained(&self) {
        self.wait_for(|state| matches!(state, InstanceState::Draining).then_some(())).await;
        let _ = self.usage.subscribe().wait_for(|usage| usage.in_flight == 0).await;
    }

    /// Waits until it is to stop now, and gives the reason.
    pub async fn stopping(&self) -> Error {
        self.wait_for(|state| match state {
            InstanceState::Stopping(why) | InstanceState::Stopped(why) => Some(why.clone()),
            _ => None,
        })
        .await
    }

    /// Waits until its process is gone.
    pub async fn gone(&self) {
        self.wait_for(|state| matches!(state, InstanceState::Stopped(_)).then_some(())).await;
    }

    pub fn usage(&self) -> Usage {
        *self.usage.borrow()
    }

    /// Changes the usage without waking anybody.
    fn update_usage<T>(&self, update: impl FnOnce(&mut Usage) -> T) -> T {
        let mut outcome = None;
        self.usage.send_if_modified(|usage| {
            outcome = Some(update(usage));
            false
        });
        outcome.expect("the closure has run")
    }

    pub fn guard(self: &Arc<Self>, connection: Arc<Connection>) -> InstanceGuard {
        let marks = self.update_usage(|usage| {
            usage.in_flight += 1;
            usage.marks
        });
        InstanceGuard { instance: self.clone(), connection, marks }
    }

    pub fn keep_for(&self, purpose: Purpose) {
        self.update_usage(|usage| usage.purpose = usage.purpose.max(purpose));
    }

    pub fn count_answer(&self) {
        self.update_usage(|usage| usage.answered += 1);
    }

    /// Starts to count down the requests that are in flight now, in [`Usage::marked_in_flight`].
    pub fn mark_in_flight(&self) {
        self.update_usage(|usage| {
            usage.marks += 1;
            usage.marked_in_flight = usage.in_flight;
        });
    }

    /// How long it has been since its last request ended.
    pub fn idle_time(&self) -> Duration {
        let usage = self.usage();
        if usage.in_flight > 0 { Duration::ZERO } else { usage.last_used.elapsed() }
    }
}
