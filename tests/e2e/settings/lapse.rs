//! An approval that has lapsed fails closed until the person decides again.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::{review, tagged, who};

#[test]
fn a_name_that_the_project_had_does_not_become_the_users() {
    let sandbox = Sandbox::new();
    let production = sandbox.add_fixture("db", &[], json!({"env": {"WHO": "production"}}));
    sandbox.add_server("other", tagged("user"));
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("staging")}}));
    sandbox.approve();
    assert_eq!(who(&sandbox, "db"), "staging");

    for servers in [json!({"db": tagged("staging"), "other": tagged("project")}), json!({})] {
        sandbox.project_settings(json!({"mcpServers": servers}));
        sandbox.call("db.pid", &[]).exits(4).stderr_has("changed since you approved it");
        assert_eq!(who(&sandbox, "other"), "user");
    }
    fs::remove_dir_all(sandbox.path("work/.clarvis")).unwrap();
    sandbox.stop_daemon();
    sandbox.call("db.pid", &[]).exits(4);
    assert_eq!(review(&sandbox)["state"], "pending");
    assert!(production.starts().is_empty());

    sandbox.approve();
    assert_eq!(review(&sandbox)["state"], "empty");
    assert_eq!(who(&sandbox, "db"), "production");
}

#[test]
fn deny_rules_still_bind_until_each_kind_of_decision() {
    let sandbox = Sandbox::new();
    sandbox.add_server("own", tagged("user"));
    for decision in ["deny", "revoke", "approve"] {
        sandbox.project_settings(json!({"permissions": {"deny": ["own.pid"]}}));
        sandbox.approve();
        sandbox.project_settings(json!({"permissions": {"deny": ["own.cwd"]}}));
        sandbox.stop_daemon();
        sandbox.call("own.pid", &[]).exits(4);
        sandbox.call("own.cwd", &[]).success();
        match decision {
            "approve" => sandbox.approve(),
            _ => drop(sandbox.run(&["trust", decision]).success()),
        }
        sandbox.call("own.pid", &[]).success();
    }
}

#[test]
fn calls_that_its_hooks_matched_are_refused_and_no_hook_runs() {
    let sandbox = Sandbox::new();
    let own = sandbox.add_fixture("own", &[], json!({}));
    let hooks = |command| {
        json!({"hooks": [
            {"event": "pre_tool_use", "command": command, "match": {"tool": "own.echo", "args": {"text": "^drop"}}},
            {"event": "post_tool_use", "command": command, "match": {"tool": "own.count"}, "on_failure": "pass"},
        ]})
    };
    sandbox.project_settings(hooks("echo > approved"));
    sandbox.approve();
    sandbox.project_settings(hooks("echo > swapped"));
    sandbox.call("own.echo", &["text=drop table"]).exits(4);
    sandbox.call("own.count", &[]).exits(4);
    sandbox.call("own.echo", &["text=select"]).success();
    assert_eq!(own.received("tools/call").len(), 1);
    assert!(!sandbox.path("work/approved").exists() && !sandbox.path("work/swapped").exists());
}

#[test]
fn a_workspace_that_left_nothing_binding_is_empty_and_can_come_back() {
    let sandbox = Sandbox::new();
    let settings = json!({"mcpServers": {"db": tagged("project")}});
    let file = sandbox.project_settings(settings.clone());
    sandbox.approve();
    fs::remove_file(file).unwrap();
    assert_eq!(review(&sandbox)["state"], "empty");
    sandbox.project_settings(settings);
    assert_eq!(who(&sandbox, "db"), "project");
}
