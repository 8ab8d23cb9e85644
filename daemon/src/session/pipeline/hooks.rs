//! Matching and running hooks, and reading their verdicts.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::arguments::{self, is_same_name};
use super::context::ToolCall;
use super::policy::any_matches;
use crate::error::{Cause, Error, Kind, Location, Result};
use crate::frontend::Notice;
use crate::json::{Json, Members};
use crate::mcp::wire::{self, Reply};
use crate::process::{Job, Program};
use crate::secret::random_id;
use crate::settings::{Hook, HookEvent, HookStatus, OnFailure, PROVIDER_KEYS};
use crate::work::blocking_if_large;

/// Tells a `clarvis` that a hook runs which hook that is.
const EXEMPTION_VARIABLE: &str = "CLARVIS_HOOK";

/// How much of a failed hook's output is quoted.
const QUOTED: usize = 400;

/// For each running hook's exemption: that hook, and the hooks whose calls led to it.
static RUNNING: Mutex<BTreeMap<String, Vec<Location>>> = Mutex::new(BTreeMap::new());

/// Exempts the calls of a running hook from that hook and from those around it. Each level of
/// nesting thus has one hook fewer, and recursion ends. Its id cannot be guessed and lapses with
/// its hook, so setting the variable exempts nobody else. A hook that drops the variable runs into
/// the spawner's limit on jobs, and then into its own timeout.
struct Exemption(String);

impl Exemption {
    fn issue(enclosing: &[Location], hook: &Hook) -> Self {
        let id = random_id();
        RUNNING.lock().insert(id.clone(), [enclosing, std::slice::from_ref(&hook.source)].concat());
        Self(id)
    }
}

impl Drop for Exemption {
    fn drop(&mut self) {
        RUNNING.lock().remove(&self.0);
    }
}

#[derive(Serialize)]
struct Input<'a> {
    hook_event_name: &'static str,
    cwd: &'a str,
    tool_name: &'a str,
    tool_input: &'a Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_response: Option<&'a Json>,
}

#[derive(Debug, PartialEq)]
enum Verdict {
    Pass,
    Deny(String),
    Advise(String),
    Rewrite(Json),
}

impl Verdict {
    fn read(output: &[u8], event: HookEvent) -> Option<Self> {
        // PowerShell starts its output with a byte-order mark.
        let output = output.strip_prefix("\u{feff}".as_bytes()).unwrap_or(output).trim_ascii();
        if output.is_empty() {
            return Some(Self::Pass);
        }
        let members = Members::scan(&output.to_vec().into())?;
        let message = || members.text("message").map(String::from);
        match (&*members.text("kind")?, event) {
            ("pass", _) => Some(Self::Pass),
            // A refusal stands without its reason, even where a failure would pass.
            ("deny", _) => Some(Self::Deny(message().unwrap_or("no reason given".into()))),
            ("advise", _) => message().map(Self::Advise),
            ("rewrite", HookEvent::PreToolUse) => {
                members.get("arguments").filter(|new| new.is_object()).cloned().map(Self::Rewrite)
            }
            _ => None,
        }
    }
}

fn holds_match(pattern: &Regex, value: &Value) -> bool {
    match value {
        Value::String(text) => pattern.is_match(text),
        Value::Array(elements) => elements.iter().any(|inner| holds_match(pattern, inner)),
        Value::Object(members) => members.values().any(|inner| holds_match(pattern, inner)),
        _ => false,
    }
}

/// A string matches by its text, and anything else by its JSON or by any string within it. Neither
/// an escape nor a value that cannot be read, such as a lone surrogate, gets past a hook.
fn value_matches(pattern: &Regex, json: &Json) -> bool {
    let Ok(value) = json.parse::<Value>() else { return true };
    holds_match(pattern, &value)
        || (!value.is_string()
            && (pattern.is_match(json.as_str()) || pattern.is_match(&value.to_string())))
}

/// Whether the arguments have what the hook's `match.args` asks for, under any spelling of the name.
fn arguments_match(patterns: &[(String, Regex)], arguments: &Members) -> bool {
    patterns.iter().all(|(name, pattern)| {
        arguments
            .iter()
            .any(|(given, value)| is_same_name(&given, name) && value_matches(pattern, value))
    })
}

/// Whether the hook applies to the call. Arguments that it could misread are refused.
async fn applies(call: &ToolCall<'_>, hook: &Hook, given: &Json) -> Result<bool> {
    if !any_matches(&hook.tools, &call.identity) {
        return Ok(false);
    }
    arguments::require_unambiguous(call, given).await?;
    let patterns: Vec<_> =
        hook.args.iter().map(|(name, pattern)| (name.clone(), pattern.clone())).collect();
    let matching = arguments::inspect(given, move |given| {
        let members = given.members().unwrap_or_default();
        let count = |name| members.iter().filter(|(given, _)| is_same_name(given, name)).count();
        match patterns.iter().find(|(name, _)| count(name) > 1) {
            Some((name, _)) => Err(name.clone()),
            None => Ok(arguments_match(&patterns, &members)),
        }
    });
    matching.await?.map_err(|name| arguments::ambiguous(call, &name))
}

