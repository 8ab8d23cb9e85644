//! The settings files, what else they bring in, and the workspace's trust.

use std::collections::HashSet;

use super::{Verdict, masked};
use crate::error::Kind;
use crate::session::Session;
use crate::settings::{HookStatus, Source};
use crate::trust::TrustState;

pub fn check(session: &Session) -> Vec<Verdict> {
    let settings = session.settings();
    let mut warnings = settings.warnings.clone();
    // A run fails on these, so the model's check reports them.
    warnings
        .retain(|warning| settings.providers.values().all(|p| p.as_ref().err() != Some(warning)));

    // A subfolder and the workspace around it have the user's files in common.
    let mut seen = HashSet::new();
    let files = settings
        .snapshot
        .and_outer()
        .flat_map(|part| part.sources.files().map(move |source| (source, part.depends_on(source))));
    let (mut verdicts, mut errors) = (Vec::new(), Vec::new());
    for (source, is_needed) in files.filter(|(source, _)| seen.insert(&source.path)) {
        match &source.failure {
            // A file that is not needed has a warning instead.
            Some(failure) => errors.extend(is_needed.then(|| failure.clone())),
            None => verdicts.extend(source.settings.exists.then(|| describe(source))),
        }
    }
    if let Some(broken) = settings.broken.as_ref().filter(|broken| !errors.contains(broken)) {
        errors.push(broken.clone());
    }
    errors.extend(settings.hooks.iter().filter_map(|hook| match &hook.status {
        HookStatus::Invalid(error) => Some(error.clone()),
        _ => None,
    }));
    let agents = settings.agents.values().filter_map(|agent| agent.clone().err());
    errors.extend(agents.filter(|error| error.kind != Kind::NeedsTrust));

    verdicts.extend(errors.into_iter().map(masked).map(Verdict::Error));
    verdicts.extend(warnings.into_iter().map(masked).map(Verdict::Warning));
    if verdicts.is_empty() {
        verdicts.push(Verdict::Fine("there are none yet; `clarvis mcp add` adds a server".into()));
    }
    verdicts
}

pub async fn profiles(session: &Session) -> Vec<Verdict> {
    let mut warnings = Vec::new();
    for name in session.settings().profiles.keys() {
        warnings.extend(session.profile_warnings(name.clone()).await);
    }
    warnings.into_iter().map(Verdict::Warning).collect()
}

fn describe(source: &Source) -> Verdict {
    let servers = match source.settings.servers.len() {
        1 => "1 server".to_owned(),
        count => format!("{count} servers"),
    };
    Verdict::Fine(format!("{} ({} scope, {servers})", source.path.display(), source.scope))
}

pub fn trust(session: &Session) -> Verdict {
    let caller = session.caller();
    let workspace = format!("workspace {}", caller.workspace.root.display());
    match session.settings().overall_trust {
        TrustState::Empty => Verdict::Fine(format!("{workspace} has nothing to approve")),
        TrustState::Approved => Verdict::Fine(format!("{workspace} is approved")),
        TrustState::Denied => Verdict::Fine(format!("{workspace} is denied, so its files are off")),
        TrustState::Pending => Verdict::Warning(
            Kind::NeedsTrust
                .error(format!("{workspace} has new or changed files, which wait for approval"))
                .hint("review them with `clarvis trust`, then run `clarvis trust approve`"),
        ),
    }
}
