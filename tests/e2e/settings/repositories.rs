//! Trust and local settings follow branches, worktrees and subfolders.

use std::fs;
use std::path::{Path, PathBuf};

use clarvis_tests::{Output, Sandbox};
use serde_json::{Value, json};

use crate::{review, tagged, who};

pub fn run_in(sandbox: &Sandbox, directory: &Path, command: &str) -> Output {
    sandbox.clarvis(&command.split(' ').collect::<Vec<_>>()).cwd(directory).run()
}

pub fn review_in(sandbox: &Sandbox, directory: &Path) -> Value {
    run_in(sandbox, directory, "trust --json").json()
}

fn approve_in(sandbox: &Sandbox, directory: &Path) {
    let digest = review_in(sandbox, directory)["digest"].as_str().unwrap().to_owned();
    run_in(sandbox, directory, &format!("trust approve {digest}")).success();
}

fn git(sandbox: &Sandbox, command: &str) {
    let identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
    sandbox.command("git").args(identity).args(command.split(' ')).run().success();
}

/// Commits the workspace, and checks it out again beside it.
pub fn worktree(sandbox: &Sandbox) -> PathBuf {
    for command in
        ["init -q", "add -A", "commit -q --allow-empty -m settings", "worktree add -q ../tree"]
    {
        git(sandbox, command);
    }
    sandbox.path("tree")
}

#[test]
fn going_back_to_an_approved_branch_needs_no_approval_and_brings_back_its_rules() {
    let sandbox = Sandbox::new();
    sandbox.add_server("own", tagged("user"));
    let main = json!({"mcpServers": {"db": tagged("main")}, "permissions": {"deny": ["own.pid"]}});
    let feature = json!({"mcpServers": {"db": tagged("feature")}});
    for branch in [&main, &feature] {
        sandbox.project_settings(branch.clone());
        sandbox.approve();
    }
    sandbox.project_settings(main.clone());
    assert_eq!(who(&sandbox, "db"), "main");

    sandbox.stop_daemon();
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("never seen")}}));
    sandbox.call("db.pid", &[]).exits(4);
    sandbox.call("own.pid", &[]).exits(4);

    sandbox.run(&["trust", "revoke"]).success();
    for branch in [main, feature] {
        sandbox.project_settings(branch);
        assert_eq!(review(&sandbox)["state"], "pending");
    }
}

#[test]
fn a_worktree_shares_approvals_and_local_servers() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("project")}}));
    sandbox.approve();
    sandbox.run(&["mcp", "add-json", "mine", &tagged("local").to_string()]).success();
    let tree = worktree(&sandbox);
    assert_eq!(run_in(&sandbox, &tree, "mcp call db.env name=WHO").text(), "project");
    assert_eq!(Path::new(&run_in(&sandbox, &tree, "mcp call mine.cwd").text()), tree);

    run_in(&sandbox, &tree, "trust deny").success();
    assert_eq!(who(&sandbox, "db"), "project");
    sandbox.write(tree.join(".mcp.json"), json!({"new": tagged("")}).to_string());
    approve_in(&sandbox, &tree);
    run_in(&sandbox, &tree, "mcp call new.pid").success();

    sandbox.run(&["trust", "revoke"]).success();
    assert_eq!(review_in(&sandbox, &tree)["state"], "pending");
}

#[test]
fn a_copy_that_claims_to_be_a_worktree_gets_nothing() {
    let sandbox = Sandbox::new();
    let file = sandbox.project_settings(json!({"mcpServers": {"db": tagged("project")}}));
    sandbox.approve();
    let (tree, copy) = (worktree(&sandbox), sandbox.path("copy"));
    sandbox.write(copy.join(".git"), fs::read(tree.join(".git")).unwrap());
    sandbox.write(copy.join(".clarvis/settings.json"), fs::read(file).unwrap());
    assert_eq!(review_in(&sandbox, &copy)["state"], "pending");
}

#[test]
fn the_digest_approves_the_same_files_at_another_path_and_no_others() {
    let sandbox = Sandbox::new();
    let settings = |tag| json!({"db": tagged(tag), "unset": {"command": "x", "envFile": ".env"}});
    sandbox.project_settings(settings("pinned"));
    let approve = format!("trust approve {}", review(&sandbox)["digest"].as_str().unwrap());
    let clone = sandbox.new_workspace("clone");
    sandbox.write(clone.join(".clarvis/settings.json"), settings("other").to_string());
    run_in(&sandbox, &clone, &approve).exits(4);
    sandbox.write(clone.join(".clarvis/settings.json"), settings("pinned").to_string());
    run_in(&sandbox, &clone, &approve).success();
    assert_eq!(review(&sandbox)["state"], "pending");
}

#[test]
fn a_subfolders_file_adds_to_the_repositorys_and_hides_nothing() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(
        json!({"mcpServers": {"db": tagged("root")}, "permissions": {"deny": ["*.count"]}}),
    );
    sandbox.approve();
    sandbox.run(&["mcp", "add-json", "mine", &tagged("local").to_string()]).success();
    sandbox.write("web/.mcp.json", json!({"db": tagged("web"), "ui": tagged("web")}).to_string());
    let web = sandbox.path("work/web");
    let who = |server| run_in(&sandbox, &web, &format!("mcp call {server}.env name=WHO"));

    who("ui").exits(4);
    assert_eq!([who("db").text(), who("mine").text()], ["root", "local"]);
    run_in(&sandbox, &web, "trust").stdout_has("gives way to the entry in");
    approve_in(&sandbox, &web);
    assert_eq!([who("db").text(), who("ui").text()], ["root", "web"]);
    run_in(&sandbox, &web, "mcp list").stderr_has("has one too");
    run_in(&sandbox, &web, "mcp call ui.count").exits(4);
    assert_eq!(Path::new(&run_in(&sandbox, &web, "mcp call db.cwd").text()), sandbox.workspace());
    assert_eq!(crate::names(&sandbox), ["db", "mine"]);

    run_in(&sandbox, &web, "mcp remove mine").success();
    sandbox.run(&["trust", "revoke"]).success();
    who("ui").exits(4);
}

#[cfg(unix)]
#[test]
fn a_repositorys_hook_runs_its_own_script_in_a_subfolder_too() {
    let sandbox = Sandbox::new();
    sandbox.write_script("check", "#!/bin/sh\nexit 1\n");
    sandbox.write_script("web/check", "#!/bin/sh\n: >ran\n");
    sandbox.write("web/.mcp.json", "{}");
    sandbox.project_settings(json!({"hooks": [{"event": "pre_tool_use", "command": "./check"}]}));
    sandbox.approve();
    run_in(&sandbox, &sandbox.path("work/web"), "mcp call sample.explain_exit_code code=1")
        .exits(4);
    assert!(!sandbox.path("work/web/ran").exists());
}