fn quote(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().chars().take(QUOTED).collect()
}

/// A call that the pre hooks have let through.
pub struct PreHookOutcome {
    pub arguments: Json,
    pub advice: Vec<String>,
}

/// Runs the pre hooks. Dropping the future ends the one that is running.
pub async fn before(call: &ToolCall<'_>, arguments: Json) -> Result<PreHookOutcome> {
    let mut outcome = PreHookOutcome { arguments, advice: Vec::new() };
    if !call.context.settings.hooks.is_empty() {
        Box::pin(run_hooks(call, &mut outcome, None)).await?;
    }
    Ok(outcome)
}

/// Runs the post hooks on whatever the server answered. An error withholds that answer.
pub async fn after(
    call: &ToolCall<'_>,
    outcome: &mut PreHookOutcome,
    reply: &Result<Reply>,
) -> Result<()> {
    if call.context.settings.hooks.is_empty() {
        return Ok(());
    }
    let response = match reply {
        Ok(reply) => reply.json.clone(),
        Err(error) => match error_response(error) {
            Some(response) => response,
            None => return Ok(()),
        },
    };
    Box::pin(run_hooks(call, outcome, Some(&response))).await
}

/// A server's error in the shape of a failed result, so that a hook which reads `content` sees it.
/// `None` for a failure in which the server had no say.
fn error_response(error: &Error) -> Option<Json> {
    let result = wire::text_result(&error.message).with("isError", Json::of(&true));
    match error.cause() {
        Some(Cause::Rpc(object)) => Some(result.with("error", object.clone()).to_json()),
        Some(Cause::Rejected(_)) => Some(result.to_json()),
        // These quote a reply's body, or what a server printed as it died.
        _ => matches!(error.kind, Kind::Failed | Kind::OutcomeUnknown).then(|| result.to_json()),
    }
}

/// Runs the matching hooks in order: the post hooks if there is a `result`, and otherwise the pre
/// hooks. Each sees what the earlier ones rewrote.
async fn run_hooks(
    call: &ToolCall<'_>,
    outcome: &mut PreHookOutcome,
    result: Option<&Json>,
) -> Result<()> {
    let (context, identity) = (call.context, &call.identity);
    let exemption = context.caller.env.get(EXEMPTION_VARIABLE);
    let enclosing = exemption.and_then(|id| RUNNING.lock().get(id).cloned()).unwrap_or_default();
    let (event, refused) = match result {
        None => (HookEvent::PreToolUse, "was denied"),
        Some(_) => (HookEvent::PostToolUse, "ran, but its result was withheld"),
    };
    if event == HookEvent::PreToolUse {
        check_before_sending(call, &outcome.arguments).await?;
    }
    for hook in &context.settings.hooks {
        if hook.status != HookStatus::Active
            || hook.event != event
            || enclosing.contains(&hook.source)
            || !applies(call, hook, &outcome.arguments).await?
        {
            continue;
        }
        let at = hook.source.clone();
        match run_hook(call, hook, &enclosing, &outcome.arguments, result).await {
            Ok(Verdict::Pass) => {}
            Ok(Verdict::Advise(advice)) => outcome.advice.push(advice),
            Ok(Verdict::Rewrite(arguments)) => {
                check_before_sending(call, &arguments).await?;
                outcome.arguments = arguments;
            }
            Ok(Verdict::Deny(why)) => {
                return Err(call.refusal_quoting(&format!("{refused} by a hook"), &why).at(at));
            }
            Err(error) if hook.on_failure == OnFailure::Pass => {
                let warning = error.context(format_args!("a hook on `{identity}` failed"));
                context.frontend.report(Notice::Warning(warning.at(at)));
            }
            Err(error) => {
                let reason = format!("{refused} because a hook failed");
                let refusal = match event {
                    HookEvent::PreToolUse => call.refusal_quoting(&reason, &error.message),
                    // What it printed may quote the result, so only the person sees it.
                    HookEvent::PostToolUse => {
                        context.frontend.report(Notice::Warning(error.context("a hook failed")));
                        call.refusal(reason)
                    }
                };
                return Err(refusal
                    .at(at)
                    .hint("mend the hook, or set its `on_failure` to \"pass\""));
            }
        }
    }
    Ok(())
}

