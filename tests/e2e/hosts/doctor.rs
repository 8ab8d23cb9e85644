//! What `clarvis doctor` and `clarvis mcp remove` say about hosts' entries.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn an_entry_that_cannot_work_is_found() {
    let sandbox = Sandbox::new();
    let fixture = sandbox.fixture_entry("fx", &[], json!({}));
    let path = configure(&sandbox, "cursor", json!({"fx": fixture}));
    sandbox.run(&["doctor"]).lacks("Cursor");
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.run(&["doctor"]).stdout_has("Cursor: 1 entry goes through Clarvis");

    let adopted = read(&path);
    let mut moved = entry(&sandbox, "cursor", "fx");
    moved["command"] = json!(sandbox.path("old/clarvis"));
    configure(&sandbox, "cursor", json!({"fx": moved}));
    sandbox.run(&["doctor"]).stdout_has("which does not exist");
    report(&sandbox, &["adopt", "cursor"]);
    assert_eq!(entry(&sandbox, "cursor", "fx")["command"], json!(sandbox.program("clarvis")));

    sandbox.write(&path, adopted);
    sandbox.user_settings(json!({}));
    sandbox.run(&["doctor"]).stdout_has("which Clarvis does not have").stdout_has("cursor --undo");
}

#[test]
fn a_host_that_is_out_of_step_is_found() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({}));
    sandbox.run(&["setup", "--yes"]).success();
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox.run(&["doctor"]).stdout_has("clarvis mcp sync");
    sandbox.run(&["mcp", "sync"]).success();
    sandbox.run(&["doctor"]).lacks("clarvis mcp sync");
}

#[test]
fn removing_an_adopted_server_names_the_host_that_it_would_break() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.run(&["mcp", "remove", "a"]).stderr_has("clarvis mcp adopt cursor --undo");
}
