//! One daemon starts, with whichever command comes first.

use std::collections::HashSet;
use std::fs;

use clarvis_tests::{Running, Sandbox, binary, process, wait_until};
use serde_json::json;

use crate::{daemons_started, start};

#[test]
fn twenty_cold_clients_get_one_daemon_and_one_shared_server() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let clients: Vec<Running> =
        (0..20).map(|_| sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn()).collect();
    let pids: HashSet<_> = clients.into_iter().map(|client| client.finish().text()).collect();
    assert_eq!((pids.len(), journal.starts().len(), daemons_started(&sandbox)), (1, 1, 1));
}

#[test]
fn a_killed_daemon_is_replaced_and_leaves_no_server() {
    let sandbox = Sandbox::new();
    let switches = ["--ignore-eof", "--ignore-term"];
    let journal = sandbox.add_fixture("fx", &switches, json!({"shared": true}));
    sandbox.call("fx.pid", &[]).success();
    let first = sandbox.daemon_pid();
    let tree = process::tree(first);
    assert!(tree.contains(&journal.starts()[0]));

    process::signal(first, process::Signal::Kill);
    tree.into_iter().for_each(process::wait_gone);
    assert!(sandbox.daemon_status().is_none());
    assert_ne!(start(&sandbox), first);
}

#[test]
fn what_a_killed_daemon_was_writing_is_removed() {
    let sandbox = Sandbox::new();
    let state = sandbox.home().join("state");
    let [draft, other] =
        [".clarvis-a1B2c3", "other"].map(|name| sandbox.write(state.join(name), ""));
    start(&sandbox);
    wait_until("the draft's removal", || !draft.exists());
    assert!(other.exists());
}

#[test]
fn a_second_daemon_yields_and_disturbs_nothing() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    let second = sandbox.command(sandbox.program("clarvisd")).run();
    second.exits(1).stderr_has("already running").stderr_has(&format!("pid {pid}"));
    assert_eq!(sandbox.daemon_pid(), pid);
}

#[test]
fn the_reason_for_a_failed_start_is_shown() {
    let sandbox = Sandbox::new();
    let failed = sandbox.clarvis(&["mcp", "list"]).env("CLARVIS_LOG", "loud").run();
    failed.exits(3).stderr_has("did not start").stderr_has("CLARVIS_LOG").stderr_has("hint: use");

    let lock = sandbox.home().join("run").join("clarvisd.lock");
    fs::create_dir_all(&lock).unwrap();
    sandbox.run(&["mcp", "list"]).exits(3).stderr_has("did not start").stderr_has("clarvisd.lock");
    fs::remove_dir(lock).unwrap();
    sandbox.run(&["mcp", "list"]).success();
}

#[test]
fn the_daemon_is_looked_for_beside_the_client_and_then_on_the_path() {
    let sandbox = Sandbox::new();
    let (client, daemon) = (binary("clarvis"), binary("clarvisd"));
    // On the file system of the build, so that a link can stand in for a copy.
    let elsewhere = tempfile::tempdir_in(client.parent().unwrap()).unwrap();
    let alone = elsewhere.path().join(client.file_name().unwrap());
    fs::hard_link(&client, &alone).unwrap();

    let start = || sandbox.command(&alone).args(["daemon", "start"]);
    start().env("PATH", sandbox.path("tmp")).run().exits(3).stderr_has("cannot find clarvisd");
    start().env("PATH", daemon.parent().unwrap()).run().success();
}

#[test]
fn calls_work_when_the_log_and_the_published_state_cannot_be_written() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home().join("logs"), "a file in the way");
    fs::create_dir_all(sandbox.home().join("run").join("clarvisd.state")).unwrap();
    sandbox.call("sample.explain_exit_code", &["code=137"]).success();
}

#[test]
fn two_homes_have_two_daemons() {
    let sandbox = Sandbox::new();
    let other =
        |command| sandbox.clarvis(&["daemon", command, "--json"]).env("CLARVIS_HOME", "~/b");
    let (first, second) = (start(&sandbox), other("start").run().success().json());
    other("stop").run().success();
    assert_ne!(second["pid"], first);
    assert!(sandbox.path("home/b/run").is_dir());
    assert_eq!(sandbox.daemon_pid(), first);
}
