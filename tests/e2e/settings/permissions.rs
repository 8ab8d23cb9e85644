//! `clarvis permissions`.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::tagged;

#[test]
fn a_rule_is_added_listed_with_its_file_and_removed() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("user"));
    sandbox.run(&["permissions"]).success().stderr_has("no rules");
    sandbox.run(&["permissions", "add", "deny", "db.p*"]).success().stdout_has("local scope");
    sandbox.call("db.pid", &[]).exits(4);
    sandbox.run(&["permissions", "add", "deny", "db.p*"]).success().stdout_has("already");
    let allow = sandbox.run(&["permissions", "add", "-s", "user", "allow", "db.pid"]);
    allow.success().stderr_has("`deny db.p*` wins");

    let rules = sandbox.run(&["permissions", "list", "--json"]).json();
    assert_eq!((&rules[0]["action"], &rules[1]["scope"]), (&json!("deny"), &json!("user")));
    assert!(fs::read_to_string(rules[0]["file"].as_str().unwrap()).unwrap().contains("db.p*"));
    sandbox.run(&["permissions", "list"]).stdout_has("settings.json");

    sandbox.run(&["permissions", "remove", "deny", "db.p*"]).success();
    sandbox.call("db.pid", &[]).success();
    sandbox.run(&["permissions", "remove", "deny", "db.p*"]).stderr_has("no settings file has");
}

#[test]
fn a_rule_that_is_ambiguous_managed_or_useless_is_refused() {
    let mut sandbox = Sandbox::new();
    let managed = json!({"permissions": {"deny": ["db.drop"]}}).to_string();
    sandbox
        .set_env("CLARVIS_MANAGED_SETTINGS", sandbox.write(sandbox.path("managed.json"), managed));
    sandbox.run(&["permissions", "remove", "deny", "db.drop"]).exits(4).stderr_has("administrator");
    sandbox.run(&["permissions", "add", "deny", "mcp__db__drop"]).exits(2).stderr_has("`db.drop`");
    for scope in ["local", "user"] {
        sandbox.run(&["permissions", "add", "-s", scope, "ask", "db.*"]).success();
    }
    sandbox.run(&["permissions", "remove", "ask", "db.*"]).exits(2).stderr_has("--scope");
    let removed = sandbox.run(&["permissions", "remove", "-s", "user", "ask", "db.*"]);
    removed.success().stderr_has("still applies");
}

#[test]
fn a_projects_rule_is_marked_until_it_is_approved() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"permissions": {"allow": ["*"]}}));
    sandbox.run(&["permissions"]).stdout_has("project (not approved)");
    sandbox
        .run(&["permissions", "add", "-s", "project", "deny", "a.b"])
        .success()
        .stderr_has("waits");
    sandbox.approve();
    sandbox.run(&["permissions"]).stdout_has("a.b").lacks("not approved");
}

#[test]
fn a_projects_profile_can_only_narrow_the_users() {
    let sandbox = Sandbox::new();
    let profile = |tools| json!({"review": {"tools": tools}});
    sandbox.user_settings(
        json!({"mcpServers": {"db": tagged("")}, "profiles": profile(["db.pid", "db.cwd"])}),
    );
    sandbox.project_settings(json!({"profiles": profile(["db.pid", "db.count"])}));
    let call = |tool| sandbox.call(tool, &["--profile", "review"]);
    call("db.cwd").success();
    call("db.count").exits(4);
    sandbox.run(&["trust"]).stdout_has("setting profiles.review");
    sandbox.approve();
    call("db.pid").success();
    call("db.cwd").exits(4);
    call("db.count").exits(4);
    sandbox.project_settings(json!({}));
    call("db.cwd").exits(4).stderr_has("changed since you approved it");
}
