//! A host that never restarts its servers keeps working when the daemon goes.

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::host::{ERAS, Era, Host, serve, text_of};

#[test]
fn a_killed_daemon_fails_the_call_in_flight_once_and_the_next_works() {
    for era in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &[], json!({}));
        let mut host = Host::unmet(serve(&sandbox, &[]), era, json!({"elicitation": {}})).greeted();
        // A checkpoint covers the first call, because an answer follows it. None covers the second.
        let covered =
            host.send("tools/call", json!({"name": "fx__count", "arguments": {"then": "hang"}}));
        host.text("fx__pid", json!({}));
        let uncovered =
            host.send("tools/call", json!({"name": "fx__count", "arguments": {"then": "hang"}}));
        journal.wait_call("count", 2);
        process::signal(sandbox.daemon_pid(), Signal::Kill);

        for id in [covered, uncovered] {
            let response = host.response(id);
            assert!(
                response["error"]["message"].as_str().unwrap().contains("outcome unknown"),
                "{response}"
            );
        }
        assert!(host.text("fx__ask", json!({})).contains("Ada"));
        assert_eq!(journal.calls("count").len(), 2);
    }
}

#[test]
fn a_stopped_daemon_starts_again_at_the_next_request_with_the_subscriptions() {
    for era in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--protocol", "2025-11-25"], json!({}));
        let mut host = Host::start(&sandbox, era, &["fx"]);
        host.listen(&["fixture://note"]);
        host.text("pid", json!({}));
        sandbox.stop_daemon();
        assert_eq!(sandbox.daemon_status(), None);

        assert_eq!(host.text("count", json!({})), "1");
        journal.wait_received("resources/subscribe", 2);
        host.text("touch", json!({"uri": "fixture://note"}));
        assert_eq!(host.notification("notifications/resources/updated")["uri"], "fixture://note");
    }
}

#[test]
fn a_call_made_during_a_drain_runs_once_on_the_next_daemon() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let gate = sandbox.path("gate");
    let slow = host.send(
        "tools/call",
        json!({"name": "wait", "arguments": {"file": gate, "text": "finished"}}),
    );
    journal.wait_call("wait", 1);
    process::signal(sandbox.daemon_pid(), Signal::Term);
    wait_until("the drain", || sandbox.daemon_log().contains("stopping"));
    let late = host.send("tools/call", json!({"name": "count"}));
    sandbox.write(&gate, "");

    assert_eq!(text_of(&host.response(slow)["result"]), "finished");
    assert_eq!(text_of(&host.response(late)["result"]), "1");
    assert_eq!((journal.calls("count").len(), journal.starts().len()), (1, 2));
}

#[test]
fn a_deferred_call_does_not_run_again_when_the_next_daemon_dies_too() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let gate = sandbox.path("gate");
    host.send("tools/call", json!({"name": "wait", "arguments": {"file": gate}}));
    journal.wait_call("wait", 1);
    process::signal(sandbox.daemon_pid(), Signal::Term);
    wait_until("the drain", || sandbox.daemon_log().contains("stopping"));
    let late = host.send("tools/call", json!({"name": "count", "arguments": {"then": "hang"}}));
    sandbox.write(&gate, "");
    journal.wait_call("count", 1);
    process::signal(sandbox.daemon_pid(), Signal::Kill);

    assert!(host.response(late)["error"]["message"].as_str().unwrap().contains("outcome unknown"));
    host.text("pid", json!({}));
    assert_eq!(journal.calls("count").len(), 1);
}

#[test]
fn an_idle_bridge_sits_out_a_long_drain() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let slow = sandbox.clarvis(&["mcp", "call", "fx.sleep", "ms=7000"]).spawn();
    journal.wait_call("sleep", 1);
    process::signal(sandbox.daemon_pid(), Signal::Term);
    slow.finish().success();
    assert_eq!(host.text("echo", json!({"text": "back"})), "back");
}
