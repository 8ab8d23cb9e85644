//! Logins that would not be safe.

use axum::response::{IntoResponse, Redirect};
use clarvis_tests::remote::{Proxy, json_response, visit};
use serde_json::{Value, json};

use super::{ECHO, LOGIN, Scene, approve, redirect_of};

#[test]
fn an_endpoint_that_is_not_https_or_loopback_is_refused() {
    let mut scene = Scene::new();
    // Were such a request made, this proxy would take it to the issuer.
    let proxy = Proxy::start();
    scene.sandbox.set_env("HTTP_PROXY", &proxy.url);
    scene.sandbox.set_env("NO_PROXY", "127.0.0.1");
    let plain = |path| scene.issuer.url(path).replace("127.0.0.1", Proxy::HOST);
    let cases = [
        ("authorization_endpoint", format!("file://{}", scene.browser.display())),
        ("authorization_endpoint", plain("/authorize")),
        ("token_endpoint", plain("/token")),
        ("registration_endpoint", plain("/register")),
        ("revocation_endpoint", plain("/revoke")),
    ];
    for (field, url) in cases {
        let good = std::mem::replace(&mut scene.issuer.ledger().metadata[field], json!(url));
        scene.start(LOGIN).finish().exits(4).stderr_has("neither HTTPS nor HTTP on loopback");
        scene.issuer.ledger().metadata[field] = good;
    }
    scene.issuer.ledger().resource["authorization_servers"] = json!([plain("")]);
    scene.start(LOGIN).finish().exits(4).stderr_has("neither HTTPS nor HTTP on loopback");
    assert!(scene.tabs().is_empty() && proxy.ports().is_empty());
}

#[test]
fn shell_punctuation_reaches_the_browser_as_one_literal_argument() {
    let scene = Scene::new();
    let endpoint = scene.issuer.url("/authorize?a=$(touch${IFS}made);b=`touch${IFS}made`|c");
    scene.issuer.ledger().metadata["authorization_endpoint"] = json!(endpoint);
    scene.approving(LOGIN).success();
    assert!(matches!(&scene.tabs()[..], [tab] if tab.starts_with(&endpoint)), "{:?}", scene.tabs());
    assert!(!scene.sandbox.workspace().join("made").exists());
}

#[test]
fn an_issuer_without_pkce_is_refused() {
    let scene = Scene::new();
    let own = json!({"client_id": "mine"});
    for (methods, oauth) in
        [(Value::Null, json!({})), (json!(["plain"]), own.clone()), (json!([]), own)]
    {
        scene.configure(oauth);
        scene.issuer.ledger().metadata["code_challenge_methods_supported"] = methods;
        scene.start(ECHO).finish().exits(4).stderr_has("PKCE");
    }
}

#[test]
fn a_wrong_or_missing_iss_keeps_the_code_from_the_token_endpoint() {
    let scene = Scene::new();
    for forged in ["iss=x", "other="] {
        let (login, tab) = scene.open(LOGIN);
        assert_eq!(visit(&redirect_of(&tab).replace("iss=", forged)).status, 400);
        login.finish().exits(4).stderr_has("`iss`");
    }
    assert!(scene.issuer.seen_at("/token").is_empty());
}

#[test]
fn a_wrong_state_disturbs_nothing_and_the_right_one_works_once() {
    let scene = Scene::new();
    let (login, tab) = scene.open(LOGIN);
    let redirect = redirect_of(&tab);
    let page = visit(&redirect.replace("state=", "state=reflected"));
    assert!(page.status == 400 && !page.text.contains("reflected"), "{page:?}");
    // The exchange is still under way when the redirect comes a second time.
    let (replay, (sender, replayed)) = (redirect.clone(), std::sync::mpsc::channel());
    scene.issuer.rule(move |seen| {
        if seen.path == "/token" {
            sender.send(tokio::task::block_in_place(|| visit(&replay))).unwrap();
        }
        None
    });
    assert_eq!(visit(&redirect).status, 200);
    assert!(replayed.recv().unwrap().text.contains("No login is waiting"));
    login.finish().success();
    assert_eq!(scene.issuer.seen_at("/token").len(), 1);
}

#[test]
fn the_token_endpoint_may_not_redirect_or_have_its_echo_shown() {
    let scene = Scene::new();
    scene
        .issuer
        .once(|seen| seen.path == "/token", Redirect::temporary("/elsewhere").into_response());
    scene.approving(LOGIN).exits(4).stderr_has("307");
    assert!(scene.issuer.seen_at("/elsewhere").is_empty());

    scene.issuer.rule(|seen| {
        let echo = String::from_utf8_lossy(&seen.body);
        let body = json!({"error": "invalid_request", "error_description": echo});
        (seen.path == "/token").then(|| json_response(400, body))
    });
    let (login, tab) = scene.open(LOGIN);
    approve(&tab);
    let sent = scene.issuer.seen_at("/token").pop().unwrap();
    let failed = login.finish().exits(4).stderr_has("invalid_request");
    failed.lacks(&sent.field("code")).lacks(&sent.field("code_verifier"));
}

#[test]
fn a_key_in_the_url_reaches_neither_the_issuer_nor_the_store() {
    let mut scene = Scene::new();
    scene.sandbox.set_env("KEY", "very-secret-key");
    scene
        .sandbox
        .add_server("r", json!({"type": "http", "url": scene.remote.url("/mcp?key=${KEY}")}));
    scene.approving(ECHO).success().lacks("very-secret");
    assert!(!format!("{:?}", scene.issuer.seen()).contains("very-secret"));
    assert!(!std::fs::read_to_string(scene.store()).unwrap().contains("very-secret"));
}

#[test]
fn a_token_that_the_server_repeats_in_an_error_is_not_shown() {
    let scene = Scene::logged_in();
    let token = scene.issuer.ledger().access.keys().next().unwrap().clone();
    let failed = scene.sandbox.call("r.error", &[&format!("text=bad {token}")]);
    failed.exits(1).stderr_has("bad [redacted]").lacks(&token);
    scene.remote.once(|seen| seen.is("tools/call"), json_response(500, &token));
    scene.sandbox.run(ECHO).exits(3).lacks(&token);
}
