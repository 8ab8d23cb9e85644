//! A stop lets running calls finish, unless it is forced.

use clarvis_tests::{Sandbox, process, wait_until};

use crate::{HeldCall, wait_state};

#[test]
fn a_stop_waits_for_a_call_and_a_new_call_waits_for_the_next_daemon() {
    let sandbox = Sandbox::new();
    let call = HeldCall::start(&sandbox);
    let (daemon, server) = (sandbox.daemon_pid(), call.journal.starts()[0]);
    let stop = sandbox.clarvis(&["daemon", "stop"]).spawn();
    wait_state(&sandbox, "stopping");
    // A client learns of the stop from this file, which is written after the drain begins.
    let published = sandbox.home().join("run").join("clarvisd.state");
    wait_until("the published stop", || {
        std::fs::read_to_string(&published).is_ok_and(|text| text.contains("stopping=true"))
    });
    let latecomer = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();

    call.finish();
    stop.finish().success().stdout_has(&daemon.to_string());
    assert!(!process::is_alive(server));
    assert_ne!(latecomer.finish().text(), server.to_string());
    assert_ne!(sandbox.daemon_pid(), daemon);
}

#[test]
fn a_forced_stop_cuts_a_call_off_and_says_so() {
    let sandbox = Sandbox::new();
    let call = HeldCall::start(&sandbox);
    sandbox.run(&["daemon", "stop", "--force"]).success();
    call.client.finish().exits(3).stderr_has("unknown");
    assert!(!process::is_alive(call.journal.starts()[0]));
    assert!(sandbox.daemon_status().is_none());
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_session_does_not_hold_up_a_stop() {
    let sandbox = Sandbox::new();
    let mut session = sandbox.session().await;
    sandbox.stop_daemon();
    assert!(!matches!(session.events.message().await, Ok(Some(_))));
    assert!(!sandbox.daemon_log().contains("cutting off"));
}

#[cfg(unix)]
#[test]
fn term_drains_and_exits_with_success() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.command(sandbox.program("clarvisd")).spawn();
    daemon.wait_stderr("is listening");
    let call = HeldCall::start(&sandbox);
    process::signal(daemon.pid(), process::Signal::Term);
    wait_state(&sandbox, "stopping");
    call.finish();
    daemon.finish().success().stderr_has("SIGTERM").lacks("cutting off");
    assert!(!sandbox.home().join("run/clarvisd.sock").exists());
}

#[cfg(unix)]
#[test]
fn a_second_signal_does_not_wait() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.command(sandbox.program("clarvisd")).spawn();
    daemon.wait_stderr("is listening");
    let call = HeldCall::start(&sandbox);
    process::signal(daemon.pid(), process::Signal::Interrupt);
    daemon.wait_stderr("stopping");
    process::signal(daemon.pid(), process::Signal::Interrupt);
    daemon.finish().success().stderr_has("cutting off running calls: SIGINT");
    call.client.finish().exits(3);
}

#[cfg(unix)]
#[test]
fn a_hangup_is_ignored_under_nohup() {
    let sandbox = Sandbox::new();
    let daemon = sandbox.command("nohup").arg(sandbox.program("clarvisd")).spawn();
    daemon.wait_stderr("is listening");
    process::signal(daemon.pid(), process::Signal::Hangup);
    sandbox.stop_daemon();
    daemon.finish().success().lacks("SIGHUP");
}
