//! The state of each server, as one session sees it. Looking starts nothing.

use std::sync::Arc;

use super::Session;
use crate::error::{Error, Kind};
use crate::mcp::catalog::Catalog;
use crate::pool::Condition;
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
}

/// The first line of a message, without the part that only names the server.
fn summary(server: &str, error: &Error) -> String {
    let line = error.message.lines().next().unwrap_or_default();
    let prefix = format!("server `{server}` ");
    let cause = line
        .strip_prefix(&prefix)
        .map(|rest| rest.split_once(": ").map_or(rest, |(_, cause)| cause));
    let cause = cause.unwrap_or(line);
    match error.kind {
        Kind::NeedsLogin if !cause.contains("login") => format!("login needed: {cause}"),
        _ => cause.to_owned(),
    }
}

impl Session {
    pub async fn status(&self, declared: &Arc<DeclaredServer>) -> Status {
        let plain = |state, reason: &str| (state, reason.to_owned(), None);
        let troubled = |state, error: Error| (state, summary(&declared.name, &error), Some(error));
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
                Condition::Lost(error) => troubled(State::Disconnected, error),
                Condition::Failed(error) => troubled(State::Unavailable, error),
            },
        };
        let catalog = match lease {
            Ok(lease) => lease.known().await,
            Err(_) => None,
        };
        Status { declared: declared.clone(), state, reason, problem, catalog }
    }

    /// Every listed server, by name.
    pub async fn statuses(&self) -> Vec<Status> {
        let mut statuses = Vec::new();
        for declared in self.settings().servers.values().filter(|declared| declared.listed) {
            statuses.push(self.status(declared).await);
        }
        statuses
    }
}
