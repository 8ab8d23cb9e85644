//! `mcp list`, `get`, `reconnect` and `logs`.

use serde_json::json;

use crate::{session, with_fixture};

#[test]
fn each_state_has_its_reason() {
    let sandbox = with_fixture();
    sandbox.add_server("docs", json!({"command": "fixture", "env": {"TOKEN": "${DOCS_TOKEN}"}}));
    sandbox.add_server("off", json!({"command": "fixture", "enabled": false}));
    sandbox.add_server("pool", json!({"command": "fixture", "shared": true}));
    sandbox.project_settings(json!({"mcpServers": {"theirs": {"command": "fixture"}}}));
    let commands = [
        "mcp list",
        "mcp call docs.echo",
        "mcp call theirs.echo",
        "mcp get docs",
        "mcp get docs --json",
        "mcp reconnect pool",
        "mcp get pool",
        "mcp get poll",
    ];
    session("servers", &sandbox, &commands);
    let row = sandbox.server("pool");
    let keys: Vec<_> = row.as_object().unwrap().keys().take(6).collect();
    assert_eq!(keys, ["name", "scope", "transport", "state", "reason", "source"]);
}

#[test]
fn a_check_fails_when_a_server_does() {
    let sandbox = with_fixture();
    sandbox.run(&["mcp", "list", "--check"]).success().stdout_has("connected");
    sandbox.add_server("bad", json!({"command": "fixture", "args": ["--crash"]}));
    sandbox.run(&["mcp", "list", "--check"]).exits(3).stdout_has("unavailable").stderr_has("boom");
    sandbox.run(&["mcp", "list"]).success();
}

#[test]
fn a_log_can_be_followed() {
    let sandbox = with_fixture();
    sandbox.call("fx.log", &["text=first"]).success();
    let follower = sandbox.clarvis(&["mcp", "logs", "fx", "-f"]).spawn();
    follower.wait_stdout("first");
    sandbox.call("fx.log", &["text=second"]).success();
    follower.wait_stdout("second");
    let lines = sandbox.run(&["mcp", "logs", "fx", "--json"]).text();
    let line = lines.lines().find(|line| line.contains("second")).unwrap();
    assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["line"].is_string());
}
