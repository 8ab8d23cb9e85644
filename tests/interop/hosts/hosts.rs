//! Whole hosts on the bridge, configured by `clarvis mcp adopt`.

use std::fs;

use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::{Cmd, Sandbox, installed, wait_until};
use serde_json::{Value, json};

use crate::support::{Client, SLOW, isolated};

/// Calls one tool, and then says what it returned.
fn model_that_calls(tool: &'static str, arguments: Value) -> Model {
    Model::answering(move |request| match request.last_result() {
        None => Reply::call(tool, arguments.clone()),
        Some(result) => Reply::text(format!("The tool said: {result}")),
    })
}

/// Writes Codex's file, with the fixture as `fx`.
fn configure_codex(sandbox: &Sandbox, model: &Model, keys: &str) -> std::path::PathBuf {
    let fixture = sandbox.fixture_entry("fx", &[], json!({}));
    let config = format!(
        r#"model = "scripted"
model_provider = "loopback"

[model_providers.loopback]
name = "loopback"
base_url = "{}"
wire_api = "responses"

[mcp_servers.fx]
command = {}
args = {}
required = true
startup_timeout_sec = 120
tool_timeout_sec = 300
default_tools_approval_mode = "approve"
{keys}
"#,
        model.base_url(Api::Responses),
        fixture["command"],
        fixture["args"],
    );
    sandbox.write(sandbox.user_home().join(".codex/config.toml"), config)
}

fn codex(sandbox: &Sandbox, arguments: &[&str]) -> Cmd {
    sandbox.command(installed::npm_program("codex")).args(arguments).deadline(SLOW)
}

const EXEC: &[&str] = &["exec", "--skip-git-repo-check", "Use the tool."];

/// The Inspector reads a file in Claude Desktop's format.
fn inspector(sandbox: &Sandbox, method: &str) -> Cmd {
    let config = sandbox.user_home().join(".config/Claude/claude_desktop_config.json");
    let program = sandbox.command(installed::npm_program("mcp-inspector"));
    let program = program.args(["--cli", "--config"]).arg(config);
    program.args(["--server", "fx", "--method", method]).deadline(SLOW)
}

fn adopt_for_inspector(sandbox: &Sandbox) {
    let config = json!({"mcpServers": {"fx": sandbox.fixture_entry("fx", &[], json!({}))}});
    sandbox.write(
        sandbox.user_home().join(".config/Claude/claude_desktop_config.json"),
        config.to_string(),
    );
    sandbox.run(&["mcp", "adopt", "claude-desktop"]).success().stdout_has("adopted");
}

#[test]
fn the_inspector_lists_calls_and_reads() {
    isolated(|| {
        let sandbox = installed::sandbox();
        adopt_for_inspector(&sandbox);
        inspector(&sandbox, "tools/list").run().success().stdout_has(r#""echo""#);
        let sum = inspector(&sandbox, "tools/call").args([
            "--tool-name",
            "add",
            "--tool-arg",
            "a=2",
            "b=3",
        ]);
        assert_eq!(sum.run().success().json()["content"][0]["text"], "5");
        let page = inspector(&sandbox, "resources/read").args(["--uri", "ui://fixture/app"]);
        assert_eq!(page.run().success().json()["contents"][0]["uri"], "ui://fixture/app");
    });
}

#[test]
fn codex_gets_its_secret_and_its_variable_through_a_daemon_in_another_home() {
    isolated(|| {
        let mut sandbox = installed::sandbox();
        sandbox.set_env("CLARVIS_HOME", sandbox.path("elsewhere"));
        let model = model_that_calls("env", json!({}));
        let keys = "env_vars = [\"REGION\"]\nenv = { API_KEY = \"literal-key\" }";
        let config = configure_codex(&sandbox, &model, keys);
        let before = fs::read_to_string(&config).unwrap();
        sandbox.run(&["mcp", "adopt", "codex"]).success().stdout_has("adopted");
        assert!(!fs::read_to_string(&config).unwrap().contains("literal-key"));
        sandbox.stop_daemon();

        let run = codex(&sandbox, EXEC).env("REGION", "the-north").run().success();
        run.stdout_has("literal-key").stdout_has("the-north").stdout_has("CLARVIS_HOME");
        assert!(sandbox.daemon_status().is_some(), "the daemon outlives the host that started it");
        assert!(!sandbox.home().exists());

        // Codex edits the file too.
        codex(&sandbox, &["mcp", "add", "later", "--", "true"]).run().success();
        sandbox.run(&["mcp", "adopt", "codex", "--undo"]).success().stdout_has("restored");
        let listed = codex(&sandbox, &["mcp", "get", "fx", "--json"]).run().success().json();
        assert_eq!(listed["transport"]["env"], json!({"API_KEY": "literal-key"}), "{before}");
        codex(&sandbox, &["mcp", "get", "later"]).run().success();
    });
}

#[test]
fn four_hosts_at_once_use_one_process_of_a_shared_server() {
    isolated(|| {
        let sandbox = installed::sandbox();
        let gate = sandbox.path("gate");
        let wait = json!({"file": gate, "text": "opened"});
        let model = model_that_calls("wait", wait.clone());
        configure_codex(&sandbox, &model, "");
        sandbox.run(&["mcp", "adopt", "codex", "--shared", "fx"]).success();
        adopt_for_inspector(&sandbox);

        let file = format!("file={}", gate.display());
        let inspector = inspector(&sandbox, "tools/call");
        let mut hosts = [
            codex(&sandbox, EXEC),
            inspector.args(["--tool-name", "wait", "--tool-arg", &file, "text=opened"]),
            Client::Python2.command(&sandbox, &["fx"], json!([["wait", wait]])),
            Client::TypeScript.command(&sandbox, &[], json!([["fx__wait", wait]])),
        ]
        .map(Cmd::spawn);
        hosts.iter_mut().for_each(|host| host.close_stdin());

        // Every call is in flight before any may end.
        let journal = sandbox.journal("fx");
        for calls in 1..=hosts.len() {
            wait_until("a further host's call", || journal.calls("wait").len() >= calls);
        }
        sandbox.write(&gate, "");
        for host in hosts {
            host.finish().success().stdout_has("opened");
        }
        assert_eq!(journal.starts().len(), 1);
    });
}
