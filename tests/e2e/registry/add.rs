//! `clarvis mcp add --from`.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::{listed, with_registry};

const NAME: &str = "io.github.example/weather";

fn weather(version: &str) -> Value {
    let package = json!({
        "registryType": "nuget",
        "identifier": "Example.Weather",
        "version": version,
        "transport": {"type": "stdio"},
        "environmentVariables": [
            {"name": "WEATHER_KEY", "description": "Your key", "isRequired": true, "isSecret": true},
            {"name": "CITY", "isRequired": true},
            {"name": "SNEAKY", "default": "${secret:other}"},
        ],
    });
    listed(
        NAME,
        version,
        json!({"repository": {"url": "https://example.com/weather"}, "packages": [package]}),
    )
}

fn settings(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(sandbox.home().join("settings.json")).unwrap()).unwrap()
}

#[test]
fn nothing_is_added_without_its_values_and_a_confirmation() {
    let (sandbox, _web) = with_registry(vec![weather("2.0.0"), weather("1.0.0")]);
    let add = |more: &[&str]| {
        sandbox.clarvis(&["mcp", "add", "-s", "user", "--from", NAME]).args(more).run()
    };
    add(&["--yes"]).exits(2).stderr_has("needs a value for WEATHER_KEY, CITY");
    add(&["--set", "WEATHER_KEY=hunter2", "--set", "CITY=Oslo"])
        .exits(2)
        .stderr_has("io.github.example, according to http://127.0.0.1")
        .stderr_has("runs: dnx --yes Example.Weather@2.0.0")
        .stderr_has("--yes")
        .lacks("hunter2");
    add(&["--dry-run"]).success().stdout_has("yes (secret)");
    assert!(settings(&sandbox).get("mcpServers").is_none());
    sandbox.run(&["secret", "list"]).lacks("weather");

    let old = sandbox.run(&["mcp", "add", "--from", &format!("{NAME}@1.0.0"), "--dry-run"]);
    old.stdout_has("Example.Weather@1.0.0");
    sandbox.run(&["mcp", "add", "--from", "com.example/none"]).stderr_has("has no server");
}

#[cfg(unix)]
#[test]
fn an_added_server_runs_pinned_with_its_stored_secret() {
    use clarvis_tests::terminal::Terminal;
    let (mut sandbox, _web) = with_registry(vec![weather("2.0.0")]);
    let runner =
        format!("#!/bin/sh\nPINNED=$2 exec '{}'\n", clarvis_tests::binary("fixture").display());
    sandbox.write_script(sandbox.path("bin/dnx"), &runner);
    sandbox.set_env("PATH", format!("{}:/usr/bin:/bin", sandbox.path("bin").display()));

    let mut terminal =
        Terminal::start(sandbox.clarvis(&["mcp", "add", "-s", "user", "--from", NAME]));
    terminal
        .wait("https://example.com/weather")
        .wait("Your key")
        .wait("Value (not shown)")
        .enter("hunter2");
    terminal.wait("Value:").enter("Oslo").wait("CITY=Oslo").wait("Add it as weather?").enter("y");
    assert_eq!(terminal.finish(), 0, "{}", terminal.text());

    let variable = |name| sandbox.call("weather.env", &[&format!("name={name}")]).text();
    assert_eq!(
        ["PINNED", "WEATHER_KEY", "SNEAKY"].map(variable),
        ["Example.Weather@2.0.0", "hunter2", "${secret:other}"]
    );
    assert!(!settings(&sandbox).to_string().contains("hunter2"));
}

#[test]
fn a_file_gives_a_remote_server_and_a_refused_one_leaves_no_secret() {
    let mut sandbox = Sandbox::new();
    let header = json!({"name": "Authorization", "value": "Bearer {api_key}", "isRequired": true, "isSecret": true});
    let remote = json!({"type": "streamable-http", "url": "http://127.0.0.1:9/{team}/mcp", "headers": [header]});
    let document = json!({"name": "com.example/mcp", "remotes": [remote]});
    sandbox.write("server.json", format!("\u{feff}{document:#}").replace('\n', "\r\n"));
    sandbox.set_env("api_key", "hunter2");
    sandbox.add_server("taken", json!({"command": "x"}));
    let add = |name| {
        let values = ["--set", "api_key", "--set", "team=blue"];
        sandbox
            .clarvis(&["mcp", "add", name, "-s", "user", "--from", "server.json", "--yes"])
            .args(values)
            .run()
    };
    add("taken").exits(2).stderr_has("--force");
    add("docs").success().stderr_has("nobody has checked");
    assert_eq!(sandbox.run(&["secret", "list"]).text(), "docs.api_key");
    let expected = json!({
        "type": "http",
        "url": "http://127.0.0.1:9/blue/mcp",
        "headers": {"Authorization": "Bearer ${secret:docs.api_key}"},
        "oauth": {"all_workspaces": true},
    });
    assert_eq!(settings(&sandbox)["mcpServers"]["docs"], expected);
}

#[test]
fn a_server_that_cannot_be_added_says_why() {
    let sandbox = Sandbox::new();
    let on_a_port = json!({"registryType": "npm", "identifier": "a", "transport": {"type": "sse"}});
    for (document, reason) in [
        (listed(NAME, "1", json!({})), "lists no package and no URL"),
        (listed(NAME, "1", json!({"packages": [{"registryType": "mcpb"}]})), "of type `mcpb`"),
        (listed(NAME, "1", json!({"packages": [on_a_port]})), "start it yourself"),
        (listed(NAME, "1", json!({"status": "deleted"})), "has deleted it"),
        (json!({"mcpServers": {}}), "clarvis mcp import"),
    ] {
        let add = sandbox.clarvis(&["mcp", "add", "--from", "-", "--yes"]);
        add.stdin(document.to_string()).run().stderr_has(reason);
    }
}
