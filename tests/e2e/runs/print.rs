//! Print mode's input, output and interruption.

use clarvis_tests::model::{Api, Model, Reply};
use serde_json::{Value, json};

use crate::{events, go, with_fixture, with_model};

#[test]
fn the_prompt_is_the_argument_stdin_or_both() {
    let model = Model::answering(|request| Reply::text(format!("{:?}", request.prompts())));
    let sandbox = with_model(&model, Api::Chat);
    let run = |arguments: &[&str], stdin: &[u8]| sandbox.clarvis(arguments).stdin(stdin).run();
    assert_eq!(run(&["-p", "ask"], b"").text(), r#"["ask"]"#);
    assert_eq!(run(&["-p"], b"piped\n").text(), r#"["piped"]"#);
    assert_eq!(run(&["--print", "ask"], b"a\nb\n").text(), r#"["ask\n\na\nb"]"#);
    assert_eq!(run(&["-p", "ask"], "\u{feff}a\r\nb\r\n".as_bytes()).text(), r#"["ask\n\na\nb"]"#);
    run(&["-p"], b" \n").exits(2).stderr_has("no prompt");
    run(&["-p"], b"\xff\xfea\0").exits(2).stderr_has("not UTF-8");
    run(&["-p"], &vec![b'x'; (16 << 20) + 1]).exits(2).stderr_has("16 MiB");
}

fn one_call() -> Model {
    let call = Reply::text("Looking.").and_call("echo", json!({"text": "```\n\u{1b}[2J"}));
    Model::script([call, Reply::text("All done.")])
}

#[test]
fn the_answer_goes_to_stdout_and_activity_to_stderr() {
    let model = one_call();
    let output = go(&with_fixture(&model, Api::Chat).0, &[]).success();
    assert_eq!(output.stdout, "Looking.\nAll done.\n");
    output.stderr_has("call fx.echo {\"text\":").stderr_has("done fx.echo").lacks("\u{1b}");
}

#[test]
fn markdown_is_a_transcript_that_a_result_cannot_break_out_of() {
    let model = one_call();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    let transcript = go(&sandbox, &["--format", "md"]).text();
    let expected = [
        "## User\n\ngo",
        "## Assistant\n\nLooking.",
        "### Call to `fx.echo`\n\n````json\n{\n  \"text\": \"```\\n\\u001b[2J\"\n}\n````",
        "### Result from `fx.echo`\n\n````\n```\n\u{1b}[2J\n````",
        "## Assistant\n\nAll done.",
    ];
    assert_eq!(transcript, expected.join("\n\n"));
    assert_eq!(sandbox.run(&["conversations", "show"]).text(), transcript);
}

#[test]
fn jsonl_has_an_event_for_each_step() {
    let call = Reply::call("progress", json!({"steps": 1, "ms": 50})).thinking("hm");
    let model = Model::script([call, Reply::text("Done."), Reply::status(400, "no")]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    let output = go(&sandbox, &["--format", "jsonl"]).success();
    let kinds = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let kinds = Vec::from_iter(kinds.map(|event| event["type"].as_str().unwrap().to_owned()));
    let expected =
        "started reasoning usage tool_call tool_progress tool_result text usage finished";
    assert_eq!(kinds.join(" "), expected);
    let (call, result) = (&events(&output, "tool_call")[0], &events(&output, "tool_result")[0]);
    assert_eq!((&call["tool"], &call["arguments"]["steps"]), (&json!("fx.progress"), &json!(1)));
    assert_eq!((&result["id"], &result["text"]), (&call["id"], &json!("done")));
    assert_eq!(events(&output, "tool_progress")[0]["id"], call["id"]);
    assert!(result["duration_ms"].as_u64().unwrap() >= 50);

    let failed = go(&sandbox, &["--format", "jsonl"]).exits(1);
    assert_eq!(events(&failed, "error")[0]["kind"], "failed");
}

#[test]
fn text_is_printed_as_it_arrives() {
    let model = Model::script([Reply::text("So far").held()]);
    let sandbox = with_model(&model, Api::Anthropic);
    let mut running = sandbox.clarvis(&["-p", "go"]).spawn();
    running.close_stdin();
    running.wait_stdout("So far");
    model.release();
    assert_eq!(running.finish().text(), "So far");
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_request_and_the_calls_and_the_conversation_goes_on() {
    use clarvis_tests::process::{Signal, signal};
    use clarvis_tests::wait_until;

    let calls = Reply::call("hang", json!({})).and_call("echo", json!({"text": "kept"}));
    let model = Model::script([Reply::text("So far").held(), calls, Reply::text("ok")]);
    let sandbox = with_model(&model, Api::Anthropic);
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let start = |more: &[&str]| {
        let mut running = sandbox.clarvis(&["-p", "go", "--allow", "*"]).args(more).spawn();
        running.close_stdin();
        running
    };

    let running = start(&[]);
    running.wait_stdout("So far");
    signal(running.pid(), Signal::Interrupt);
    assert_ne!(running.finish().code, Some(0));
    wait_until("the request to be closed", || model.abandoned() == 1);

    let running = start(&["--continue"]);
    journal.wait_call("hang", 1);
    running.wait_stderr("done fx.echo");
    signal(running.pid(), Signal::Interrupt);
    running.finish();
    journal.wait_received("notifications/cancelled", 1);

    assert_eq!(go(&sandbox, &["--continue"]).text(), "ok");
    let last = model.requests().pop().unwrap();
    crate::assert_has(&format!("{:?}", last.messages[1]), "So far");
    crate::assert_has(last.results()[0], "may or may not have taken effect");
    assert_eq!(last.results()[1], "kept");
}
