//! The composer, runs, cards and the scrollback.

use clarvis_tests::model::{Model, Reply};
use clarvis_tests::terminal::key;
use clarvis_tests::wait_until;
use serde_json::json;

use crate::{Scene, ask};

/// A model whose answer to the nth prompt is `answer n.`
pub fn counting() -> Model {
    Model::answering(|request| Reply::text(format!("answer {}.", request.prompts().len())))
}

/// The README's picture comes from this test.
#[test]
fn a_run_shows_its_calls_and_its_answer() {
    let answer = "Exit code **137** is 128 + 9: the job was killed by `SIGKILL`. In a container, that is \
        nearly always the memory limit.\n\n\
        1. Confirm it in the kernel's log:\n\n```sh\ndmesg | grep -i 'out of memory'\n```\n\n\
        2. Raise the limit, or run fewer jobs at once.";
    let scene =
        Scene::new([Reply::call("explain_exit_code", json!({"code": 137})), Reply::text(answer)]);
    scene.forget("mcpServers");
    let terminal = scene.open_sized(&["--allow", "sample.*"], 96, 23);
    ask(&terminal, "My build died with exit code 137. Why?", "at once.");
    scene.snapshot("conversation", terminal.wait("1/1 connected"));
    assert_eq!(crate::colour_of(&terminal, "'out of memory'"), vt100::Color::Idx(2));
}

#[test]
fn markdown_is_rendered_as_it_streams() {
    let markdown = "# Plan\n\nSome *stress*, a [link](https://example.com) and 日本語 in a line that is long \
        enough to wrap.\n\n- one\n  - nested, and long enough that it has to go on in a second row below it\n\
        - [x] done\n\n> quoted\n\n| Key | Value |\n|---|---|\n| a | 1 |\n\nThe end";
    let scene = Scene::new([Reply::text(markdown).held()]);
    let terminal = scene.open_sized(&[], 80, 30);
    terminal
        .enter("Plan it")
        .wait("The end")
        .wait("Working,")
        .enter("And then?")
        .wait("next: And then?");
    scene.snapshot("markdown", &terminal);
}

#[test]
fn a_card_shows_progress_failure_and_a_result_that_expands() {
    let lines: Vec<_> = (1..=8).map(|n| format!("row {n}")).collect();
    let calls = Reply::call("echo", json!({"text": lines.join("\n")}))
        .and_call("fail", json!({}))
        .and_call("progress", json!({"steps": 4, "ms": 600_000}));
    let scene = Scene::new([calls]);
    let terminal = scene.open_allowing();
    terminal.enter("Go").wait("1/4 step 1").wait("8 lines in all").wait("it failed");
    scene.snapshot("cards", &terminal);
    terminal.send(key::ESC).wait("Cancelled.").wait("no result");
    terminal.send(key::CTRL_O).send(key::CTRL_HOME).wait("│   row 8").wait("back to the latest");
    scene.snapshot("cards_expanded", &terminal);
    let click_on_the_fourth_row = "\x1b[<0;10;4M\x1b[<0;10;4m";
    terminal.send(click_on_the_fourth_row).wait("8 lines in all");
}

#[test]
fn esc_and_ctrl_c_cancel_and_the_conversation_goes_on() {
    let held = |text: &str| Reply::text(text).held();
    let scene = Scene::new([held("first"), held("second"), Reply::text("third")]);
    let terminal = scene.open(&[]);
    // The prompt that waited for the cancelled run comes back.
    terminal.enter("one").wait("first").enter("two").wait("next: two").send("\x1b").wait("│ › two");
    terminal.send(key::ENTER).wait("second").send(key::CTRL_C);
    ask(&terminal, "three", "third");
    wait_until("both requests to be dropped", || scene.model.abandoned() == 2);
    assert_eq!(scene.model.requests()[2].prompts(), ["one", "two", "three"]);
}

#[test]
fn a_prompt_sent_during_a_run_follows_it() {
    let scene = Scene::new([Reply::text("first").held(), Reply::text("second")]);
    let terminal = scene.open(&[]);
    terminal.enter("one").wait("first").enter("two").wait("next: two");
    scene.model.release();
    terminal.wait("second").wait("↑22 ↓14 tokens");
}

