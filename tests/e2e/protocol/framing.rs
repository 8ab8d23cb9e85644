//! What is on the wire besides messages, and payloads that must pass unchanged.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::ERAS;

#[test]
fn noise_on_stdout_goes_to_the_log_and_draws_no_reply() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture(
            "fx",
            &["--protocol", revision, "--noise"],
            json!({"shared": true}),
        );
        for text in ["one", "two"] {
            assert_eq!(sandbox.call("fx.echo", &[&format!("text={text}")]).text(), text);
        }
        let log = sandbox.run(&["mcp", "logs", "fx"]).success();
        log.stdout_has("Listening on stdio").stdout_has("a JSON log line").stdout_has("not UTF-8");
        let mut replies = journal.messages();
        replies.retain(|message| message.get("method").is_none());
        assert!(replies.is_empty(), "{replies:?}");
    }
}

#[test]
fn a_byte_order_mark_crlf_and_batches_are_understood() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("windows", &["--windows-text", "--protocol", "2026-07-28"], json!({}));
    sandbox.add_fixture("batches", &["--batch", "--protocol", "2025-03-26"], json!({}));
    assert_eq!(sandbox.call("windows.echo", &["text=hi"]).text(), "hi");
    assert_eq!(sandbox.call("batches.progress", &["steps=2"]).text(), "done");
}

/// Each is valid JSON that a typed or a floating-point reader would alter or reject.
const AWKWARD: [&str; 7] = [
    "123456789012345678901234567890",
    "-0.0",
    "0.10000000000000000000001",
    "1e999",
    r#""\ud800 alone""#,
    r#""\u0000\u2028 é \/""#,
    r#"{"z":1,"a":[],"resultType":"input_required","isError":true}"#,
];

#[test]
fn a_result_arrives_value_for_value() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        for value in AWKWARD {
            let result = format!(
                r#"{{"novel":{value},"content":[{{"type":"hologram","data":{value}}},{{"type":"text","text":"plain"}}],"structuredContent":{{"n":{value}}},"resultType":"complete"}}"#
            );
            let argument = format!("result={result}");
            assert_eq!(sandbox.call("fx.raw", &[&argument, "--json"]).text(), result);
            sandbox.call("fx.raw", &[&argument]).success().stdout_has("plain");
        }
    }
}

#[test]
fn text_that_no_string_type_holds_is_still_printed() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let result = r#"result={"content":[{"type":"text","text":"cut \ud83d short"}]}"#;
    sandbox.call("fx.raw", &[result]).success().stdout_has("cut ").stdout_has(" short");
}

#[test]
fn arguments_arrive_value_for_value_on_one_line() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    for value in AWKWARD {
        let spread = format!("{{\r\n\"novel\":\n{value},\n\"text\":\"a\\nb\"\n}}\n");
        let call = sandbox.clarvis(&["mcp", "call", "fx.arguments", "--args", "-"]).stdin(spread);
        call.run().success().stdout_has(value).stdout_has(r#""a\nb""#);
    }
}

#[test]
fn a_descriptor_is_listed_as_the_server_sent_it() {
    let sandbox = Sandbox::new();
    let schema = json!({"type": "object", "$defs": {"n": {"maximum": u64::MAX}}, "x-kind": null});
    let tool =
        json!({"name": "odd", "novel": [1, {"a": 2}], "inputSchema": schema, "_meta": {"k": 1}});
    sandbox.add_fixture("fx", &["--only-tools", "--tool-json", &tool.to_string()], json!({}));
    for _fresh_then_cached in 0..2 {
        let rows = sandbox.run(&["mcp", "tools", "--json"]).success().json();
        assert_eq!(
            rows,
            json!([{"id": "fx.odd", "server": "fx", "model_name": "odd", "tool": tool}])
        );
        sandbox.stop_daemon();
    }
}

#[test]
fn a_result_that_is_no_object_fails_that_call_alone() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    for result in ["null", "7", "[]", r#""text""#] {
        let call = sandbox.call("fx.raw", &["--args", &json!({"result": result}).to_string()]);
        call.exits(1).stderr_has("fx");
    }
    assert_eq!(sandbox.call("fx.echo", &["text=fine"]).text(), "fine");
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn deep_nesting_does_not_bring_the_daemon_down() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true, "tool_timeout_sec": 20}));
    let nest = format!("{}{}", "[".repeat(200_000), "]".repeat(200_000));
    sandbox.write("result.json", format!(r#"{{"content":[],"structuredContent":{{"n":{nest}}}}}"#));
    sandbox.write("arguments.json", format!(r#"{{"novel":{nest}}}"#));
    sandbox.call("fx.pid", &[]).success();
    let daemon = sandbox.daemon_pid();

    let arguments = std::fs::read(sandbox.workspace().join("arguments.json")).unwrap();
    for output in [
        sandbox.call("fx.raw", &["result=@result.json", "--json"]),
        sandbox.call("fx.raw", &["result=@result.json"]),
        sandbox.clarvis(&["mcp", "call", "fx.arguments", "--args", "-"]).stdin(arguments).run(),
    ] {
        assert!(matches!(output.code, Some(0..=3)), "{output}");
    }
    assert_eq!(sandbox.daemon_pid(), daemon);
}

#[test]
fn content_length_headers_are_understood() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--content-length"], json!({}));
    let text = "é".repeat(20_000);
    assert_eq!(sandbox.call("fx.echo", &[&format!("text={text}")]).text(), text);
}

#[test]
fn a_printed_table_goes_to_the_log() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--tool", "flood"], json!({}));
    assert_eq!(sandbox.call("fx.flood", &["--args", r#"{"bytes": 4000000}"#]).text(), "flooded");
    sandbox.run(&["mcp", "logs", "fx"]).success().stdout_has(r#"[{"id":12345"#);
}
