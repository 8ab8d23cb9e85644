//! Which workspace a command is in, and which entry wins.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::{names, review, tagged, who};

#[test]
fn the_highest_scope_wins_whole() {
    let mut sandbox = Sandbox::new();
    let managed = sandbox.path("managed.json");
    sandbox.set_env("CLARVIS_MANAGED_SETTINGS", &managed);
    let mut own = tagged("user");
    own["env"]["ONLY_USER"] = json!("yes");
    sandbox.add_server("db", own);
    assert_eq!(who(&sandbox, "db"), "user");

    for (file, key) in [
        (".vscode/mcp.json", "servers"),
        (".cursor/mcp.json", "mcpServers"),
        (".mcp.json", "mcpServers"),
        (".clarvis/settings.json", "mcpServers"),
    ] {
        sandbox.write(file, json!({key: {"db": tagged(file)}}).to_string());
        sandbox.approve();
        assert_eq!(who(&sandbox, "db"), file);
    }
    assert_eq!(sandbox.call("db.env", &["name=ONLY_USER"]).text(), "unset");

    sandbox.run(&["mcp", "add-json", "db", &tagged("local").to_string()]).success();
    assert_eq!(who(&sandbox, "db"), "local");
    assert_eq!(sandbox.server("db")["scope"], "local");

    sandbox.write(&managed, json!({"managedMcpServers": {"db": tagged("managed")}}).to_string());
    assert_eq!(who(&sandbox, "db"), "managed");
    sandbox.run(&["mcp", "disable", "db"]).exits(4).stderr_has("administrator");
    sandbox.edit_user_settings(|settings| settings["disabledMcpServers"] = json!(["db"]));
    assert_eq!(who(&sandbox, "db"), "managed");
}

#[test]
fn a_bad_or_disabled_entry_does_not_fall_back_to_a_lower_one() {
    let sandbox = Sandbox::new();
    let own = sandbox.add_fixture("db", &[], json!({}));
    for (entry, reason) in [
        (json!({"comand": "x"}), "did you mean `command`?"),
        (json!({"command": "x", "enabled": false}), "is disabled"),
    ] {
        sandbox.project_settings(json!({"mcpServers": {"db": entry}}));
        sandbox.approve();
        sandbox.call("db.pid", &[]).exits(2).stderr_has(reason);
    }
    assert!(own.starts().is_empty());
}

#[test]
fn local_scope_belongs_to_one_workspace_and_is_kept_outside_it() {
    let sandbox = Sandbox::new();
    sandbox.run(&["mcp", "add-json", "db", &tagged("here").to_string()]).success();
    assert_eq!(fs::read_dir(sandbox.workspace()).unwrap().count(), 1, "only .git");
    let namesake = sandbox.new_workspace("other/work");
    sandbox.clarvis(&["mcp", "call", "db.pid"]).cwd(namesake).run().exits(2);
}

#[test]
fn the_sample_is_listed_only_alone_and_always_callable() {
    let sandbox = Sandbox::new();
    assert_eq!(names(&sandbox), ["sample"]);
    sandbox.add_server("db", tagged("user"));
    assert_eq!(names(&sandbox), ["db"]);
    let call = ["mcp", "call", "sample.explain_exit_code", "code=137"];
    sandbox.run(&call).success();
    sandbox.clarvis(&call).cwd(sandbox.new_workspace("other")).run().success();
    assert_eq!(sandbox.daemon_status().unwrap()["processes"].as_array().unwrap().len(), 1);
}

#[test]
fn the_workspace_is_the_nearest_marked_directory() {
    let sandbox = Sandbox::new();
    sandbox.write("package/.cursor/mcp.json", "{}");
    for (cwd, expected) in
        [("work/a/b", "work"), ("work/package/src", "work/package"), ("bare/x", "bare/x")]
    {
        fs::create_dir_all(sandbox.path(cwd)).unwrap();
        let shown = sandbox.clarvis(&["trust", "--json"]).cwd(sandbox.path(cwd)).run().json();
        assert_eq!(shown["workspace"], json!(sandbox.path(expected)));
    }
    let named = sandbox.run(&["trust", "--json", "--workspace", "a"]).json();
    assert_eq!(named["workspace"], json!(sandbox.path("work/a")));
    sandbox.run(&["trust", "--workspace", "nowhere"]).exits(2).stderr_has("nowhere");
}

#[cfg(unix)]
#[test]
fn a_link_to_a_workspace_is_that_workspace() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("project")}}));
    std::os::unix::fs::symlink(sandbox.workspace(), sandbox.path("link")).unwrap();
    let linked = sandbox.run(&["trust", "--json", "--workspace", "../link"]).json();
    assert_eq!(linked, review(&sandbox));
}

#[test]
fn the_home_directory_has_no_project_files() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("user"));
    let personal = json!({"mcpServers": {"theirs": tagged("cursor")}}).to_string();
    sandbox.write(sandbox.user_home().join(".cursor/mcp.json"), personal);
    let below = sandbox.write(sandbox.user_home().join("notes/file"), "");
    for cwd in [&sandbox.user_home(), below.parent().unwrap()] {
        let shown = sandbox.clarvis(&["trust", "--json"]).cwd(cwd).run().json();
        assert_eq!((&shown["workspace"], &shown["state"]), (&json!(cwd), &json!("empty")));
        sandbox.clarvis(&["mcp", "list"]).cwd(cwd).run().stdout_has("db").lacks("theirs");
    }
    let add = sandbox.clarvis(&["mcp", "add", "-s", "project", "x", "--", "x"]);
    add.cwd(sandbox.user_home()).run().exits(2).stderr_has("no project scope");
}
