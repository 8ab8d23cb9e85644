//! Offering the logins that an adoption is waiting for.

use std::collections::BTreeSet;

use clarvis_proto::v1::auth_client::AuthClient;
use clarvis_proto::v1::{LoginRequest, MoveOutcome, MoveReport};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::follow::follow;
use crate::{ask, browser, escape, output, words};

/// Runs `adopt`. If servers need a login and there is somebody to ask, it offers each, and runs
/// `adopt` again for those that worked.
pub async fn with_logins(
    context: &Context,
    adopt: impl AsyncFn() -> Result<Vec<MoveReport>>,
) -> Result<Vec<MoveReport>> {
    let first = adopt().await?;
    if context.json || !ask::possible() || !browser::available() {
        return Ok(first);
    }
    let waiting = first.iter().flat_map(|report| &report.entries).filter(|entry| entry.needs_login);
    let waiting: BTreeSet<_> = waiting.map(|entry| (&entry.name, &entry.workspace)).collect();
    let mut has_logged_in = false;
    for (server, workspace) in waiting {
        if ask::confirm(&format!("`{}` needs a login. Log in now?", escape::line(server))).await {
            match log_in(context, server, workspace).await {
                Ok(()) => has_logged_in = true,
                Err(failure) => output::warning(failure.problem()),
            }
        }
    }
    if !has_logged_in {
        return Ok(first);
    }
    Ok(adopt().await?.into_iter().zip(first).map(|(second, first)| merged(first, second)).collect())
}

async fn log_in(context: &Context, server: &str, workspace: &str) -> Result<()> {
    let workspace = words::filled(workspace).map(Into::into).or(context.workspace.clone());
    let session = Context { workspace, ..context.clone() }.one_shot()?;
    let (link, request) = (connect().await?, LoginRequest { session, server: server.to_owned() });
    follow(&link, "Waiting for the login", AuthClient::new(link.clone()).login(request)).await?;
    Ok(())
}

/// One report on both runs. What the first run adopted or added, the second found bridged.
fn merged(first: MoveReport, mut second: MoveReport) -> MoveReport {
    for entry in &mut second.entries {
        let mut earlier = first.entries.iter();
        match earlier.find(|old| old.name == entry.name && old.workspace == entry.workspace) {
            Some(earlier) if entry.outcome() == MoveOutcome::Bridged => entry.clone_from(earlier),
            Some(earlier) => entry.secrets.clone_from(&earlier.secrets),
            None => {}
        }
    }
    if first.changed {
        (second.changed, second.backup) = (true, first.backup);
    }
    second
}
