//! Deciding what becomes of each of a host's entries, and adding the new ones to the settings.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use wildmatch::WildMatch;

use super::Outcome;
use super::compare::differences;
use super::document::Document;
use super::secrets::ImportSecrets;
use super::survey::{Destination, Place, Step, survey};
use super::verify::ServerId;
use crate::error::{Error, Kind, Result, shell_word};
use crate::session::Core;
use crate::settings::{Caller, Entry, Scope};
use crate::work::blocking;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Import,
    Adopt,
}

pub struct Plan<'a> {
    pub steps: Vec<Step>,
    destinations: IndexMap<Place, Destination>,
    secrets: ImportSecrets<'a>,
}

impl<'a> Plan<'a> {
    /// Writes nothing. The plan has a step for each server of the documents, in their order.
    pub async fn make(
        core: &'a Core,
        caller: &Arc<Caller>,
        documents: Vec<Document>,
        scope: Option<Scope>,
        purpose: Purpose,
    ) -> Result<Self> {
        // Applies the user's choice of credential store.
        core.reload_settings(&caller.workspace).await?;
        let (home, caller) = (core.home.clone(), caller.clone());
        let (mut steps, destinations) =
            blocking(move || survey(&home, &caller, documents, scope)).await?;
        let mut plan =
            Self { steps: Vec::new(), destinations, secrets: ImportSecrets::new(&core.secrets) };
        for step in &mut steps {
            if let (Some(theirs), Some(place)) = (step.entry.take(), step.place.clone()) {
                step.entry = plan.place(step, &theirs, &place, purpose).await?;
                if purpose == Purpose::Adopt {
                    plan.match_host(step, &theirs, &place);
                }
            }
            tokio::task::yield_now().await;
        }
        plan.steps = steps;
        Ok(plan)
    }

    /// Returns the entry that Clarvis will have for the host's.
    async fn place(
        &mut self,
        Step { moved, found, .. }: &mut Step,
        entry: &Entry,
        place: &Place,
        purpose: Purpose,
    ) -> Result<Option<Entry>> {
        let destination = &mut self.destinations[place];
        let present = destination.present.get(&moved.name);
        if entry.is_bridge() {
            moved.outcome = Outcome::Bridged;
            return Ok(present.and_then(|(entry, _)| entry.clone().ok()));
        }
        if !entry.enabled && purpose == Purpose::Adopt {
            // Otherwise turning it on in the host would no longer be enough.
            let reason = Kind::InvalidSettings.error("it is disabled").at(found.at.clone());
            moved.leave_alone(reason.hint("adopt again once you have enabled it"));
            return Ok(None);
        }
        let clash = match (destination.taken.get(&moved.name), present) {
            (Some(reason), _) => Some(reason.clone()),
            (None, Some((ours, at))) => {
                let clash = clash(&self.secrets, ours, entry).await?;
                clash.map(|reason| reason.at(at.clone().unwrap_or(found.at.clone())))
            }
            (None, None) => None,
        };
        if let Some(reason) = clash {
            moved.outcome = Outcome::Clash;
            moved.leave_alone(reason);
            return Ok(None);
        }
        let entry = match present {
            Some((ours, _)) => {
                moved.outcome = Outcome::Present;
                ours.clone()?
            }
            None => {
                let concealed = self.secrets.conceal(&moved.name, entry).await?;
                moved.outcome = Outcome::Imported;
                moved.secrets = concealed.secrets.iter().map(|(name, _)| name.clone()).collect();
                self.secrets.promise(concealed.secrets).await?;
                destination.present.insert(moved.name.clone(), (Ok(concealed.entry.clone()), None));
                destination.additions.push((moved.name.clone(), concealed.entry.to_node()));
                concealed.entry
            }
        };
        let Some(missing) = missing_secrets(&self.secrets, &entry).await? else {
            return Ok(Some(entry));
        };
        match purpose {
            Purpose::Import => moved.note(missing.at(found.at.clone())),
            Purpose::Adopt => {
                let hint = format!("{}, and adopt again", missing.hint.clone().unwrap_or_default());
                moved.leave_alone(missing.at(found.at.clone()).hint(hint));
            }
        }
        Ok(None)
    }

    /// Makes an entry that Clarvis has already give its server what this host gave it, and says
    /// where that cannot be done.
    fn match_host(&mut self, step: &mut Step, theirs: &Entry, place: &Place) {
        let Some(ours) = &step.entry else { return };
        let (moved, destination) = (&mut step.moved, &mut self.destinations[place]);
        let inherits = |entry: &Entry| entry.stdio().is_some_and(|stdio| stdio.inherit_env);
        let is_merged = moved.outcome == Outcome::Present;
        let lacks_env = ours.stdio().is_some() && inherits(theirs) && !inherits(ours);
        if lacks_env && (is_merged || step.needs_upgrade) {
            destination.flags.insert((moved.name.clone(), "inherit_env"));
            if destination.present[&moved.name].1.is_some() {
                let note = "Clarvis's entry gains `inherit_env`, since the host passes on its whole \
                            environment";
                moved.note(Kind::InvalidSettings.error(note));
            }
        }
        if is_merged && theirs.roots && !ours.roots {
            destination.flags.insert((moved.name.clone(), "roots"));
        }
        if let Some(limit) = ours.tool_timeout_sec.filter(|_| is_merged)
            && theirs.tool_timeout_sec.is_none_or(|theirs| theirs.0 > limit.0)
        {
            let seconds = limit.0.as_secs_f64();
            let note = format!("a call will be given up after {seconds} s without progress");
            let hint = "raise or remove `tool_timeout_sec` in Clarvis's entry";
            moved.note(Kind::InvalidSettings.error(note).hint(hint));
        }
        if is_merged && ours.stdio().is_some_and(|stdio| stdio.shared) {
            moved.note(sharing_note());
        }
    }

