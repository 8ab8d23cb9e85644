//! What an edit of the settings does to running servers.

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::{Sandbox, process};
use serde_json::json;

use crate::{pid, pid_in};

#[tokio::test(flavor = "multi_thread")]
async fn only_changed_servers_restart() {
    for shared in [false, true] {
        let sandbox = Sandbox::new();
        for name in ["changed", "kept", "removed"] {
            sandbox.add_fixture(name, &[], json!({"shared": shared}));
        }
        let session = sandbox.session().await;
        let changed = pid_in(&session, "changed").await;
        let kept = pid_in(&session, "kept").await;
        let removed = pid_in(&session, "removed").await;

        sandbox.edit_user_settings(|settings| {
            let servers = settings["mcpServers"].as_object_mut().unwrap();
            servers["changed"]["env"] = json!({"MODE": "new"});
            servers.remove("removed");
        });
        // No request follows the save: the daemon has to notice it.
        process::wait_gone(changed);
        process::wait_gone(removed);
        assert_eq!(session.text("changed.env", json!({"name": "MODE"})).await, "new");
        assert_eq!(pid_in(&session, "kept").await, kept);
        let gone = session.call("removed.pid", json!({})).await.unwrap_err();
        assert_eq!(gone.kind(), ProblemKind::NotFound);
    }
}

#[test]
fn a_shared_process_does_not_outlive_its_entry() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let first = pid(sandbox.call("fx.pid", &[]));
    sandbox.add_fixture("fx", &["--only-tools"], json!({"shared": true}));
    let second = pid(sandbox.call("fx.pid", &[]));
    assert_ne!(first, second);
    process::wait_gone(first);

    sandbox.run(&["mcp", "disable", "fx"]).success();
    process::wait_gone(second);
}

#[test]
fn a_changed_env_file_reaches_the_next_call() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true, "envFile": "vars.env"}));
    for value in ["first", "later"] {
        sandbox.write("vars.env", format!("MODE={value}\n"));
        sandbox.approve();
        assert_eq!(sandbox.call("fx.env", &["name=MODE"]).text(), value);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn revoking_trust_stops_the_projects_servers() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("mine", &[], json!({"shared": true}));
    sandbox.project_settings(json!({"mcpServers": {
        "common": sandbox.fixture_entry("common", &[], json!({"shared": true})),
        "own": sandbox.fixture_entry("own", &[], json!({})),
    }}));
    sandbox.approve();
    let session = sandbox.session().await;
    let mine = pid(sandbox.call("mine.pid", &[]));
    let projects = [
        pid(sandbox.call("common.pid", &[])),
        pid(sandbox.call("own.pid", &["--session", "job"])),
        pid_in(&session, "own").await,
    ];

    sandbox.run(&["trust", "revoke"]).success();
    projects.into_iter().for_each(process::wait_gone);
    let refused = session.call("own.pid", json!({})).await.unwrap_err();
    assert_eq!(refused.kind(), ProblemKind::NeedsTrust);
    assert_eq!(pid(sandbox.call("mine.pid", &[])), mine);
}
