//! The keys that only some hosts have. Each function rewrites one host's entry into keys that the
//! entry parser knows.

use std::collections::HashSet;

use serde_json::json;

use crate::error::Result;
use crate::settings::{Member, Node, Spot, Value};

pub fn unchanged(_: &mut Vec<Member>) -> Result<()> {
    Ok(())
}

/// For a host that offers its servers no roots.
pub fn without_roots(members: &mut Vec<Member>) -> Result<()> {
    set(members, "roots", json!(false));
    Ok(())
}

pub fn claude(members: &mut Vec<Member>) -> Result<()> {
    // Claude Code ignores this key, and starts every server in its own directory.
    take(members, "cwd");
    Ok(())
}

pub fn codex(members: &mut Vec<Member>) -> Result<()> {
    // Each tool's approval mode. Other hosts mean a filter by this key.
    take(members, "tools");
    refuse_unless(members, "auth", Some("oauth"))?;
    refuse_unless(members, "environment_id", Some("local"))?;
    refuse_unless(members, "experimental_environment", Some("local"))?;
    refuse_unless(members, "bearer_token", None)?;
    rename(members, "http_headers_helper", "headersHelper");
    move_to_oauth(members, "scopes", "scopes");
    move_to_oauth(members, "oauth_resource", "resource");
    if let Some(Value::List(names)) = value_mut(members, "env_vars") {
        names.iter_mut().try_for_each(plain_variable)?;
    }
    apply_exclusions(members, "enabled_tools", "disabled_tools")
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

pub fn gemini(members: &mut Vec<Member>) -> Result<()> {
    refuse_unless(members, "authProviderType", Some("dynamic_discovery"))?;
    refuse_unless(members, "tcp", None)?;
    // `httpUrl` wins over `url`, and is always streamable HTTP.
    if members.iter().any(|member| member.name == "httpUrl") {
        take(members, "url");
        set(members, "type", json!("http"));
    }
    if let Some(Value::Object(oauth)) = value_mut(members, "oauth") {
        take(oauth, "enabled");
    }
    apply_exclusions(members, "includeTools", "excludeTools")
}

pub fn opencode(members: &mut Vec<Member>) -> Result<()> {
    // `false` tells opencode not to log in. Clarvis logs in only when a server asks for it.
    members.retain(|member| member.name != "oauth" || !matches!(member.node.value, Value::Bool(_)));
    Ok(())
}

pub fn copilot(members: &mut Vec<Member>) -> Result<()> {
    move_to_oauth(members, "oauthClientId", "client_id");
    move_to_oauth(members, "oauthGrantType", "grant");
    without_roots(members)
}

pub fn zed(members: &mut Vec<Member>) -> Result<()> {
    take(members, "settings");
    if take(members, "remote").is_some_and(|remote| matches!(remote.node.value, Value::Bool(true)))
    {
        return Err(nowhere().error("it runs on the machine of a remote project"));
    }
    lift(members, "command");
    rename(members, "path", "command");
    if !members.iter().any(|member| member.name == "command" || member.name == "url") {
        return Err(nowhere().error("an extension of Zed's starts it"));
    }
    without_roots(members)
}

pub fn cline(members: &mut Vec<Member>) -> Result<()> {
    lift(members, "transport");
    // The older key, which may spell the same transport differently.
    if members.iter().any(|member| member.name == "type") {
        take(members, "transportType");
    }
    rename(members, "watchPaths", "watch");
    Ok(())
}

pub fn goose(members: &mut Vec<Member>) -> Result<()> {
    members.retain(|member| !is_empty(&member.node));
    if members.iter().any(|member| member.name == "uri") {
        // Goose fills these into the headers, from a store of its own.
        refuse_unless(members, "envs", None)?;
        refuse_unless(members, "env_keys", None)?;
    }
    rename(members, "uri", "url");
    rename(members, "envs", "env");
    // Goose passes them to whatever it starts, and so to the bridge.
    rename(members, "env_keys", "env_vars");
    rename(members, "available_tools", "enabled_tools");
    Ok(())
}

pub fn continue_dev(members: &mut Vec<Member>) -> Result<()> {
    refuse_unless(members, "uses", None)?;
    if let Some(Value::Object(options)) = value_mut(members, "requestOptions") {
        let kept = ["headers", "timeout"];
        if let Some(other) = options.iter().find(|option| !kept.contains(&option.name.as_str())) {
            return Err(no_equivalent(other));
        }
        take(options, "timeout");
    }
    lift(members, "requestOptions");
    if let Some(key) = take(members, "apiKey") {
        let mut headers = take(members, "headers").map_or_else(Vec::new, members_of);
        set(&mut headers, "Authorization", json!(format!("Bearer {}", key.text()?)));
        members.push(object("headers", headers));
    }
    Ok(())
}

/// These hosts apply the second list after the first. For Clarvis a name in both is a slip.
fn apply_exclusions(members: &mut [Member], included: &str, excluded: &str) -> Result<()> {
    let excluded = members.iter().find(|member| member.name == excluded);
    let excluded: HashSet<String> =
        excluded.map_or(Ok(Vec::new()), Member::words)?.into_iter().collect();
    if let Some(Value::List(tools)) = value_mut(members, included) {
        tools.retain(|tool| !tool.as_str().is_some_and(|tool| excluded.contains(tool)));
    }
    Ok(())
}

/// Removes `key`, and fails unless it was absent or had the `harmless` value.
fn refuse_unless(members: &mut Vec<Member>, key: &str, harmless: Option<&str>) -> Result<()> {
    match take(members, key) {
        Some(member) if harmless.is_none() || member.node.as_str() != harmless => {
            Err(no_equivalent(&member))
        }
        _ => Ok(()),
    }
}

fn no_equivalent(member: &Member) -> crate::error::Error {
    member.at.error(format!("Clarvis has no equivalent of its `{}`", member.name))
}

fn move_to_oauth(members: &mut Vec<Member>, from: &str, to: &str) {
    let Some(member) = take(members, from) else { return };
    let mut oauth = take(members, "oauth").map_or_else(Vec::new, members_of);
    oauth.push(Member { name: to.to_owned(), ..member });
    members.push(object("oauth", oauth));
}

/// Replaces `key` with its own members, if it holds an object.
fn lift(members: &mut Vec<Member>, key: &str) {
    if matches!(value_mut(members, key), Some(Value::Object(_))) {
        let inner = take(members, key).map_or_else(Vec::new, members_of);
        members.extend(inner);
    }
}

pub(super) fn take(members: &mut Vec<Member>, key: &str) -> Option<Member> {
    let index = members.iter().position(|member| member.name == key)?;
    Some(members.remove(index))
}

pub(super) fn rename(members: &mut [Member], from: &str, to: &str) {
    for member in members.iter_mut().filter(|member| member.name == from) {
        to.clone_into(&mut member.name);
    }
}

pub(super) fn set(members: &mut Vec<Member>, key: &str, value: serde_json::Value) {
    take(members, key);
    let node = Node::from_json(&value, &nowhere());
    members.push(Member { name: key.to_owned(), at: nowhere(), node });
}

fn value_mut<'a>(members: &'a mut [Member], key: &str) -> Option<&'a mut Value> {
    members.iter_mut().find(|member| member.name == key).map(|member| &mut member.node.value)
}

fn members_of(member: Member) -> Vec<Member> {
    member.node.members().to_vec()
}

fn object(name: &str, members: Vec<Member>) -> Member {
    let node = Node { at: nowhere(), value: Value::Object(members) };
    Member { name: name.to_owned(), at: nowhere(), node }
}

fn is_empty(node: &Node) -> bool {
    match &node.value {
        Value::Null => true,
        Value::List(items) => items.is_empty(),
        Value::Object(members) => members.is_empty(),
        _ => false,
    }
}

/// An error about an entry is later given the place of the whole entry.
fn nowhere() -> Spot {
    Spot::of("".as_ref())
}
