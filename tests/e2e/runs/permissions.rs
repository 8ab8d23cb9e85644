//! Rules, and runs with nobody to ask. `api` has the runs with somebody.

use clarvis_tests::model::{Api, Model, Reply};
use serde_json::json;

use crate::{assert_has, go, set, with_fixture};

/// Calls `fx.echo`, and answers with what came of it.
pub fn echoing() -> Model {
    Model::answering(|request| match request.last_result() {
        Some(result) => Reply::text(result),
        None => Reply::call("echo", json!({"text": "called"})),
    })
}

#[test]
fn with_nobody_to_ask_the_call_is_refused_and_the_flag_is_named() {
    let model = echoing();
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    let refused = sandbox.run(&["-p", "go", "--allow", "fx.add", "other.*"]).exits(4);
    refused.stdout_has("needs approval").stderr_has("--allow fx.echo");
    assert!(journal.calls("echo").is_empty());
    assert_eq!(sandbox.run(&["-p", "go", "--allow", "fx.e*"]).text(), "called");
    // The flag is for one run, and not for the conversation.
    sandbox.run(&["-p", "go", "--continue"]).exits(4);
}

#[test]
fn rules_accumulate_and_deny_beats_ask_beats_allow() {
    let model = echoing();
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    set(&sandbox, "permissions", json!({"allow": ["fx.*"]}));
    assert_eq!(sandbox.run(&["-p", "go"]).text(), "called");

    sandbox.project_settings(json!({"permissions": {"ask": ["*.echo"]}}));
    sandbox.approve();
    go(&sandbox, &[]).exits(4).stderr_has("the ask rule `*.echo` beats --allow");

    set(&sandbox, "permissions", json!({"allow": ["fx.*"], "deny": ["fx.ech?"]}));
    assert_has(&go(&sandbox, &[]).text(), "no tool named `echo`");
    assert!(model.requests().pop().unwrap().tool("echo").is_none());
    assert_eq!(journal.calls("echo").len(), 1);
}

#[test]
fn a_project_s_allow_rule_counts_only_once_it_is_approved() {
    let model = echoing();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    sandbox.project_settings(json!({"permissions": {"allow": ["*"]}}));
    sandbox.run(&["-p", "go"]).exits(4);
    sandbox.approve();
    assert_eq!(sandbox.run(&["-p", "go"]).text(), "called");
}

#[test]
fn deny_rules_bind_a_person_s_call_and_ask_rules_do_not() {
    let model = Model::script([]);
    let (sandbox, journal) = with_fixture(&model, Api::Chat);
    set(&sandbox, "permissions", json!({"deny": ["fx.echo"], "ask": ["*"]}));
    let denied = sandbox.call("fx.echo", &["text=hi"]).exits(4);
    denied.stderr_has("denied by the rule `fx.echo`").stderr_has("settings.json:");
    assert!(journal.calls("echo").is_empty());
    assert_eq!(sandbox.call("fx.add", &["a=1", "b=2"]).text(), "3");
}

#[test]
fn settings_that_do_not_parse_stop_a_run() {
    let model = echoing();
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &[]).success();
    sandbox.write(sandbox.home().join("settings.json"), "{\"permissions\": {\"deny\": [");
    go(&sandbox, &[]).exits(2).stderr_has("settings.json:1");
    assert_eq!(model.requests().len(), 2);
}

#[test]
fn a_model_that_insists_still_ends_with_the_flag_to_add() {
    let model = Model::answering(|_| Reply::call("count", json!({})));
    let output = with_fixture(&model, Api::Chat).0.run(&["-p", "go"]).exits(4);
    assert_eq!(output.stderr.matches("--allow fx.count").count(), 1);
    output.stderr_has("iteration limit");
}
