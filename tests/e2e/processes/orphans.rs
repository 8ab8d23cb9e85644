//! No descendant survives, however its server or the daemon ends.

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Journal, Sandbox};
use serde_json::json;

use crate::pid;

/// A shell wrapper that leaves a child in the background, and whose server ignores EOF and TERM.
/// Returns the whole tree once it runs.
fn start_stubborn(sandbox: &Sandbox, shared: bool, call: &[&str]) -> (Journal, Vec<u32>) {
    let journal = sandbox.journal("fx");
    let script = r#"echo $$ >wrapper; (trap '' TERM; exec sleep 300) & "$@"; true"#;
    let fixture = clarvis_tests::binary("fixture");
    let args = json!([
        "-c",
        script,
        "sh",
        fixture,
        "--ignore-eof",
        "--ignore-term",
        "--journal",
        journal.path()
    ]);
    sandbox.add_server("fx", json!({"command": "sh", "args": args, "shared": shared}));
    let server = pid(sandbox.call("fx.pid", call));
    let wrapper = std::fs::read_to_string(sandbox.workspace().join("wrapper")).unwrap();
    let tree = process::tree(wrapper.trim().parse().unwrap());
    assert!(tree.len() == 3 && tree.contains(&server), "{tree:?}");
    (journal, tree)
}

#[test]
fn closing_a_session_ends_a_stubborn_tree() {
    let sandbox = Sandbox::new();
    let (journal, tree) = start_stubborn(&sandbox, false, &["--session", "job"]);
    sandbox.run(&["session", "close", "job"]).success();
    tree.into_iter().for_each(process::wait_gone);
    assert_eq!(journal.eofs(), journal.starts(), "stdin closes first");
}

#[test]
fn stopping_the_daemon_ends_a_stubborn_tree() {
    let sandbox = Sandbox::new();
    let (_, tree) = start_stubborn(&sandbox, true, &[]);
    sandbox.stop_daemon();
    tree.into_iter().for_each(process::wait_gone);
}

#[test]
fn killing_the_daemon_ends_a_stubborn_tree() {
    let sandbox = Sandbox::new();
    start_stubborn(&sandbox, true, &[]);
    let daemon = sandbox.daemon_pid();
    let everything = process::tree(daemon);
    process::signal(daemon, Signal::Kill);
    everything.into_iter().for_each(process::wait_gone);
}

#[test]
fn reconnecting_ends_the_old_tree() {
    let sandbox = Sandbox::new();
    let (_, tree) = start_stubborn(&sandbox, true, &[]);
    sandbox.run(&["mcp", "reconnect", "fx"]).success();
    tree.iter().copied().for_each(process::wait_gone);
    assert!(!tree.contains(&pid(sandbox.call("fx.pid", &[]))));
}

#[test]
fn a_server_that_is_still_starting_ends_with_the_daemon() {
    for signal in [Signal::Term, Signal::Kill] {
        let sandbox = Sandbox::new();
        let journal =
            sandbox.add_fixture("fx", &["--start-gate", "never"], json!({"shared": true}));
        let client = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();
        let server = clarvis_tests::wait_for("the start", || journal.starts().pop());
        drop(client);
        process::signal(sandbox.daemon_pid(), signal);
        process::wait_gone(server);
    }
}

#[test]
fn a_call_in_flight_is_not_repeated_after_the_daemon_is_killed() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let client = sandbox.clarvis(&["mcp", "call", "fx.count", "then=hang"]).spawn();
    journal.wait_call("count", 1);
    process::signal(sandbox.daemon_pid(), Signal::Kill);
    client.finish().exits(3);
    assert_eq!(sandbox.call("fx.echo", &["text=again"]).text(), "again");
    assert_eq!(journal.calls("count").len(), 1);
}
