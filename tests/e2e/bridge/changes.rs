//! List changes and resource updates.

use std::sync::atomic::{AtomicUsize, Ordering};

use clarvis_tests::remote::{Remote, Replies, json_response};
use clarvis_tests::{Sandbox, process, wait_until};
use serde_json::json;

use crate::host::{ERAS, Host, pairings, text_of};

#[test]
fn a_servers_change_is_announced() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &switches, json!({}));
        let mut host = Host::start(&sandbox, era, &[]);
        host.listen(&[]);
        host.tool_names();
        host.text("fx__change", json!({"name": "fresh"}));
        host.await_tool("fx__fresh");
    }
}

#[test]
fn an_added_or_approved_server_appears_and_a_revoked_one_stops() {
    for era in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("first", &[], json!({}));
        sandbox.project_settings(
            json!({"mcpServers": {"repo": sandbox.fixture_entry("repo", &[], json!({}))}}),
        );
        let mut host = Host::start(&sandbox, era, &[]);
        host.listen(&[]);
        assert!(!host.tool_names().contains(&"repo__echo".to_owned()));
        let refused = host.call("repo__pid", json!({}));
        assert!(refused["isError"] == true && text_of(&refused).contains("trust"), "{refused}");
        assert_eq!(sandbox.journal("repo").starts().len(), 0);

        sandbox.add_fixture("second", &[], json!({}));
        host.await_tool("second__echo");
        sandbox.approve();
        host.await_tool("repo__echo");

        let pid = host.text("repo__pid", json!({})).parse().unwrap();
        sandbox.run(&["trust", "revoke"]).success();
        process::wait_gone(pid);
        assert_eq!(host.call("repo__pid", json!({}))["isError"], true);
    }
}

#[test]
fn an_update_reaches_only_the_host_that_subscribed() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &switches, json!({"shared": true}));
        let [mut subscriber, mut other] = [(); 2].map(|()| Host::start(&sandbox, era, &["fx"]));
        subscriber.listen(&["fixture://note"]);
        other.listen(&["fixture://pixel"]);
        for uri in ["fixture://note", "fixture://pixel"] {
            other.text("touch", json!({"uri": uri}));
        }
        assert_eq!(
            subscriber.notification("notifications/resources/updated")["uri"],
            "fixture://note"
        );
        assert_eq!(other.notification("notifications/resources/updated")["uri"], "fixture://pixel");
    }
}

#[test]
fn a_subscription_outlives_a_crash_of_its_server_without_a_request() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--protocol", "2025-11-25"], json!({"shared": true}));
    let mut host = Host::start(&sandbox, ERAS[0], &["fx"]);
    host.listen(&["fixture://note"]);
    process::signal(journal.starts()[0], process::Signal::Kill);
    journal.wait_received("resources/subscribe", 2);
    sandbox.call("fx.touch", &["uri=fixture://note"]).success();
    assert_eq!(host.notification("notifications/resources/updated")["uri"], "fixture://note");
}

#[test]
fn a_subscription_outlives_an_outage_and_a_forgotten_session_without_a_request() {
    let sandbox = Sandbox::new();
    let remote = Remote::start(&["--protocol", "2025-11-25"], Replies::Json);
    sandbox.add_server("r", remote.entry("http", json!({})));
    let mut host = Host::start(&sandbox, ERAS[0], &["r"]);
    host.listen(&["fixture://note"]);
    wait_until("the stream", || remote.seen().iter().any(|seen| seen.method == "GET"));

    let refusals = AtomicUsize::new(0);
    remote.rule(move |seen| {
        (seen.method == "GET").then_some(())?;
        let status = *[503, 503, 503, 409, 429].get(refusals.fetch_add(1, Ordering::SeqCst))?;
        Some(json_response(status, "{}"))
    });
    remote.forget_sessions();
    remote.cut_streams();
    wait_until("a new subscription", || remote.received("resources/subscribe").len() == 2);
    host.text("touch", json!({"uri": "fixture://note"}));
    assert_eq!(host.notification("notifications/resources/updated")["uri"], "fixture://note");
}

#[test]
fn a_reconnect_and_a_watched_file_reach_every_host() {
    for is_watched in [false, true] {
        let sandbox = Sandbox::new();
        let tools = sandbox.write(sandbox.path("source/tools.txt"), "");
        let keys = if is_watched { json!({"watch": [tools]}) } else { json!({}) };
        sandbox.add_fixture("fx", &["--tools-file", tools.to_str().unwrap()], keys);
        let start = |era, arguments: &[&str], prefix: &'static str| {
            let mut host = Host::start(&sandbox, era, arguments);
            host.listen(&[]);
            host.tool_names();
            (host, prefix)
        };
        let mut hosts = [start(ERAS[0], &["fx"], ""), start(ERAS[1], &[], "fx__")];
        hosts[0].0.text("pid", json!({}));
        sandbox.write(&tools, "fresh\n");
        if !is_watched {
            sandbox.run(&["mcp", "reconnect", "fx"]).success();
        }
        for (host, prefix) in &mut hosts {
            host.await_tool(&format!("{prefix}fresh"));
        }
    }
}
