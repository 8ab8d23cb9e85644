//! Tools, prompts and resources in each revision.

use clarvis_tests::Sandbox;
use clarvis_tests::fixture::{MODERN, PNG};
use serde_json::json;

fn serves_everything(revision: &str) {
    let sandbox = Sandbox::new();
    let switches = ["--protocol", revision, "--page-size", "1", "--instructions", "Be brief."];
    let journal = sandbox.add_fixture("fx", &switches, json!({"shared": true}));

    assert_eq!(sandbox.call("fx.add", &["a=40", "b=2"]).text(), "42");
    assert_eq!(sandbox.call("fx.image", &["--json"]).success().json()["content"][0]["data"], PNG);
    sandbox.run(&["mcp", "tools"]).success().stdout_has("fx.echo").stdout_has("fx.endless");
    sandbox
        .run(&["mcp", "get", "fx", "--json"])
        .success()
        .stdout_has(revision)
        .stdout_has("Be brief.");

    sandbox.run(&["mcp", "prompts"]).success().stdout_has("fx.greet").stdout_has("fx.plain");
    let prompt = sandbox.run(&["mcp", "prompt", "fx.greet", "name=007", "--json"]).success().json();
    assert_eq!(prompt["messages"][0]["content"]["text"], "Say hello to 007.");

    let resources = sandbox.run(&["mcp", "resources"]).success();
    resources.stdout_has("fixture://note").stdout_has("fixture://pixel").stdout_has("items/{id}");
    assert_eq!(sandbox.run(&["mcp", "read", "fx", "fixture://items/7"]).text(), "item 7");
    let pixel = sandbox.run(&["mcp", "read", "fx", "fixture://pixel", "--json"]).success().json();
    assert_eq!(pixel["contents"][0]["blob"], PNG);

    let methods: Vec<_> = journal.messages().iter().map(|sent| sent["method"].clone()).collect();
    let handshake = methods.iter().position(|method| method == "initialize");
    match handshake {
        None => assert_eq!(revision, MODERN),
        // It was slow to answer the probe, and has refused this.
        Some(_) if revision == MODERN => {}
        Some(at) => assert_eq!(methods[at + 1], "notifications/initialized", "{methods:?}"),
    }
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn revision_2024_11_05() {
    serves_everything("2024-11-05");
}

#[test]
fn revision_2025_03_26() {
    serves_everything("2025-03-26");
}

#[test]
fn revision_2025_06_18() {
    serves_everything("2025-06-18");
}

#[test]
fn revision_2025_11_25() {
    serves_everything("2025-11-25");
}

#[test]
fn revision_2026_07_28() {
    serves_everything("2026-07-28");
}

#[test]
fn resources_are_also_offered_as_two_tools() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--page-size", "2"], json!({"shared": true}));
    sandbox.add_fixture("off", &[], json!({"resources": false}));
    sandbox.add_fixture("none", &["--only-tools"], json!({}));
    let mut added = crate::listed(&sandbox, "id");
    added.retain(|id| id.contains("resource"));
    assert_eq!(added, ["fx.list_resources", "fx.read_resource"]);

    let list = sandbox.call("fx.list_resources", &[]).success();
    list.stdout_has("fixture://note").stdout_has("ui://fixture/app").stdout_has("items/{id}");
    sandbox.call("fx.read_resource", &["uri=fixture://note"]).success().stdout_has("A short note.");
    sandbox.call("fx.read_resource", &["uri=fixture://pixel", "--json"]).success().stdout_has(PNG);
    sandbox.call("fx.read_resource", &[]).exits(2).stderr_has("uri");
    sandbox.call("off.list_resources", &[]).exits(2);
}

#[test]
fn a_servers_own_tool_wins_over_an_added_one() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--tool", "read_resource"], json!({}));
    assert_eq!(crate::listed(&sandbox, "id"), ["fx.list_resources", "fx.read_resource"]);
    assert_eq!(sandbox.call("fx.read_resource", &[]).text(), "read_resource {}");
}

#[test]
fn what_a_server_never_announced_is_not_requested() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--only-tools"], json!({}));
    assert_eq!(sandbox.run(&["mcp", "prompts", "fx", "--json"]).success().json(), json!([]));
    sandbox.run(&["mcp", "resources", "fx"]).success();
    assert!(journal.received("prompts/list").is_empty());
    assert!(journal.received("resources/list").is_empty());
}

#[test]
fn a_ping_is_answered_and_sampling_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("old", &["--protocol", "2025-11-25"], json!({}));
    sandbox.add_fixture("new", &["--protocol", "2026-07-28"], json!({}));
    assert_eq!(sandbox.call("old.request", &["method=ping"]).text(), "{}");
    sandbox.call("old.capabilities", &[]).success().lacks("sampling");

    let sample = ["method=sampling/createMessage"];
    sandbox.call("old.request", &sample).exits(1).stderr_has("-32601");
    let refused = sandbox.call("new.request", &sample).stderr_has("sampling");
    assert_ne!(refused.code, Some(0));
}
