//! A login never holds up a run.

use clarvis_tests::remote::{Issuer, Remote, Replies, visit};
use clarvis_tests::terminal::{Terminal, desk, key};
use clarvis_tests::{wait_for, wait_until};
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
    scene.snapshot("login", terminal.wait("finish it in your browser").wait("1 unavailable"));
    terminal.send(key::ESC).wait_gone("login");
    ask(&terminal, "two", "answer 2.");
    assert!(
        !terminal.text().contains("needs a login"),
        "the notice came again:\n{}",
        terminal.text()
    );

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
    terminal.wait("needs a login").send(key::CTRL_N).wait("hint: /login wiki");
}

/// The address that the login screen has put on the clipboard.
fn copied_address(terminal: &Terminal) -> String {
    terminal.wait("Ctrl-Y").send(key::CTRL_Y).wait("copy the address.");
    let shown = terminal.text().replace('\n', "");
    let address = crate::clipboard(terminal);
    assert!(shown.contains(&address), "{address} is not in {shown}");
    address
}

#[test]
fn a_login_whose_tab_was_closed_is_shown_and_opened_again() {
    let (mut scene, _remote, _issuer) = behind_a_login();
    let tabs = desk::browser(&mut scene.sandbox);
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "answer 1.");
    let tab = wait_for("a tab", || tabs().pop());
    assert_eq!(copied_address(terminal.wait("/login wiki").enter("/login wiki")), tab);
    wait_until("a second tab", || tabs() == [&*tab; 2]);
    terminal.send(key::CTRL_O);
    wait_until("a third tab", || tabs() == [&*tab; 3]);
    visit(&visit(&tab).location);
    terminal.wait("Logged in to wiki").wait("Ask anything");
}

#[test]
fn a_redirect_is_pasted_without_a_browser_and_the_login_is_forgotten() {
    let (scene, _remote, _issuer) = behind_a_login();
    let terminal = scene.open(&[]);
    let address = copied_address(terminal.enter("/login").wait("Log in to").enter(""));
    scene.picture("login_address", &terminal);
    terminal.paste("nonsense").enter("").wait("Ctrl-N more");
    terminal
        .paste(&visit(&address).location)
        .enter("")
        .wait("Logged in to wiki")
        .wait("Ask anything");
    scene.sandbox.call("wiki.secret_plan", &[]).success();
    terminal.enter("/logout wiki").wait("Logged out of wiki");
    assert!(scene.sandbox.server("wiki")["login"].is_null());
    terminal.enter("/logout wiki").wait("There was no login");
}
