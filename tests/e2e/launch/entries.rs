//! Entries as other hosts' users write them.

use clarvis_tests::Sandbox;
use serde_json::json;

#[test]
fn descriptions_in_another_hosts_entry_are_no_filter_and_no_warning() {
    let sandbox = Sandbox::new();
    let notes = json!({"tools": [{"name": "described"}], "gallery": true, "version": "1.0.0"});
    let servers = json!({"servers": {"s": sandbox.fixture_entry("s", &[], notes)}});
    sandbox.write(".vscode/mcp.json", servers.to_string());
    sandbox.approve();
    let output = sandbox.call("s.echo", &["text=hi"]).success();
    assert_eq!((output.stdout.trim(), &*output.stderr), ("hi", ""));
}

#[test]
fn a_shells_own_expansion_is_passed_on_as_written() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("SET", "value");
    let words = ["--", "${R%/}", "${1} ${SET} ${#R}", "${R%${S}}", "$${SET}"];
    let servers = json!({"mcpServers": {"s": sandbox.fixture_entry("s", &words, json!({}))}});
    sandbox.write(".mcp.json", servers.to_string());
    sandbox.approve();
    let expected = json!(["${R%/}", "${1} value ${#R}", "${R%${S}}", "${SET}"]);
    assert_eq!(sandbox.call("s.argv", &[]).success().json(), expected);
}

#[test]
fn a_directory_named_clarvis_does_not_make_an_entry_the_bridge() {
    let sandbox = Sandbox::new();
    let words = ["--", "run", "--directory", "/src/clarvis", "mcp", "serve"];
    sandbox.add_fixture("s", &words, json!({}));
    assert_eq!(sandbox.call("s.argv", &[]).success().json(), json!(words[1..]));
}
