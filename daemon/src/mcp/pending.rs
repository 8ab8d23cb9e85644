//! The requests that await a reply, in both directions of one connection.

use std::collections::{BTreeMap, HashMap};

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::request::Request;
use super::wire::Reply;
use crate::error::{Error, Result};
use crate::frontend::FrontendHandle;
use crate::json::Json;

struct Call {
    reply: oneshot::Sender<Result<Reply>>,
    frontend: Option<FrontendHandle>,
    /// A `subscriptions/listen`, which stays open and is no call in progress.
    is_listener: bool,
    last_progress: Instant,
    /// The questions that its caller is looking at, which are withdrawn when it ends.
    questions: Vec<DropGuard>,
    /// An error without an id came while it waited, and may be its reply.
    is_candidate: bool,
}

#[derive(Default)]
struct Table {
    last_id: u64,
    calls: BTreeMap<u64, Call>,
    /// The server's open requests, by their ids.
    questions: HashMap<Json, DropGuard>,
    /// The errors that came without an id, and have not been matched to a request.
    unmatched: Vec<Error>,
    /// The server's output is not being read.
    paused: bool,
}

impl Table {
    /// Once as many candidates are left as there are errors, those errors were their replies.
    fn match_errors(&mut self) {
        if self.unmatched.is_empty()
            || self.calls.values().filter(|call| call.is_candidate).count() > self.unmatched.len()
        {
            return;
        }
        let candidates = self.calls.extract_if(.., |_, call| call.is_candidate);
        for ((_, call), error) in candidates.zip(self.unmatched.drain(..)) {
            let _ = call.reply.send(Err(error));
        }
    }

    fn restart_timeouts(&mut self) {
        self.calls.values_mut().for_each(|call| call.last_progress = Instant::now());
    }

    fn newest_with_frontend(&mut self) -> Option<&mut Call> {
        self.calls.values_mut().rev().find(|call| call.frontend.is_some() && !call.is_listener)
    }
}

#[derive(Default)]
pub(super) struct Pending(Mutex<Table>);

impl Pending {
    /// Registers a request. Ids are the daemon's own, so callers of a shared server cannot clash.
    pub fn add(&self, request: &Request) -> (u64, oneshot::Receiver<Result<Reply>>) {
        let (reply, receiver) = oneshot::channel();
        let call = Call {
            reply,
            frontend: request.frontend.clone(),
            is_listener: request.is_listener(),
            last_progress: Instant::now(),
            questions: Vec::new(),
            is_candidate: false,
        };
        let mut table = self.0.lock();
        table.last_id += 1;
        let id = table.last_id;
        table.calls.insert(id, call);
        (id, receiver)
    }

    pub fn last_id(&self) -> u64 {
        self.0.lock().last_id
    }

    pub fn contains(&self, id: u64) -> bool {
        self.0.lock().calls.contains_key(&id)
    }

    /// Stops waiting for a request. True when it had no reply yet.
    pub fn forget(&self, id: u64) -> bool {
        let mut table = self.0.lock();
        let Some(call) = table.calls.remove(&id) else { return false };
        if call.is_candidate {
            // One of the errors may have been its reply.
            table.unmatched.pop();
        }
        true
    }

    pub fn finish(&self, id: u64, outcome: Result<Reply>) {
        let mut table = self.0.lock();
        if let Some(call) = table.calls.remove(&id) {
            let _ = call.reply.send(outcome);
            table.match_errors();
        }
    }

    /// Takes an error that names no request. It fails the only request in flight, or else the one
    /// that is left when the others have had their replies.
    pub fn finish_unnamed(&self, error: Error) {
        let mut table = self.0.lock();
        let mut candidates = 0;
        for call in table.calls.values_mut().filter(|call| !call.is_listener) {
            call.is_candidate = true;
            candidates += 1;
        }
        if table.unmatched.len() < candidates {
            table.unmatched.push(error);
            table.match_errors();
        }
    }

    pub fn fail_all(&self, error: &Error) {
        let calls = std::mem::take(&mut self.0.lock().calls);
        for call in calls.into_values() {
            let _ = call.reply.send(Err(error.clone()));
        }
        self.0.lock().questions.clear();
    }

    pub fn note_progress(&self, id: u64) {
        if let Some(call) = self.0.lock().calls.get_mut(&id) {
            call.last_progress = Instant::now();
        }
    }

    /// When the server last showed that it is working on this request. Time stands still while
    /// the server waits for an answer, or for its output to be read.
    pub fn last_progress(&self, id: u64) -> Instant {
        let table = self.0.lock();
        let call = table.calls.get(&id).filter(|_| table.questions.is_empty() && !table.paused);
        call.map_or_else(Instant::now, |call| call.last_progress)
    }

    pub fn is_paused(&self) -> bool {
        self.0.lock().paused
    }

    pub fn set_paused(&self, paused: bool) {
        let mut table = self.0.lock();
        table.paused = paused;
        table.restart_timeouts();
    }

    pub fn frontend_of(&self, id: u64) -> Option<FrontendHandle> {
        self.0.lock().calls.get(&id)?.frontend.clone()
    }

    pub fn frontends(&self) -> Vec<FrontendHandle> {
        self.0.lock().calls.values().filter_map(|call| call.frontend.clone()).collect()
    }

    pub fn newest_frontend(&self) -> Option<FrontendHandle> {
        self.0.lock().newest_with_frontend()?.frontend.clone()
    }

    /// [`Pending::newest_frontend`]. `guard` is dropped when that call ends.
    pub fn newest_frontend_until(&self, guard: DropGuard) -> Option<FrontendHandle> {
        let mut table = self.0.lock();
        let call = table.newest_with_frontend()?;
        call.questions.push(guard);
        call.frontend.clone()
    }

    /// Registers a request of the server. The token is cancelled when the server withdraws it.
    pub fn open_question(&self, id: &Json) -> CancellationToken {
        let withdrawn = CancellationToken::new();
        self.0.lock().questions.insert(id.detached(), withdrawn.clone().drop_guard());
        withdrawn
    }

    pub fn close_question(&self, id: &Json) {
        let mut table = self.0.lock();
        if table.questions.remove(id).is_some() {
            table.restart_timeouts();
        }
    }
}
