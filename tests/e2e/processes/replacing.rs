//! Processes that are replaced: when they hang, on request, or when their files change.

use clarvis_tests::{Sandbox, process, wait_until};
use serde_json::json;

use crate::host::{Era, Host};
use crate::pid;

const WITH_TOOLS_FILE: [&str; 5] = ["--only-tools", "--tool", "pid", "--tools-file", "src/tools"];

#[cfg(unix)]
#[test]
fn a_hung_process_shows_in_list_and_doctor_and_reconnect_ends_it_first() {
    for shared in [true, false] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &[], json!({"shared": shared}));
        let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
        let hung = host.text("pid", json!({})).parse().unwrap();
        process::signal(hung, process::Signal::Stop);
        let stuck = host.send("tools/call", json!({"name": "count"}));
        sandbox.run(&["doctor"]).stdout_has("not responding");
        sandbox.run(&["mcp", "list"]).stdout_has("not responding");

        sandbox.run(&["mcp", "reconnect", "fx"]).success();
        assert!(!process::is_alive(hung));
        assert!(host.response(stuck).to_string().contains("outcome unknown"));
        let fresh = host.text("pid", json!({})).parse().unwrap();
        assert!(fresh != hung && journal.starts().contains(&fresh));
        sandbox.run(&["mcp", "logs", "fx"]).success().lacks("out of memory");
    }
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_call_that_is_given_up_in_the_queue_never_runs() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"tool_timeout_sec": 2}));
    let session = sandbox.session().await;
    let server = crate::pid_in(&session, "fx").await;
    process::signal(server, process::Signal::Stop);
    // More than any pipe holds, so the first is written in part and the second not at all.
    let large = json!({"padding": "é".repeat(2 << 20)});
    let calls =
        tokio::join!(session.call("fx.count", large.clone()), session.call("fx.count", large));
    assert!(calls.0.is_err() && calls.1.is_err());

    process::signal(server, process::Signal::Continue);
    sandbox.add_fixture("fx", &[], json!({}));
    assert_eq!(session.text("fx.count", json!({})).await, "1");
    assert_eq!((journal.calls("count").len(), journal.starts().len()), (1, 1));
}

#[test]
fn reconnect_gives_every_host_the_new_tools() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &WITH_TOOLS_FILE, json!({}));
    let start = |capabilities| {
        let serve = crate::host::serve(&sandbox, &["fx"]);
        let mut host = Host::unmet(serve, Era::Handshake, capabilities).greeted();
        assert_eq!(host.tool_names(), ["pid"]);
        host
    };
    let (mut calling, mut listing) = (start(json!({})), start(json!({"elicitation": {}})));
    let old = calling.text("pid", json!({}));
    drop(start(json!({"elicitation": {"url": {}}})));

    sandbox.write("src/tools", "added\n");
    sandbox.run(&["mcp", "reconnect", "fx"]).success();
    calling.await_tool("added");
    listing.await_tool("added");
    assert_ne!(calling.text("pid", json!({})), old);
    let serve = crate::host::serve(&sandbox, &["fx"]);
    let mut later =
        Host::unmet(serve, Era::Handshake, json!({"elicitation": {"url": {}}})).greeted();
    assert_eq!(later.tool_names(), ["pid", "added"]);
}

#[test]
fn watched_files_restart_a_server_and_other_files_do_not() {
    for shared in [true, false] {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &WITH_TOOLS_FILE, json!({"shared": shared, "watch": ["src/**"]}));
        let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
        assert_eq!(host.tool_names(), ["pid"]);
        let first = host.text("pid", json!({}));
        sandbox.write("notes", "");
        sandbox.call("fx.pid", &[]).success();
        assert_eq!(host.text("pid", json!({})), first);

        // The folder does not exist until now.
        sandbox.write("src/tools", "added\n");
        host.await_tool("added");
        process::wait_gone(first.parse().unwrap());
        sandbox.write("src/tools", "second\n");
        host.await_tool("second");

        drop(host);
        sandbox.write("src/tools", "third\n");
        sandbox.run(&["mcp", "tools", "fx"]).success().stdout_has("third");
    }
}

#[cfg(unix)]
#[test]
fn a_shared_server_follows_a_workspace_that_is_made_again() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--tool", "read_file"], json!({"shared": true}));
    for clone in ["first", "second", "third"] {
        sandbox.write("README", clone);
        assert_eq!(sandbox.call("fx.read_file", &["path=README"]).text(), clone);
        std::fs::rename(sandbox.workspace(), sandbox.path(clone)).unwrap();
        sandbox.new_workspace("work");
    }
}

#[test]
fn the_next_result_says_that_a_private_server_lost_its_state() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    assert_eq!(host.text("count", json!({})), "1");
    process::signal(journal.starts()[0], process::Signal::Kill);
    wait_until("the loss", || sandbox.daemon_log().contains("lost a server"));

    let content = host.call("count", json!({}))["content"].take();
    assert_eq!(content[0]["text"], "1");
    assert!(content[1]["text"].as_str().unwrap().contains("was restarted"), "{content}");
    assert_eq!(host.call("count", json!({}))["content"].as_array().unwrap().len(), 1);
}

#[test]
fn one_sessions_crashes_do_not_hold_back_another_sessions_process() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    wait_until("a back-off", || {
        let crash = sandbox.call("fx.exit", &["--session", "unlucky", "code=1", "text=its input"]);
        crash.stderr.contains("keeps failing")
    });
    pid(sandbox.call("fx.pid", &[]).lacks("its input"));
}

#[test]
fn a_start_that_outlives_its_caller_is_joined_by_the_next() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--start-gate", "go"], json!({}));
    let first = sandbox.clarvis(&["mcp", "call", "fx.count"]).spawn();
    wait_until("the start", || !journal.starts().is_empty());
    drop(first);
    wait_until("its departure", || sandbox.daemon_status().unwrap()["sessions"] == json!([]));

    let second = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();
    wait_until("the next try", || sandbox.daemon_status().unwrap()["sessions"] != json!([]));
    sandbox.write("go", "");
    assert_eq!([pid(second.finish())], journal.starts()[..]);
    assert!(journal.calls("count").is_empty());
}

#[test]
fn a_host_finds_its_habitual_servers_running_and_no_others() {
    let sandbox = Sandbox::new();
    let used = sandbox.add_fixture("used", &[], json!({}));
    let unused = sandbox.add_fixture("unused", &[], json!({}));
    for _ in 0..2 {
        let mut host = Host::start(&sandbox, Era::Handshake, &[]);
        host.tool_names();
        let server = host.text("used__pid", json!({})).parse().unwrap();
        drop(host);
        process::wait_gone(server);
    }
    sandbox.stop_daemon();
    let before = (used.starts().len(), unused.starts().len());

    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    host.tool_names();
    wait_until("the background start", || used.starts().len() > before.0);
    assert_eq!(host.text("used__pid", json!({})), used.starts()[before.0].to_string());
    assert_eq!(unused.starts().len(), before.1);
}
