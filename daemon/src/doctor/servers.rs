//! Whether each server could be started or reached, and how its last attempt went.

use super::{Verdict, masked};
use crate::error::{Error, Kind, Result, shell_word};
use crate::launch::Target;
use crate::pool::log_hint;
use crate::session::{Session, State, Status};
use crate::settings::LaunchStatus;

pub async fn check(session: &Session) -> Vec<Verdict> {
    let settings = session.settings();
    let pings = settings.servers.keys().map(|name| async move {
        if let Ok(lease) = session.lease(name).await {
            lease.check_health().await;
        }
    });
    futures::future::join_all(pings).await;
    let mut verdicts = Vec::new();
    for status in session.statuses().await {
        let verdict = examine(session, status).await;
        verdicts.push(verdict.unwrap_or_else(|error| Verdict::Error(masked(error))));
    }
    verdicts
}

async fn examine(session: &Session, status: Status) -> Result<Verdict> {
    let (core, declared) = (session.core(), &status.declared);
    let name = &declared.name;
    let transport = declared.transport.map(|kind| format!(", {}", kind.as_str()));
    let what = format!("{name} ({}{})", declared.scope, transport.unwrap_or_default());
    if matches!(declared.status, LaunchStatus::Disabled(_) | LaunchStatus::Untrusted(_)) {
        return Ok(Verdict::Fine(format!("{what}: {}", status.reason)));
    }
    // This fails on an invalid entry, and on a missing command, variable or secret.
    let lease = session.lease(name).await?;
    let state = match (status.state, status.problem) {
        (State::Unavailable, Some(error)) => return Err(last_failure(name, error)),
        (_, Some(error)) => return Ok(Verdict::Warning(masked(last_failure(name, error)))),
        _ if !status.changes.withheld.is_empty() => {
            return Ok(Verdict::Warning(status.changes.warning(name)));
        }
        (State::Connected, _) => "connected",
        (State::Connecting, _) => "connecting",
        _ => "not connected",
    };
    let launch = &lease.spec.launch;
    let needs = match &launch.target {
        Target::Stdio(_) => "its command and variables are there".to_owned(),
        Target::Remote(remote) => {
            // This fails on a proxy or CA variable that cannot be used.
            let client = core.clients.get(&remote.network).await;
            client.map_err(|error| error.context(format!("server `{name}`")).about(name))?;
            format!("credential: {}", core.oauth.login_status(launch).await.credential)
        }
    };
    let changes = match status.changes.summary.is_empty() {
        true => String::new(),
        false => format!("; its tools have changed (`clarvis mcp diff {}`)", shell_word(name)),
    };
    Ok(Verdict::Fine(format!("{what}: {state}; {needs}{changes}")))
}

/// The lines after the first are the server's own, and may hold anything that it knows.
fn last_failure(server: &str, mut error: Error) -> Error {
    error.message.truncate(error.message.find('\n').unwrap_or(error.message.len()));
    if error.kind == Kind::NeedsLogin {
        return error;
    }
    let (usual_hint, server) = (log_hint(server), shell_word(server));
    let retry = format!(
        "`clarvis mcp logs {server}` has its output, and `clarvis mcp reconnect {server}` tries again"
    );
    let own = error.hint.take().filter(|hint| *hint != usual_hint);
    error.hint(own.map_or(retry.clone(), |hint| format!("{hint}\n{retry}")))
}