    /// Marks the stdio servers that `pattern` names as shared. A glob passes over remote ones.
    pub fn share(&mut self, pattern: &str) -> Result<()> {
        let refuse = |why: &str| {
            Kind::InvalidArgument.error(format!("nothing was changed: `{pattern}` {why}"))
        };
        let glob = WildMatch::new(pattern);
        if !self.steps.iter().any(|step| glob.matches(&step.moved.name)) {
            let names = self.steps.iter().map(|step| step.moved.name.as_str());
            return Err(refuse("is not among the host's servers").suggest(pattern, names));
        }
        for step in self.steps.iter_mut().filter(|step| glob.matches(&step.moved.name)) {
            let (Some(entry), Some(place)) = (&step.entry, &step.place) else { continue };
            let name = step.moved.name.clone();
            match entry.stdio() {
                None if name == pattern => {
                    return Err(refuse("is a remote server, and only a process can be shared")
                        .hint("leave it out of `--shared`: hosts share its login anyway"));
                }
                Some(stdio) if !stdio.shared => {
                    let is_new = self.destinations[place].flags.insert((name, "shared"));
                    if is_new {
                        step.moved.note(sharing_note());
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Secrets come first, so that no entry ever refers to one that is missing.
    pub async fn carry_out(&mut self, core: &Core) -> Result<()> {
        self.secrets.store().await?;
        for (place, destination) in std::mem::take(&mut self.destinations) {
            let ((workspace, scope), store) = (&place, &core.settings_store);
            if !destination.additions.is_empty() {
                let edited = store.add_servers(workspace, *scope, destination.additions).await?;
                let is_added = |step: &&mut Step| {
                    step.place.as_ref() == Some(&place) && step.moved.outcome == Outcome::Imported
                };
                for Step { moved, .. } in self.steps.iter_mut().filter(is_added) {
                    let own = |note: &&Error| note.server.as_ref() == Some(&moved.name);
                    moved.warnings.extend(edited.warnings.iter().filter(own).cloned());
                }
            }
            for (name, key) in &destination.flags {
                store.set_server_flag(workspace, *scope, name, key).await?;
            }
        }
        Ok(())
    }

    /// Leaves the hosts' entries for these servers alone. What this plan imported for them is taken
    /// out again, or it would clash with the host's entry once that is corrected. One that only
    /// needs a login stays, so that there is something to log in to.
    pub async fn drop_failed(
        &mut self,
        core: &Core,
        failures: &HashMap<ServerId, Error>,
    ) -> Result<()> {
        let mut unused = Vec::new();
        for step in self.steps.iter_mut().filter(|step| step.entry.is_some()) {
            let failure = step.server().and_then(|server| failures.get_key_value(&server));
            let Some((server, error)) = failure.filter(|_| step.moved.outcome != Outcome::Bridged)
            else {
                continue;
            };
            step.entry = None;
            step.moved.leave_alone(error.clone().at(step.found.at.clone()));
            if error.kind != Kind::NeedsLogin
                && std::mem::replace(&mut step.moved.outcome, Outcome::Skipped) == Outcome::Imported
            {
                let ServerId { workspace, scope, name } = server;
                core.settings_store.remove_server(workspace, Some(*scope), name.clone()).await?;
                unused.append(&mut step.moved.secrets);
            }
        }
        unused.retain(|name| !self.steps.iter().any(|step| step.moved.secrets.contains(name)));
        self.secrets.take_back(&unused).await
    }
}

fn sharing_note() -> Error {
    Kind::InvalidSettings.error(
        "as a shared server it cannot ask you questions, use the host's model or get its roots",
    )
}

/// Why Clarvis's entry cannot stand for the host's, if it cannot. No value is quoted.
async fn clash(
    secrets: &ImportSecrets<'_>,
    ours: &Result<Entry>,
    theirs: &Entry,
) -> Result<Option<Error>> {
    let how = match ours {
        Ok(ours) => match differences(secrets, ours, theirs).await? {
            keys if keys.is_empty() => return Ok(None),
            keys => format!("differs in `{}`", keys.join("`, `")),
        },
        Err(_) => "is invalid".to_owned(),
    };
    let reason =
        Kind::InvalidSettings.error(format!("Clarvis has a server of that name that {how}"));
    Ok(Some(reason.hint("make the two alike, or rename one of them, and run this again")))
}

/// VS Code and Continue keep such values to themselves.
async fn missing_secrets(secrets: &ImportSecrets<'_>, entry: &Entry) -> Result<Option<Error>> {
    let mut missing = Vec::new();
    for name in entry.needs().secrets {
        if secrets.get(&name).await?.is_none() {
            missing.push(name);
        }
    }
    let commands = missing.iter().map(|name| format!("`clarvis secret set {}`", shell_word(name)));
    let noun = if missing.len() == 1 { "secret" } else { "secrets" };
    Ok((!missing.is_empty()).then(|| {
        Kind::InvalidSettings
            .error(format!("it needs the {noun} `{}`", missing.join("`, `")))
            .hint(format!("run {}", commands.collect::<Vec<_>>().join(" and ")))
    }))
}
