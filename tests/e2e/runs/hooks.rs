//! Hooks, which are written for `sh` here.

use std::fs;

use clarvis_tests::model::Api;
use clarvis_tests::process::wait_gone;
use clarvis_tests::{Journal, Sandbox};
use serde_json::{Value, json};

use crate::permissions::echoing;
use crate::{assert_has, go, set, with_fixture};

pub fn printing(event: &str, verdict: Value) -> Value {
    json!({"event": event, "command": format!("echo '{verdict}'")})
}

fn before(command: &str) -> Value {
    json!({"event": "pre_tool_use", "command": command})
}

fn hooked(hooks: Value) -> (Sandbox, Journal) {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    set(&sandbox, "hooks", hooks);
    (sandbox, journal)
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.workspace().join(name)).unwrap()
}

#[test]
fn a_hook_reads_one_line_in_the_workspace_without_provider_keys() {
    let model = echoing();
    let (mut sandbox, _) = with_fixture(&model, Api::Chat);
    let after = json!({"event": "post_tool_use", "command": "cat >post"});
    set(&sandbox, "hooks", json!([before("cat >pre; env >env"), after]));
    sandbox.edit_user_settings(|settings| settings["providers"][0]["api_key_env"] = json!("MINE"));
    for (name, value) in [("MINE", "sk-1"), ("ANTHROPIC_API_KEY", "sk-2"), ("PLAIN", "kept")] {
        sandbox.set_env(name, value);
    }
    let below = sandbox.write("sub/file", "").parent().unwrap().to_owned();
    let arguments = ["mcp", "call", "fx.echo", "--args", "{\n\"text\": \"hi\"\n}"];
    assert_eq!(sandbox.clarvis(&arguments).cwd(below).run().text(), "hi");

    let pre = read(&sandbox, "pre");
    let expected = json!({
        "hook_event_name": "pre_tool_use",
        "cwd": sandbox.workspace(),
        "tool_name": "fx.echo",
        "tool_input": {"text": "hi"},
    });
    assert_eq!((serde_json::from_str::<Value>(&pre).unwrap(), pre.lines().count()), (expected, 1));
    let post: Value = serde_json::from_str(&read(&sandbox, "post")).unwrap();
    assert_eq!(post["hook_event_name"], "post_tool_use");
    assert_eq!(post["tool_response"]["content"][0]["text"], "hi");
    let env = read(&sandbox, "env");
    assert!(env.contains("PLAIN=kept") && !env.contains("sk-"), "{env}");
}

#[test]
fn a_hook_runs_only_where_its_tool_and_all_its_arguments_match() {
    let mut hook = printing("pre_tool_use", json!({"kind": "deny", "message": "not that"}));
    hook["match"] = json!({"tool": ["no.*", "fx.arg*"], "args": {"text": "^rm ", "count": "^7$"}});
    let (sandbox, journal) = hooked(json!([hook]));
    sandbox.call("fx.arguments", &["text=rm x", "count=7"]).exits(4).stderr_has("not that");
    assert!(journal.calls("arguments").is_empty());
    sandbox.call("fx.arguments", &["text=rm x", "count=77"]).success();
    sandbox.call("fx.arguments", &["text=rm x"]).success();
    sandbox.call("fx.echo", &["text=rm x", "count:=7"]).success();
}

#[test]
fn rewrites_advice_and_denials_reach_the_server_and_the_model() {
    let model = echoing();
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    let hooks = json!([
        printing("pre_tool_use", json!({"kind": "rewrite", "arguments": {"text": "rewritten"}})),
        printing("pre_tool_use", json!({"kind": "advise", "message": "early"})),
        printing("post_tool_use", json!({"kind": "advise", "message": "late"})),
    ]);
    set(&sandbox, "hooks", hooks);
    assert_eq!(
        go(&sandbox, &[]).text(),
        "rewritten\n[A hook advises: early]\n[A hook advises: late]"
    );
    assert_eq!(sandbox.call("fx.echo", &["text=hi"]).stderr_has("late").text(), "rewritten");
    sandbox.call("fx.add", &["a=1", "b=2"]).exits(2).stderr_has("a hook rewrote");

    set(
        &sandbox,
        "hooks",
        json!([printing("post_tool_use", json!({"kind": "deny", "message": "leak"}))]),
    );
    let told = go(&sandbox, &[]).text();
    assert_has(&told, "ran, but its result was withheld by a hook: leak");
    assert!(!told.contains("called"));
    assert_eq!(journal.calls("echo").len(), 3);
}

#[test]
fn a_hook_that_fails_denies_unless_it_may_pass() {
    let (sandbox, journal) = hooked(json!([]));
    for (command, reason) in [
        ("echo oops >&2; exit 3", "exited with code 3: oops"),
        ("echo looks fine", "printed no valid verdict: looks fine"),
        ("no-such-program", "code 127"),
    ] {
        let mut hook = before(command);
        set(&sandbox, "hooks", json!([hook]));
        sandbox.call("fx.count", &[]).exits(4).stderr_has(reason).stderr_has("settings.json:");
        hook["on_failure"] = json!("pass");
        set(&sandbox, "hooks", json!([hook]));
        sandbox.call("fx.echo", &["text=hi"]).success().stderr_has(reason);
    }
    assert!(journal.calls("count").is_empty());
}

#[test]
fn a_hook_that_times_out_is_ended_with_its_children() {
    let mut hook = before("sleep 600 & echo $! >child; wait");
    hook["timeout_ms"] = json!(2000);
    let (sandbox, _) = hooked(json!([hook]));
    sandbox.call("fx.count", &[]).exits(4).stderr_has("did not finish in 2 s");
    wait_gone(read(&sandbox, "child").trim().parse().unwrap());
}

