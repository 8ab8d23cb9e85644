//! Results that are too long, and contexts that are full.

use clarvis_tests::model::{Api, Model, Reply};
use serde_json::json;

use crate::{assert_has, go, with_fixture};

#[test]
fn an_oversized_result_is_cut_and_can_be_read_in_pieces_even_after_a_restart() {
    let model = Model::answering(|request| {
        let results = request.results();
        let marker =
            results.last().and_then(|last| last.split_once("\n[Cut")).map(|(_, rest)| rest);
        match (marker, request.prompts().len()) {
            _ if results.is_empty() => Reply::call("text", json!({"bytes": 100_000})),
            (Some(marker), 2) => {
                let arguments = &marker[marker.find('{').unwrap()..=marker.find('}').unwrap()];
                Reply::default().and_raw_call("clarvis_read_result", arguments)
            }
            _ => Reply::text("ok"),
        }
    });
    let (sandbox, journal) = with_fixture(&model, Api::Anthropic);
    go(&sandbox, &[]).success();
    sandbox.stop_daemon();
    sandbox.run(&["-p", "read on", "--continue"]).success();
    let requests = model.requests();
    assert!(requests[0].tool("clarvis_read_result").is_none());
    let pages = requests.last().unwrap().results();
    assert_has(pages[0], "bytes 0 to 32768 of 100000");
    let text: String = pages.iter().map(|page| page.split("\n[Cut").next().unwrap()).collect();
    assert_eq!((text, journal.calls("text").len()), ("x".repeat(100_000), 1));
}

/// Makes `calls` calls that return 10,000 bytes each, and holds about `room` of them.
fn small_model(calls: usize, room: usize) -> Model {
    Model::answering(move |request| {
        let texts = request.results().into_iter().chain(request.prompts());
        if texts.map(str::len).sum::<usize>() > room * 10_000 + 1000 {
            Reply::overflow()
        } else if request.results().len() < calls {
            Reply::call("text", json!({"bytes": 10_000}))
        } else {
            Reply::text("ok")
        }
    })
}

#[test]
fn a_full_context_drops_old_results_first_and_says_so() {
    for api in Api::ALL {
        let model = small_model(4, 3);
        let (sandbox, _) = with_fixture(&model, api);
        go(&sandbox, &[]).success().stderr_has("no longer sees its oldest tool results");
        let last = model.take_requests().pop().unwrap();
        assert_has(last.results()[0], "removed to fit the context");
        assert_eq!((last.results()[3].len(), last.prompts()), (10_000, vec!["go"]));

        // What was dropped stays dropped for the model, and stays in the transcript.
        sandbox.stop_daemon();
        go(&sandbox, &["--continue"]).success();
        assert_eq!(model.requests().len(), 1);
        let shown = sandbox.run(&["conversations", "show"]).text();
        assert_eq!(shown.matches(&"x".repeat(10_000)).count(), 4);
    }
}

#[test]
fn old_messages_go_when_there_are_no_results_to_drop() {
    let model = small_model(0, 2);
    let (sandbox, _) = with_fixture(&model, Api::Gemini);
    let prompts = ["a", "b", "c"].map(|letter| letter.repeat(10_000));
    sandbox.run(&["-p", &prompts[0]]).success();
    sandbox.run(&["-p", &prompts[1], "--continue"]).success();
    sandbox.run(&["-p", &prompts[2], "--continue"]).success().stderr_has("its oldest messages");
    let last = model.requests().pop().unwrap();
    assert!(!last.prompts().contains(&&*prompts[0]) && last.prompts().contains(&&*prompts[2]));
}

#[test]
fn a_prompt_that_can_never_fit_costs_the_conversation_nothing() {
    let model = small_model(1, 2);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).success();
    let huge = sandbox.run(&["-p", &"h".repeat(30_000), "--continue"]);
    huge.exits(1).stderr_has("maximum context length").stderr_has("shorten the prompt");
    sandbox.run(&["-p", "small", "--continue"]).success();
    let last = model.requests().pop().unwrap();
    assert_eq!((last.prompts(), last.results()[0].len()), (vec!["go", "small"], 10_000));
}
