//! What differs when a person is at the terminal.

use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::terminal::{Terminal, desk, key};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::{Value, json};

use crate::with_fixture;

fn call(sandbox: &Sandbox, arguments: &[&str]) -> Terminal {
    Terminal::sized(sandbox.clarvis(&["mcp", "call"]).args(arguments), 200, 80)
}

/// The `ElicitResult` that the fixture got, which is the last line.
fn answer(mut terminal: Terminal) -> Value {
    assert_eq!(terminal.finish(), 0, "{}", terminal.text());
    let text = terminal.text();
    serde_json::from_str(&text[text.find("{\"action").expect(&text)..]).expect(&text)
}

/// Answers once `question` is the last thing above the prompt.
fn reply(terminal: &Terminal, question: &str, line: &str) {
    terminal.wait_screen(question, |screen| {
        let text = clarvis_tests::terminal::text(screen);
        text.contains(question) && text.ends_with(['>', ':'])
    });
    terminal.enter(line);
}

#[test]
fn a_form_checks_each_field_and_is_reviewed() {
    for protocol in ["2025-11-25", "2026-07-28"] {
        let sandbox = desk::sandbox();
        sandbox.add_server("fx", json!({"command": "fixture", "args": ["--protocol", protocol]}));
        let terminal = call(&sandbox, &["fx.ask", &format!("schema:={}", desk::every_field())]);
        for (question, line) in [
            ("Email", "nobody"),
            ("expected an email", "a@example.com"),
            ("seats", ""),
            ("budget", "12.5"),
            ("day", ""),
            ("window", "n"),
            ("size", ""),
            ("is required", "2"),
            ("meal", "fish"),
            ("extras", "1,2,3"),
            ("expected at most", "bag, 3"),
            ("Send this?", "y"),
        ] {
            reply(&terminal, question, line);
        }
        terminal.wait("accept");
        let text = terminal.text();
        let dialogue = &text[text.find("Server").unwrap()..text.find("{\"action").unwrap()];
        insta::allow_duplicates!(insta::assert_snapshot!("form", dialogue));
        assert_eq!(answer(terminal), desk::every_answer());
    }
}

#[test]
fn a_form_can_be_edited_declined_or_cancelled() {
    let sandbox = with_fixture();
    let terminal = call(&sandbox, &["fx.ask"]);
    reply(&terminal, "Name", "Ada");
    reply(&terminal, "Send this?", "edit");
    reply(&terminal, "[Ada]", "Grace");
    reply(&terminal, "Name  Grace", "n");
    assert_eq!(answer(terminal), json!({"action": "decline"}));

    let terminal = call(&sandbox, &["fx.ask"]);
    terminal.wait("Name").send(key::CTRL_D);
    assert_eq!(answer(terminal), json!({"action": "cancel"}));
}

/// Answers the nth showing of a prompt that ends in `choices`.
fn decide(terminal: &Terminal, choices: &str, nth: usize, keys: &str) {
    terminal.wait_screen(choices, |screen| {
        let text = clarvis_tests::terminal::text(screen);
        text.matches(choices).count() == nth && text.ends_with(choices)
    });
    terminal.send(keys);
}

#[test]
fn stray_text_approves_nothing_and_always_is_confirmed() {
    let model = Model::script([
        Reply::text("thinking").and_call("count", json!({})).held(),
        Reply::text("done"),
    ]);
    let sandbox = desk::sandbox();
    sandbox.user_settings(model.settings(Api::Chat));
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut terminal = Terminal::sized(sandbox.clarvis(&["-p", "Count"]), 200, 80);
    terminal.wait("thinking").enter("yes").wait("yes");
    model.release();
    let choices = "no/explain):";
    let stray = ["a\r", "\r", "what\r", "yes\rand more", "one\ryes\r", "always\ryes\r"];
    for (at, keys) in stray.into_iter().enumerate() {
        decide(&terminal, choices, at + 1, keys);
    }
    decide(&terminal, choices, stray.len() + 1, "always\r");
    decide(terminal.wait("The rule goes into"), "rule? (yes/no):", 1, "n\r");
    decide(&terminal, choices, stray.len() + 2, "always\r");
    assert!(journal.calls("count").is_empty());
    decide(&terminal, "rule? (yes/no):", 2, "y\r");
    assert_eq!(
        terminal
            .wait("clarvis permissions remove allow fx.count")
            .wait("done")
            .text()
            .matches("To undo")
            .count(),
        1
    );
    assert_eq!(terminal.finish(), 0);
    assert_eq!(journal.calls("count").len(), 1);
    sandbox.run(&["permissions", "list"]).stdout_has("fx.count");
    sandbox.run(&["permissions", "remove", "allow", "fx.count"]).success();
}

