//! From a host's entry to one that means the same in Clarvis's settings.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::dialects;
use super::document::{CallbackSettings, Found};
use super::host::{Environment, Host, Redirect, References, TimeoutUnit};
use crate::env::Env;
use crate::error::{Error, Result};
use crate::settings::{
    ENTRY_KEYS, Entry, Format, Member, Node, RemoteEntry, StdioEntry, Transport, Value,
};

/// Keys that concern only the host's own behaviour, such as its approvals and its labels.
const HOSTS_OWN: &[&str] = &[
    "alwaysAllow",
    "alwaysLoad",
    "autoApprove",
    "bundled",
    "connectionTimeout",
    "default_tools_approval_mode",
    "deferTools",
    "description",
    "dev",
    "discoveryTimeoutMs",
    "display_name",
    "faviconUrl",
    "filterMapping",
    "gallery",
    "metadata",
    "name",
    "oauthPublicClient",
    "omit_tools_from",
    "source",
    "sourcePath",
    "startup_readiness",
    "supports_parallel_tool_calls",
    "tool_input_schema_max_bytes",
    "trust",
    "version",
];

/// Variables that VS Code fills in from the state of its window.
const EDITOR_VARIABLES: [&str; 7] =
    ["file", "relativeFile", "cwd", "execPath", "lineNumber", "columnNumber", "selectedText"];

/// The entry still has its literal credentials. What was ignored goes to `notes`.
pub fn entry(host: &Host, found: &Found, env: &Env, notes: &mut Vec<Error>) -> Result<Entry> {
    let mut node = found.node.clone()?;
    if let Value::Object(members) = &mut node.value {
        members.retain(|member| !HOSTS_OWN.contains(&member.name.as_str()));
        (host.adapt)(members)?;
        if host.timeout_unit == TimeoutUnit::Seconds {
            dialects::rename(members, "timeout", "tool_timeout_sec");
        }
        if host.references != References::LikeClarvis {
            name_transport(host, members);
            dialects::set(members, "expandVariables", json!(true));
        }
    }
    host.references.rewrite(&mut node, env)?;
    let mut entry = Entry::parse(&node, host.format, notes)?;
    entry.enabled &= !found.is_disabled;
    entry.enabled_tools.take_if(|tools| tools.iter().any(|tool| tool == "*"));
    if host.format == Format::VsCode {
        refuse_editor_variables(&entry, &node)?;
    }
    // The secrets that will stand for its credentials need expansion, so literal text is escaped.
    if !std::mem::replace(&mut entry.expand_variables, true) {
        entry.visit(|_, _, text| *text = text.replace("${", "$${"));
    }
    match &mut entry.transport {
        Transport::Stdio(stdio) => {
            stdio.inherit_env |= host.environment == Environment::Whole;
            if host.format == Format::Claude && host.references != References::None {
                keep_references_to_own_env(stdio);
            }
            if host.environment == Environment::Whole {
                forward_container_variables(stdio);
            }
        }
        Transport::Remote(remote) => keep_redirect(host.redirect, &found.callback, remote),
    }
    Ok(entry)
}

/// Gives a `type` to an entry that has only a URL.
fn name_transport(host: &Host, members: &mut Vec<Member>) {
    let has = |key| members.iter().any(|member| ENTRY_KEYS.meaning(&member.name) == Some(key));
    if has("url") && !has("type") && !has("transport") && !has("command") {
        dialects::set(members, "type", json!(host.untyped_url));
    }
}

/// A client that was registered for the host accepts only the host's redirect.
fn keep_redirect(redirect: Redirect, settings: &CallbackSettings, remote: &mut RemoteEntry) {
    let oauth = &mut remote.oauth;
    let has_redirect = oauth.callback_url.is_some() || oauth.registered_redirect.is_some();
    if oauth.client_id.is_none() || has_redirect {
        return;
    }
    match redirect {
        Redirect::None => {}
        Redirect::Fixed(url) => oauth.registered_redirect = Some(url.to_owned()),
        Redirect::PerServer => {
            oauth.callback_port = oauth.callback_port.or(settings.port);
            let Ok(mut server) = Url::parse(&remote.url) else { return };
            server.set_fragment(None);
            let id = URL_SAFE_NO_PAD.encode(&Sha256::digest(server.as_str())[..9]);
            let port = oauth.callback_port.map(|port| format!(":{port}")).unwrap_or_default();
            let base = settings.url.clone().unwrap_or(format!("http://127.0.0.1{port}/callback"));
            oauth.registered_redirect = Some(format!("{}/{id}", base.trim_end_matches('/')));
        }
    }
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

/// An argument may name a variable of the entry's own `env`, which the host leaves as it is and the
/// program expands. `mcp-remote` is set up that way.
fn keep_references_to_own_env(stdio: &mut StdioEntry) {
    for argument in stdio.args.iter_mut().filter(|argument| argument.contains("${")) {
        for (name, value) in &stdio.env {
            let (reference, escaped) = (format!("${{{name}}}"), format!("$${{{name}}}"));
            // One that `env` merely hands on is the host's own, and the host expands it.
            if !value.contains(reference.trim_end_matches('}')) && !argument.contains(&escaped) {
                *argument = argument.replace(&reference, &escaped);
            }
        }
    }
}

/// `docker run -e NAME` hands on a variable that it inherited. Naming it in `env_vars` gets it
/// forwarded by the hosts that pass only a baseline.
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
