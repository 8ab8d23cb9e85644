//! `clarvis doctor`.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

/// The warnings and errors, each of which has a fix.
#[track_caller]
fn problems(sandbox: &Sandbox) -> Vec<Value> {
    let output = sandbox.run(&["doctor", "--json"]);
    let report = output.json();
    output.exits(if report["errors"] == 0 { 0 } else { 1 });
    let mut findings = report["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["severity"] != "ok");
    assert!(findings.iter().all(|finding| finding["fix"].is_string()), "{report:#}");
    findings
}

/// Each row is a severity, a topic and a part of the message.
#[track_caller]
fn expect(sandbox: &Sandbox, rows: &[(&str, &str, &str)]) -> Vec<Value> {
    let found = problems(sandbox);
    let is_same = |(finding, (severity, topic, text)): (&Value, &(&str, &str, &str))| {
        (finding["severity"] == *severity && finding["topic"] == *topic)
            && finding["message"].as_str().unwrap().contains(text)
    };
    let all_same = found.len() == rows.len() && found.iter().zip(rows).all(is_same);
    assert!(all_same, "expected {rows:#?}\nfound {:#}", Value::from(found));
    found
}

/// A sandbox whose Clarvis home was made by Clarvis, whatever the umask is.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "start"]).success();
    sandbox
}

#[test]
fn a_new_installation_is_sound() {
    let sandbox = Sandbox::new();
    let output = sandbox.run(&["doctor"]).success().stdout_has("No problems found");
    output.stdout_has(env!("CARGO_PKG_VERSION")).stdout_has("sample (builtin, stdio)");
    assert_eq!(sandbox.daemon_status().unwrap()["processes"], json!([]));
}

#[test]
fn it_finds_what_is_missing_and_starts_nothing() {
    let sandbox = sandbox();
    let sound = sandbox.add_fixture("sound", &[], json!({"required": true}));
    sandbox.add_fixture("a", &[], json!({"env": {"TOKEN": "${DOCS_TOKEN}"}}));
    sandbox.add_fixture("b", &[], json!({"env": {"TOKEN": "${secret:absent}"}}));
    sandbox.add_server("c", json!({"command": "no-such-server"}));
    sandbox.add_fixture("d", &[], json!({"disabled_tool": ["x"]}));
    sandbox.add_server("off", json!({"command": "no-such-server", "enabled": false}));
    let theirs = sandbox.fixture_entry("theirs", &[], json!({}));
    sandbox.project_settings(json!({"mcpServers": {"theirs": theirs}}));
    let found = expect(
        &sandbox,
        &[
            ("warning", "trust", "wait for approval"),
            ("error", "servers", "DOCS_TOKEN is not set"),
            ("error", "servers", "absent"),
            ("error", "servers", "no-such-server"),
            ("error", "servers", "disabled_tool"),
        ],
    );
    assert_eq!(found[1]["server"], "a");
    assert!(found[1]["source"].as_str().unwrap().contains("settings.json:"));

    sandbox.approve();
    sandbox
        .clarvis(&["doctor"])
        .env("DOCS_TOKEN", "t")
        .run()
        .stdout_has("is approved")
        .lacks("DOCS_");
    assert!(sound.starts().is_empty() && sandbox.journal("theirs").starts().is_empty());
}

#[test]
fn every_broken_source_is_named() {
    let mut sandbox = Sandbox::new();
    let managed = sandbox.write(sandbox.path("managed.json"), "{");
    sandbox.set_env("CLARVIS_MANAGED_SETTINGS", managed);
    sandbox.run(&["daemon", "start"]).success();
    sandbox.write(sandbox.home().join("settings.json"), "{\n  \"mcpServers\": }");
    sandbox.write(".mcp.json", "[");
    let rows = [("error", "settings", ""), ("error", "settings", ""), ("warning", "settings", "")];
    let found = expect(&sandbox, &rows);
    for (finding, file) in found.iter().zip(["managed.json:1", "settings.json:2", ".mcp.json:1"]) {
        assert!(finding["source"].as_str().unwrap().contains(file), "{finding:#}");
    }
}

#[test]
fn hooks_agents_and_models_are_checked() {
    let sandbox = sandbox();
    sandbox.user_settings(json!({
        "default_model": "anthropic/some-model",
        "providers": [
            {"name": "bad", "kind": "nonsense"},
            {"name": "keyless", "kind": "openai", "api_key_env": "WORK_KEY"},
        ],
        "hooks": [{"event": "pre_tool_use"}],
    }));
    let agent = "---\ndescription: Reviews\nmodel: nowhere/model\n---\nReview.\n";
    sandbox.write(sandbox.home().join("agents/review.md"), agent);
    expect(
        &sandbox,
        &[
            ("error", "settings", "a hook is invalid"),
            ("error", "model", "ANTHROPIC_API_KEY is not set"),
            ("error", "model", "provider `bad` is invalid"),
            ("warning", "model", "WORK_KEY is not set"),
            ("warning", "model", "agent `review` cannot run"),
        ],
    );
    let keyed = sandbox.clarvis(&["doctor"]).env("ANTHROPIC_API_KEY", "key-of-the-test").run();
    keyed.stdout_has("anthropic/some-model: its provider is set up").lacks("key-of-the-test");
}

