//! The ways into a login, and out of it.

use clarvis_proto::v1::{self, ProblemKind, activity, session_event};
use clarvis_tests::remote::{json_response, visit};
use clarvis_tests::within;
use serde_json::json;

use super::{ECHO, LOGIN, Scene, approve, redirect_of};
use crate::{SESSIONS, STATELESS, assert_echoes};

#[test]
fn a_call_logs_in_and_the_login_serves_every_later_command() {
    for (kind, switches) in [("http", STATELESS), ("http", SESSIONS), ("sse", SESSIONS)] {
        let scene = Scene::with(kind, switches, json!({}));
        let (call, tab) = scene.open(ECHO);
        let page = approve(&tab);
        assert!(page.status == 200 && page.text.contains("You are logged in"), "{page:?}");
        assert_eq!(call.finish().text(), "hi");
        assert_echoes(&scene.sandbox);
        scene.sandbox.run(&["mcp", "get", "r"]).stdout_has("OAuth token").lacks("access-");
        // The issuer accepts only these bytes, which have no trailing slash.
        assert_eq!(scene.issuer.seen_at("/token")[0].field("resource"), scene.remote.url(""));
    }
}

#[test]
fn without_a_browser_the_call_fails_at_once_and_names_the_ways_out() {
    let scene = Scene::new();
    let refused = scene.sandbox.run(ECHO).exits(4);
    refused.stderr_has("clarvis mcp login r --no-browser").stderr_has("`headers`");
    assert!(scene.issuer.seen().is_empty());
}

#[test]
fn a_login_over_ssh_takes_the_pasted_redirect() {
    let scene = Scene::new();
    let mut login = scene.start(&["mcp", "login", "r", "--no-browser"]);
    login.wait_stderr("Paste");
    let stderr = login.stderr();
    let redirect =
        redirect_of(stderr.split_whitespace().find(|it| it.starts_with("http")).unwrap());
    login.send(redirect.replace("state=", "state=x"));
    login.wait_stderr("not the redirect of this login");
    login.send(format!("  \"{redirect}\"\r"));
    login.finish().success().stdout_has("Logged in").lacks("code-");
    assert_echoes(&scene.sandbox);
    assert!(scene.tabs().is_empty());
}

