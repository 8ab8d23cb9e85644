//! Tokens that expire.

use std::sync::{Mutex, mpsc};

use clarvis_tests::remote::{free_port, json_response};
use clarvis_tests::wait_until;
use futures::future::join_all;
use serde_json::json;

use super::{ECHO, LOGIN, Scene};
use crate::assert_echoes;

#[tokio::test(flavor = "multi_thread")]
async fn twenty_calls_that_meet_an_expired_token_cause_one_refresh() {
    let scene = Scene::logged_in();
    let sessions = join_all((0..4).map(|_| scene.sandbox.session())).await;
    for round in 1..=3 {
        scene.issuer.ledger().access.clear();
        let calls = (0..20).map(|n| sessions[n % 4].text("r.echo", json!({"text": "hi"})));
        assert_eq!(join_all(calls).await, ["hi"; 20]);
        assert_eq!(scene.issuer.grants("refresh_token").len(), round);
    }
}

#[test]
fn an_issuer_that_is_down_erases_nothing() {
    let scene = Scene::logged_in();
    let before = std::fs::read(scene.store()).unwrap();
    scene.issuer.ledger().access.clear();
    let (down, is_down) = tokio::sync::watch::channel(true);
    let body = json!({"error": "invalid_grant"});
    scene.issuer.rule(move |_| is_down.borrow().then(|| json_response(503, &body)));
    scene.start(ECHO).finish().exits(3).stderr_has("503");
    assert_eq!(std::fs::read(scene.store()).unwrap(), before);
    down.send(false).unwrap();
    assert_echoes(&scene.sandbox);
    assert_eq!(scene.tabs().len(), 1);
}

#[test]
fn a_login_survives_restarts_with_one_registration_in_all() {
    let scene = Scene::logged_in();
    for _ in 0..2 {
        scene.sandbox.stop_daemon();
        scene.issuer.ledger().access.clear();
        assert_echoes(&scene.sandbox);
    }
    assert_eq!(scene.issuer.seen_at("/register").len(), 1);
}

#[test]
fn a_withdrawn_grant_leads_to_a_new_login_with_the_same_client() {
    let scene = Scene::new();
    // A fixed port, since any other may be taken by the time of the second login.
    let port = free_port();
    scene.configure(json!({"callback_port": port}));
    scene.approving(LOGIN).success();
    scene.issuer.ledger().access.clear();
    scene.issuer.ledger().refresh.clear();
    scene.sandbox.run(ECHO).exits(4);
    assert_eq!(scene.approving(ECHO).text(), "hi");
    assert_eq!(scene.issuer.grants("refresh_token").len(), 1);
    assert_eq!(scene.issuer.seen_at("/register").len(), 1);
}

#[test]
fn with_no_refresh_token_a_refusal_leads_to_a_new_login() {
    let scene = Scene::new();
    scene.issuer.ledger().withheld = "offline_access".into();
    scene.approving(ECHO).success();
    scene.issuer.ledger().access.clear();
    scene.approving(ECHO).success();
    assert!(scene.issuer.grants("refresh_token").is_empty());
}

#[test]
fn a_call_that_is_given_up_while_its_token_is_refreshed_is_never_sent() {
    let scene = Scene::new();
    scene.sandbox.add_server("r", scene.remote.entry("http", json!({"tool_timeout_sec": 3})));
    let in_session = |tool| ["mcp", "call", tool, "--session", "kept"];
    assert_eq!(scene.approving(&in_session("r.count")).text(), "1");
    scene.issuer.ledger().access.clear();
    let (release, released) = mpsc::channel::<()>();
    let released = Mutex::new(released);
    scene.issuer.rule(move |_| {
        let _ = tokio::task::block_in_place(|| released.lock().unwrap().recv());
        None
    });
    scene.sandbox.run(&in_session("r.count")).stderr_has("timed out");
    drop(release);
    wait_until("the refresh", || !scene.issuer.ledger().access.is_empty());
    assert_eq!(scene.sandbox.run(&in_session("r.count")).text(), "2");
}
