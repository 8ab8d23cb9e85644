//! Adding a repository's settings to those of a subfolder that has project files of its own.
//!
//! Each of the two was merged with the user's settings and judged by its own approval. What is left
//! to add is what only the outer workspace has: its local scope and its project files.

use std::collections::HashSet;
use std::sync::Arc;

use super::add_profile;
use crate::error::Kind;
use crate::settings::{DeclaredServer, LaunchStatus, Rule, Scope, Settings};
use crate::trust::TrustState;

impl Settings {
    pub(super) fn add_outer(&mut self, outer: Settings) {
        self.add_outer_servers(&outer);
        self.add_outer_policy(&outer);
        let own = &self.snapshot;
        for (name, agent) in outer.agents {
            let stays = match self.agents.get(&name) {
                Some(Err(error)) if error.kind == Kind::NeedsTrust => own.lapsed().is_some(),
                // Any other is one of the user's, which the outer workspace may have replaced.
                _ => {
                    own.is_approved
                        && own
                            .sources
                            .project_extensions
                            .agents
                            .iter()
                            .any(|file| file.name == name)
                }
            };
            if !stays {
                self.agents.insert(name, agent);
            }
        }
        self.agents.sort_keys();
        self.plugins
            .extend(outer.plugins.into_iter().filter(|plugin| plugin.scope == Scope::Project));
        let user_model = self.snapshot.sources.user.settings.default_model.as_ref();
        if self.default_model.as_ref() == user_model.map(|(model, _)| model) {
            self.default_model = outer.default_model;
        }
        self.broken = self.broken.take().or(outer.broken);
        for warning in outer.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        if self.trust == TrustState::Empty {
            self.trust = outer.trust;
        }
        let states = [self.overall_trust, outer.overall_trust];
        let most_urgent = [TrustState::Pending, TrustState::Denied, TrustState::Approved]
            .into_iter()
            .find(|state| states.contains(state));
        self.overall_trust = most_urgent.unwrap_or(TrustState::Empty);
    }

    fn add_outer_servers(&mut self, outer: &Settings) {
        for (name, theirs) in &outer.servers {
            let ours = self.servers.get(name);
            if ours.is_some_and(|ours| !replaces(theirs, ours)) {
                continue;
            }
            let hidden = ours.filter(|ours| ours.scope == Scope::Project);
            if let Some(at) = hidden.and_then(|ours| ours.source.clone()) {
                let root = outer.snapshot.workspace.root.display();
                let message = format!("this entry for `{name}` is ignored: {root} has one too");
                let warning = Kind::InvalidSettings.error(message).at(at).about(name);
                self.warnings.push(warning.hint("give one of the two another name"));
            }
            let mut server = DeclaredServer::clone(theirs);
            server.outer_workspace.get_or_insert_with(|| outer.snapshot.workspace.clone());
            self.servers.insert(name.clone(), Arc::new(server));
        }
        self.servers.sort_keys();
        let is_alone = self.servers.len() == 1;
        for server in self.servers.values_mut().filter(|server| server.scope == Scope::Builtin) {
            Arc::make_mut(server).listed = is_alone;
        }
    }

    fn add_outer_policy(&mut self, outer: &Settings) {
        let sources = &self.snapshot.sources;
        let common = [&sources.managed.path, &sources.user.path];
        let is_new = |rule: &&Rule| !common.contains(&&rule.source.file);
        let (ours, theirs) = (&mut self.permissions, &outer.permissions);
        ours.allow.extend(theirs.allow.iter().filter(is_new).cloned());
        ours.ask.extend(theirs.ask.iter().filter(is_new).cloned());
        ours.deny.extend(theirs.deny.iter().filter(is_new).cloned());

        for hook in outer.hooks.iter().filter(|hook| !common.contains(&&hook.source.file)) {
            let mut hook = hook.clone();
            hook.directory.get_or_insert_with(|| outer.snapshot.workspace.root.clone());
            self.hooks.push(hook);
        }
        // Hooks run in the order of their scopes.
        self.hooks.sort_by_key(|hook| hook.scope);

        // A name that only an unapproved file has is no reason to withhold the other's profile.
        let is_lapsed =
            |settings: &Settings| settings.snapshot.and_outer().any(|part| part.lapsed().is_some());
        if self.snapshot.lapsed().is_none() {
            self.withheld_profiles.retain(|name, _| !outer.profiles.contains_key(name));
        }
        for (name, refusal) in &outer.withheld_profiles {
            if is_lapsed(outer) || !self.profiles.contains_key(name) {
                self.withheld_profiles.insert(name.clone(), refusal.clone());
            }
        }
        for (name, profile) in &outer.profiles {
            add_profile(&mut self.profiles, name, profile);
        }
        let withheld: HashSet<&String> = self.withheld_profiles.keys().collect();
        self.profiles.retain(|name, _| !withheld.contains(name));
    }
}

/// Whether the outer workspace's entry for a name wins over the subfolder's.
fn replaces(theirs: &DeclaredServer, ours: &DeclaredServer) -> bool {
    let is_untrusted =
        |server: &DeclaredServer| matches!(server.status, LaunchStatus::Untrusted(_));
    match (ours.scope, theirs.scope) {
        (Scope::Managed | Scope::Local, _) => false,
        // An entry that waits for approval hides nothing that has been approved.
        (Scope::Project, Scope::Local | Scope::Project) => {
            !is_untrusted(theirs) || is_untrusted(ours)
        }
        (_, Scope::Local | Scope::Project) => true,
        // One of the user's servers, which the repository's local settings turn off.
        _ => ours.scope == theirs.scope && matches!(theirs.status, LaunchStatus::Disabled(_)),
    }
}
