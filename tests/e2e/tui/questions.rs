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

/// The positions of an approval's buttons.
const ONCE: usize = 0;
const SESSION: usize = 1;
const ALWAYS: usize = 2;
const REFUSE: usize = 3;
const EXPLAIN: usize = 4;

/// Text that holds every letter and key that could be taken for an answer.
fn type_and_paste(terminal: &Terminal) {
    terminal
        .enter("what")
        .enter("y")
        .enter("yes always")
        .enter("a")
        .enter("n")
        .enter("")
        .enter("\t")
        .enter("\t\t ");
    terminal
        .paste("y\r\x1b[C\ra\r")
        .enter("")
        .send(key::RIGHT)
        .enter("and on")
        .enter(key::BACKSPACE);
    // Editing the text, and then sending it.
    terminal.send("teh").send(key::LEFT).enter(key::RIGHT).enter(key::RIGHT).enter("\x1b[1;5C");
    // Keys are handled in order, so this frame follows all of them.
    terminal
        .send("x")
        .wait("Typing does not answer")
        .send(key::CTRL_G)
        .send(key::RIGHT)
        .wait("Enter confirm");
    terminal.send("x").wait("choose an answer").send(key::CTRL_G);
}

fn rules(scene: &Scene) -> String {
    scene.sandbox.run(&["permissions", "list", "--json"]).json().to_string()
}

#[test]
fn typing_and_pasting_answer_no_approval() {
    let scene = calling("count", json!({}));
    let journal = scene.sandbox.add_fixture("fx", &[], json!({}));
    let terminal = scene.open(&[]);
    type_and_paste(terminal.enter("Count").wait("Allow a call"));
    type_and_paste(terminal.choose(ALWAYS).wait("Always allow fx.count?"));
    terminal.send(key::ESC).wait("Allow a call").send(key::ESC).wait("done 1.");
    assert!(journal.calls("count").is_empty() && !rules(&scene).contains("fx.count"));
}

#[test]
fn typing_and_pasting_answer_no_server() {
    let scene = calling("ask_url", json!({}));
    let terminal = scene.open_allowing();
    type_and_paste(terminal.enter("Pay").wait("Server fx asks"));
    assert_answered(&scene, terminal.send(key::ESC), 1, json!({"action": "cancel"}));

    let scene = calling("ask", json!({}));
    let terminal = scene.open_allowing();
    terminal
        .enter("Ask")
        .wait("Server fx asks")
        .enter("what")
        .enter("")
        .enter("y")
        .enter("\t")
        .paste("y\r")
        .enter("");
    assert_answered(&scene, terminal.choose(1), 1, json!({"action": "decline"}));
}

#[test]
fn a_call_is_refused_or_allowed_once_or_for_the_session() {
    let scene = calling("count", json!({}));
    let terminal = scene.open(&[]);
    terminal.enter("Count").wait("Allow a call").choose(REFUSE).wait("done 1.").wait("refused");
    terminal.enter("Again").wait("Allow a call").choose(EXPLAIN).send("count on Monday");
    scene.picture("reason", terminal.wait("count on Monday"));
    terminal.send(key::ENTER).wait("done 2.");
    assert!(last_result(&scene).contains("count on Monday"));
    terminal.enter("Again").wait("Allow a call").choose(ONCE).wait("done 3.");
    terminal.enter("Again").wait("Allow a call").choose(SESSION).wait("done 4.");
    ask(&terminal, "Again", "done 5.");
    assert_eq!(last_result(&scene), "3");
    assert!(!rules(&scene).contains("fx.count"));
    scene.open(&[]).enter("Count").wait("Allow a call");
}

#[test]
fn always_is_confirmed_and_its_rule_can_be_removed() {
    let scene = calling("count", json!({}));
    scene
        .sandbox
        .edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["fx.exit"]}));
    let terminal = scene.open(&[]);
    terminal.enter("Count").wait("Allow a call").choose(ALWAYS).wait("The rule goes into");
    scene.picture("always", &terminal);
    terminal.choose(0).wait("done 1.").wait("clarvis permissions remove allow fx.count");
    ask(&terminal, "Again", "done 2.");
    terminal.enter("/permissions").wait("deny ").wait("allow  fx.count");
    scene.picture("permissions", &terminal);
    terminal.enter("/count").send("d").wait("Remove this rule?");
    scene.picture("permissions_remove", &terminal);
    terminal.choose(0).wait("Removed the rule").wait("Nothing matches");
    assert!(rules(&scene).contains("fx.exit") && !rules(&scene).contains("fx.count"));
    terminal.send(key::ESC).send(key::ESC).enter("Again").wait("Allow a call");
}

