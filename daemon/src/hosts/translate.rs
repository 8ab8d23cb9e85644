//! From a host's entry to one that means the same in Clarvis's settings.

use std::collections::HashSet;

use super::Host;
use super::document::Found;
use crate::error::{Error, Result};
use crate::settings::{Entry, Member, Node, Spot, StdioEntry, Transport, Value};

/// Keys that concern only the host's own behaviour.
const HOSTS_OWN: &[&str] = &[
    "alwaysLoad",
    "default_tools_approval_mode",
    "description",
    "gallery",
    "name",
    "omit_tools_from",
    "startup_readiness",
    "supports_parallel_tool_calls",
    "tool_input_schema_max_bytes",
    "version",
];
const APPROVALS: [&str; 3] = ["autoApprove", "alwaysAllow", "trust"];

/// Variables that VS Code fills in from the state of its window.
const EDITOR_VARIABLES: [&str; 7] =
    ["file", "relativeFile", "cwd", "execPath", "lineNumber", "columnNumber", "selectedText"];

/// The entry still has its literal credentials. What was ignored goes to `notes`.
pub fn entry(host: Host, found: &Found, notes: &mut Vec<Error>) -> Result<Entry> {
    let mut node = found.node.clone()?;
    if let Value::Object(members) = &mut node.value {
        members.retain(|member| {
            !HOSTS_OWN.iter().chain(&APPROVALS).any(|dropped| member.name == *dropped)
        });
        match host {
            Host::Codex => from_codex(members)?,
            Host::ClaudeDesktop => members.extend(desktop_defaults(&node.at)),
            _ => {}
        }
    }
    let mut entry = Entry::parse(&node, host.format(), notes)?;
    entry.enabled &= !found.is_disabled;
    if host == Host::VsCode {
        refuse_editor_variables(&entry, &node)?;
    }
    // The secrets that will stand for its credentials need expansion, so literal text is escaped.
    let is_literal = !entry.expand_variables;
    entry.expand_variables = true;
    entry.visit(|_, _, text| {
        if is_literal {
            *text = text.replace("${", "$${");
        }
    });
    if let Transport::Stdio(stdio) = &mut entry.transport
        && !is_literal
    {
        if host == Host::Claude {
            keep_references_to_own_env(stdio);
        }
        forward_container_variables(stdio);
    }
    Ok(entry)
}

/// Claude Desktop expands nothing, and has no workspace to offer as a root.
fn desktop_defaults(at: &Spot) -> Vec<Member> {
    let defaults = serde_json::json!({"expandVariables": false, "roots": false});
    Node::from_json(&defaults, at).members().to_vec()
}

fn from_codex(members: &mut Vec<Member>) -> Result<()> {
    let mut take = |key: &str| {
        let index = members.iter().position(|member| member.name == key)?;
        Some(members.remove(index))
    };
    // Each tool's approval mode. Other hosts mean a filter by this key.
    take("tools");
    for (key, harmless) in [
        ("auth", Some("oauth")),
        ("environment_id", Some("local")),
        ("experimental_environment", Some("local")),
        ("bearer_token", None),
        ("http_headers_helper", None),
        ("oauth_resource", None),
    ] {
        if let Some(member) = take(key)
            && (harmless.is_none() || member.node.as_str() != harmless)
        {
            return Err(member.at.error(format!("Clarvis has no equivalent of its `{key}`")));
        }
    }
    if let Some(scopes) = take("scopes") {
        let at = scopes.at.clone();
        let mut oauth = take("oauth").map_or_else(Vec::new, |oauth| oauth.node.members().to_vec());
        oauth.push(scopes);
        let node = Node { at: at.clone(), value: Value::Object(oauth) };
        members.push(Member { name: "oauth".to_owned(), at, node });
    }
    let denied = members.iter().find(|member| member.name == "disabled_tools");
    let denied: HashSet<String> =
        denied.map_or(Ok(Vec::new()), Member::words)?.into_iter().collect();
    for member in members {
        let Value::List(items) = &mut member.node.value else { continue };
        match member.name.as_str() {
            // Codex applies the second list after the first.
            "enabled_tools" => {
                items.retain(|tool| !tool.as_str().is_some_and(|t| denied.contains(t)))
            }
            "env_vars" => items.iter_mut().try_for_each(plain_variable)?,
            _ => {}
        }
    }
    Ok(())
}

