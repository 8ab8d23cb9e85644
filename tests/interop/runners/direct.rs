//! A package is installed once, and then started without its runner.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::{Value, json};

use crate::publisher::{Registry, Runner};
use crate::{about, for_both_runners, stored};

for_both_runners!(
    it_keeps_its_meaning_and_needs_no_registry,
    a_new_version_is_used_from_the_next_start_unless_it_is_broken,
    an_unapproved_clone_has_no_say,
);

fn selection(sandbox: &Sandbox) -> Value {
    serde_json::from_slice(&fs::read(&stored(sandbox, "selections")[0]).unwrap()).unwrap()
}

/// Makes it a day since the registry was asked, starts the server, and waits for the look that follows.
fn start_a_day_later(sandbox: &Sandbox, expected: &str) -> Value {
    let mut aged = selection(sandbox);
    aged["checked"] = json!(aged["checked"].as_u64().unwrap() - 24 * 3600);
    sandbox.write(&stored(sandbox, "selections")[0], aged.to_string());
    let seen = about(sandbox);
    wait_until("the new version", || selection(sandbox)["candidate"]["version"] == expected);
    seen
}

fn it_keeps_its_meaning_and_needs_no_registry(runner: Runner) {
    let registry = Registry::new(runner);
    let mut sandbox = registry.user("");
    sandbox.set_env("DO_NOT_TRACK", "1");
    sandbox.set_env("NPM_TOKEN", "for-npm-only");
    sandbox.run(&["daemon", "start"]).success();
    let calls = [(); 3].map(|()| sandbox.clarvis(&["mcp", "call", "demo.about"]).spawn());
    for seen in calls.map(|call| call.finish().success().json()) {
        assert_eq!(seen["parent"], sandbox.daemon_pid());
        assert_eq!(
            (&seen["args"], &seen["cwd"]),
            (&json!(["--root", "."]), &json!(sandbox.workspace()))
        );
        assert!(seen["env"]["PATH"].as_str().unwrap().ends_with(&sandbox.env()["PATH"]));
        assert_eq!(
            [&seen["env"]["DO_NOT_TRACK"], &seen["env"]["NPM_TOKEN"]],
            [&json!("1"), &Value::Null]
        );
    }
    assert_eq!(stored(&sandbox, "trees").len(), 1);
    let log = sandbox.run(&["mcp", "logs", "demo"]).stdout;
    assert_eq!(log.matches("installing demo-server@1.0.0").count(), 1, "{log}");
    sandbox.run(&["mcp", "get", "demo"]).stdout_has("demo-server@1.0.0");

    sandbox.stop_daemon();
    let asked = registry.web.seen().len();
    assert_eq!(about(&sandbox)["version"], "1.0.0");
    sandbox.stop_daemon();
    assert_eq!(registry.web.seen().len(), asked);

    let mut entry = registry.entry("");
    entry["direct"] = json!(false);
    sandbox.add_server("demo", entry);
    assert_ne!(about(&sandbox)["parent"], sandbox.daemon_pid());
}

fn a_new_version_is_used_from_the_next_start_unless_it_is_broken(runner: Runner) {
    let registry = Registry::new(runner);
    let sandbox = registry.user("@latest");
    assert_eq!(about(&sandbox)["version"], "1.0.0");
    registry.publish("2.0.0");
    assert_eq!(start_a_day_later(&sandbox, "2.0.0")["version"], "1.0.0");
    sandbox.run(&["mcp", "tools", "demo"]).stdout_has("v2");
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    wait_until("the switch", || selection(&sandbox)["current"]["version"] == "2.0.0");

    registry.publish_broken("3.0.0");
    start_a_day_later(&sandbox, "3.0.0");
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    wait_until("the warning", || sandbox.daemon_log().contains("demo-server@3.0.0 did not start"));
    sandbox.run(&["mcp", "get", "demo"]).stdout_has("demo-server@2.0.0");
}

