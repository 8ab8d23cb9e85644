//! Which tools a caller may see and call.

use std::sync::Arc;

use wildmatch::WildMatch;

use super::context::{Initiator, ToolCall};
use crate::error::{Error, Kind, Result};
use crate::events::Actor;
use crate::session::Session;
use crate::settings::{HookStatus, Rule, Settings, may_match_server};

pub fn any_matches(globs: &[String], identity: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(identity))
}

pub fn matching_rule<'a>(rules: &'a [Rule], identity: &str) -> Option<&'a Rule> {
    rules.iter().find(|rule| WildMatch::new(&rule.glob).matches(identity))
}

/// Decides which tools exist for one caller. Lists and searches ask it, and a call meets the
/// same rules in [`check`].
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

    /// False when the caller's profile leaves out the whole server, prompts and resources too.
    pub fn reaches(&self, server: &str) -> bool {
        check_server(&self.settings, &self.actor, server).is_ok()
    }
}

/// Refuses a server of which the caller's profile can hold no tool.
pub(super) fn check_server(settings: &Settings, actor: &Actor, server: &str) -> Result<()> {
    let Some(name) = &actor.profile else { return Ok(()) };
    let profile = settings.profile(name)?;
    if profile.reaches(server) {
        return Ok(());
    }
    let refusal = Kind::Denied.error(format!("server `{server}` is not in the profile `{name}`"));
    Err(refusal.at(profile.source.clone()).about(server))
}

/// Whether anything judges this server's tools by their names. If so, a name that the server does
/// not list is not sent: the server might take it for another spelling of a guarded one.
pub(super) fn has_guards(call: &ToolCall<'_>) -> bool {
    let (settings, options) = (&call.context.settings, &call.lease.spec.declared.options);
    let rules = settings.permissions.deny.iter().chain(&settings.permissions.ask);
    let hooked = settings.hooks.iter().flat_map(|hook| &hook.tools);
    rules.map(|rule| &rule.glob).chain(hooked).any(|glob| may_match_server(glob, call.server))
        || call.context.actor.profile.is_some()
        || options.enabled_tools.is_some()
        || !options.disabled_tools.is_empty()
        || options.review_changes
        || call.lease.spec.launch.is_locked()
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