#[test]
fn a_paste_neither_sends_a_form_nor_trusts_a_workspace() {
    let sandbox = with_fixture();
    let terminal = call(&sandbox, &["fx.ask"]);
    reply(&terminal, "Name", "Ada\r\ry");
    decide(&terminal, "edit/no):", 1, "\r");
    decide(&terminal, "edit/no):", 2, "no\r");
    assert_eq!(answer(terminal), json!({"action": "decline"}));

    sandbox.project_settings(json!({"mcpServers": {"db": {"command": "fixture"}}}));
    let mut terminal = Terminal::start(sandbox.clarvis(&["trust", "approve"]));
    terminal.wait("[y/N]").send("y\rthe rest of a paste");
    assert_eq!(terminal.finish(), 4);
    assert_eq!(sandbox.run(&["trust", "show", "--json"]).json()["state"], "pending");
}

#[test]
fn a_page_opens_only_with_consent_and_as_one_argument() {
    let mut sandbox = with_fixture();
    let tabs = desk::browser(&mut sandbox);
    let url = "https://example.com/a?b=$(id)&c=;d";
    let argument = format!("url={url}");
    let terminal = call(&sandbox, &["fx.ask_url", &argument]);
    reply(terminal.wait(url), "Open it?", "no");
    assert_eq!(answer(terminal), json!({"action": "decline"}));

    let terminal = call(&sandbox, &["fx.ask_url", "url=file:///tmp/page"]);
    terminal.wait("not http or https");
    assert_eq!(answer(terminal), json!({"action": "cancel"}));

    let terminal = call(&sandbox, &["fx.ask_url", &argument]);
    reply(&terminal, "Open it?", "y");
    assert_eq!(answer(terminal), json!({"action": "accept"}));
    wait_until("a tab", || !tabs().is_empty());
    assert_eq!(tabs(), [url]);
}

#[test]
fn a_slow_call_shows_progress_and_ctrl_c_cancels_it() {
    let sandbox = desk::sandbox();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let mut terminal = call(&sandbox, &["fx.progress", "steps=4", "ms=600000"]);
    terminal.wait("Calling fx.progress").wait("1/4 step 1").send(key::CTRL_C);
    assert_ne!(terminal.finish(), 0);
    assert!(terminal.is_restored());
    journal.wait_received("notifications/cancelled", 1);
}

#[test]
fn the_spinner_leaves_no_trace() {
    let sandbox = with_fixture();
    let mut terminal = call(&sandbox, &["fx.wait", "file=go", "text=done"]);
    terminal.wait("Calling fx.wait");
    sandbox.write("go", "");
    terminal.finish();
    assert_eq!(terminal.text(), "done");
}

#[test]
fn escape_sequences_are_shown_and_not_obeyed() {
    let sandbox = with_fixture();
    for (arguments, shown) in [
        (&["fx.echo"][..], r"a\x1b]0;title\x07\u{9b}b"),
        (&["fx.fail"], r"a\x1b]0;title\x07\u{9b}b"),
        (&["fx.echo", "--json"], r"a\u001b]0;title\u0007\u009bb"),
    ] {
        let mut terminal =
            call(&sandbox, &[arguments, &["text=a\x1b]0;title\x07\u{9b}b"]].concat());
        terminal.finish();
        assert!(terminal.text().contains(shown), "{}", terminal.text());
    }
}

#[test]
fn tables_fit_the_terminal_and_honour_no_color() {
    let sandbox = with_fixture();
    sandbox.run(&["mcp", "tools"]).success();
    for (no_color, coloured) in [("", true), ("1", false)] {
        let mut terminal =
            Terminal::sized(sandbox.clarvis(&["mcp", "tools"]).env("NO_COLOR", no_color), 80, 50);
        terminal.finish();
        assert_eq!(terminal.received().contains("\x1b[36mfx."), coloured);
        assert!(
            terminal.text().lines().skip(1).all(|row| row.starts_with("fx.")),
            "{}",
            terminal.text()
        );
    }
}