fn an_unapproved_clone_has_no_say(runner: Runner) {
    let registry = Registry::new(runner);
    let sandbox = registry.user("");
    let planted = format!("#!/bin/sh\n: >'{}'\n", sandbox.path("ran").display());
    for program in ["demo", "demo-server", "node", "sh"] {
        sandbox.write_script(format!("node_modules/.bin/{program}"), &planted);
    }
    sandbox.write_script(".venv/bin/python", &planted);
    sandbox.write(".venv/pyvenv.cfg", "");
    sandbox.write("demo_dependency.py", "VERSION = 'planted'");
    sandbox.write("package.json", "{}");
    sandbox.write(
        ".npmrc",
        "node-options=--require ./planted.js\nscript-shell=./node_modules/.bin/sh",
    );
    sandbox.write("uv.toml", "no-index = true");
    assert_eq!(about(&sandbox)["dependency"], "1.0.0");
    assert!(!sandbox.path("ran").exists());
}

#[test]
fn an_approved_projects_own_copy_and_registry_are_used() {
    let (registry, company) = (Registry::new(Runner::Npx), Registry::new(Runner::Npx));
    company.publish("2.0.0");
    let mut sandbox = registry.user("");
    sandbox.write("package.json", "{}");
    sandbox.write(".npmrc", format!("registry={}\r\n", company.web.url("/npm/")));
    // A variable would win over the project's file.
    sandbox.set_env("npm_config_registry", "");
    sandbox.write(
        sandbox.user_home().join(".npmrc"),
        format!("registry={}", registry.web.url("/npm/")),
    );
    assert_eq!(about(&sandbox)["version"], "1.0.0");
    sandbox.approve();
    assert_eq!(about(&sandbox)["version"], "2.0.0");

    company.publish("3.0.0");
    sandbox.command("npm").args(["install", "--prefer-online", "demo-server@3"]).run().success();
    assert_eq!(about(&sandbox)["version"], "3.0.0");
}

#[test]
fn a_global_copy_is_used_as_npx_would_use_it() {
    let registry = Registry::new(Runner::Npx);
    let mut sandbox = registry.user("");
    sandbox.set_env("npm_config_prefix", sandbox.path("global"));
    sandbox.command("npm").args(["install", "--global", "demo-server"]).run().success();
    registry.publish("2.0.0");
    let seen = about(&sandbox);
    assert_eq!(
        (&seen["version"], &seen["parent"]),
        (&json!("1.0.0"), &json!(sandbox.daemon_pid()))
    );
}

#[test]
fn an_install_that_was_killed_is_done_again_and_unused_trees_are_pruned() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("@1.0.0");
    sandbox.run(&["daemon", "start"]).success();
    let (daemon, is_killed) = (sandbox.daemon_pid(), Arc::new(AtomicBool::new(false)));
    registry.web.rule(move |request| {
        let is_first_archive =
            request.path.ends_with(".tgz") && !is_killed.swap(true, Ordering::SeqCst);
        is_first_archive.then(|| {
            process::signal(daemon, Signal::Kill);
            StatusCode::SERVICE_UNAVAILABLE.into_response()
        })
    });
    assert_ne!(sandbox.call("demo.about", &[]).code, Some(0));
    assert_eq!(about(&sandbox)["parent"], sandbox.daemon_pid());
    let old = stored(&sandbox, "trees").remove(0);
    sandbox.stop_daemon();

    let manifest = fs::File::options().write(true).open(old.join("clarvis-tree.json")).unwrap();
    manifest.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    registry.publish("2.0.0");
    sandbox.add_server("demo", registry.entry("@2.0.0"));
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    wait_until("the pruning", || !old.exists());
    assert_eq!(stored(&sandbox, "trees").len(), 1);
}

#[test]
fn a_package_that_does_not_exist_fails_with_the_runners_own_words() {
    let registry = Registry::new(Runner::Npx);
    registry.user("-missing").call("demo.about", &[]).exits(3).stderr_has("404");
}
