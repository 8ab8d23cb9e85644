//! End-to-end tests: settings files, their editing, and workspace trust.

mod editing;
mod entries;
mod environment;
mod files;
mod hosts;
mod lapse;
mod live;
mod manual;
mod permissions;
mod plugins;
mod remote;
mod repositories;
mod saves;
mod scopes;
mod trust;
#[cfg(unix)]
mod upgrade;

use std::fs;
use std::path::Path;

use clarvis_tests::{Sandbox, binary};
use serde_json::{Value, json};

/// An entry for the fixture server, which [`who`] can tell from others.
fn tagged(tag: &str) -> Value {
    json!({"command": binary("fixture"), "env": {"WHO": tag}})
}

/// The tag of the entry that answers to `server`.
#[track_caller]
fn who(sandbox: &Sandbox, server: &str) -> String {
    sandbox.call(&format!("{server}.env"), &["name=WHO"]).text()
}

fn review(sandbox: &Sandbox) -> Value {
    sandbox.run(&["trust", "show", "--json"]).success().json()
}

/// The names in `mcp list`.
fn names(sandbox: &Sandbox) -> Vec<String> {
    let list = sandbox.run(&["mcp", "list", "--json"]).json();
    list.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
}

/// The text of every file below `directory`.
fn everything_in(directory: &Path) -> String {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let text = |path: std::path::PathBuf| match path.is_dir() {
        true => everything_in(&path),
        false => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned(),
    };
    entries.map(text).collect()
}
