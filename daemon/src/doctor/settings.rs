//! The settings files, what else they bring in, and the workspace's trust.

use super::{Verdict, masked};
use crate::error::Kind;
use crate::session::Session;
use crate::settings::{HookStatus, Source};
use crate::trust::TrustState;

pub fn check(session: &Session) -> Vec<Verdict> {
    let (settings, caller) = (session.settings(), session.caller());
    let mut warnings = settings.warnings.clone();
    // A run fails on these, so the model's check reports them.
    warnings
        .retain(|warning| settings.providers.values().all(|p| p.as_ref().err() != Some(warning)));

    let mut errors = Vec::new();
    let mut verdicts = session.core().settings_store.inspect(&caller.workspace, |sources| {
        // The view names only the first file that is broken, and warns of those that it can spare.
        let is_spared = |source: &Source| {
            let mut places = warnings.iter().filter_map(|warning| warning.location.as_ref());
            places.any(|place| place.file == source.path)
        };
        let needed = sources.files().filter(|source| !is_spared(source));
        errors.extend(needed.filter_map(|source| source.failure.clone()));
        let sound = sources.files().filter(|source| source.failure.is_none());
        Vec::from_iter(sound.filter(|source| source.path.exists()).map(describe))
    });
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
    match session.settings().trust {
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
