//! What version 0.1.0 stored goes on working. It wrote the two records in `version_1/`, about the
//! three project files beside them.

use std::fs;
use std::path::{Path, PathBuf};

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::repositories::{review_in, run_in, worktree};
use crate::{review, tagged};

const APPROVED: &str = include_str!("version_1/approved.json");
const DENIED: &str = include_str!("version_1/denied.json");

fn write_project(sandbox: &Sandbox) {
    sandbox.write(".clarvis/settings.json", include_str!("version_1/project.json"));
    sandbox.write(".mcp.json", include_str!("version_1/claude.json"));
    sandbox.write(".vscode/mcp.json", include_str!("version_1/vscode.json"));
}

/// Puts `record` where version 0.1.0 kept that of `directory`, which must not be a worktree yet.
fn store_record(sandbox: &Sandbox, directory: &Path, record: &str) -> PathBuf {
    run_in(sandbox, directory, "trust deny").success();
    let file = fs::read_dir(sandbox.home().join("state/trust")).unwrap().next().unwrap().unwrap();
    let mut record: serde_json::Value = serde_json::from_str(record).unwrap();
    record["workspace"] = json!(directory);
    sandbox.write(file.path(), record.to_string())
}

#[test]
fn an_approval_stays_whole_and_joins_the_later_ones() {
    let sandbox = Sandbox::new();
    write_project(&sandbox);
    store_record(&sandbox, &sandbox.workspace(), APPROVED);
    let shown = sandbox.run(&["trust"]).text();
    assert!(shown.contains("is approved") && review(&sandbox)["allows_code"] == true, "{shown}");

    sandbox.project_settings(json!({"mcpServers": {"db": tagged("")}}));
    sandbox.call("sample.explain_exit_code", &["code=1"]).exits(4).stderr_has("sample.*");
    sandbox.approve();
    write_project(&sandbox);
    assert_eq!(review(&sandbox)["state"], "approved");
}

#[test]
fn a_denial_stays() {
    let sandbox = Sandbox::new();
    write_project(&sandbox);
    store_record(&sandbox, &sandbox.workspace(), DENIED);
    assert_eq!(review(&sandbox)["state"], "denied");
}

#[test]
fn a_worktree_keeps_its_own_approval_and_local_servers() {
    let sandbox = Sandbox::new();
    write_project(&sandbox);
    let tree = sandbox.new_workspace("tree");
    run_in(&sandbox, &tree, "mcp add mine -- x").success();
    store_record(&sandbox, &tree, APPROVED);
    fs::remove_dir_all(&tree).unwrap();
    assert_eq!(worktree(&sandbox), tree);

    assert_eq!(review_in(&sandbox, &tree)["state"], "approved");
    run_in(&sandbox, &tree, "mcp list").stdout_has("mine");
    sandbox.run(&["trust", "revoke"]).success();
    assert_eq!(review_in(&sandbox, &tree)["state"], "pending");
}
