//! Matching and running hooks, and reading their verdicts.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use regex::Regex;
use serde::Serialize;
use serde_json::Value;

use super::{Guard, Passage, covers};
use crate::config::{Hook, HookEvent, HookStanding, OnFailure, PROVIDER_KEYS};
use crate::error::{Kind, Location, Result};
use crate::frontend::Activity;
use crate::json::{Json, Members};
use crate::process::{Job, Program};
use crate::secret::random_id;
use crate::trust::View;

/// Tells a `clarvis` that a hook runs which hook that is.
const TICKET_VARIABLE: &str = "CLARVIS_HOOK";

/// How much of a failed hook's output is quoted.
const QUOTED: usize = 400;

/// For each running hook's ticket: that hook, and the hooks whose calls led to it.
static RUNNING: Mutex<BTreeMap<String, Vec<Location>>> = Mutex::new(BTreeMap::new());

/// Exempts the calls of a running hook from that hook and from those around it. Each level of
/// nesting thus has one hook fewer, and recursion ends. A ticket cannot be guessed and lapses with
/// its hook, so setting the variable exempts nobody else. A hook that drops the variable runs into
/// the spawner's limit on jobs, and then into its own timeout.
struct Ticket(String);

impl Ticket {
    fn issue(enclosing: &[Location], hook: &Hook) -> Self {
        let id = random_id();
        RUNNING.lock().insert(id.clone(), [enclosing, std::slice::from_ref(&hook.source)].concat());
        Self(id)
    }
}

impl Drop for Ticket {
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

fn matches(hook: &Hook, tool: &str, arguments: &Json) -> bool {
    covers(&hook.tools, tool)
        && hook.args.iter().all(|(name, pattern)| {
            arguments.get(name).is_some_and(|value| value_matches(pattern, &value))
        })
}

fn quote(output: &[u8]) -> String {
    String::from_utf8_lossy(output).trim().chars().take(QUOTED).collect()
}

impl Guard<'_> {
    pub(super) fn require_valid_hooks(&self, view: &View) -> Result<()> {
        view.hooks.iter().try_for_each(|hook| match &hook.standing {
            HookStanding::Invalid(error) => {
                Err(error.clone().context(format_args!("an invalid hook blocks `{}`", self.tool)))
            }
            _ => Ok(()),
        })
    }

    /// Runs the matching hooks of `event` in order. Each sees what the earlier ones rewrote.
    pub(super) async fn run_hooks(
        &self,
        event: HookEvent,
        passage: &mut Passage,
        result: Option<&Json>,
    ) -> Result<()> {
        let ticket = self.caller.env.get(TICKET_VARIABLE);
        let enclosing = ticket.and_then(|id| RUNNING.lock().get(id).cloned()).unwrap_or_default();
        let refused = match event {
            HookEvent::PreToolUse => "was denied",
            HookEvent::PostToolUse => "ran, but its result was withheld",
        };
        self.refuse_withdrawn(&passage.arguments)?;
        for hook in &self.view.hooks {
            if hook.standing != HookStanding::Active
                || hook.event != event
                || enclosing.contains(&hook.source)
                || !matches(hook, self.tool, &passage.arguments)
            {
                continue;
            }
            let at = hook.source.clone();
            match self.run_hook(hook, &enclosing, &passage.arguments, result).await {
                Ok(Verdict::Pass) => {}
                Ok(Verdict::Advise(advice)) => passage.advice.push(advice),
                Ok(Verdict::Rewrite(arguments)) => {
                    self.refuse_withdrawn(&arguments)?;
                    passage.arguments = arguments;
                }
                Ok(Verdict::Deny(why)) => {
                    return Err(self.refusal(format_args!("{refused} by a hook: {why}")).at(at));
                }
                Err(error) if hook.on_failure == OnFailure::Pass => {
                    let warning = error.context(format_args!("a hook on `{}` failed", self.tool));
                    self.audience.report(Activity::Warning(warning.at(at)));
                }
                Err(error) => {
                    let why = match event {
                        HookEvent::PreToolUse => format!(": {}", error.message),
                        // What it printed may quote the result, so only the person sees it.
                        HookEvent::PostToolUse => {
                            self.audience.report(Activity::Warning(error.context("a hook failed")));
                            String::new()
                        }
                    };
                    return Err(self
                        .refusal(format_args!("{refused} because a hook failed{why}"))
                        .at(at)
                        .hint("mend the hook, or set its `on_failure` to \"pass\""));
                }
            }
        }
        Ok(())
    }

    /// A withdrawn post hook counts too, and before the call: afterwards it would be too late.
    fn refuse_withdrawn(&self, arguments: &Json) -> Result<()> {
        let mut withdrawn =
            self.view.hooks.iter().filter(|h| h.standing == HookStanding::Withdrawn);
        let Some(hook) = withdrawn.find(|hook| matches(hook, self.tool, arguments)) else {
            return Ok(());
        };
        let tool = self.tool;
        Err(Kind::NeedsTrust
            .error(format!(
                "`{tool}` has a hook of this workspace, which changed since its approval"
            ))
            .at(hook.source.clone())
            .about(self.server)
            .hint("review the change with `clarvis trust approve`"))
    }

    async fn run_hook(
        &self,
        hook: &Hook,
        enclosing: &[Location],
        arguments: &Json,
        result: Option<&Json>,
    ) -> Result<Verdict> {
        let root = &self.caller.workspace.root;
        let cwd = root.to_string_lossy();
        let input = Json::of(&Input {
            hook_event_name: if result.is_some() { "post_tool_use" } else { "pre_tool_use" },
            cwd: &cwd,
            tool_name: self.tool,
            tool_input: arguments,
            tool_response: result,
        });
        // One line, for hooks that use `read`. In JSON a raw line break is only ever white space.
        let mut stdin = Vec::from(input.into_bytes());
        stdin.retain(|byte| !matches!(byte, b'\n' | b'\r'));
        stdin.push(b'\n');

        let ticket = Ticket::issue(enclosing, hook);
        let ours = [
            (TICKET_VARIABLE, ticket.0.as_str()),
            ("CLARVIS_PROJECT_DIR", &cwd),
            ("CLAUDE_PROJECT_DIR", &cwd),
        ];
        let inherited = self.caller.env.iter().filter(|(name, _)| !self.is_provider_key(name));
        let job = Job {
            program: Program::Shell(hook.command.clone()),
            cwd: root.clone(),
            env: inherited.chain(ours).map(|(name, value)| (name.into(), value.into())).collect(),
            stdin: stdin.into(),
            timeout: hook.timeout,
            max_output: clarvis_proto::MAX_MCP_MESSAGE,
        };
        let output = self.spawner.run(job).await?;
        if !output.exit.success() {
            let complaint = quote(&output.stderr);
            let separator = if complaint.is_empty() { "" } else { ": " };
            return Err(Kind::Failed.error(format!("{}{separator}{complaint}", output.exit)));
        }
        Verdict::read(&output.stdout, hook.event).ok_or_else(|| {
            Kind::Failed.error(format!("printed no valid verdict: {}", quote(&output.stdout)))
        })
    }

    fn is_provider_key(&self, variable: &str) -> bool {
        let configured = self.view.provider_keys.iter().map(String::as_str);
        let mut keys = PROVIDER_KEYS.iter().copied().chain(configured);
        keys.any(|key| key.eq_ignore_ascii_case(variable))
    }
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
