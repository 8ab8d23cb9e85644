//! Whether the entries that other hosts have for Clarvis would work.

use super::{Verdict, masked};
use crate::hosts::{self, Health};
use crate::session::Session;

pub async fn check(session: &Session) -> Vec<Verdict> {
    match hosts::examine(session.core(), &session.caller()).await {
        Ok(hosts) => hosts.into_iter().flat_map(verdicts).collect(),
        Err(error) => vec![Verdict::Error(error)],
    }
}

fn verdicts(Health { file, bridged, errors, warnings }: Health) -> Vec<Verdict> {
    let title = file.host.title;
    if errors.is_empty() && warnings.is_empty() {
        let entries = if bridged == 1 { "entry goes" } else { "entries go" };
        return vec![Verdict::Fine(format!("{title}: {bridged} {entries} through Clarvis"))];
    }
    let errors = errors.into_iter().map(|error| Verdict::Error(masked(error.context(title))));
    let warnings = warnings.into_iter().map(|error| Verdict::Warning(masked(error.context(title))));
    errors.chain(warnings).collect()
}
