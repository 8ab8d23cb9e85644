//! The `hooks` list.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::Scope;
use super::document::{Member, Node, Value};
use super::fields::{Keys, fold};
use super::permissions::never_matches;
use crate::error::{Error, Kind, Location, Result, closest};

const DEFAULT_TIMEOUT_MS: u64 = 30_000;
const MAX_TIMEOUT_MS: u64 = 3_600_000;
const EVENTS: [(&str, HookEvent); 2] =
    [("pre_tool_use", HookEvent::PreToolUse), ("post_tool_use", HookEvent::PostToolUse)];

const KEYS: Keys = Keys {
    what: "a hook",
    known: &["event", "command", "match", "timeout_ms", "on_failure"],
    aliases: &[],
    foreign: &[],
};
const MATCH_KEYS: Keys =
    Keys { what: "`match`", known: &["tool", "args"], aliases: &[("tools", "tool")], foreign: &[] };

#[derive(Clone, Debug)]
pub struct Hook {
    pub event: HookEvent,
    pub command: String,
    /// Globs over the tool's identity, of which one must match. `["*"]` when the entry gives none.
    pub tools: Vec<String>,
    /// Arguments and the expressions that they must all match.
    pub args: Vec<(String, Regex)>,
    pub timeout: Duration,
    pub on_failure: OnFailure,
    pub scope: Scope,
    pub source: Location,
    pub status: HookStatus,
    /// Where it runs, if that is not the caller's workspace: the root of the outer one that has it.
    pub directory: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookEvent {
    PreToolUse,
    PostToolUse,
}

/// What becomes of a call whose hook fails, times out or prints something that is no verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    #[default]
    Deny,
    Pass,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HookStatus {
    Active,
    /// Its approval has lapsed. It has no command, and calls that it matches are refused.
    Withdrawn,
    /// Its event is not one of ours. It never runs, and a warning says so.
    Unsupported,
    /// Every call is refused with this error.
    Invalid(Error),
}

/// A shell command that runs before or after tool calls.
#[derive(Clone, Default, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HookEntry {
    /// `pre_tool_use` or `post_tool_use`.
    pub event: String,
    pub command: String,
    #[serde(rename = "match", default)]
    pub matcher: Matcher,
    /// 30,000 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_failure: Option<OnFailure>,
}

/// The calls that a hook sees. Every call by default.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Matcher {
    /// Globs over `<server>.<tool>`, of which one must match.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, schemars(with = "super::schema::OneOrMore"))]
    pub tool: Vec<String>,
    /// Arguments, each with a regular expression that it must match.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub args: BTreeMap<String, String>,
}

/// A hook as it is written. Its expressions are compiled only once it is trusted.
#[derive(Clone)]
pub struct WrittenHook {
    pub entry: Result<HookEntry>,
    pub source: Location,
}

impl WrittenHook {
    pub(super) fn parse_list(member: &Member, warnings: &mut Vec<Error>) -> Vec<Self> {
        match &member.node.value {
            Value::List(items) => items
                .iter()
                .map(|item| Self {
                    entry: HookEntry::parse(item, warnings),
                    source: item.at.location(),
                })
                .collect(),
            Value::Object(members) if members.is_empty() => Vec::new(),
            _ => {
                let hint = r#"write "hooks": [{"event": "pre_tool_use", "command": "..."}]"#;
                let entry = Err(member.mismatch("a list").hint(hint));
                vec![Self { entry, source: member.at.location() }]
            }
        }
    }

    pub fn compile(&self, scope: Scope) -> Hook {
        let compiled = self.entry.as_ref().map_err(Error::clone);
        compiled.and_then(|entry| entry.compile(scope, &self.source)).unwrap_or_else(|error| {
            let status = HookStatus::Invalid(error.context("a hook is invalid"));
            Hook { status, ..Hook::withdrawn(&Matcher::default(), scope, &self.source) }
        })
    }
}