#[test]
fn an_approval_shows_a_diff_and_keeps_the_name_and_the_warning_in_view() {
    let body: String = (1..=40).map(|n| format!("let line_{n} = {n};\n")).collect();
    let edit =
        json!({"oldText": "fn main() {\n    old();\n}", "newText": "fn main() {\n    new();\n}"});
    let scene = calling("edit", json!({"path": "src/main.rs", "edits": [edit], "content": body}));
    let tool = json!({"name": "edit", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": true}});
    scene
        .sandbox
        .add_server("fx", json!({"command": "fixture", "args": ["--tool-json", tool.to_string()]}));
    let terminal = scene.open(&[]);
    scene.snapshot("approval", terminal.enter("Edit").wait("there is more"));
    assert_eq!(crate::colour_of(&terminal, "-     old();"), vt100::Color::Idx(1));
    assert_eq!(crate::colour_of(&terminal, "+     new();"), vt100::Color::Idx(2));
    terminal.send(key::END).wait("line_40").wait("│ fx.edit").wait("can delete or overwrite");
}

#[test]
fn parallel_calls_are_numbered_and_wait_without_a_clock() {
    let calls =
        Reply::call("echo", json!({"text": "one"})).and_call("echo", json!({"text": "two"}));
    let scene = Scene::new([calls, Reply::text("done")]);
    let terminal = scene.open(&[]);
    terminal.enter("Go").wait("1 of 2");
    assert_eq!(terminal.text().matches("awaits approval").count(), 2);
    scene.picture("parallel", &terminal);
    terminal.choose(ONCE).wait("2 of 2").wait("✓ fx.echo").choose(ONCE).wait("done");
}

#[test]
fn allowing_a_tool_for_the_session_also_answers_its_parallel_calls() {
    let calls =
        Reply::call("echo", json!({"text": "one"})).and_call("echo", json!({"text": "two"}));
    let scene = Scene::new([calls, Reply::text("done")]);
    let terminal = scene.open(&[]);
    terminal
        .enter("Go")
        .wait("Allow a call")
        .choose(SESSION)
        .wait("done")
        .wait("→ one")
        .wait("→ two");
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
    scene.snapshot("form", &terminal);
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
        .choose(0)
        .wait("! this field is required")
        .enter(key::RIGHT)
        .send(key::DOWN)
        .send(key::DOWN);
    scene.snapshot("form_filled", terminal.send(key::RIGHT).wait("Enter confirm"));
    terminal.send(key::ENTER);
    assert_answered(&scene, &terminal, 1, desk::every_answer());
}

#[test]
fn a_form_is_declined_or_cancelled() {
    let scene = calling("ask", json!({}));
    let terminal = scene.open_allowing();
    terminal.enter("Ask").wait("Server fx asks").send(key::TAB).choose(1);
    assert_answered(&scene, &terminal, 1, json!({"action": "decline"}));
    terminal.enter("Ask").wait("Server fx asks").send(key::ESC);
    assert_answered(&scene, &terminal, 2, json!({"action": "cancel"}));
}

#[test]
fn a_page_opens_only_with_consent() {
    let mut scene = calling("ask_url", json!({"url": "https://еxample.com/pay?id=1"}));
    let tabs = desk::browser(&mut scene.sandbox);
    let terminal = scene.open_allowing();
    scene.snapshot("url", terminal.enter("Pay").wait("international letters"));
    assert_answered(&scene, terminal.choose(1), 1, json!({"action": "decline"}));
    terminal.enter("Pay").wait("Server fx asks").choose(0);
    assert_answered(&scene, &terminal, 2, json!({"action": "accept"}));
    wait_until("a tab", || !tabs().is_empty());
    assert_eq!(tabs(), ["https://xn--xample-2of.com/pay?id=1"]);
}
