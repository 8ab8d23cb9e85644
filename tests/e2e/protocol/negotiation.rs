//! Finding out which era a server belongs to.

use clarvis_tests::Sandbox;
use serde_json::json;

fn connects_despite(probe: &str) {
    let sandbox = Sandbox::new();
    let switches = ["--protocol", "2025-03-26", "--probe", probe];
    let journal = sandbox.add_fixture("fx", &switches, json!({}));
    let first = sandbox.call("fx.echo", &["text=hi"]);
    assert_eq!(first.stderr, "");
    assert_eq!(first.text(), "hi");
    let row = sandbox.server("fx");
    assert_eq!(row["state"], "declared", "no crash is counted: {row}");

    let probes = journal.received("server/discover").len();
    assert!(probes <= 1);
    assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi");
    sandbox.stop_daemon();
    assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi");
    assert_eq!(journal.received("server/discover").len(), probes, "the verdict is cached");
}

#[test]
fn an_old_server_answers_the_probe_with_an_error() {
    connects_despite("error");
}

#[test]
fn an_old_server_exits_at_the_probe() {
    connects_despite("exit");
}

#[test]
fn an_old_server_answers_the_probe_with_an_empty_result() {
    connects_despite("empty");
}

#[test]
fn an_old_server_ignores_the_probe() {
    connects_despite("silence");
}

#[test]
fn a_server_of_both_eras_is_spoken_to_in_the_newer() {
    // A server that takes over a second to start is sent `initialize` too, and accepts it.
    let call = clarvis_tests::wait_for("a start without `initialize`", || {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &[], json!({}));
        sandbox.call("fx.pid", &[]).success();
        journal.received("initialize").is_empty().then(|| journal.calls("pid").remove(0))
    });
    let meta = &call["params"]["_meta"];
    assert_eq!(meta["io.modelcontextprotocol/protocolVersion"], "2026-07-28");
    assert_eq!(meta["io.modelcontextprotocol/clientInfo"]["name"], "clarvis");
}

#[test]
fn a_slow_server_keeps_its_era() {
    let sandbox = Sandbox::new();
    let slow = ["--start-delay-ms", "4000"];
    let variants: [&[&str]; 4] = [
        &["--protocol", "2026-07-28"],
        &["--protocol", "2025-06-18", "--probe", "silence"],
        &["--protocol", "2025-06-18", "--probe", "exit"],
        &[],
    ];
    for (number, variant) in variants.iter().enumerate() {
        sandbox.add_fixture(&format!("s{number}"), &[&slow, *variant].concat(), json!({}));
    }
    let call = |n| sandbox.clarvis(&["mcp", "call", &format!("s{n}.echo"), "text=hi"]).spawn();
    for client in [0, 1, 2, 3].map(call) {
        assert_eq!(client.finish().text(), "hi");
    }
}

#[cfg(unix)]
#[test]
fn a_cached_verdict_gives_way_when_the_server_changes_era() {
    let sandbox = Sandbox::new();
    let script = r#"exec "$0" --protocol "$(cat revision)""#;
    let args = json!(["-c", script, clarvis_tests::binary("fixture")]);
    sandbox.add_server("fx", json!({"command": "sh", "args": args}));
    for revision in ["2025-11-25", "2026-07-28", "2024-11-05"] {
        sandbox.write("revision", revision);
        assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi", "{revision}");
    }
}

#[test]
fn an_unknown_revision_is_named_and_refused() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--protocol", "1999-01-01"], json!({}));
    let refused = sandbox.call("fx.count", &[]).stderr_has("1999-01-01");
    assert_ne!(refused.code, Some(0));
    assert!(journal.calls("count").is_empty());
}
