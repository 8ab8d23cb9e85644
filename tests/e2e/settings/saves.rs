//! Half of a save is never taken for an edit, and large or abandoned files leave nothing behind.

use std::fs;

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::{Sandbox, wait_until};
use serde_json::{Map, Value, json};

use crate::{names, tagged};

fn guarded(sandbox: &Sandbox) -> std::path::PathBuf {
    sandbox.user_settings(
        json!({"mcpServers": {"db": tagged("")}, "permissions": {"deny": ["db.pid", "sample.*"]}}),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn saving_in_any_way_lifts_no_rule_and_restarts_no_server() {
    let sandbox = Sandbox::new();
    let file = guarded(&sandbox);
    let (text, backup) = (fs::read(&file).unwrap(), file.with_extension("json~"));
    let session = sandbox.session().await;
    let saving = std::thread::spawn(move || {
        for round in 0..600 {
            if round % 2 == 0 {
                fs::rename(&file, &backup).unwrap();
            }
            fs::write(&file, "").unwrap();
            // The editor's pace, and not a wait for anything.
            std::thread::sleep(std::time::Duration::from_millis(2));
            fs::write(&file, &text).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(2));
        }
    });
    let mut calls = 0;
    while calls == 0 || !saving.is_finished() {
        calls += 1;
        assert_eq!(session.text("db.count", json!({})).await, calls.to_string());
        assert_eq!(
            session.call("db.pid", json!({})).await.unwrap_err().kind(),
            ProblemKind::Denied
        );
    }
    saving.join().unwrap();
}

#[test]
fn a_file_that_stays_empty_keeps_its_rules_in_every_workspace_and_then_stops_calls() {
    let sandbox = Sandbox::new();
    let file = guarded(&sandbox);
    sandbox.call("db.pid", &[]).exits(4);
    fs::write(&file, "").unwrap();
    let call = || sandbox.clarvis(&["mcp", "call", "sample.explain_exit_code", "code=1"]);
    call().cwd(sandbox.new_workspace("other")).run().exits(4);

    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_secs(60);
    fs::File::options().write(true).open(&file).unwrap().set_modified(long_ago).unwrap();
    call().run().exits(2).stderr_has("is empty").stderr_has("write {}");
    fs::write(&file, "{}").unwrap();
    call().run().success();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_session_sees_each_save_with_its_next_call() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged(""));
    let session = sandbox.session().await;
    for _ in 0..30 {
        for _ in 0..20 {
            session.text("db.count", json!({})).await;
        }
        sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["db.*"]}));
        assert_eq!(
            session.call("db.count", json!({})).await.unwrap_err().kind(),
            ProblemKind::Denied
        );
        sandbox.edit_user_settings(|settings| settings["permissions"] = json!({}));
    }
}

#[test]
fn a_file_with_too_many_servers_is_refused() {
    let sandbox = Sandbox::new();
    let servers: Map<String, Value> =
        (0..10_001).map(|n| (format!("s{n}"), json!({"command": "x"}))).collect();
    sandbox.write(".mcp.json", json!({"mcpServers": servers}).to_string());
    sandbox.run(&["mcp", "list"]).stderr_has("limit of 10000 servers");
    assert_eq!(names(&sandbox), ["sample"]);
}

#[test]
fn the_drafts_of_a_killed_daemon_are_removed() {
    let sandbox = Sandbox::new();
    let drafts = [
        ".clarvis-a1B2c3",
        "local/.clarvis-draft-0-x",
        "state/trust/.clarvis-draft-0-x",
        "plugins/.staging-x/plugin/file",
    ];
    let drafts = drafts.map(|draft| sandbox.write(sandbox.home().join(draft), "token"));
    sandbox.run(&["mcp", "list"]).success();
    wait_until("the drafts to be gone", || drafts.iter().all(|draft| !draft.exists()));
}
