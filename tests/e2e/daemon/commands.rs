//! `clarvis daemon` and `clarvisd`'s own arguments.

use clarvis_tests::{Sandbox, process};
use serde_json::json;

use crate::{HeldCall, start};

#[test]
fn looking_and_stopping_start_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "status"]).exits(3).stdout_has("not running");
    assert_eq!(sandbox.run(&["daemon", "status", "--json"]).exits(3).json()["pid"], json!(null));
    sandbox.run(&["daemon", "stop"]).success().stdout_has("not running");
    sandbox.run(&["daemon", "logs"]).success();
    assert!(!sandbox.home().exists());
}

#[test]
fn status_shows_each_process_with_its_memory_and_users() {
    let sandbox = Sandbox::new();
    let call = HeldCall::start(&sandbox);
    let (status, server) = (sandbox.daemon_status().unwrap(), call.journal.starts()[0]);
    assert_eq!(status["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(status["sessions"].as_array().unwrap().len(), 1);
    let process = &status["processes"][0];
    assert_eq!((&process["pid"], &process["server"]), (&json!(server), &json!("fx")));
    assert_eq!(process["users"], json!(["cli"]));
    assert!(process["memory_bytes"].as_u64().unwrap() > 0, "{status}");
    sandbox.run(&["daemon", "status"]).success().stdout_has(&server.to_string()).stdout_has("MiB");
    call.finish();
}

#[test]
fn start_keeps_a_daemon_and_restart_replaces_it() {
    let sandbox = Sandbox::new();
    let first = start(&sandbox);
    assert_eq!(start(&sandbox), first);
    let restarted = sandbox.run(&["daemon", "restart", "--json"]).success().json();
    assert_ne!(restarted["pid"], first);
    process::wait_gone(first);
    assert_eq!(restarted["pid"], sandbox.daemon_pid());
}

#[test]
fn the_log_can_be_read_and_followed_without_a_daemon() {
    let sandbox = Sandbox::new();
    start(&sandbox);
    sandbox.stop_daemon();
    sandbox.run(&["daemon", "logs", "-n", "1"]).success().stdout_has("stopped").lacks("listening");

    let follower = sandbox.clarvis(&["daemon", "logs", "--follow"]).spawn();
    follower.wait_stdout("stopped");
    follower.wait_stdout(&format!("(pid {})", start(&sandbox)));
}

#[test]
fn the_daemon_explains_its_arguments() {
    let sandbox = Sandbox::new();
    let run = |argument| sandbox.command(sandbox.program("clarvisd")).arg(argument).run();
    assert_eq!(run("--version").text(), concat!("clarvisd ", env!("CARGO_PKG_VERSION")));
    run("--help").success().stdout_has("CLARVIS_HOME");
    run("status").exits(2).stderr_has("hint:");
    assert!(!sandbox.home().exists());
}
