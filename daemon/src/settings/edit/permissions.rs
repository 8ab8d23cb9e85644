//! Listing, adding and removing permission rules.

use std::collections::HashSet;

use super::{Draft, Edited};
use crate::error::{Kind, Result};
use crate::settings::parse::permissions::never_matches;
use crate::settings::{Action, Rule, Scope, Settings, SettingsStore, Switch, Workspace};

pub struct ListedRule {
    pub action: Action,
    pub rule: Rule,
    pub scope: Scope,
    /// False for a project's rule that waits for approval.
    pub in_effect: bool,
}

impl Settings {
    /// The rules that bind and those that wait for approval, the strongest first.
    pub fn list_rules(&self) -> Vec<ListedRule> {
        let files = || self.snapshot.and_outer().flat_map(|part| part.sources.files());
        let mut listed = Vec::new();
        for action in Action::ALL {
            let binding = self.permissions.rules(action);
            let waiting = files().flat_map(|source| source.settings.permissions.rules(action));
            let mut seen = HashSet::new();
            for (index, rule) in binding.iter().chain(waiting).enumerate() {
                if seen.insert((&rule.glob, &rule.source.file)) {
                    let source = files().find(|source| source.path == rule.source.file);
                    let scope = source.map_or(Scope::Project, |source| source.scope);
                    listed.push(ListedRule {
                        action,
                        rule: rule.clone(),
                        scope,
                        in_effect: index < binding.len(),
                    });
                }
            }
        }
        listed
    }
}

impl SettingsStore {
    /// Saves an allow rule for one tool in local scope.
    pub async fn allow_locally(&self, workspace: &Workspace, tool: &str) -> Result<()> {
        if tool.contains(['*', '?']) {
            let message = format!(
                "no rule was saved for `{tool}`: as a glob, that name would allow other tools too"
            );
            return Err(Kind::InvalidArgument.error(message));
        }
        self.add_rule(workspace, Scope::Local, Action::Allow, tool).await.map(drop)
    }

    pub async fn add_rule(
        &self,
        workspace: &Workspace,
        scope: Scope,
        action: Action,
        glob: &str,
    ) -> Result<Edited> {
        let glob = glob.trim();
        if let Some((message, hint)) = never_matches(glob) {
            return Err(Kind::InvalidArgument.error(message).hint(hint));
        }
        let written = glob.to_owned();
        let add = move |draft: &Draft| draft.switch_rule(action, &written, Switch::On);
        let mut edited = self.edit_scope(workspace, scope, add).await?;

        let rules = self.load(workspace).await?.permissions.clone();
        if !rules.rules(action).iter().any(|rule| rule.glob == glob) {
            let warning = Kind::NeedsTrust.error("the rule waits until this workspace is approved");
            edited.warnings.push(warning.hint("review it with `clarvis trust`"));
        }
        for stronger in Action::ALL.into_iter().take_while(|other| *other != action) {
            let covers = |rule: &&Rule| wildmatch::WildMatch::new(&rule.glob).matches(glob);
            edited.warnings.extend(rules.rules(stronger).iter().find(covers).map(|rule| {
                let message =
                    format!("the rule `{} {}` wins over it", stronger.as_str(), rule.glob);
                Kind::InvalidSettings.error(message).at(rule.source.clone())
            }));
        }
        Ok(edited)
    }

    /// Without a scope, the rule must be in only one.
    pub async fn remove_rule(
        &self,
        workspace: &Workspace,
        scope: Option<Scope>,
        action: Action,
        glob: &str,
    ) -> Result<Edited> {
        let glob = glob.trim().to_owned();
        self.write(workspace, move |store, workspace| {
            let (settings, rule) =
                (store.settings(workspace), format!("`{} {glob}`", action.as_str()));
            settings
                .broken
                .clone()
                .map_or(Ok(()), Err)
                .map_err(|error| error.context("nothing was changed"))?;
            let files = settings
                .snapshot
                .and_outer()
                .flat_map(|part| part.sources.files().map(|source| (&part.workspace, source)));
            let (managed, editable): (Vec<_>, Vec<_>) = files
                .filter(|(_, source)| scope.is_none_or(|scope| source.scope == scope))
                .filter(|(_, source)| {
                    source.settings.permissions.rules(action).iter().any(|rule| rule.glob == glob)
                })
                .partition(|(_, source)| source.scope == Scope::Managed);
            let Some((holder, first)) = editable.first() else {
                return Err(match managed.is_empty() {
                    true => Kind::NotFound
                        .error(format!("no settings file has the rule {rule}"))
                        .hint("`clarvis permissions list` shows the rules"),
                    false => Kind::Denied.error(format!(
                        "the rule {rule} is managed by this system's administrator"
                    )),
                });
            };
            if let Some((_, other)) = editable.iter().find(|(_, other)| other.scope != first.scope)
            {
                let message =
                    format!("the rule {rule} is in both {} and {} scope", first.scope, other.scope);
                return Err(Kind::InvalidArgument.error(message).hint("say which with `--scope`"));
            }
            let mut edited = store.edit(holder, &first.path, |draft, _, _| {
                draft.switch_rule(action, &glob, Switch::Off);
                Ok(())
            })?;
            let settings = store.settings(workspace);
            let left = settings.permissions.rules(action).iter().find(|rule| rule.glob == glob);
            edited.warnings.extend(left.map(|left| {
                Kind::InvalidSettings
                    .error(format!("the rule {rule} still applies"))
                    .at(left.source.clone())
            }));
            Ok(edited)
        })
        .await
    }
}
