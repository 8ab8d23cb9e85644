//! Pagination, faulty lists, list changes and filters.

use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::{ERAS, listed, offers};

const THREE: [&str; 3] = ["fx.tool_0", "fx.tool_1", "fx.tool_2"];

#[test]
fn a_malformed_tool_costs_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--only-tools", "--tools", "3", "--malformed-tool"], json!({}));
    assert_eq!(listed(&sandbox, "id"), THREE);
    assert_eq!(sandbox.call("fx.tool_2", &[]).text(), "tool_2 {}");
}

#[test]
fn a_tool_with_a_missing_or_unusable_schema_can_still_be_called() {
    let sandbox = Sandbox::new();
    let tools = [
        json!({"name": "bare"}),
        json!({"name": "wrong", "inputSchema": {"type": "object", "required": true}}),
        json!({"name": "dangling", "inputSchema": {"type": "object", "$ref": "#/$defs/none"}}),
        json!({"name": "circular", "inputSchema": {"type": "object", "$ref": "#"}}),
    ];
    let descriptors = tools.each_ref().map(|tool| tool.to_string());
    let switches: Vec<_> = descriptors.iter().flat_map(|tool| ["--tool-json", tool]).collect();
    sandbox.add_fixture("fx", &switches, json!({"shared": true}));
    for tool in tools {
        let name = tool["name"].as_str().unwrap();
        let answer = sandbox.call(&format!("fx.{name}"), &["a:=1"]).text();
        assert_eq!(answer, format!(r#"{name} {{"a":1}}"#));
    }
}

#[test]
fn one_failing_list_leaves_the_others_usable() {
    for method in ["resources/list", "resources/templates/list", "prompts/list"] {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--fail", method], json!({"shared": true}));
        assert!(offers(&sandbox, "fx.echo"), "{method}");
        assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi");
        assert_eq!(sandbox.run(&["mcp", "read", "fx", "fixture://note"]).text(), "A short note.");
        if method == "resources/templates/list" {
            sandbox.run(&["mcp", "resources", "fx"]).success().stdout_has("fixture://note");
        }
    }
}

#[test]
fn a_failing_tool_list_is_reported_and_not_cached_as_empty() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--fail", "tools/list"], json!({}));
    for _ in 0..2 {
        sandbox.run(&["mcp", "tools", "fx"]).stderr_has("out of order");
    }
    sandbox.run(&["mcp", "prompt", "fx.plain"]).success().stdout_has("A plain prompt.");
}

#[test]
fn a_repeating_cursor_ends_the_list_without_duplicates() {
    for size in ["1", "3"] {
        let sandbox = Sandbox::new();
        let switches = ["--only-tools", "--tools", "3", "--page-size", size, "--repeat-cursor"];
        let journal = sandbox.add_fixture("fx", &switches, json!({}));
        assert_eq!(listed(&sandbox, "id"), THREE);
        assert!(journal.received("tools/list").len() <= 8);
    }
}

#[test]
fn a_tool_that_is_listed_twice_appears_once() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--only-tools", "--tools", "3", "--tool", "tool_1"], json!({}));
    assert_eq!(listed(&sandbox, "id"), THREE);
}

#[test]
fn a_list_change_updates_the_catalog_and_the_cache() {
    let variants: [&[&str]; 3] = [
        &["--protocol", "2026-07-28", "--ttl-ms", "3600000"],
        &["--protocol", "2025-11-25"],
        &["--protocol", "2025-11-25", "--undeclared-changes"],
    ];
    for switches in variants {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", switches, json!({"shared": true}));
        assert!(!offers(&sandbox, "fx.fresh"));
        sandbox.run(&["mcp", "resources"]).success();
        sandbox.call("fx.change", &["name=fresh"]).success();

        wait_until("the new tool", || offers(&sandbox, "fx.fresh"));
        wait_until("the new prompt", || sandbox.run(&["mcp", "prompts"]).stdout.contains("fresh"));
        wait_until("the resource", || sandbox.run(&["mcp", "resources"]).stdout.contains("fresh"));
        sandbox.stop_daemon();
        assert!(offers(&sandbox, "fx.fresh"), "{switches:?}");
        assert_eq!(journal.starts().len(), 1);
    }
}

#[test]
fn a_failed_refresh_keeps_the_old_catalog() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let before = listed(&sandbox, "id");
        sandbox.call("fx.change", &["name=fresh", "break_lists=true"]).success();
        let lists = journal.received("tools/list").len().max(2);
        assert_eq!(listed(&sandbox, "id"), before);
        journal.wait_received("tools/list", lists);
        assert_eq!(listed(&sandbox, "id"), before);
        assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn one_private_servers_change_is_not_another_sessions() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--protocol", "2025-11-25"], json!({}));
    let (one, other) = (sandbox.session().await, sandbox.session().await);
    other.text("fx.pid", json!({})).await;
    one.text("fx.change", json!({"name": "fresh"})).await;
    assert_eq!(one.text("fx.fresh", json!({})).await, "fresh {}");
    assert!(other.tools().await.unwrap().iter().all(|tool| tool.name != "fresh"));
}

#[test]
fn a_filtered_tool_is_hidden_and_refused() {
    for (keys, visible) in [
        (json!({"enabled_tools": ["tool_1"]}), vec!["fx.tool_1"]),
        (
            json!({"disabled_tools": ["tool_0", "read_resource"]}),
            vec!["fx.list_resources", "fx.tool_1"],
        ),
        (json!({"enabled_tools": []}), vec![]),
    ] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--tools", "2"], keys);
        assert_eq!(listed(&sandbox, "id"), visible);
        sandbox.call("fx.tool_0", &[]).exits(4).stderr_has("abled_tools");
        sandbox.call("fx.read_resource", &["uri=fixture://note"]).exits(4);
        assert!(journal.received("tools/call").is_empty());
        assert!(journal.received("resources/read").is_empty());
    }
}
