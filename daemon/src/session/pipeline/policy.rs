//! Which tools a caller may see and call.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::context::{Initiator, ToolCall};
use crate::error::{Error, Kind, Result};
use crate::events::Actor;
use crate::session::Session;
use crate::settings::{HookStatus, Rule, Settings};

pub fn any_matches(globs: &[String], identity: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(identity))
}

pub fn matching_rule<'a>(rules: &'a [Rule], identity: &str) -> Option<&'a Rule> {
    rules.iter().find(|rule| WildMatch::new(&rule.glob).matches(identity))
}

/// Decides which tools exist for one caller. Lists, searches and calls all ask it.
#[derive(Clone)]
pub struct ToolFilter {
    settings: Arc<Settings>,
    actor: Arc<Actor>,
    initiator: Initiator,
}

impl Session {
    pub fn tool_filter(&self, initiator: Initiator) -> ToolFilter {
        ToolFilter { settings: self.settings(), actor: self.actor(), initiator }
    }
}

impl ToolFilter {
    /// Whether the caller may see the tool `<server>.<tool>`. A person also sees what a rule
    /// denies, and so can tell why a call is refused.
    pub fn shows(&self, identity: &str) -> bool {
        let rules = match self.initiator {
            Initiator::Person => &[][..],
            _ => &self.settings.permissions.deny,
        };
        permit(&self.settings, rules, &self.actor, &self.initiator, identity).is_ok()
    }
}

fn permit(
    settings: &Settings,
    deny: &[Rule],
    actor: &Actor,
    initiator: &Initiator,
    identity: &str,
) -> Result<()> {
    let refusal = |reason: &str| Kind::Denied.error(format!("`{identity}` {reason}"));
    if let Some(rule) = matching_rule(deny, identity) {
        let refusal = refusal(&format!("is denied by the rule `{}`", rule.glob));
        return Err(refusal.at(rule.source.clone()));
    }
    if let Some(name) = &actor.profile {
        // A profile that has been deleted since the session began includes nothing.
        let profile = settings.profile(name)?;
        if !profile.includes(identity) {
            return Err(
                refusal(&format!("is not in the profile `{name}`")).at(profile.source.clone())
            );
        }
    }
    match initiator {
        Initiator::Model(model)
            if model.tools.as_ref().is_some_and(|tools| !any_matches(tools, identity)) =>
        {
            Err(refusal("is not one of this agent's tools"))
        }
        _ => Ok(()),
    }
}

/// Refuses what can be refused before anything is started.
pub(super) fn check(call: &ToolCall<'_>, settings: &Settings) -> Result<()> {
    let ToolCall { context, identity, .. } = call;
    let declared = settings.servers.get(call.server).unwrap_or(&call.lease.spec.declared);
    if !declared.options.offers(call.name) {
        let refusal = call.refusal("is filtered out by its server's entry");
        let refusal = refusal.hint("see `enabled_tools` and `disabled_tools`");
        return Err(Error { location: declared.source.clone().map(Box::new), ..refusal });
    }
    permit(settings, &settings.permissions.deny, &context.actor, &context.initiator, identity)
        .map_err(|refusal| refusal.about(call.server))?;
    settings.hooks.iter().try_for_each(|hook| match &hook.status {
        HookStatus::Invalid(error) => {
            Err(error.clone().context(format_args!("an invalid hook blocks `{identity}`")))
        }
        _ => Ok(()),
    })
}

/// [`check`] under the settings as they are now, which it returns.
pub(super) async fn recheck(call: &ToolCall<'_>) -> Result<Arc<Settings>> {
    let settings = call.core.settings_store.load(&call.context.caller.workspace).await?;
    settings.broken.clone().map_or(Ok(()), Err)?;
    check(call, &settings).map(|()| settings)
}
