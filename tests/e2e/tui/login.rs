//! A login never holds up a run.

use clarvis_tests::remote::{Issuer, Remote, Replies, visit};
use clarvis_tests::terminal::{desk, key};
use clarvis_tests::wait_for;
use serde_json::json;

use crate::conversation::counting;
use crate::{Scene, ask};

fn behind_a_login() -> (Scene, Remote, Issuer) {
    let scene = Scene::with(counting());
    let remote = Remote::start(&["--tool", "secret_plan"], Replies::Json);
    scene.sandbox.add_server("wiki", remote.entry("http", json!({})));
    scene.sandbox.edit_user_settings(|settings| settings["credential_store"] = json!("file"));
    let issuer = Issuer::protecting(&remote);
    (scene, remote, issuer)
}

#[test]
fn runs_go_on_while_a_login_is_unfinished_and_have_the_server_after_it() {
    let (mut scene, _remote, _issuer) = behind_a_login();
    let tabs = desk::browser(&mut scene.sandbox);
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    scene.snapshot("login", terminal.wait("finish it in your browser").wait("1 unavailable · 1/2"));
    terminal.send(key::ESC).wait_gone("login");
    ask(&terminal, "two", "answer 2.");
    assert!(!terminal.text().contains("login"), "the notice came again:\n{}", terminal.text());

    let tab = wait_for("a tab", || tabs().pop());
    visit(&visit(&tab).location);
    terminal.wait("Logged in to wiki");
    ask(&terminal, "three", "answer 3.");
    let requests = scene.model.requests();
    assert_eq!([0, 1, 2].map(|n| requests[n].tool("secret_plan").is_some()), [false, false, true]);
    assert_eq!(requests[2].prompts(), ["one", "two", "three"]);
    assert!(requests.iter().all(|request| !request.system.contains("login")));
    assert!(!terminal.received().contains("state="));
    assert_eq!(tabs().len(), 1);
}

#[test]
fn without_a_browser_the_notice_says_how_to_log_in() {
    let (scene, _remote, _issuer) = behind_a_login();
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    terminal.wait("clarvis mcp login wiki");
}
