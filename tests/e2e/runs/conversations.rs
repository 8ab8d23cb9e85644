//! Saving, reopening, listing and deleting.

use std::fs;
use std::path::PathBuf;

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, Model, Reply};
use clarvis_tests::process::{Signal, signal, wait_gone};
use serde_json::json;

use crate::{assert_has, go, with_fixture, with_model};

/// Answers with every prompt that it was sent.
fn parrot() -> Model {
    Model::answering(|request| Reply::text(request.prompts().join(" ")))
}

fn ids(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.run(&["conversations", "list", "--json"]).success().json();
    listed.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

fn directory(sandbox: &Sandbox) -> PathBuf {
    fs::read_dir(sandbox.home().join("state/conversations"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path()
}

fn journal(sandbox: &Sandbox) -> PathBuf {
    directory(sandbox).join(format!("{}.jsonl", ids(sandbox)[0]))
}

#[test]
fn continue_takes_the_latest_and_resume_the_named() {
    let model = parrot();
    let sandbox = with_model(&model, Api::Chat);
    sandbox.run(&["-p", "a", "--continue"]).exits(2).stderr_has("no conversation to continue");
    sandbox.run(&["-p", "one", "--model", "scripted/other"]).success();
    let first = ids(&sandbox).remove(0);
    sandbox.run(&["-p", "two"]).success();
    assert_eq!(sandbox.run(&["-p", "more", "--continue"]).text(), "two more");
    assert_eq!(sandbox.run(&["-p", "back", "--resume", &first[..8]]).text(), "one back");
    assert_eq!(sandbox.run(&["-p", "on", "--continue"]).text(), "one back on");
    assert_eq!(model.requests().last().unwrap().model, "other");
    sandbox.run(&["conversations"]).success().stdout_has(&first).stdout_has("two");
    for unknown in ["nope", "", "../x"] {
        sandbox.run(&["-p", "a", "--resume", unknown]).exits(2).stderr_has("no conversation");
    }
}

#[test]
fn conversations_belong_to_a_workspace_and_an_owner() {
    let model = parrot();
    let sandbox = with_model(&model, Api::Chat);
    sandbox.run(&["-p", "mine"]).success();
    let resume = ["-p", "a", "--resume", &ids(&sandbox)[0]];
    sandbox.clarvis(&resume).cwd(sandbox.new_workspace("other")).run().exits(2);
    sandbox.clarvis(&resume).args(["--owner", "other"]).run().exits(2);
}

#[test]
fn files_are_private_and_deleting_removes_them_all() {
    let model = Model::script([Reply::call("text", json!({"bytes": 50_000})), Reply::text("ok")]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).success();
    let (id, shelf) = (ids(&sandbox).remove(0), directory(&sandbox));
    #[cfg(unix)]
    for (path, mode) in [
        (shelf.clone(), 0o700),
        (journal(&sandbox), 0o600),
        (shelf.join(&id).join("call00001.txt"), 0o600),
    ] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, mode);
    }
    sandbox.run(&["conversations", "delete", ""]).exits(2);
    sandbox.run(&["conversations", "delete", "nope", &id]).exits(2).stderr_has("Deleted");
    assert_eq!(fs::read_dir(shelf).unwrap().count(), 0);
    go(&sandbox, &["--resume", &id]).exits(2);
}

#[test]
fn a_crash_in_a_call_loses_nothing_and_repeats_nothing() {
    let call = Reply::text("Counting.").and_call("count", json!({"then": "hang"}));
    let model = Model::script([call, Reply::text("ok"), Reply::text("ok")]);
    let (sandbox, server) = with_fixture(&model, Api::Responses);
    let mut running = sandbox.clarvis(&["-p", "first", "--allow", "*"]).spawn();
    running.close_stdin();
    server.wait_call("count", 1);
    let (daemon, path) = (sandbox.daemon_pid(), journal(&sandbox));
    signal(daemon, Signal::Kill);
    running.finish().exits(3);
    wait_gone(daemon);
    // The crash came in the middle of a write.
    fs::write(&path, fs::read_to_string(&path).unwrap() + r#"{"result":{"numb"#).unwrap();

    go(&sandbox, &["--continue"]).success();
    sandbox.stop_daemon();
    go(&sandbox, &["--continue"]).success();
    let last = model.requests().pop().unwrap();
    assert_eq!(last.prompts(), ["first", "go", "go"]);
    assert_has(last.results()[0], "interrupted");
    assert_eq!(server.calls("count").len(), 1);
}

#[test]
fn a_turn_only_appends() {
    let model = Model::answering(|_| Reply::text("ok"));
    let sandbox = with_model(&model, Api::Chat);
    go(&sandbox, &[]).success();
    let path = journal(&sandbox);
    let growth = Vec::from_iter((0..3).map(|_| {
        let before = fs::read(&path).unwrap();
        go(&sandbox, &["--continue"]).success();
        fs::read(&path).unwrap().strip_prefix(&*before).unwrap().len()
    }));
    assert_eq!(growth, [growth[0]; 3]);
}

#[test]
fn an_unknown_version_or_a_damaged_line_is_reported_and_left_alone() {
    let model = parrot();
    let sandbox = with_model(&model, Api::Chat);
    go(&sandbox, &[]).success();
    let path = journal(&sandbox);
    let whole = fs::read_to_string(&path).unwrap();
    let newer = whole.replace("\"clarvis_conversation\":1", "\"clarvis_conversation\":22");
    for (text, complaint) in [(newer, "does not know"), (whole.replace("prompt", "?"), ".jsonl:3")]
    {
        fs::write(&path, &text).unwrap();
        go(&sandbox, &["--continue"]).exits(1).stderr_has(complaint);
        assert_eq!((fs::read_to_string(&path).unwrap(), ids(&sandbox).len()), (text, 1));
    }
}

#[test]
fn a_conversation_has_one_run_at_a_time() {
    let model = Model::script([Reply::text("busy").held()]);
    let sandbox = with_model(&model, Api::Chat);
    let mut running = sandbox.clarvis(&["-p", "go"]).spawn();
    running.close_stdin();
    running.wait_stdout("busy");
    go(&sandbox, &["--continue"]).exits(1).stderr_has("has a run under way");
    sandbox.run(&["conversations", "delete", &ids(&sandbox)[0]]).exits(1);
    model.release();
    running.finish().success();
}

#[test]
fn a_failed_run_keeps_its_prompt_and_not_its_mistyped_model() {
    let model = Model::answering(|request| match &*request.model {
        "model" => Reply::text(request.prompts().join("|")),
        _ => Reply::status(404, "no such model"),
    });
    let sandbox = with_model(&model, Api::Chat);
    sandbox.run(&["-p", "one"]).success();
    sandbox.run(&["-p", "two", "--continue", "--model", "scripted/modle"]).exits(1);
    assert_eq!(sandbox.run(&["-p", "again", "--continue"]).text(), "one|two\n\nagain");
}

/// Clarvis 0.1.0 wrote the file. It has two calls, of which one result was dropped and one cut.
#[test]
fn a_conversation_of_the_first_release_opens_whole_and_goes_on() {
    let model = Model::script([
        Reply::text("to be replaced"),
        Reply::call("clarvis_read_result", json!({"id": "call00002", "offset": 32768})),
        Reply::text("ok"),
    ]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).success();
    sandbox.stop_daemon();
    let path = journal(&sandbox);
    fs::write(&path, include_str!("conversation-0.1.0.jsonl")).unwrap();
    sandbox.write(path.with_extension("").join("call00002.txt"), "x".repeat(33_000));

    let shown = sandbox.run(&["conversations", "show"]).success();
    shown.stdout_has("first prompt").stdout_has("first answer").stdout_has(&"x".repeat(200));
    go(&sandbox, &["--continue"]).success();
    let last = model.requests().pop().unwrap();
    let [dropped, cut, rest] = last.results()[..] else { panic!("not three results") };
    assert!(dropped.contains("removed to fit") && cut.contains("[Cut"));
    assert_eq!((rest.len(), last.prompts()), (232, vec!["first prompt", "go"]));
    assert_eq!(last.raw_messages[2]["reasoning_content"], "thought 1");
}
