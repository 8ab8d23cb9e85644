//! Helpers outside a server's process group, and its container, end with it.

use std::fs;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, binary, wait_for, wait_until};
use serde_json::{Value, json};

/// Starts a server with one helper in a group of its own, and one that has a session of its own, an
/// empty environment and no parent. Returns the two.
fn start_with_helpers(sandbox: &Sandbox, name: &str, mut entry: Value) -> [u32; 2] {
    let helper =
        |kind| format!("sh -c 'echo $$ >{name}.{kind}; exec sleep 300' </dev/null >&- 2>&- &");
    let script = format!(
        r#"timeout 300 {} (env -i setsid {}); exec "$0""#,
        helper("group"),
        helper("session")
    );
    entry["command"] = json!("sh");
    entry["args"] = json!(["-c", script, binary("fixture")]);
    sandbox.add_server(name, entry);
    sandbox.call(&format!("{name}.pid"), &["--session", name]).success();
    ["group", "session"].map(|kind| {
        let file = sandbox.workspace().join(format!("{name}.{kind}"));
        wait_for("a helper", || fs::read_to_string(&file).ok()?.trim().parse().ok())
    })
}

fn watchdog(sandbox: &Sandbox, other_than: Option<u32>) -> u32 {
    let is_watchdog = |pid: &u32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        line.contains("clarvis-watchdog") && Some(*pid) != other_than
    };
    let daemon = sandbox.daemon_pid();
    wait_for("a watchdog", || process::tree(daemon).into_iter().find(is_watchdog))
}

#[test]
fn helpers_end_with_their_own_server_and_no_other() {
    let sandbox = Sandbox::new();
    let ours = start_with_helpers(&sandbox, "a", json!({}));
    let others = start_with_helpers(&sandbox, "b", json!({}));
    sandbox.run(&["session", "close", "a"]).success();
    ours.into_iter().for_each(process::wait_gone);
    assert!(others.into_iter().all(process::is_alive));
}

#[test]
fn keep_detached_spares_a_helper_in_a_session_of_its_own() {
    let sandbox = Sandbox::new();
    let [grouped, detached] = start_with_helpers(&sandbox, "a", json!({"keep_detached": true}));
    sandbox.stop_daemon();
    process::wait_gone(grouped);
    assert!(process::signal(detached, Signal::Kill));
}

#[test]
fn a_killed_watchdog_is_replaced_and_ends_the_helpers_of_a_killed_daemon() {
    let sandbox = Sandbox::new();
    let helpers = start_with_helpers(&sandbox, "a", json!({}));
    let first = watchdog(&sandbox, None);
    process::signal(first, Signal::Kill);
    watchdog(&sandbox, Some(first));
    process::signal(sandbox.daemon_pid(), Signal::Kill);
    helpers.into_iter().for_each(process::wait_gone);
}

#[test]
fn the_next_daemon_ends_what_a_daemon_killed_with_its_watchdog_left() {
    let sandbox = Sandbox::new();
    let helpers = start_with_helpers(&sandbox, "a", json!({}));
    let (daemon, watchdog) = (sandbox.daemon_pid(), watchdog(&sandbox, None));
    process::signal(daemon, Signal::Stop);
    for pid in [watchdog, daemon] {
        process::signal(pid, Signal::Kill);
        process::wait_gone(pid);
    }
    assert!(helpers.into_iter().all(process::is_alive));
    sandbox.run(&["daemon", "start"]).success();
    helpers.into_iter().for_each(process::wait_gone);
}

#[test]
fn a_container_that_ignores_its_client_is_killed() {
    for signal in [Signal::Term, Signal::Kill] {
        let sandbox = Sandbox::new();
        // A stand-in for the engine. Its one container is a file that holds the container's label.
        let container = sandbox.path("container");
        let script = format!(
            r#"#!/bin/sh
            [ "$DOCKER_HOST $1 $2" = "engine --context own" ] || exit 1
            case $3 in
                run) echo "${{4#--}}" >{0}; exec {1} --ignore-eof --ignore-term ;;
                ps) [ "$6" = "$(cat {0})" ] && echo c0ffee ;;
                kill) [ "$4" = c0ffee ] && rm {0} ;;
            esac"#,
            container.display(),
            binary("fixture").display(),
        );
        let docker = sandbox.write_script(sandbox.path("tools/docker"), &script);
        let args = ["--context", "own", "run", "-i", "--rm", "image"];
        sandbox.add_server("box", json!({"command": docker, "args": args, "shared": true}));
        sandbox.clarvis(&["mcp", "call", "box.pid"]).env("DOCKER_HOST", "engine").run().success();
        assert!(container.exists());
        process::signal(sandbox.daemon_pid(), signal);
        wait_until("the end of the container", || !container.exists());
    }
}

#[test]
fn our_own_kill_is_not_blamed_on_memory() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--ignore-eof", "--ignore-term"], json!({}));
    sandbox.call("fx.pid", &[]).success();
    let log = wait_for("the end in the log", || {
        Some(sandbox.run(&["mcp", "logs", "fx"]).stdout).filter(|log| log.contains("ended"))
    });
    assert!(log.contains("stopped") && !log.contains("memory"), "{log}");
}

#[test]
fn only_a_few_pipes_are_enlarged() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let is_enlarged = |index: &u32| {
        let session = ["--session", &format!("s{index}")];
        sandbox.call("fx.text", &[&session[..], &["bytes=300000"]].concat()).success();
        let pid = sandbox.call("fx.pid", &session).text();
        let pipe = fs::File::options().write(true).open(format!("/proc/{pid}/fd/1")).unwrap();
        // SAFETY: this only reads the size of a pipe that is open.
        #[allow(unsafe_code)]
        let size =
            unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(&pipe), libc::F_GETPIPE_SZ) };
        size == 1 << 20
    };
    assert_eq!((0..10).filter(is_enlarged).count(), 8);
    sandbox.run(&["session", "close", "s0"]).success();
    wait_until("a free place", || is_enlarged(&fastrand::u32(10..)));
}