#[test]
fn the_composer_takes_lines_pastes_and_history() {
    let scene = Scene::with(counting());
    let terminal = scene.open(&[]);
    terminal
        .send("a")
        .send(key::ALT_ENTER)
        .send("b")
        .send(key::SHIFT_ENTER)
        .enter("c\\")
        .paste("d\r日本\r");
    let long = "a line\n".repeat(5000);
    terminal.paste(&long).send("!").wait("[paste 1: 5000 lines]!");
    scene.snapshot("composer", &terminal);
    ask(&terminal, "", "answer 1.");
    ask(&terminal, "second", "answer 2.");
    terminal.send("draft").send(key::UP).wait("│ › second").send(key::DOWN).wait("│ › draft");
    terminal.send(key::UP).send(key::UP);
    ask(&terminal, "", "answer 3.");
    let first = format!("a\nb\nc\nd\n日本\n{long}!");
    assert_eq!(scene.model.requests()[2].prompts(), [&first, "second", &first]);
}

#[test]
fn the_scrollback_reaches_both_ends() {
    let paragraphs: Vec<_> = (0..300).map(|n| format!("Paragraph {n}.")).collect();
    let scene = Scene::new([Reply::text(paragraphs.join("\n\n"))]);
    let terminal = scene.open(&[]);
    ask(&terminal, "Go on", "Paragraph 299.");
    terminal.send(key::PAGE_UP).wait("back to the latest").wait_gone("Paragraph 299.");
    terminal.send(key::PAGE_DOWN).wait_gone("back to the latest");
    terminal.send("\x1b[<64;10;4M").wait_gone("Paragraph 299.");
    terminal.send(key::CTRL_HOME).wait("› Go on").send(key::CTRL_END).wait("Paragraph 299.");
}

#[test]
fn a_provider_error_stays_in_the_transcript() {
    let scene = Scene::new([Reply::status(400, "that model is retired"), Reply::text("better")]);
    let terminal = scene.open(&[]);
    ask(&terminal, "one", "that model is retired");
    ask(&terminal, "two", "better");
    assert!(terminal.text().contains("that model is retired"));
}

#[test]
fn a_long_result_has_its_true_count_and_can_be_read_to_its_end() {
    let rows: Vec<_> = (1..=5000).map(|n| format!("row {n} of a long listing")).collect();
    let scene =
        Scene::new([Reply::call("echo", json!({"text": rows.join("\n")})), Reply::text("done")]);
    let terminal = scene.open_allowing();
    ask(&terminal, "Go", "done");
    terminal.wait("5000 lines in all").enter("/results").wait("the latest first");
    scene.picture("results", &terminal);
    terminal
        .enter("")
        .wait("Result of fx.echo")
        .wait("row 9 of")
        .send(key::END)
        .wait("row 5000 of");
}

#[test]
fn a_search_finds_earlier_text_and_unfolds_a_result() {
    let rows: Vec<_> =
        (1..=30).map(|n| if n == 20 { "a Needle".into() } else { format!("row {n}") }).collect();
    let paragraphs: Vec<_> = (0..100).map(|n| format!("Paragraph {n}.")).collect();
    let answer = format!("{}\n\nThe last needle.", paragraphs.join("\n\n"));
    let scene =
        Scene::new([Reply::call("echo", json!({"text": rows.join("\n")})), Reply::text(answer)]);
    let terminal = scene.open_allowing();
    ask(&terminal, "Go", "The last needle.");
    terminal
        .send("draft")
        .send(key::CTRL_F)
        .send("needle")
        .wait("Search this")
        .send(key::UP)
        .wait("row 21");
    scene.picture("search", &terminal);
    assert_eq!(crate::colour_of(&terminal, "Needle"), vt100::Color::Idx(3));
    terminal.send(key::UP).send(key::UP).wait("no further match");
    terminal
        .send(key::DOWN)
        .send(key::DOWN)
        .wait("The last needle.")
        .send(key::ESC)
        .wait("› draft");
}
