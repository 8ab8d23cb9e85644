//! Approvals and elicitation.

use clarvis_tests::model::{Model, Reply};
use clarvis_tests::terminal::{Terminal, desk, key};
use clarvis_tests::wait_until;
use serde_json::{Value, json};

use crate::{Scene, ask};

/// For each prompt, the model calls `tool` once and then says `done n.`
fn calling(tool: &'static str, arguments: Value) -> Scene {
    let mut requests = 0;
    Scene::with(Model::answering(move |request| {
        requests += 1;
        match requests % 2 {
            1 => Reply::call(tool, arguments.clone()),
            _ => Reply::text(format!("done {}.", request.prompts().len())),
        }
    }))
}

fn last_result(scene: &Scene) -> String {
    scene.model.requests().last().unwrap().last_result().unwrap().to_owned()
}

#[track_caller]
fn assert_answered(scene: &Scene, terminal: &Terminal, run: u32, expected: Value) {
    terminal.wait(&format!("done {run}.")).wait_gone("Working,");
    assert_eq!(serde_json::from_str::<Value>(&last_result(scene)).unwrap(), expected);
}

#[test]
fn a_call_is_refused_allowed_once_or_allowed_always() {
    let scene = calling("count", json!({"then": "return", "note": "two\nlines", "tags": [1]}));
    let terminal = scene.open(&[]);
    scene.snapshot(
        "approval",
        terminal.enter("Count").wait("Allow a call to server fx?").wait("1/1 connected"),
    );
    // Enter answers nothing.
    terminal.send(key::ENTER).send("n").wait("done 1.").wait("refused");
    terminal.enter("Again").wait("Allow a call").send("y").wait("done 2.");
    assert_eq!(last_result(&scene), "1");
    terminal.enter("Again").wait("Allow a call").send("a").wait("done 3.");
    ask(&terminal, "Again", "done 4.");
    assert_eq!(last_result(&scene), "3");
}

#[test]
fn ctrl_c_at_a_question_cancels_the_run() {
    let scene = calling("count", json!({}));
    let terminal = scene.open(&[]);
    terminal
        .enter("Count")
        .wait("Allow a call")
        .send(key::CTRL_C)
        .wait("Cancelled.")
        .wait_gone("Allow a call");
}

#[test]
fn a_question_waits_for_a_pause_in_typing() {
    let scene = Scene::new([Reply::text("thinking").and_call("count", json!({})).held()]);
    let terminal = scene.open(&[]);
    terminal.enter("Count").wait("thinking").send("a").wait("› a");
    scene.model.release();
    wait_until("the call", || terminal.send("a").text().contains("fx.count"));
    terminal.send("ayaya").wait("Allow a call").send(key::CTRL_C).wait("Cancelled.");
    assert_eq!(scene.model.requests().len(), 1);
}

#[test]
fn a_form_takes_every_kind_of_field() {
    let scene = calling("ask", json!({"schema": desk::every_field()}));
    let terminal = scene.open_sized(&["--allow", "*"], 80, 32);
    terminal.enter("Book it").wait("Server fx asks").enter("nobody").wait("! expected an email");
    scene.snapshot("form", terminal.wait("1/1 connected"));
    terminal
        .resize(80, 24)
        .send(key::CTRL_U)
        .paste("a@example.com\n")
        .enter("")
        .enter("")
        .enter("12.5")
        .enter("");
    terminal.enter(key::RIGHT).send(key::TAB).enter(key::LEFT);
    terminal.send(" ").send(key::LEFT).enter(" ").wait("[ Send ]");
    // Sending goes back to the required field that was skipped.
    terminal
        .enter("")
        .wait("! this field is required")
        .enter(key::RIGHT)
        .send(key::DOWN)
        .send(key::DOWN);
    scene.snapshot("form_filled", terminal.wait("Enter confirm"));
    terminal.send(key::ENTER);
    assert_answered(&scene, &terminal, 1, desk::every_answer());
}

#[test]
fn a_form_is_declined_or_cancelled() {
    let scene = calling("ask", json!({}));
    let terminal = scene.open_allowing();
    terminal.enter("Ask").wait("Server fx asks").send(key::TAB).enter(key::RIGHT);
    assert_answered(&scene, &terminal, 1, json!({"action": "decline"}));
    terminal.enter("Ask").wait("Server fx asks").send(key::ESC);
    assert_answered(&scene, &terminal, 2, json!({"action": "cancel"}));
}

#[test]
fn a_page_opens_only_with_consent() {
    let mut scene = calling("ask_url", json!({"url": "https://еxample.com/pay?id=1"}));
    let tabs = desk::browser(&mut scene.sandbox);
    let terminal = scene.open_allowing();
    scene
        .snapshot("url", terminal.enter("Pay").wait("international letters").wait("1/1 connected"));
    assert_answered(&scene, terminal.send("n"), 1, json!({"action": "decline"}));
    terminal.enter("Pay").wait("Server fx asks").send("y");
    assert_answered(&scene, &terminal, 2, json!({"action": "accept"}));
    wait_until("a tab", || !tabs().is_empty());
    assert_eq!(tabs(), ["https://xn--xample-2of.com/pay?id=1"]);
}
