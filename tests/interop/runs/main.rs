//! Runs against a real `llama-server` and Ollama, estimates against real tokenizers, and plugins
//! from a real git repository. The model is tiny, so this checks the wire formats and not the
//! quality of answers.

mod ollama;
mod tokens;

use std::time::Duration;

use clarvis_tests::{Running, Sandbox, installed, wait_for};
use serde_json::{Value, json};

const RUN_TIMEOUT: Duration = Duration::from_secs(600);

/// Returns the server and its address, once its model is loaded.
fn llama_server(sandbox: &Sandbox) -> (Running, String) {
    let server = sandbox
        .command(installed::path("llama/bin/llama-server"))
        .args(["--host", "127.0.0.1", "--port", "0", "--offline", "--jinja", "--parallel", "1"])
        .args(["--ctx-size", "2048", "--n-predict", "60", "--temp", "0", "--threads", "1"])
        .arg("--model")
        .arg(installed::path("smollm/model.gguf"))
        .arg("--chat-template-file")
        .arg(installed::source("tests/interop/runs/chat.jinja"))
        .spawn();
    let address = wait_for("llama-server to listen", || {
        let log = server.stderr();
        Some(log.split_once("server is listening on ")?.1.split_once('\n')?.0.trim().to_owned())
    });
    (server, address)
}

#[test]
fn a_real_model_server_completes_a_tool_call_in_both_of_its_formats() {
    let sandbox = Sandbox::new();
    let (_server, address) = llama_server(&sandbox);
    let kinds = ["openai-compatible", "anthropic"];
    let providers =
        kinds.map(|kind| json!({"name": kind, "kind": kind, "base_url": format!("{address}/v1")}));
    sandbox.user_settings(json!({"providers": providers}));
    let journal = sandbox.add_fixture("fx", &[], json!({"enabled_tools": ["add"]}));

    for (earlier, kind) in kinds.into_iter().enumerate() {
        let model = format!("{kind}/smollm");
        let run = || {
            sandbox
                .clarvis(&["--model", &model, "--allow", "fx.add", "--json"])
                .deadline(RUN_TIMEOUT)
        };
        let output = run().args(["-p", "Add 20 and 22."]).run().success();
        let events = Vec::from_iter(
            output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
        );
        let answer: String = events
            .iter()
            .filter(|event| event["type"] == "text")
            .filter_map(|event| event["text"].as_str())
            .collect();
        assert!(answer.contains("42"), "{}", output.stdout);
        assert_eq!(journal.calls("add")[earlier]["params"]["arguments"], json!({"a": 20, "b": 22}));
        assert!(events.last().unwrap()["input_tokens"].as_u64().unwrap() > 0);

        // Its own words for a full context are understood.
        let too_long = run().args(["--continue", "-p", &"word ".repeat(3000)]).run();
        too_long.exits(1).stderr_has("the context is full").stderr_has("shorten the prompt");
    }
}

#[test]
fn a_plugin_is_installed_from_a_git_url() {
    let sandbox = Sandbox::new();
    let repository = sandbox.path("kit.git");
    let manifest =
        json!({"mcpServers": {"checks": sandbox.fixture_entry("checks", &[], json!({}))}});
    sandbox.write(repository.join("plugin.json"), manifest.to_string());
    let commit =
        ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "Start"];
    for arguments in [&["init"][..], &["add", "."], &commit] {
        sandbox.command("git").args(arguments).cwd(&repository).run().success();
    }
    let url = url::Url::from_file_path(&repository).unwrap();
    sandbox
        .run(&["plugin", "install", &format!("{url}-missing")])
        .exits(1)
        .stderr_has("git exited");
    sandbox.run(&["plugin", "install", url.as_str()]).success();
    assert!(!sandbox.home().join("plugins/kit/.git").exists());
    sandbox.call("kit:checks.count", &[]).exits(2);
    sandbox.run(&["plugin", "enable", "kit"]).success();
    assert_eq!(sandbox.call("kit:checks.count", &[]).text(), "1");
}