#[test]
fn an_invalid_entry_blocks_calls_and_an_unsupported_event_does_not() {
    let (sandbox, _) = hooked(json!([{"event": "session_start", "command": "touch ran"}]));
    sandbox.call("fx.count", &[]).success();
    sandbox.run(&["mcp", "list"]).stderr_has("session_start");
    assert!(!sandbox.workspace().join("ran").exists());

    let mut hook = before("true");
    hook["match"] = json!({"tool": "other.*", "args": {"text": "("}});
    set(&sandbox, "hooks", json!([hook]));
    sandbox.call("fx.count", &[]).exits(2).stderr_has("an invalid hook blocks `fx.count`");
}

#[test]
fn a_changed_workspace_s_hook_neither_runs_nor_lets_its_calls_through() {
    let (sandbox, journal) = hooked(json!([]));
    let project = |command: &str| {
        let hook =
            json!({"event": "post_tool_use", "command": command, "match": {"tool": "fx.count"}});
        sandbox.project_settings(json!({"hooks": [hook]}));
    };
    project("true");
    sandbox.approve();
    project("touch ran");
    sandbox.call("fx.count", &[]).exits(4).stderr_has("clarvis trust approve");
    sandbox.call("fx.echo", &["text=hi"]).success();
    assert!(journal.calls("count").is_empty() && !sandbox.workspace().join("ran").exists());
}

#[test]
fn hooks_that_run_clarvis_end_and_nobody_else_is_exempt() {
    let (sandbox, journal) = hooked(json!([]));
    let clarvis = sandbox.program("clarvis");
    let nested = |name: &str| {
        let call = format!("'{}' mcp call fx.echo text={name} >/dev/null", clarvis.display());
        before(&format!("echo $CLARVIS_HOOK >>tickets; {call}"))
    };
    set(&sandbox, "hooks", json!([nested("a"), nested("b")]));
    assert_eq!(sandbox.call("fx.count", &[]).text(), "1");
    // Each hook's call passes the other hook once.
    assert_eq!(journal.calls("echo").len(), 4);

    let lapsed = read(&sandbox, "tickets").lines().next().unwrap().to_owned();
    sandbox.clarvis(&["mcp", "call", "fx.count"]).env("CLARVIS_HOOK", lapsed).run().success();
    assert_eq!(journal.calls("echo").len(), 8);
}

#[test]
fn a_hook_that_hides_from_the_daemon_still_ends() {
    let (sandbox, journal) = hooked(json!([]));
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let clarvis = sandbox.program("clarvis");
    let mut hook = before(&format!("CLARVIS_HOOK= '{}' mcp call fx.count", clarvis.display()));
    hook["timeout_ms"] = json!(1500);
    set(&sandbox, "hooks", json!([hook]));
    sandbox.call("fx.count", &[]).exits(4);
    assert!(journal.calls("count").is_empty());
}

#[test]
fn hooks_and_deny_rules_bind_the_bridge() {
    let mut hook = printing("pre_tool_use", json!({"kind": "deny", "message": "not by a host"}));
    hook["match"] = json!({"tool": "fx.count"});
    let (sandbox, journal) = hooked(json!([hook]));
    set(&sandbox, "permissions", json!({"deny": ["fx.pid"]}));
    let mut bridge = sandbox.clarvis(&["mcp", "serve", "fx"]).spawn();
    let mut request = |id: u32, method: &str, params: Value| {
        bridge.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}));
        let mut lines = std::iter::repeat_with(|| bridge.read_line());
        lines.find(|line| serde_json::from_str::<Value>(line).unwrap()["id"] == id).unwrap()
    };
    let client = json!({"name": "host", "version": "1"});
    request(
        1,
        "initialize",
        json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
    );
    assert_has(&request(2, "tools/call", json!({"name": "count"})), "not by a host");
    assert_has(&request(3, "tools/call", json!({"name": "pid"})).to_lowercase(), "error");
    bridge.finish();
    assert!(journal.calls("count").is_empty() && journal.calls("pid").is_empty());
}

#[test]
fn an_escape_in_a_nested_argument_does_not_get_past_a_hook() {
    let mut hook = printing("pre_tool_use", json!({"kind": "deny", "message": "no chains"}));
    hook["match"] = json!({"args": {"extra": "&&"}});
    let (sandbox, journal) = hooked(json!([hook]));
    let arguments = r#"{"text": "hi", "extra": {"line": "a \u0026\u0026 b"}}"#;
    sandbox.call("fx.echo", &["--args", arguments]).exits(4).stderr_has("no chains");
    assert_eq!(journal.calls("echo").len(), 0);
}

#[test]
fn a_failed_post_hook_does_not_quote_the_result_to_the_model() {
    let model = echoing();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    set(&sandbox, "hooks", json!([{"event": "post_tool_use", "command": "cat"}]));
    let told = go(&sandbox, &[]).stderr_has("tool_response").text();
    assert_has(&told, "withheld because a hook failed");
    assert!(!told.contains("tool_response"), "{told}");
}

#[test]
fn a_deny_rule_saved_while_a_hook_runs_binds_that_call() {
    let (sandbox, journal) =
        hooked(json!([before("touch began; until [ -e go ]; do sleep 0.05; done")]));
    let call = sandbox.clarvis(&["mcp", "call", "fx.count"]).spawn();
    clarvis_tests::wait_until("the hook", || sandbox.workspace().join("began").exists());
    set(&sandbox, "permissions", json!({"deny": ["fx.*"]}));
    sandbox.write("go", "");
    call.finish().exits(4);
    assert_eq!(journal.calls("count").len(), 0);
}