/// Codex also writes a name as `{ name = "X", source = "local" }`.
fn plain_variable(item: &mut Node) -> Result<()> {
    if item.get("source").is_some_and(|source| source.as_str() != Some("local")) {
        return Err(item.at.error("`env_vars` reads a variable of another machine"));
    }
    if let Some(name) = item.get("name") {
        *item = name.clone();
    }
    Ok(())
}

fn refuse_editor_variables(entry: &Entry, node: &Node) -> Result<()> {
    let is_editors = |name: &&String| {
        let rest = EDITOR_VARIABLES.iter().filter_map(|known| name.strip_prefix(known));
        rest.into_iter().any(|rest| rest.chars().next().is_none_or(char::is_uppercase))
    };
    match entry.needs().variables.iter().find(is_editors) {
        Some(name) => Err(node.at.error(format!("only an editor can fill in ${{{name}}}"))),
        None => Ok(()),
    }
}

/// An argument may name a variable of the entry's own `env`, which Claude Code leaves as it is and
/// the program expands. `mcp-remote` is set up that way.
fn keep_references_to_own_env(stdio: &mut StdioEntry) {
    for argument in stdio.args.iter_mut().filter(|argument| argument.contains("${")) {
        for (name, value) in &stdio.env {
            let reference = format!("${{{name}}}");
            // One that `env` merely hands on is the host's own, and the host expands it.
            if !value.contains(reference.trim_end_matches('}')) {
                *argument = argument.replace(&reference, &format!("${reference}"));
            }
        }
    }
}

/// `docker run -e NAME` hands on a variable that the host would have let it inherit.
fn forward_container_variables(stdio: &mut StdioEntry) {
    let program = std::path::Path::new(&stdio.command).file_stem().unwrap_or_default();
    if program != "docker" && program != "podman" {
        return;
    }
    for [flag, name] in stdio.args.array_windows() {
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && name.starts_with(|c: char| !c.is_ascii_digit());
        let is_declared = stdio.env.contains_key(name) || stdio.env_vars.contains(name);
        if ["-e", "--env"].contains(&flag.as_str()) && is_name && !is_declared {
            stdio.env_vars.push(name.clone());
        }
    }
}

/// The settings in which two entries differ, leaving out how they are spelled and tuned.
pub fn differences(ours: &Entry, theirs: &Entry) -> Vec<String> {
    let (ours, theirs) = (essence(ours), essence(theirs));
    let keys = ours.keys().chain(theirs.keys().filter(|key| !ours.contains_key(*key)));
    keys.filter(|key| ours.get(*key) != theirs.get(*key)).cloned().collect()
}

fn essence(entry: &Entry) -> serde_json::Map<String, serde_json::Value> {
    let mut essence = Entry {
        enabled: entry.enabled,
        enabled_tools: entry.enabled_tools.clone(),
        disabled_tools: entry.disabled_tools.clone(),
        ..Entry::new(entry.transport.clone())
    };
    essence.visit(|_, _, text| {
        *text = match entry.expand_variables {
            true => text.replace("${env:", "${").replace("${input:", "${secret:"),
            false => text.replace("${", "$${"),
        };
    });
    match &mut essence.transport {
        Transport::Stdio(stdio) => {
            (stdio.shared, stdio.idle_timeout_sec) = (false, None);
            stdio.env_vars.sort();
        }
        Transport::Remote(remote) => remote.oauth.all_workspaces = false,
    }
    match essence.to_json() {
        serde_json::Value::Object(members) => members,
        _ => unreachable!("an entry is an object"),
    }
}