#[test]
fn three_clients_share_one_tab_and_the_login_outlives_the_first() {
    let scene = Scene::new();
    let (first, tab) = scene.open(ECHO);
    let others = [scene.start(ECHO), scene.start(ECHO)];
    others.iter().for_each(|other| other.wait_stderr(&tab));
    drop(first);
    approve(&tab);
    for other in others {
        assert_eq!(other.finish().text(), "hi");
    }
    assert_eq!(scene.tabs().len(), 1);
    assert_eq!(scene.issuer.seen_at("/register").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn in_the_background_the_session_goes_on_and_hears_of_the_end() {
    let scene = Scene::new();
    let login = v1::LoginMode::Background.into();
    let options = v1::SessionOptions { login, ..scene.sandbox.options() };
    let mut session = scene.sandbox.session_with(options).await;
    let mut call = session.start("r.echo", json!({"text": "hi"})).await;
    assert_eq!(call.result().await.unwrap_err().kind(), ProblemKind::NeedsLogin);
    let url = call.seen.iter().find_map(|seen| match seen {
        activity::Kind::Login(prompt) => Some(prompt.url.clone()),
        _ => None,
    });
    approve(&url.expect("a prompt"));
    let event = within("the end of the login", session.events.message()).await.unwrap().unwrap();
    let finished = v1::LoginFinished { server: "r".into(), problem: None };
    let kind = Some(activity::Kind::LoginFinished(finished));
    assert_eq!(event.event, Some(session_event::Event::Activity(v1::Activity { kind })));
    assert_eq!(session.text("r.echo", json!({"text": "hi"})).await, "hi");
}

#[test]
fn a_step_up_adds_to_the_scopes_and_the_call_runs_once() {
    let scene = Scene::logged_in();
    scene.issuer.ledger().tool_scopes.insert("count".into(), "write".into());
    assert_eq!(scene.approving(&["mcp", "call", "r.count"]).text(), "1");
    assert_eq!(scene.issuer.seen_at("/authorize")[1].field("scope"), "write read offline_access");
    assert!(scene.issuer.grants("refresh_token").is_empty());
}

#[test]
fn a_step_up_that_is_not_granted_does_not_loop() {
    let scene = Scene::logged_in();
    scene.issuer.ledger().tool_scopes.insert("echo".into(), "write".into());
    scene.issuer.ledger().withheld = "write".into();
    scene.approving(ECHO).exits(4);
    scene.start(ECHO).finish().exits(4).stderr_has("scope `write`");
    assert_eq!(scene.tabs().len(), 2);
}

#[test]
fn a_token_wins_over_a_configured_header_which_no_oauth_request_carries() {
    let headers = json!({"Authorization": "Bearer configured", "X-Key": "configured"});
    let scene = Scene::with("http", STATELESS, json!({"headers": headers}));
    scene.sandbox.run(ECHO).exits(4).stderr_has("refuses the configured Authorization header");
    scene.approving(ECHO).success();
    scene.sandbox.run(&["mcp", "get", "r"]).stdout_has("OAuth token, in place of");
    assert_eq!(scene.remote.received("tools/call")[0].header("x-key"), Some("configured"));
    for seen in [scene.issuer.seen(), scene.remote.seen_at("/resource-metadata")].concat() {
        assert!(!format!("{:?}", seen.headers).contains("configured"), "{seen:?}");
    }
}

#[test]
fn a_refusal_in_the_browser_is_reported_and_keeps_the_old_login() {
    let scene = Scene::logged_in();
    let (login, tab) = scene.open(LOGIN);
    let refusal = "error=access_denied&error_description=%3Cscript%3E&was=";
    let page = visit(&redirect_of(&tab).replace("code=", refusal));
    assert!(page.text.contains("The login failed") && !page.text.contains("script"), "{page:?}");
    login.finish().exits(4).stderr_has("access_denied");
    assert_echoes(&scene.sandbox);
}

#[test]
fn logout_revokes_and_ends_open_sessions() {
    let scene = Scene::logged_in();
    let named = [ECHO, &["--session", "kept"]].concat();
    scene.sandbox.run(&named).success();
    scene.sandbox.run(&["mcp", "logout", "r"]).success().stdout_has("revoked");
    assert!(scene.issuer.ledger().access.is_empty() && scene.issuer.ledger().refresh.is_empty());
    scene.sandbox.run(&named).exits(4);
    scene.sandbox.run(&["mcp", "tools", "r"]).exits(4);
    scene.sandbox.run(&["mcp", "logout", "r"]).success().stdout_has("no login");
}

#[test]
fn logout_forgets_the_login_when_revocation_fails() {
    let scene = Scene::logged_in();
    scene.issuer.once(|seen| seen.path == "/revoke", json_response(503, ""));
    scene.sandbox.run(&["mcp", "logout", "r"]).success().stderr_has("cannot revoke");
    scene.sandbox.run(ECHO).exits(4);
}

#[test]
fn a_waiting_login_does_not_hold_up_the_daemons_stop() {
    let scene = Scene::new();
    let (call, _) = scene.open(ECHO);
    scene.sandbox.stop_daemon();
    call.finish().exits(4).stderr_has("the daemon's stop");
}

#[test]
fn a_server_that_wants_an_api_key_is_explained() {
    let scene = Scene::new();
    scene.remote.rule(|seen| Some(json_response(if seen.path == "/mcp" { 401 } else { 404 }, "")));
    scene.start(ECHO).finish().exits(4).stderr_has("offers no OAuth login").stderr_has("API key");
}

#[test]
fn an_abandoned_login_leaves_the_working_one_even_while_discovery_fails() {
    let scene = Scene::logged_in();
    let stored = std::fs::read(scene.store()).unwrap();
    for web in [&*scene.remote, &*scene.issuer] {
        web.rule(|seen| {
            (seen.path.contains(".well-known") || seen.path.contains("metadata"))
                .then(|| json_response(404, "{}"))
        });
    }
    scene.remote.rule(|seen| {
        let client = json!({"client_id": "other", "redirect_uris": seen.json()["redirect_uris"]});
        (seen.path == "/register").then(|| json_response(201, client))
    });
    drop(scene.open(LOGIN));
    assert_eq!(std::fs::read(scene.store()).unwrap(), stored);
    assert_echoes(&scene.sandbox);
}
