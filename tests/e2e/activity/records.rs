//! What is recorded, and how it is found.

use clarvis_tests::{Sandbox, wait_for, wait_until};
use serde_json::{Value, json};

use crate::{calls, host, listed, set, with_fixture};

#[test]
fn every_outcome_is_recorded_with_its_reason() {
    let sandbox = with_fixture(json!({}));
    set(&sandbox, "permissions", json!({"deny": ["fx.add"]}));
    sandbox.call("fx.echo", &["text=hi"]).success();
    sandbox.call("fx.fail", &[]).exits(1);
    sandbox.call("fx.add", &["a=1", "b=2"]).exits(4);
    sandbox.call("fx.hang", &["--timeout", "1"]).exits(3).stderr_has("timed out");
    sandbox.call("fx.count", &["then=exit"]).exits(3);
    let expected =
        ["fx.echo ok", "fx.fail error", "fx.add denied", "fx.hang timeout", "fx.count unknown"];
    assert_eq!(calls(&sandbox, &[]), expected);

    let denied = &listed(&sandbox, &["--tool", "fx.a*"])[0];
    let reason = denied["reason"].as_str().unwrap();
    assert!(reason.contains("the rule `fx.add`") && reason.contains("settings.json:"), "{reason}");
    assert_eq!(
        [&denied["client"], &denied["workspace"]],
        [&json!("cli"), &json!(sandbox.workspace())]
    );
    let id = denied["id"].to_string();
    assert_eq!(&sandbox.run(&["activity", "show", &id, "--json"]).json(), denied);
    sandbox.run(&["activity", "show", &id]).success().stdout_has("denied");
    sandbox.run(&["activity", "show", "9999"]).exits(2).stderr_has("no activity record 9999");
}

#[test]
fn a_host_is_named_and_its_cancelled_call_is_recorded() {
    let sandbox = with_fixture(json!({}));
    let mut bridge = host(&sandbox, "claude-code");
    bridge.send(
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hang"}}),
    );
    sandbox.journal("fx").wait_call("hang", 1);
    sandbox.run(&["daemon", "status"]).success().stdout_has("claude-code");
    bridge.send(
        json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}),
    );
    wait_until("the record", || {
        calls(&sandbox, &["--client", "claude-code"]) == ["fx.hang cancelled"]
    });
    assert!(calls(&sandbox, &["--client", "cli"]).is_empty());
}

#[test]
fn prompts_reads_starts_and_exits_are_recorded() {
    let sandbox = with_fixture(json!({}));
    sandbox.run(&["mcp", "prompt", "fx.plain"]).success();
    sandbox.run(&["mcp", "read", "fx", "fixture://note"]).success();
    wait_until("every kind of record", || {
        let records = listed(&sandbox, &["--server", "fx"]);
        let has = |method: &&str| records.iter().any(|record| record["method"] == *method);
        ["prompts/get", "resources/read", "server/start", "server/exit"].iter().all(has)
    });
}

#[test]
fn filters_narrow_lists_and_statistics() {
    let sandbox = with_fixture(json!({"shared": true}));
    let other = sandbox.new_workspace("other");
    for _ in 0..3 {
        sandbox.call("fx.text", &["bytes=4000"]).success();
    }
    sandbox.call("fx.fail", &[]).exits(1);
    sandbox
        .clarvis(&["mcp", "call", "sample.explain_exit_code", "code=1"])
        .cwd(&other)
        .run()
        .success();

    assert_eq!(calls(&sandbox, &["--failed"]), ["fx.fail error"]);
    assert_eq!(calls(&sandbox, &["--server", "sample"]), ["sample.explain_exit_code ok"]);
    assert_eq!(calls(&sandbox, &["--workspace", "../other"]), ["sample.explain_exit_code ok"]);
    assert_eq!(calls(&sandbox, &["--tool", "fx.*", "-n", "2"]), ["fx.text ok", "fx.fail error"]);
    assert_eq!(calls(&sandbox, &["--since", "1d"]).len(), 5);
    sandbox.run(&["activity", "--since", "yesterday"]).exits(2).stderr_has("such as 90s");

    let stats = |by| sandbox.run(&["activity", "stats", "--json", "--by", by]).json();
    let top = &stats("tool")[0];
    assert_eq!(
        [&top["name"], &top["calls"], &top["failures"]],
        [&json!("fx.text"), &json!(3), &json!(0)]
    );
    assert!((3000..3200).contains(&top["result_tokens"].as_u64().unwrap()), "{top}");
    assert_eq!([&stats("server")[0]["calls"], &stats("server")[0]["failures"]], [4, 1]);
    assert_eq!(stats("client")[0]["calls"], 5);
    let by_failures = sandbox.run(&["activity", "stats", "--json", "--sort", "failed"]).json();
    assert_eq!(by_failures[0]["name"], "fx.fail");
    sandbox.run(&["activity", "stats"]).success().stdout_has("P95").lacks("█");
}

#[test]
fn a_follower_gets_old_and_new_records_once() {
    let sandbox = with_fixture(json!({}));
    sandbox.call("fx.pid", &[]).success();
    let mut follower = sandbox.clarvis(&["activity", "-f", "--json", "--tool", "fx.*"]).spawn();
    let mut next = || serde_json::from_str::<Value>(&follower.read_line()).unwrap()["tool"].clone();
    assert_eq!(next(), "fx.pid");
    sandbox.call("fx.cwd", &[]).success();
    assert_eq!(next(), "fx.cwd");
    sandbox.run(&["activity", "clear"]).success();
    sandbox.call("fx.image", &["--json"]).success();
    assert_eq!(next(), "fx.image");
}

fn shown(sandbox: &Sandbox, tool: &str) -> Value {
    let id = wait_for("the record", || listed(sandbox, &["--tool", tool]).pop())["id"].to_string();
    sandbox.run(&["activity", "show", &id, "--json"]).json()
}

#[test]
fn content_is_not_kept_by_default_even_inside_an_error() {
    let sandbox = with_fixture(json!({}));
    for tool in ["fx.echo", "fx.fail", "fx.error", "fx.exit"] {
        sandbox.call(tool, &["text=private-words"]);
    }
    sandbox.call("fx.add", &["a=private-words"]).exits(2);
    assert_eq!(shown(&sandbox, "fx.echo").get("arguments"), None);
    sandbox.stop_daemon();
    let file = std::fs::read(sandbox.home().join("state/activity.sqlite")).unwrap();
    let file = String::from_utf8_lossy(&file);
    assert!(file.contains("tools/call") && !file.contains("private-words"));
}

#[test]
fn content_is_redacted_and_cut_where_it_is_kept() {
    let keys = json!({"record_content": true, "env": {"API_TOKEN": "${MY_TOKEN}"}});
    let mut sandbox = with_fixture(keys);
    sandbox.set_env("MY_TOKEN", "hunter2-hunter2");
    sandbox.call("fx.env", &["name=API_TOKEN"]).success().stdout_has("hunter2");
    sandbox
        .call("fx.arguments", &["--args", r#"{"options":{"password":"correct-horse-9"}}"#])
        .success();
    sandbox.call("fx.text", &["bytes=1000000"]).success();

    let env = shown(&sandbox, "fx.env");
    assert_eq!(env["arguments"], json!({"name": "API_TOKEN"}));
    assert_eq!(env["result"]["content"][0]["text"], "[redacted]");
    assert!(!shown(&sandbox, "fx.arguments").to_string().contains("correct-horse"));
    let long = shown(&sandbox, "fx.text")["result"].as_str().unwrap().to_owned();
    assert!(long.len() < 17_000 && long.ends_with("[cut]"));
}