impl HookEntry {
    fn parse(node: &Node, warnings: &mut Vec<Error>) -> Result<Self> {
        let fields = KEYS.read(node, warnings)?;
        let event = fields.require("event", node)?;
        let name = event.text()?;
        if event_named(&name).is_none() {
            if let Some(meant) = closest(&name, EVENTS.map(|(name, _)| name)) {
                let error = event.node.at.error(format!("unknown event `{name}`"));
                return Err(error.hint(format!("did you mean `{meant}`?")));
            }
            let warning = event
                .node
                .at
                .error(format!("hook event `{name}` is unsupported, so this hook never runs"));
            warnings.push(warning.hint("the events are `pre_tool_use` and `post_tool_use`"));
            return Ok(Self { event: name, ..Self::default() });
        }
        let outcomes = [("deny", OnFailure::Deny), ("pass", OnFailure::Pass)];
        Ok(Self {
            event: name,
            command: fields.require("command", node)?.text()?,
            matcher: fields
                .read("match", |member| Matcher::parse(member, warnings))?
                .unwrap_or_default(),
            timeout_ms: fields.read("timeout_ms", |member| member.number(1..=MAX_TIMEOUT_MS))?,
            on_failure: fields.read("on_failure", |member| member.choice(&outcomes))?,
        })
    }

    pub fn is_supported(&self) -> bool {
        event_named(&self.event).is_some()
    }

    fn compile(&self, scope: Scope, source: &Location) -> Result<Hook> {
        let event = event_named(&self.event);
        Ok(Hook {
            event: event.unwrap_or(HookEvent::PreToolUse),
            command: self.command.clone(),
            tools: self.matcher.globs(),
            args: self.matcher.expressions().map_err(|error| error.at(source.clone()))?,
            timeout: Duration::from_millis(self.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS)),
            on_failure: self.on_failure.unwrap_or_default(),
            scope,
            source: source.clone(),
            status: event.map_or(HookStatus::Unsupported, |_| HookStatus::Active),
            directory: None,
        })
    }
}

fn event_named(name: &str) -> Option<HookEvent> {
    EVENTS.iter().find(|(known, _)| fold(known) == fold(name)).map(|(_, event)| *event)
}

impl Matcher {
    fn parse(member: &Member, warnings: &mut Vec<Error>) -> Result<Self> {
        let fields = MATCH_KEYS.read(&member.node, warnings)?;
        let tool = fields.read("tool", Member::one_or_more)?.unwrap_or_default();
        for (message, hint) in tool.iter().filter_map(|glob| never_matches(glob)) {
            warnings.push(member.at.error(message).hint(hint));
        }
        let args = fields.read("args", |args| args.map(|_| Ok(())))?.unwrap_or_default();
        Ok(Self { tool, args: args.into_iter().collect() })
    }

    fn globs(&self) -> Vec<String> {
        if self.tool.is_empty() { vec!["*".to_owned()] } else { self.tool.clone() }
    }

    fn expressions(&self) -> Result<Vec<(String, Regex)>> {
        let compile = |(name, pattern): (&String, &String)| match Regex::new(pattern) {
            Ok(expression) => Ok((name.clone(), expression)),
            Err(error) => {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let message = format!("`match.args.{name}` is not a regular expression: {reason}");
                Err(Kind::InvalidSettings.error(message))
            }
        };
        self.args.iter().map(compile).collect()
    }
}

impl Hook {
    /// What is left of a hook whose approval has lapsed. It acts before the call, whatever its
    /// event was: afterwards it would be too late to refuse.
    pub fn withdrawn(matcher: &Matcher, scope: Scope, source: &Location) -> Hook {
        Hook {
            event: HookEvent::PreToolUse,
            command: String::new(),
            tools: matcher.globs(),
            args: matcher.expressions().unwrap_or_default(),
            timeout: Duration::ZERO,
            on_failure: OnFailure::Deny,
            scope,
            source: source.clone(),
            status: HookStatus::Withdrawn,
            directory: None,
        }
    }
}
