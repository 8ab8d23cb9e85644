//! How the keys of an entry are spelled, and where they were written.

use std::collections::HashMap;

use crate::error::Result;
use crate::settings::parse::credentials::mask;
use crate::settings::parse::document::{Node, Spot, Value};
use crate::settings::parse::fields::Keys;
use crate::settings::parse::template::is_variable_name;

/// Whose file an entry was written for. That decides what it means where it is silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Clarvis,
    Claude,
    Cursor,
    VsCode,
    Codex,
}

pub const KEYS: Keys = Keys {
    what: "an entry",
    known: &[
        "type",
        "command",
        "args",
        "cwd",
        "env",
        "env_vars",
        "envFile",
        "shared",
        "idle_timeout_sec",
        "url",
        "headers",
        "bearer_token_env_var",
        "env_http_headers",
        "oauth",
        "resources",
        "roots",
        "enabled",
        "required",
        "enabled_tools",
        "disabled_tools",
        "startup_timeout_sec",
        "tool_timeout_sec",
        "expandVariables",
        "inherit_env",
        "direct",
        "all_workspaces",
        "keep_detached",
        "secret_commands",
        "watch",
        "review_changes",
        "record_content",
        // Other hosts' keys that mean more than another spelling would.
        "transport",
        "disabled",
        "auth",
        "timeout",
        "startup_timeout_ms",
        "headersHelper",
        "sandboxEnabled",
        // Notes that other hosts keep in an entry. They mean nothing to Clarvis.
        "description",
        "gallery",
        "version",
    ],
    aliases: &[
        ("transportType", "transport"),
        ("cmd", "command"),
        ("environment", "env"),
        ("serverUrl", "url"),
        ("httpUrl", "url"),
        ("http_headers", "headers"),
        ("http_headers_helper", "headersHelper"),
        ("includeTools", "enabled_tools"),
        ("tools", "enabled_tools"),
        ("excludeTools", "disabled_tools"),
    ],
    foreign: &["source"],
};

/// Where each setting of an entry was written, by names such as `url`, `args[1]` and `env.TOKEN`.
#[derive(Clone)]
pub struct Spots {
    entry: Spot,
    keys: HashMap<String, Spot>,
}

impl Spots {
    pub fn of(node: &Node) -> Self {
        let mut keys = HashMap::new();
        for member in node.members() {
            let key = match KEYS.meaning(&member.name) {
                Some("auth") => "oauth",
                Some(key) => key,
                None => continue,
            };
            keys.insert(key.to_owned(), member.node.at.clone());
            if let Value::List(items) = &member.node.value {
                let spots = items.iter().map(|item| item.at.clone()).enumerate();
                keys.extend(spots.map(|(index, spot)| (format!("{key}[{index}]"), spot)));
            }
            for inner in member.node.members() {
                keys.insert(format!("{key}.{}", inner.name), inner.node.at.clone());
            }
        }
        Self { entry: node.at.clone(), keys }
    }

    /// The setting itself, or the nearest thing around it.
    pub fn get(&self, key: &str) -> &Spot {
        let outer = || self.keys.get(key.split(['.', '[']).next()?);
        self.keys.get(key).or_else(outer).unwrap_or(&self.entry)
    }
}

/// The value of a key that names a variable. What is there instead is often the token itself.
pub(in crate::settings::parse) fn variable_name(node: &Node, key: &str) -> Result<String> {
    let name = node.word(&format!("`{key}`"))?;
    let is_valid =
        is_variable_name(&if key == "env_vars" { name.replace('*', "_") } else { name.clone() });
    match is_valid && mask("", &name) == name {
        true => Ok(name),
        false => Err(node
            .at
            .error(format!("`{key}` must hold the name of a variable"))
            .hint("write the name alone, such as API_TOKEN, without `$` and without its value")),
    }
}