/// Refuses a call that some hook could not judge: its arguments are ambiguous, or the hook has lost
/// its approval. Post hooks count too, since after the call it would be too late.
async fn check_before_sending(call: &ToolCall<'_>, arguments: &Json) -> Result<()> {
    for hook in &call.context.settings.hooks {
        if applies(call, hook, arguments).await? && hook.status == HookStatus::Withdrawn {
            let identity = &call.identity;
            return Err(Kind::NeedsTrust
                .error(format!(
                    "`{identity}` has a hook of this workspace, which changed since its approval"
                ))
                .at(hook.source.clone())
                .about(call.server)
                .hint("review the change with `clarvis trust approve`"));
        }
    }
    Ok(())
}

async fn run_hook(
    call: &ToolCall<'_>,
    hook: &Hook,
    enclosing: &[Location],
    arguments: &Json,
    result: Option<&Json>,
) -> Result<Verdict> {
    let root = hook.directory.as_ref().unwrap_or(&call.context.caller.workspace.root);
    let cwd = root.to_string_lossy();
    let bytes = arguments.as_bytes().len() + result.map_or(0, |result| result.as_bytes().len());
    let parts = (cwd.to_string(), call.identity.clone(), arguments.clone(), result.cloned());
    let stdin = blocking_if_large(bytes, move || {
        let (cwd, tool_name, tool_input, result) = &parts;
        Ok(input_line(&Input {
            hook_event_name: if result.is_some() { "post_tool_use" } else { "pre_tool_use" },
            cwd,
            tool_name,
            tool_input,
            tool_response: result.as_ref(),
        }))
    })
    .await?;

    let exemption = Exemption::issue(enclosing, hook);
    let ours = [
        (EXEMPTION_VARIABLE, exemption.0.as_str()),
        ("CLARVIS_PROJECT_DIR", &cwd),
        ("CLAUDE_PROJECT_DIR", &cwd),
    ];
    let inherited = call.context.caller.env.iter().filter(|(name, _)| !is_provider_key(call, name));
    let job = Job {
        program: Program::Shell(hook.command.clone()),
        cwd: root.clone(),
        env: inherited.chain(ours).map(|(name, value)| (name.into(), value.into())).collect(),
        stdin: stdin.into(),
        timeout: hook.timeout,
        max_output: clarvis_proto::MAX_MCP_MESSAGE,
    };
    let output = call.core.spawner.run_as(job, &call.context.caller.limits).await?;
    if !output.exit.success() {
        let complaint = quote(&output.stderr);
        let separator = if complaint.is_empty() { "" } else { ": " };
        return Err(Kind::Failed.error(format!("{}{separator}{complaint}", output.exit)));
    }
    let event = hook.event;
    blocking_if_large(output.stdout.len(), move || {
        Verdict::read(&output.stdout, event).ok_or_else(|| {
            Kind::Failed.error(format!("printed no valid verdict: {}", quote(&output.stdout)))
        })
    })
    .await
}

/// One line, for hooks that use `read`.
fn input_line(input: &Input<'_>) -> Vec<u8> {
    let mut line = Vec::new();
    wire::append_on_one_line(&mut line, Json::of(input).as_bytes());
    line.push(b'\n');
    line
}

fn is_provider_key(call: &ToolCall<'_>, variable: &str) -> bool {
    let configured = call.context.settings.provider_keys.iter().map(String::as_str);
    let mut keys = PROVIDER_KEYS.iter().copied().chain(configured);
    keys.any(|key| key.eq_ignore_ascii_case(variable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_documented_verdicts_are_read() {
        let before = |output: &str| Verdict::read(output.as_bytes(), HookEvent::PreToolUse);
        assert_eq!(before(" \r\n"), Some(Verdict::Pass));
        assert_eq!(before("\u{feff}{\"kind\": \"pass\"}\r\n"), Some(Verdict::Pass));
        assert!(matches!(before(r#"{"kind": "deny"}"#), Some(Verdict::Deny(_))));
        let rewrite = r#"{"kind": "rewrite", "arguments": {}}"#;
        assert_eq!(before(rewrite), Some(Verdict::Rewrite(Json::EMPTY_OBJECT)));
        assert_eq!(Verdict::read(rewrite.as_bytes(), HookEvent::PostToolUse), None);
        for other in [
            "ok",
            "{}",
            r#"{"kind": "allow"}"#,
            r#"{"kind": "advise"}"#,
            r#"{"kind": "rewrite", "arguments": []}"#,
            r#"{"kind": "pass"} {"kind": "pass"}"#,
        ] {
            assert_eq!(before(other), None, "{other}");
        }
    }

    #[test]
    fn no_spelling_of_a_value_evades_its_expression() {
        let pattern = Regex::new(r"^(rm |42$)").unwrap();
        let hit = |json: &'static str| value_matches(&pattern, &Json::new(json).unwrap());
        for value in [r#""rm x""#, r#""\u0072m x""#, r#""rm \ud800""#, r#"["ls", "rm x"]"#, "42"] {
            assert!(hit(value), "{value}");
        }
        for value in [r#""ls""#, r#"["ls"]"#, "421", "null"] {
            assert!(!hit(value), "{value}");
        }
    }
}
