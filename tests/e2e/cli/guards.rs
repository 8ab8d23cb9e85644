//! Guards see what the server will see, whatever the arguments look like.

use clarvis_tests::{Journal, Sandbox};
use serde_json::{Value, json};

fn guarded(hook: Value) -> (Sandbox, Journal) {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.edit_user_settings(|settings| settings["hooks"] = json!([hook]));
    (sandbox, journal)
}

const DENY: &str = r#"echo '{"kind":"deny","message":"no"}'"#;

/// Sends a call through the bridge with these exact `params`, and returns the response.
fn through_bridge(sandbox: &Sandbox, params: &str) -> String {
    let mut bridge = sandbox.clarvis(&["mcp", "serve", "fx"]).spawn();
    let client = json!({"name": "host", "version": "1"});
    let hello = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    bridge.send(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello}));
    bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    bridge.send(format!(r#"{{"jsonrpc":"2.0","id":77,"method":"tools/call","params":{params}}}"#));
    std::iter::repeat_with(|| bridge.read_line()).find(|line| line.contains(r#""id":77"#)).unwrap()
}

#[test]
fn no_shape_of_arguments_gets_past_a_deny_hook() {
    let matcher = json!({"args": {"sql": "DROP"}});
    let (sandbox, journal) =
        guarded(json!({"event": "pre_tool_use", "match": matcher, "command": DENY}));
    for arguments in [
        r#"{"sql":"DROP TABLE t"}"#,
        r#"{"sql":"DROP TABLE t","\ud800":1}"#,
        r#"{"sql":"DROP TABLE t","sql":"select 1"}"#,
        r#"{"sql":"select 1","s\u0071l":"DROP TABLE t"}"#,
        r#"{"sql":"select 1","SQL":"DROP TABLE t"}"#,
        r#"{"sql":"\u0044ROP TABLE t \ud800"}"#,
        r#"{"sql":{"a":"DROP TABLE t","a":"x"}}"#,
        r#"{"sql":"DROP TABLE t","n":1e999}"#,
    ] {
        let output = sandbox.call("fx.arguments", &["--args", arguments]);
        assert!(matches!(output.code, Some(2 | 4)), "{arguments}: {}", output.stderr);
        let params = format!(r#"{{"name":"arguments","arguments":{arguments}}}"#);
        let response = through_bridge(&sandbox, &params);
        assert!(response.contains("denied") || response.contains("more than once"), "{response}");
    }
    for params in [
        r#"{"name":"arguments","arguments":{"sql":"DROP"},"arguments":{},"Arguments":{"sql":"DROP"}}"#,
        r#"{"name":"arguments","ARGUMENTS":{"sql":"DROP"}}"#,
    ] {
        through_bridge(&sandbox, params);
    }
    assert!(!std::fs::read_to_string(journal.path()).unwrap().contains("DROP"));
    sandbox.call("fx.arguments", &["sql=select 1"]).success();
}

#[test]
fn a_post_hook_withholds_a_servers_error_too() {
    let (sandbox, _) = guarded(json!({"event": "post_tool_use", "command": DENY}));
    sandbox.call("fx.error", &["text=a-secret"]).exits(4).stderr_has("withheld").lacks("a-secret");
    let response = through_bridge(&sandbox, r#"{"name":"error","arguments":{"text":"a-secret"}}"#);
    assert!(response.contains("withheld") && !response.contains("a-secret"), "{response}");
}

#[test]
fn an_odd_name_loses_neither_arguments_nor_is_error() {
    let sandbox = crate::with_fixture();
    let sent = sandbox.call("fx.arguments", &["--args", r#"{"\ud800":1,"a":2}"#, "b:=3", "text=4"]);
    let sent = sent.text();
    for member in [r#""\ud800":1"#, r#""a":2"#, r#""b":3"#, r#""text":"4""#] {
        assert!(sent.contains(member), "{sent}");
    }
    sandbox.call("fx.raw", &[r#"result={"\ud800":1,"content":[],"isError":true}"#]).exits(1);
}

fn with_schema(schema: Value) -> Sandbox {
    let (sandbox, tool) = (Sandbox::new(), json!({"name": "t", "inputSchema": schema}));
    sandbox.add_fixture("fx", &["--tool-json", &tool.to_string()], json!({}));
    sandbox
}

#[test]
fn a_required_default_is_sent_and_an_encoded_reference_is_followed() {
    let sandbox = with_schema(json!({
        "type": "object",
        "required": ["format"],
        "properties": {"format": {"type": "string", "default": "png"}, "n": {"$ref": "#/$defs/a%20b"}},
        "$defs": {"a b": {"type": "integer"}},
    }));
    assert_eq!(sandbox.call("fx.t", &["n=5"]).text(), r#"t {"n":5,"format":"png"}"#);
    sandbox.call("fx.t", &["n=five"]).exits(2).stderr_has("`n`");
}

#[test]
fn a_schema_that_multiplies_its_work_is_left_to_the_server() {
    let branch = json!({"type": "object", "required": ["x"], "properties": {"a": {"$ref": "#"}}});
    let sandbox = with_schema(json!({"type": "object", "anyOf": [branch, branch, branch, branch]}));
    let nested = format!("{}1{}", r#"{"a":"#.repeat(40), "}".repeat(40));
    sandbox.call("fx.t", &["--args", &nested]).success();
}
