//! Which client logs in, and where it is redirected to.

use clarvis_tests::remote::{Issuer, Remote, Replies, free_port};
use serde_json::json;

use super::{ECHO, LOGIN, Scene, approve};
use crate::{STATELESS, assert_echoes};

const DOCUMENT: &str = "https://app.test/client.json";

#[test]
fn a_configured_client_comes_before_a_document_and_that_before_registration() {
    let mut scene = Scene::new();
    scene.sandbox.set_env("SECRET", "a b+c:secret");
    let port = free_port();
    let uris = json!([format!("http://localhost:{port}/done")]);
    let mut ledger = scene.issuer.ledger();
    ledger.metadata["client_id_metadata_document_supported"] = json!(true);
    ledger.clients.insert(DOCUMENT.into(), json!({"redirect_uris": uris}));
    ledger
        .clients
        .insert("mine".into(), json!({"redirect_uris": uris, "client_secret": "a b+c:secret"}));
    drop(ledger);

    let mut oauth = json!({"client_metadata_url": DOCUMENT, "callback_url": uris[0]});
    scene.configure(oauth.clone());
    scene.approving(ECHO).success();
    oauth["client_id"] = json!("mine");
    oauth["client_secret"] = json!("${SECRET}");
    oauth["scopes"] = json!(["write"]);
    scene.configure(oauth);
    scene.approving(ECHO).success();
    scene.issuer.ledger().access.clear();
    assert_echoes(&scene.sandbox);

    let asked = scene.issuer.seen_at("/authorize");
    assert_eq!([0, 1].map(|n| asked[n].field("client_id")), [DOCUMENT, "mine"]);
    assert_eq!(asked[1].field("scope"), "write offline_access");
    assert!(scene.issuer.seen_at("/register").is_empty());
    assert!(!std::fs::read_to_string(scene.store()).unwrap().contains("b+c"));
}

#[test]
fn with_no_registration_the_error_names_the_setting_and_the_redirect_uri() {
    let scene = Scene::new();
    scene.issuer.ledger().metadata["registration_endpoint"].take();
    let refused = scene.start(ECHO).finish().exits(4);
    refused.stderr_has("`oauth.client_id`").stderr_has("http://127.0.0.1:27182/callback");
}

#[test]
fn two_logins_share_one_callback_port() {
    let scene = Scene::new();
    let other = Remote::start(STATELESS, Replies::Json);
    let _issuer = Issuer::protecting(&other);
    let oauth = json!({"callback_port": free_port()});
    scene.configure(oauth.clone());
    scene.sandbox.add_server("other", other.entry("http", json!({"oauth": oauth})));
    let logins = [scene.open(LOGIN), scene.open(&["mcp", "login", "other"])];
    for (login, tab) in logins {
        approve(&tab);
        login.finish().success();
    }
}

#[test]
fn a_busy_callback_port_names_the_setting() {
    let scene = Scene::new();
    scene.configure(json!({"callback_port": scene.issuer.port}));
    scene.start(LOGIN).finish().exits(4).stderr_has("`oauth.callback_port`");
}

#[test]
fn a_registrations_secret_and_method_survive_a_restart() {
    let scene = Scene::new();
    scene.issuer.ledger().registration =
        json!({"token_endpoint_auth_method": "client_secret_post"});
    scene.approving(ECHO).success();
    scene.sandbox.stop_daemon();
    scene.issuer.ledger().access.clear();
    assert_echoes(&scene.sandbox);
}

#[test]
fn a_forgotten_client_or_a_new_issuer_registers_again() {
    let scene = Scene::logged_in();
    scene.issuer.ledger().clients.clear();
    scene.issuer.ledger().access.clear();
    scene.approving(ECHO).success();
    assert_eq!(scene.issuer.seen_at("/register").len(), 2);

    let successor = Issuer::protecting(&scene.remote);
    scene.issuer.ledger().retired = true;
    scene.approving(ECHO).success();
    assert_eq!(successor.seen_at("/register").len(), 1);
    assert!(successor.grants("refresh_token").is_empty());
}

#[test]
fn client_credentials_need_no_person() {
    let scene = Scene::new();
    scene.issuer.ledger().clients.insert("robot".into(), json!({"client_secret": "robot-secret"}));
    scene.issuer.ledger().tool_scopes.insert("count".into(), "write".into());
    scene.issuer.ledger().metadata.as_object_mut().unwrap().remove("authorization_endpoint");
    scene.start(ECHO).finish().exits(4).stderr_has("`oauth.grant`");
    let robot = |secret| json!({"grant": "client_credentials", "client_id": "robot", "client_secret": secret});
    scene.configure(robot("wrong-secret"));
    scene.sandbox.run(ECHO).exits(4).stderr_has("invalid_client").lacks("wrong-secret");

    scene.configure(robot("robot-secret"));
    assert_echoes(&scene.sandbox);
    assert_echoes(&scene.sandbox);
    scene.issuer.ledger().access.clear();
    assert_echoes(&scene.sandbox);
    assert_eq!(scene.sandbox.call("r.count", &[]).text(), "1");
    let grants = scene.issuer.grants("client_credentials");
    let scopes: Vec<_> = grants.iter().map(|grant| grant.field("scope")).collect();
    assert_eq!(scopes[scopes.len() - 3..], ["read", "read", "write read"]);
}

#[test]
fn a_configured_secret_is_not_shown_to_a_new_issuer() {
    let scene = Scene::new();
    scene.issuer.ledger().clients.insert("robot".into(), json!({"client_secret": "robot-secret"}));
    scene.configure(
        json!({"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"}),
    );
    assert_echoes(&scene.sandbox);
    let successor = Issuer::protecting(&scene.remote);
    scene.sandbox.run(ECHO).exits(4).stderr_has("issuer has changed").stderr_has("mcp logout r");
    assert!(successor.seen_at("/token").is_empty());
}

#[test]
fn one_shells_wrong_client_secret_costs_nobody_the_login() {
    let mut scene = Scene::new();
    let callback = format!("http://127.0.0.1:{}/back", free_port());
    let client = json!({"client_secret": "right-secret", "redirect_uris": [callback]});
    scene.issuer.ledger().clients.insert("mine".into(), client);
    let oauth =
        json!({"client_id": "mine", "client_secret": "${SECRET}", "callback_url": callback});
    scene.configure(oauth);
    scene.sandbox.set_env("SECRET", "right-secret");
    scene.approving(ECHO).success();

    scene.issuer.ledger().access.clear();
    let stale = scene.sandbox.clarvis(ECHO).env("SECRET", "stale-secret").run();
    stale.exits(4).stderr_has("invalid_client").stderr_has("its secret or key");
    assert_echoes(&scene.sandbox);
}
