//! A session, as the pool sees it.

use std::collections::HashMap;

use parking_lot::Mutex;
use tokio::sync::watch;

use super::habits::SessionHabit;

/// What one session has done with one server, across all its leases on it.
#[derive(Default)]
pub(super) struct ServerUse {
    /// The id of the private process that may hold the session's state.
    pub instance: Option<u64>,
    /// That process has replaced another, and the session has not been told yet.
    pub state_lost: bool,
    pub has_called: bool,
    /// Taken at the first request, if the session counts towards a habit.
    pub habit: Option<SessionHabit>,
}

pub struct LeaseHolder {
    label: Mutex<String>,
    /// Fires when one of its servers changes state.
    pub changed: watch::Sender<()>,
    servers: Mutex<HashMap<String, ServerUse>>,
}

impl LeaseHolder {
    pub fn new(label: String) -> Self {
        Self { label: label.into(), changed: watch::Sender::default(), servers: Mutex::default() }
    }

    /// How `clarvis daemon status` names the session among a process's users.
    pub(super) fn label(&self) -> String {
        self.label.lock().clone()
    }

    pub fn set_label(&self, label: &str) {
        label.clone_into(&mut self.label.lock());
    }

    pub(super) fn with_use<T>(&self, server: &str, act: impl FnOnce(&mut ServerUse) -> T) -> T {
        let mut servers = self.servers.lock();
        match servers.get_mut(server) {
            Some(used) => act(used),
            None => act(servers.entry(server.to_owned()).or_default()),
        }
    }

    /// Records that the session used `server` under an earlier daemon, whose processes are gone.
    pub fn note_earlier_use(&self, server: &str) {
        // No instance has the id 0.
        self.with_use(server, |used| used.instance = used.instance.or(Some(0)));
    }
}
