//! Elicitation and roots, between every era of host and of server.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::host::{Era, Host, pairings, serve};

fn asking_host(sandbox: &Sandbox, era: Era, arguments: &[&str]) -> Host {
    Host::unmet(serve(sandbox, arguments), era, json!({"elicitation": {"form": {}, "url": {}}}))
        .greeted()
}

#[test]
fn a_question_reaches_the_host_and_its_answer_the_server() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &switches, json!({}));
        let mut host = asking_host(&sandbox, era, &[]);
        let answer: Value = serde_json::from_str(&host.text("fx__ask", json!({}))).unwrap();
        assert_eq!(answer["content"]["name"], "Ada");
        assert_eq!(host.questions[0]["message"], "[fx] What is your name?");
        // A stateless server is called once more with the answer, and an older one is not.
        assert_eq!(journal.calls("ask").len(), if switches[1] == "2026-07-28" { 2 } else { 1 });

        host.text("fx__ask_url", json!({}));
        assert_eq!(host.questions[1]["url"], "https://example.com/confirm");
        assert!(era == Era::Stateless || host.questions[1]["elicitationId"].is_string());
    }
}

#[test]
fn a_shared_server_never_asks() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &switches, json!({"shared": true}));
        let mut host = asking_host(&sandbox, era, &["fx"]);
        assert_eq!(host.text("ask", json!({})), "not offered");
        host.request("tools/call", json!({"name": "ask", "arguments": {"force": true}}));
        host.bridge.wait_stderr("remove `shared`");
        assert_eq!(host.questions.len(), 0);
    }
}

#[test]
fn an_answer_to_a_call_that_is_gone_does_not_run_it_again() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--protocol", "2025-11-25"], json!({}));
    let mut host = asking_host(&sandbox, Era::Stateless, &["fx"]);
    for state in ["stale", "clarvis-stale"] {
        let response = host.request("tools/call", json!({"name": "count", "requestState": state}));
        assert_eq!(response["error"]["code"], -32602);
    }
    assert_eq!(journal.calls("count").len(), 0);
}

#[test]
fn the_hosts_roots_go_only_to_private_servers_that_take_roots() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("private", &switches, json!({"roots": true}));
        sandbox.add_fixture("shared", &switches, json!({"roots": true, "shared": true}));
        sandbox.add_fixture("plain", &switches, json!({}));
        let mut host =
            Host::unmet(serve(&sandbox, &[]), era, json!({"roots": {"listChanged": true}}));
        host.roots = json!([{"uri": "file:///first"}]);
        let mut host = host.greeted();
        assert_eq!(host.text("private__roots", json!({})), r#"["file:///first"]"#);
        assert!(!host.text("shared__roots", json!({})).contains("first"));
        assert_eq!(host.text("plain__roots", json!({})), "not offered");

        host.roots = json!([{"uri": "file:///second"}]);
        host.notify("notifications/roots/list_changed", json!({}));
        assert_eq!(host.text("private__roots", json!({})), r#"["file:///second"]"#);
    }
}

#[test]
fn an_adopted_server_gets_no_roots_from_a_host_that_has_none() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"roots": true}));
    let roots =
        |arguments| Host::start(&sandbox, Era::Handshake, arguments).text("roots", json!({}));
    assert_eq!(roots(&["fx", "--adopted"]), "not offered");
    assert_eq!(roots(&["fx", "--scope", "user"]), "not offered");
    assert!(roots(&["fx"]).contains("file:"));
}
