//! Asking the person before a call that no rule allows.

use super::arguments;
use super::context::{Initiator, ModelPermissions, ToolCall};
use super::policy::{self, any_matches, matching_rule};
use crate::error::{Error, Kind, Result, shell_word};
use crate::frontend::{Approval, ApprovalRequest, Notice};
use crate::json::Json;
use crate::mcp::catalog::CatalogEntry;
use crate::settings::{Rule, Scope, Settings};

/// It comes after the pre hooks, so that the person sees the arguments that will be sent. Dropping
/// the future withdraws the question.
pub async fn require(
    call: &ToolCall<'_>,
    tool: &CatalogEntry,
    arguments: &Json,
    needs_confirmation: bool,
) -> Result<()> {
    let settings = &call.context.settings;
    match &call.context.initiator {
        Initiator::Model(model) if !is_allowed(call, settings, model) => {
            let _timer = call.context.time_wait();
            Box::pin(ask_for_model(call, model, tool, arguments)).await
        }
        Initiator::Host if needs_confirmation && ask_rule(call, settings).is_some() => {
            let _timer = call.context.time_wait();
            Box::pin(ask(call, settings, tool, arguments)).await
        }
        _ => Ok(()),
    }
}

/// A run's parallel calls all ask at once. An answer such as "always" may allow the others too, and
/// their questions are then withdrawn.
async fn ask_for_model(
    call: &ToolCall<'_>,
    model: &ModelPermissions,
    tool: &CatalogEntry,
    arguments: &Json,
) -> Result<()> {
    let mut answered = model.answered.subscribe();
    let settings = policy::recheck(call).await?;
    if is_allowed(call, &settings, model) {
        return Ok(());
    }
    let allowed_meanwhile = async {
        loop {
            answered.changed().await.expect("`model` holds the sender");
            if is_allowed(call, &*policy::recheck(call).await?, model) {
                return Ok(());
            }
        }
    };
    tokio::select! {
        biased;
        outcome = ask(call, &settings, tool, arguments) => {
            model.answered.send_replace(());
            outcome
        }
        outcome = allowed_meanwhile => outcome,
    }
}

fn ask_rule<'a>(call: &ToolCall<'_>, settings: &'a Settings) -> Option<&'a Rule> {
    matching_rule(&settings.permissions.ask, &call.identity)
}

fn is_allowed(call: &ToolCall<'_>, settings: &Settings, model: &ModelPermissions) -> bool {
    let identity = &call.identity;
    ask_rule(call, settings).is_none()
        && (any_matches(&model.allowed, identity)
            || matching_rule(&settings.permissions.allow, identity).is_some()
            || call.context.session_allowed.lock().contains(identity))
}

async fn ask(
    call: &ToolCall<'_>,
    settings: &Settings,
    tool: &CatalogEntry,
    arguments: &Json,
) -> Result<()> {
    arguments::require_unambiguous(call, arguments).await?;
    let (context, ask_rule) = (call.context, ask_rule(call, settings));
    let rule_file = context.caller.workspace.settings_file(&call.core.home, Scope::Local)?;
    let savable = check_savable(call, ask_rule);
    let question = ApprovalRequest {
        server: call.server.to_owned(),
        tool: call.identity.clone(),
        descriptor: tool.json.clone(),
        arguments: arguments.clone(),
        rule_file: savable.is_ok().then_some(rule_file),
    };
    let remembered = match context.frontend.approve(question).await {
        None => return Err(nobody_to_ask(call, ask_rule)),
        Some(Approval::No(reason)) if reason.is_empty() => {
            return Err(call.refusal("was declined by the user"));
        }
        Some(Approval::No(reason)) => {
            return Err(call.refusal_quoting("was declined by the user", &reason));
        }
        Some(Approval::Once) => Ok(()),
        Some(Approval::Session) => {
            savable.map(|()| context.session_allowed.lock().push(call.identity.clone()))
        }
        Some(Approval::Always) => match savable {
            Ok(()) => {
                call.core
                    .settings_store
                    .allow_locally(&context.caller.workspace, &call.identity)
                    .await
            }
            Err(error) => Err(error),
        },
    };
    // The person did approve this call, so a rule that cannot be kept is only a warning.
    if let Err(error) = remembered {
        let warning = error.context(format_args!("`{}` is allowed only once", call.identity));
        context.frontend.report(Notice::Warning(warning));
    }
    // The question may have been open for hours.
    policy::recheck(call).await.map(drop)
}

/// Whether an allow rule for this tool would take effect, and for it alone.
fn check_savable(call: &ToolCall<'_>, ask_rule: Option<&Rule>) -> Result<()> {
    if let Some(rule) = ask_rule {
        let reason = format!("the ask rule `{}` beats any allow rule", rule.glob);
        return Err(Kind::Denied.error(reason).at(rule.source.clone()));
    }
    if call.identity.contains(['*', '?']) {
        return Err(Kind::Denied.error("as a rule, its name would also match other tools"));
    }
    Ok(())
}

fn nobody_to_ask(call: &ToolCall<'_>, ask_rule: Option<&Rule>) -> Error {
    let refusal = call.refusal("needs approval, and there is nobody to ask");
    let Some(Rule { glob, source }) = ask_rule else {
        // A server chooses its tools' names, and this one must not widen the pasted glob.
        return refusal
            .hint(format!("add --allow {}", shell_word(&call.identity.replace('*', "?"))));
    };
    refusal.at(source.clone()).hint(match call.context.initiator {
        Initiator::Host => format!(
            "this host cannot show the question of the ask rule `{glob}`: serve it without --search, or remove the rule"
        ),
        _ => format!("the ask rule `{glob}` beats --allow: run this in a terminal, or remove the rule"),
    })
}
