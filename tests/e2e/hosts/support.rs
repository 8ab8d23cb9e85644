//! A stand-in for the hosts: their files, and the way they start an entry.

use std::fs;
use std::path::{Path, PathBuf};

use clarvis_tests::{Cmd, Sandbox};
use serde_json::{Value, json};

pub const JSON_HOSTS: [&str; 4] = ["claude", "claude-desktop", "cursor", "vscode"];
pub const TOKEN: &str = "s3cr3t-0123456789";

pub fn file(sandbox: &Sandbox, host: &str) -> PathBuf {
    let data = match () {
        _ if cfg!(windows) => "AppData/Roaming",
        _ if cfg!(target_os = "macos") => "Library/Application Support",
        _ => ".config",
    };
    sandbox.path(&match host {
        "claude" => "home/.claude.json".to_owned(),
        "claude-desktop" => format!("home/{data}/Claude/claude_desktop_config.json"),
        "cursor" => "home/.cursor/mcp.json".to_owned(),
        "vscode" => format!("home/{data}/Code/User/mcp.json"),
        "codex" => "home/.codex/config.toml".to_owned(),
        "gemini" => "home/.gemini/settings.json".to_owned(),
        "goose" if cfg!(windows) => format!("home/{data}/Block/goose/config/config.yaml"),
        "goose" => "home/.config/goose/config.yaml".to_owned(),
        "copilot" => "home/.copilot/mcp-config.json".to_owned(),
        _ => panic!("no host `{host}`"),
    })
}

pub fn container(host: &str) -> &'static str {
    if host == "vscode" { "servers" } else { "mcpServers" }
}

/// Writes a JSON host's file with these entries.
pub fn configure(sandbox: &Sandbox, host: &str, entries: Value) -> PathBuf {
    sandbox.write(file(sandbox, host), format!("{:#}\n", json!({container(host): entries})))
}

pub fn read(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

pub fn entry(sandbox: &Sandbox, host: &str, name: &str) -> Value {
    read_json(&file(sandbox, host))[container(host)][name].take()
}

/// An entry in Clarvis's user settings.
pub fn imported(sandbox: &Sandbox, name: &str) -> Value {
    read_json(&sandbox.home().join("settings.json"))["mcpServers"][name].take()
}

/// Runs `clarvis mcp ... --json`, which must succeed. An adoption starts no server.
#[track_caller]
pub fn report(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    let adopts = arguments[0] == "adopt" && !arguments.contains(&"--undo");
    let command = sandbox.clarvis(&["mcp"]).args(arguments).args(adopts.then_some("--no-verify"));
    command.arg("--json").run().success().lacks(TOKEN).json()
}

/// The arguments of an adopted entry in user scope.
pub fn serving(name: &str) -> Value {
    json!(["mcp", "serve", name, "--scope", "user", "--adopted"])
}

/// Such as `a=imported b=clash`.
pub fn outcomes(report: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let rows = report["servers"].as_array().unwrap().iter();
    let rows = rows.map(|row| format!("{}={}", text(&row["name"]), text(&row["outcome"])));
    rows.collect::<Vec<_>>().join(" ")
}

/// The command of a host that passes on only `HOME`, `PATH` and the entry's `env`, in which it
/// fills in `variables`.
pub fn start(sandbox: &Sandbox, entry: &Value, variables: &[(&str, &str)]) -> Cmd {
    let words = entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap());
    let mut command = Cmd::new(entry["command"].as_str().unwrap()).args(words).cwd(sandbox.root());
    for name in ["HOME", "PATH", "USERPROFILE", "SystemRoot", "DBUS_SESSION_BUS_ADDRESS"] {
        if let Some(value) = sandbox.env().get(name) {
            command = command.env(name, value);
        }
    }
    for (name, value) in entry["env"].as_object().into_iter().flatten() {
        let value =
            variables.iter().fold(value.as_str().unwrap().to_owned(), |text, (from, to)| {
                text.replace(&format!("${{env:{from}}}"), to).replace(&format!("${{{from}}}"), to)
            });
        command = command.env(name, value);
    }
    command
}

/// Calls one tool as a host would, and returns the text of its result.
#[track_caller]
pub fn call(command: Cmd, tool: &str, arguments: Value) -> String {
    let mut host = command.spawn();
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    host.send(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}));
    host.read_line();
    host.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    let params = json!({"name": tool, "arguments": arguments});
    host.send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": params}));
    let mut messages = std::iter::repeat_with(|| serde_json::from_str::<Value>(&host.read_line()));
    let reply = messages.find_map(|message| message.ok().filter(|reply| reply["id"] == 2)).unwrap();
    host.finish().success();
    reply["result"]["content"][0]["text"].as_str().map_or_else(|| reply.to_string(), str::to_owned)
}

/// Every file below `directory`.
pub fn files_in(directory: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(directory).into_iter().flatten().map(|child| child.unwrap().path());
    children.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}
