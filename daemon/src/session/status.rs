//! The state of each server, as one session sees it.

use std::sync::Arc;

use super::Session;
use crate::error::Error;
use crate::launch::Target;
use crate::mcp::catalog::Catalog;
use crate::oauth::LoginStatus;
use crate::pool::{Condition, PendingChanges};
use crate::settings::DeclaredServer;
use crate::settings::LaunchStatus;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Declared,
    Connecting,
    Connected,
    Disconnected,
    Unavailable,
}

pub struct Status {
    pub declared: Arc<DeclaredServer>,
    pub state: State,
    pub reason: String,
    pub problem: Option<Error>,
    pub catalog: Option<Arc<Catalog>>,
    pub changes: PendingChanges,
    /// Set for a remote server.
    pub login: Option<LoginStatus>,
}

/// The first line of a message, without the part that only names the server.
fn summary(error: &Error) -> String {
    error.without_server().lines().next().unwrap_or_default().to_owned()
}

impl Session {
    pub async fn status(&self, declared: &Arc<DeclaredServer>) -> Status {
        let plain = |state, reason: &str| (state, reason.to_owned(), None);
        let troubled = |state, error: Error| (state, summary(&error), Some(error));
        let lease = self.lease(&declared.name).await;
        let (state, reason, problem) = match (&declared.status, &lease) {
            (LaunchStatus::Disabled(_), _) => plain(State::Declared, "disabled"),
            (LaunchStatus::Untrusted(refusal), _) => {
                let reason = match self.settings().trust {
                    crate::trust::TrustState::Denied => "workspace trust was denied",
                    _ => "awaiting workspace trust",
                };
                (State::Declared, reason.to_owned(), Some(refusal.clone()))
            }
            (_, Err(error)) => troubled(State::Unavailable, error.clone()),
            (_, Ok(lease)) => match lease.condition() {
                Condition::Idle => plain(State::Declared, "not needed yet"),
                Condition::Connecting => plain(State::Connecting, "starting"),
                Condition::Connected if declared.options.shared => {
                    plain(State::Connected, "shared")
                }
                Condition::Connected => plain(State::Connected, "private to this session"),
                Condition::Unresponsive(error) if lease.is_live() => {
                    troubled(State::Connected, error)
                }
                Condition::Unresponsive(error) => troubled(State::Declared, error),
                Condition::Lost(error) => troubled(State::Disconnected, error),
                Condition::Failed(error) => troubled(State::Unavailable, error),
            },
        };
        let (declared, catalog, changes, login) =
            (declared.clone(), None, Default::default(), None);
        let mut status = Status { declared, state, reason, problem, catalog, changes, login };
        let Ok(lease) = lease else { return status };
        status.catalog = lease.known().await;
        status.changes = lease.pending_changes().await;
        if let Target::Remote(_) = lease.spec.launch.target {
            status.login = Some(self.core.oauth.login_status(&lease.spec.launch).await);
        }
        if status.problem.is_none() && !status.changes.withheld.is_empty() {
            status.reason += "; changed tools are withheld";
        }
        status
    }

    /// Every listed server, by name.
    pub async fn statuses(&self) -> Vec<Status> {
        let mut statuses = Vec::new();
        for declared in self.settings().servers.values().filter(|declared| declared.listed) {
            statuses.push(self.status(declared).await);
        }
        statuses
    }

    /// Starts, in the background, the servers that this session's client usually calls in this
    /// workspace. `only` names the one server that the session offers.
    pub async fn start_habitual(&self, only: Option<&str>) {
        let (Ok(settings), actor) = (self.valid_settings(), self.actor()) else { return };
        let offered = settings.servers.values().filter(|declared| match only {
            Some(server) => declared.name == server,
            None => declared.listed,
        });
        // A profile may leave a server out, so each has habits of its own.
        let client = format!("{}\n{}", actor.client, actor.profile.as_deref().unwrap_or_default());
        for declared in offered {
            if let Ok(lease) = self.lease(&declared.name).await {
                lease.start_if_habitual(&client).await;
            }
        }
    }

    /// Records that the host called `server` under an earlier daemon. If the server is private,
    /// its next result then says that its state is lost.
    pub fn note_earlier_use(&self, server: &str) {
        self.holder.note_earlier_use(server);
    }
}
