//! What happens when the daemon, its home or its watchdog is interfered with.

use std::fs;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::{daemons_started, start};

#[test]
fn a_paused_daemon_is_reported_and_not_replaced() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    process::signal(pid, Signal::Stop);
    let unanswered = sandbox.run(&["mcp", "list"]);
    let limited = sandbox.call("sample.explain_exit_code", &["code=0", "--timeout", "0.1"]);
    let waiting = sandbox.clarvis(&["mcp", "list"]).spawn();
    process::signal(pid, Signal::Continue);
    unanswered.exits(3).stderr_has(&format!("(pid {pid}) did not answer"));
    limited.exits(3).stderr_has("timed out after 0.1 s").stderr_has("nothing was sent");
    waiting.finish().success();
    assert_eq!((sandbox.daemon_pid(), daemons_started(&sandbox)), (pid, 1));
}

#[test]
fn the_daemon_exits_when_its_home_is_deleted_and_does_not_bring_it_back() {
    let sandbox = Sandbox::new();
    sandbox.call("sample.explain_exit_code", &["code=0"]).success();
    let tree = process::tree(sandbox.daemon_pid());
    wait_until("the home to be deleted", || fs::remove_dir_all(sandbox.home()).is_ok());
    tree.into_iter().for_each(process::wait_gone);
    assert!(!sandbox.home().exists());
}

#[test]
fn the_daemon_exits_when_its_home_is_moved() {
    let sandbox = Sandbox::new();
    let old = start(&sandbox);
    fs::rename(sandbox.home(), sandbox.path("trash")).unwrap();
    let new = start(&sandbox);
    process::wait_gone(old);
    assert_eq!(sandbox.daemon_pid(), new);
}

#[test]
fn a_deleted_socket_leads_to_a_new_daemon() {
    let sandbox = Sandbox::new();
    let old = start(&sandbox);
    fs::remove_file(sandbox.home().join("run/clarvisd.sock")).unwrap();
    assert_ne!(start(&sandbox), old);
    process::wait_gone(old);
}

#[test]
fn a_killed_watchdog_is_replaced_and_told_of_every_server() {
    let sandbox = Sandbox::new();
    let stubborn = ["--ignore-eof", "--ignore-term"];
    let [first, _] =
        ["a", "b"].map(|name| sandbox.add_fixture(name, &stubborn, json!({"shared": true})));
    sandbox.call("a.pid", &[]).success();
    let daemon = sandbox.daemon_pid();
    let mut others = process::tree(daemon);
    others.retain(|pid| *pid != daemon && *pid != first.starts()[0]);
    let [watchdog] = others[..] else { panic!("expected one watchdog in {others:?}") };
    process::signal(watchdog, Signal::Kill);
    process::wait_gone(watchdog);

    sandbox.call("b.pid", &[]).success();
    let tree = process::tree(daemon);
    process::signal(daemon, Signal::Kill);
    tree.into_iter().for_each(process::wait_gone);
}
