//! A daemon that cannot write, or runs out of descriptors.

use std::os::unix::net::UnixStream;

use clarvis_proto::v1::SessionOptions;
use clarvis_tests::api::Session;
use clarvis_tests::{Running, Sandbox, wait_until};
use serde_json::json;

/// Runs the daemon in the foreground, after a shell command that sets its limits.
fn daemon_after(sandbox: &Sandbox, limits: &str) -> Running {
    let script = format!(r#"{limits} && exec "$0""#);
    let shell = sandbox.command("sh").cwd(sandbox.user_home()).args(["-c", &script]);
    let mut daemon = shell.arg(sandbox.program("clarvisd")).spawn();
    wait_until("the daemon", || {
        assert!(daemon.is_running(), "{}", daemon.stderr());
        sandbox.daemon_status().is_some()
    });
    daemon
}

#[test]
fn when_no_file_can_grow_calls_work_and_edits_lose_nothing() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox.project_settings(json!({"permissions": {"deny": ["fx.count"]}}));
    let settings = || std::fs::read(sandbox.home().join("settings.json")).unwrap();
    let before = settings();
    // Every write to a file then fails, as on a full disk.
    let _daemon = daemon_after(&sandbox, "trap '' XFSZ && ulimit -S -f 0");

    assert_eq!(sandbox.call("fx.echo", &["text=hi"]).text(), "hi");
    sandbox.run(&["mcp", "tools"]).success().stdout_has("fx.echo");
    let add = sandbox.run(&["mcp", "add", "--scope", "user", "new", "--", "sh"]);
    add.exits(1).stderr_has("settings.json");
    assert_eq!(settings(), before);

    let review = || sandbox.run(&["trust", "show", "--json"]).json();
    sandbox.run(&["trust", "approve", review()["fingerprint"].as_str().unwrap()]).exits(1);
    assert_eq!(review()["state"], "pending");
    sandbox.stop_daemon();
    let mut litter = crate::files_in(&sandbox.home());
    litter.retain(|file| file.to_string_lossy().contains("/.clarvis/."));
    assert!(litter.is_empty(), "{litter:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn out_of_descriptors_it_says_so_and_recovers() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let _daemon = daemon_after(&sandbox, "ulimit -n 64");
    let channel = sandbox.channel().await;
    // A file that was saved moments ago is read again anyway, which would hide a kept failure.
    sandbox.call("fx.sleep", &["ms=3500"]).success();

    let mut sessions = Vec::new();
    let refusal = loop {
        assert!(sessions.len() < 64);
        let session = Session::open(channel.clone(), sandbox.options()).await.unwrap();
        match session.call("fx.count", json!({})).await {
            Ok(_) => sessions.push(session),
            Err(problem) => break problem,
        }
    };
    assert!(refusal.message.contains("open files"), "{refusal:?}");
    // Idle connections take the last descriptors, and the rest make `accept` fail.
    let socket = sandbox.home().join("run/clarvisd.sock");
    let crowd: Vec<_> = (0..24).map(|_| UnixStream::connect(&socket).unwrap()).collect();
    wait_until("a refused connection", || sandbox.daemon_log().contains("refused a connection"));
    // Settings that cannot be read may hold a deny rule, so calls may fail until they can.
    let unseen = sandbox.new_workspace("unseen");
    let options = SessionOptions { cwd: unseen.display().to_string(), ..sandbox.options() };
    let _visitor = Session::open(channel, options).await;
    for session in &sessions {
        if let Err(problem) = session.call("fx.pid", json!({})).await {
            assert!(problem.message.contains("open files"), "{problem:?}");
        }
    }

    let survivor = sessions.pop().unwrap();
    drop((crowd, sessions));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.pid"]).cwd(&unseen).run();
    wait_until("a successful call", || call().code == Some(0));
    assert_eq!(survivor.text("fx.count", json!({})).await, "2", "its server kept its state");
    drop(survivor);
    sandbox.stop_daemon();
}

#[test]
fn a_home_that_cannot_be_made_is_named() {
    let sandbox = Sandbox::new();
    // Unlike a missing permission, this also stops root.
    let home = sandbox.write("a-file", "").join("home");
    let call = sandbox.clarvis(&["mcp", "call", "sample.explain_exit_code", "code=1"]);
    call.env("CLARVIS_HOME", &home).run().exits(3).stderr_has("a-file");
}

#[test]
fn out_of_descriptors_a_new_command_is_refused_and_a_stop_works() {
    let sandbox = Sandbox::new();
    let daemon = daemon_after(&sandbox, "ulimit -n 48");
    let socket = sandbox.home().join("run/clarvisd.sock");
    let mut crowd = Vec::new();
    wait_until("a refusal", || {
        crowd.push(UnixStream::connect(&socket).unwrap());
        sandbox.run(&["mcp", "list"]).stderr.contains("to take another client")
    });
    sandbox.run(&["daemon", "stop"]).success();
    daemon.finish().success();
}
