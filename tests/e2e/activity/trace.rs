//! `clarvis mcp trace`.

use serde_json::{Value, json};

use crate::with_fixture;

#[test]
fn both_directions_are_shown_without_credentials() {
    let mut sandbox = with_fixture(json!({"env": {"API_TOKEN": "${MY_TOKEN}"}}));
    sandbox.set_env("MY_TOKEN", "hunter2-hunter2");
    let trace = sandbox.clarvis(&["mcp", "trace", "fx", "--json"]).spawn();
    trace.wait_stderr("Tracing fx");
    assert!(sandbox.journal("fx").starts().is_empty(), "a trace started the server");
    sandbox.call("fx.env", &["name=API_TOKEN"]).success();
    sandbox.call("fx.echo", &["text=the-end"]).success();
    trace.wait_stdout(r#""type":"text","text":"the-end""#);

    let printed = trace.stdout();
    assert!(printed.contains("[redacted]") && !printed.contains("hunter2"), "{printed}");
    let lines: Vec<Value> = printed.lines().flat_map(serde_json::from_str).collect();
    let call = lines.iter().find(|line| line["message"]["method"] == "tools/call").unwrap();
    assert_eq!([&call["from"], &call["message"]["params"]["name"]], ["clarvis", "env"]);
    assert!(lines.iter().any(|line| line["from"] == "server"));
    sandbox.run(&["mcp", "trace", "none"]).exits(2);
}
