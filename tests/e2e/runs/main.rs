//! Model runs, against scripted providers that refuse what the real ones would.

mod agents;
mod api;
mod context;
mod conversations;
#[cfg(unix)]
mod hooks;
mod permissions;
mod plugins;
mod print;
mod providers;
mod servers;
mod services;
mod tools;

use clarvis_tests::model::{Api, Model};
use clarvis_tests::{Journal, Output, Sandbox};
use serde_json::{Value, json};

/// A sandbox whose default model is `model`.
fn with_model(model: &Model, api: Api) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.user_settings(model.settings(api));
    sandbox
}

/// The same, with the fixture server as `fx`.
fn with_fixture(model: &Model, api: Api) -> (Sandbox, Journal) {
    let sandbox = with_model(model, api);
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    (sandbox, journal)
}

fn set(sandbox: &Sandbox, key: &str, value: Value) {
    sandbox.edit_user_settings(|settings| settings[key] = value);
}

/// Runs print mode with every tool allowed.
fn go(sandbox: &Sandbox, more: &[&str]) -> Output {
    sandbox.run(&[&["-p", "go", "--allow", "*"], more].concat())
}

/// The `--format jsonl` events of one type.
fn events(output: &Output, kind: &str) -> Vec<Value> {
    let all = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|event| event["type"] == kind).collect()
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
