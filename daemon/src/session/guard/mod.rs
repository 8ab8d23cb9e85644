//! Permissions and hooks. Every tool call passes through here, whichever frontend made it.

mod hooks;

use std::sync::Arc;

use tokio::sync::Mutex;
use wildmatch::WildMatch;

use crate::config::{Caller, HookEvent, Rule};
use crate::error::{Error, Kind, Result, shell_word};
use crate::frontend::{Activity, Approval, Audience};
use crate::json::Json;
use crate::process::Spawner;
use crate::trust::{Gate, View};

/// Who chose to make a call. Deny rules and hooks bind all three; only a model needs approval.
#[derive(Clone)]
pub enum Origin {
    Person,
    /// Another host, through the bridge. It asks for approval itself.
    Host,
    Model(Arc<Grant>),
}

/// What one run's model may do.
pub struct Grant {
    allowed: Vec<String>,
    tools: Option<Vec<String>>,
    /// One question at a time, so that "always" also answers the calls that wait behind it.
    asking: Mutex<()>,
}

impl Grant {
    /// `allowed` needs no approval. With `tools` set, no other tool exists for the model.
    pub fn new(allowed: Vec<String>, tools: Option<Vec<String>>) -> Self {
        Self { allowed, tools, asking: Mutex::new(()) }
    }
}

/// A call that may go ahead.
pub struct Passage {
    pub arguments: Json,
    pub advice: Vec<String>,
}

/// The checks on one call.
pub struct Guard<'a> {
    pub gate: &'a Gate,
    pub spawner: &'a Spawner,
    pub view: &'a View,
    pub caller: &'a Caller,
    pub origin: &'a Origin,
    pub audience: &'a Audience,
    pub server: &'a str,
    /// The identity, `<server>.<tool>`.
    pub tool: &'a str,
}

/// Whether a tool is denied, or outside the agent's list.
pub fn hides(view: &View, origin: &Origin, tool: &str) -> bool {
    rule_for(&view.permissions.deny, tool).is_some() || outside_agent(origin, tool)
}

fn covers(globs: &[String], tool: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(tool))
}

fn rule_for<'a>(rules: &'a [Rule], tool: &str) -> Option<&'a Rule> {
    rules.iter().find(|rule| WildMatch::new(&rule.glob).matches(tool))
}

fn outside_agent(origin: &Origin, tool: &str) -> bool {
    let Origin::Model(grant) = origin else { return false };
    grant.tools.as_ref().is_some_and(|tools| !covers(tools, tool))
}

impl Guard<'_> {
    /// Refuses what can be refused before anything is started.
    pub fn permit(&self) -> Result<()> {
        self.permit_in(self.view)
    }

    /// Runs the pre hooks and then asks for approval, so that the person sees the arguments that
    /// will be sent. Dropping the future ends a running hook and withdraws the question.
    pub async fn before(&self, arguments: Json) -> Result<Passage> {
        let mut passage = Passage { arguments, advice: Vec::new() };
        if !self.view.hooks.is_empty() {
            Box::pin(self.run_hooks(HookEvent::PreToolUse, &mut passage, None)).await?;
        }
        if let Origin::Model(grant) = self.origin
            && !self.is_allowed(self.view, grant)
        {
            Box::pin(self.ask(grant, &passage.arguments)).await?;
        }
        Ok(passage)
    }

    /// Runs the post hooks, and returns their advice. An error withholds the result.
    pub async fn after(&self, arguments: &Json, result: &Json) -> Result<Vec<String>> {
        if self.view.hooks.is_empty() {
            return Ok(Vec::new());
        }
        let mut passage = Passage { arguments: arguments.clone(), advice: Vec::new() };
        Box::pin(self.run_hooks(HookEvent::PostToolUse, &mut passage, Some(result))).await?;
        Ok(passage.advice)
    }

    fn refusal(&self, reason: impl std::fmt::Display) -> Error {
        Kind::Denied.error(format!("`{}` {reason}", self.tool)).about(self.server)
    }

    fn permit_in(&self, view: &View) -> Result<()> {
        if let Some(rule) = rule_for(&view.permissions.deny, self.tool) {
            let refusal = self.refusal(format_args!("is denied by the rule `{}`", rule.glob));
            return Err(refusal.at(rule.source.clone()));
        }
        if outside_agent(self.origin, self.tool) {
            return Err(self.refusal("is not one of this agent's tools"));
        }
        self.require_valid_hooks(view)
    }

    fn is_allowed(&self, view: &View, grant: &Grant) -> bool {
        let rules = &view.permissions;
        rule_for(&rules.ask, self.tool).is_none()
            && (covers(&grant.allowed, self.tool) || rule_for(&rules.allow, self.tool).is_some())
    }

    /// The settings as they are now: a question may have been open for hours.
    pub fn current_view(&self) -> Result<Arc<View>> {
        let view = self.gate.view(&self.caller.workspace);
        match &view.broken {
            Some(broken) => Err(broken.clone()),
            None => self.permit_in(&view).map(|()| view),
        }
    }

    async fn ask(&self, grant: &Grant, arguments: &Json) -> Result<()> {
        let _turn = grant.asking.lock().await;
        let view = self.current_view()?;
        if self.is_allowed(&view, grant) {
            return Ok(());
        }
        let ask_rule = rule_for(&view.permissions.ask, self.tool);
        match self.audience.approve(self.server, self.tool, arguments.clone()).await {
            None => return Err(self.nobody_to_ask(ask_rule)),
            Some(Approval::No) => return Err(self.refusal("was declined by the user")),
            Some(Approval::Once) => {}
            // The person did approve this call, so a rule that cannot be saved is only a warning.
            Some(Approval::Always) => {
                if let Err(error) = self.remember(ask_rule).await {
                    let warning =
                        error.context(format_args!("`{}` is allowed only once", self.tool));
                    self.audience.report(Activity::Warning(warning));
                }
            }
        }
        self.current_view().map(drop)
    }

    async fn remember(&self, ask_rule: Option<&Rule>) -> Result<()> {
        if let Some(rule) = ask_rule {
            let reason = format!("the ask rule `{}` beats any allow rule", rule.glob);
            return Err(Kind::Denied.error(reason).at(rule.source.clone()));
        }
        if self.tool.contains(['*', '?']) {
            return Err(Kind::Denied.error("as a rule, its name would also match other tools"));
        }
        self.gate.allow_locally(&self.caller.workspace, self.tool).await
    }

    fn nobody_to_ask(&self, ask_rule: Option<&Rule>) -> Error {
        let refusal = self.refusal("needs approval, and there is nobody to ask");
        match ask_rule {
            Some(rule) => refusal.at(rule.source.clone()).hint(format!(
                "the ask rule `{}` beats --allow: run this in a terminal, or remove the rule",
                rule.glob
            )),
            // A server chooses its tools' names, and this one must not widen the pasted glob.
            None => {
                let glob = self.tool.replace('*', "?");
                let quoted = shell_word(&glob);
                refusal.hint(format!("add --allow {quoted}"))
            }
        }
    }
}