#[test]
fn the_report_is_safe_to_paste() {
    let mut sandbox = sandbox();
    sandbox.set_env("EXPORTED", "hidden-in-a-variable");
    sandbox.clarvis(&["secret", "set", "stored"]).stdin("hidden-in-the-store").run().success();
    let env = json!({"API_KEY": "hidden-in-env", "A": "${EXPORTED}", "B": "${secret:stored}"});
    sandbox.add_fixture("crash", &["--crash"], json!({"env": env}));
    sandbox.add_server("joined", json!({"command": "server --token hidden-in-the-command"}));
    sandbox.add_server("typeless", json!({"url": "http://127.0.0.1/?api_key=hidden-in-a-slip"}));
    let remote = json!({
        "type": "http",
        "url": "http://127.0.0.1/mcp?token=hidden-in-the-url",
        "headers": {"Authorization": "Bearer hidden-in-a-header"},
    });
    sandbox.write(".mcp.json", json!({"mcpServers": {"odd\u{202e}": remote}}).to_string());
    sandbox.add_server("remote", remote);
    sandbox.run(&["mcp", "tools", "crash"]).stderr_has("boom");

    let home = sandbox.user_home();
    for arguments in [&["doctor"][..], &["doctor", "--json"]] {
        let output = sandbox.run(arguments).exits(1).stdout_has("exited with code 3");
        let output = output.stdout_has("clarvis mcp logs crash").stdout_has("`env.API_KEY`");
        let output = output.stdout_has("`headers.Authorization`").stdout_has("secrets: 1, ");
        let output = output.stdout_has("credential: configured Authorization header");
        output.lacks("hidden-in").lacks("boom").lacks("\u{202e}").lacks(home.to_str().unwrap());
    }
}

#[test]
fn a_store_that_cannot_be_used_is_reported_and_kept() {
    let sandbox = sandbox();
    let store = sandbox.home().join("state/mcp-oauth.json");
    sandbox.clarvis(&["secret", "set", "any"]).stdin("value").run().success();
    std::fs::rename(sandbox.home().join("state/secrets.json"), &store).unwrap();
    std::fs::write(&store, r#"{"another": "program"}"#).unwrap();
    expect(&sandbox, &[("error", "credentials", "mcp-oauth.json was written by another program")]);
    assert_eq!(std::fs::read_to_string(store).unwrap(), r#"{"another": "program"}"#);
}

#[cfg(target_os = "linux")]
#[test]
fn a_keyring_is_missed_only_where_it_is_required() {
    let sandbox = sandbox();
    sandbox.run(&["doctor"]).success().stdout_has("there is no OS keyring");
    sandbox.user_settings(json!({"credential_store": "keyring"}));
    expect(&sandbox, &[("error", "credentials", "there is no OS keyring")]);
}

#[cfg(unix)]
#[test]
fn the_fixes_for_open_files_work() {
    let sandbox = sandbox();
    sandbox.user_settings(json!({}));
    sandbox.clarvis(&["secret", "set", "any"]).stdin("value").run().success();
    let shell = |line: &str| sandbox.command("sh").args(["-c", line]).run().success();
    shell("chmod 664 ~/.clarvis/settings.json");
    expect(&sandbox, &[]);

    shell("cd ~/.clarvis && chmod 755 . state && chmod 644 state/secrets.json");
    let found = expect(
        &sandbox,
        &[
            ("error", "files", "mode 664 lets other users change ~/.clarvis/settings.json"),
            ("error", "files", "mode 755 lets other users open ~/.clarvis/state"),
            ("error", "files", "mode 644 lets other users open ~/.clarvis/state/secrets.json"),
        ],
    );
    for finding in found {
        shell(finding["fix"].as_str().unwrap().split('`').nth(1).unwrap());
    }
    expect(&sandbox, &[]);
}

#[cfg(unix)]
#[test]
fn it_says_why_the_daemon_cannot_start() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home().join("run/clarvisd.sock"), "in the way");
    let output = sandbox.run(&["doctor"]).exits(1).stdout_has("it exists and is not a socket");
    output.stdout_has(env!("CARGO_PKG_VERSION")).stdout_has("nothing else was checked");
    assert!(!problems(&sandbox).is_empty());
}

#[cfg(unix)]
#[test]
fn it_notices_the_daemon_of_another_home() {
    let sandbox = sandbox();
    let socket = sandbox.daemon_status().unwrap()["socket"].as_str().unwrap().to_owned();
    let doctor = sandbox.clarvis(&["doctor"]).env("CLARVIS_HOME", sandbox.path("second"));
    doctor.env("CLARVIS_SOCKET", socket).run().success().stdout_has("unset CLARVIS_SOCKET");
}
