//! Servers that die, and never repeating a write.

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::{pid, pid_in};

#[test]
fn a_call_that_is_cut_off_is_not_repeated() {
    for revision in ["2025-11-25", "2026-07-28"] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let cut_off = sandbox.call("fx.count", &["then=exit"]).exits(3).stderr_has("code 1");
        assert!(
            cut_off.stderr.contains("outcome") && cut_off.stderr.contains("unknown"),
            "{cut_off}"
        );
        assert_eq!(sandbox.server("fx")["state"], "disconnected");

        assert_eq!(sandbox.call("fx.echo", &["text=back"]).text(), "back");
        assert_eq!(journal.calls("count").len(), 1);
    }
}

#[test]
fn half_a_reply_before_a_death_is_an_unknown_outcome() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let cut_off = sandbox.call("fx.count", &["then=exit-mid-reply"]);
    cut_off.exits(3).stderr_has("unknown").stderr_has("code 1");
}

#[tokio::test(flavor = "multi_thread")]
async fn every_call_in_flight_learns_why_the_server_died() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let (one, other) = (sandbox.session().await, sandbox.session().await);
    let hang = json!({"then": "hang"});
    let calls = [one.start("fx.count", hang.clone()).await, other.start("fx.count", hang).await];
    journal.wait_call("count", 2);

    process::signal(journal.starts()[0], Signal::Kill);
    for mut call in calls {
        let problem = call.result().await.unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::OutcomeUnknown, "{problem:?}");
        assert!(cfg!(windows) || problem.message.contains("SIGKILL"), "{problem:?}");
    }
    assert_eq!(pid_in(&one, "fx").await, pid_in(&other, "fx").await);
    assert_eq!(journal.calls("count").len(), 2);
}

#[test]
fn reads_and_prompts_that_are_cut_off_are_sent_again() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.add_fixture("other", &[], json!({}));
    assert_eq!(
        sandbox.run(&["mcp", "read", "fx", "fixture://die-once/read-died"]).text(),
        "survived"
    );
    let prompt = sandbox.run(&["mcp", "prompt", "other.greet", "name=Ada", "style=die-once"]);
    prompt.success().stdout_has("Say hello to Ada.");
}

#[test]
fn a_server_that_died_while_idle_is_replaced_at_the_next_call() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let first = pid(sandbox.call("fx.pid", &[]));
    process::signal(first, Signal::Kill);
    wait_until("the loss", || sandbox.server("fx")["state"] == "disconnected");
    assert_eq!(journal.starts(), [first], "nothing restarts until it is needed");
    assert_eq!(sandbox.call("fx.count", &[]).text(), "1");
}

#[cfg(unix)]
#[test]
fn a_death_is_noticed_although_a_child_keeps_the_pipes_open() {
    let sandbox = Sandbox::new();
    let fixture = clarvis_tests::binary("fixture");
    let script = r#"sleep 300 & echo $! >child; exec "$0""#;
    sandbox.add_server("fx", json!({"command": "sh", "args": ["-c", script, fixture]}));
    sandbox
        .call("fx.exit", &["code=7", "text=goodbye"])
        .exits(3)
        .stderr_has("code 7")
        .stderr_has("goodbye");
    let child = std::fs::read_to_string(sandbox.workspace().join("child")).unwrap();
    process::wait_gone(child.trim().parse().unwrap());
}

#[cfg(unix)]
#[test]
fn a_server_that_closes_its_output_and_lives_on_is_stopped() {
    let sandbox = Sandbox::new();
    sandbox.add_server("mute", json!({"command": "sh", "args": ["-c", "exec sleep 300 >&-"]}));
    sandbox.call("mute.anything", &[]).exits(3).stderr_has("mute");
    wait_until("its end", || sandbox.daemon_status().unwrap()["processes"] == json!([]));
}

#[test]
fn a_flood_on_stderr_blocks_nothing_and_the_log_stays_bounded() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--stderr-bytes", "1048576"], json!({"shared": true}));
    for _ in 0..3 {
        assert_eq!(sandbox.call("fx.echo", &["text=heard"]).text(), "heard");
    }
    let log = sandbox.run(&["mcp", "logs", "fx"]).success().stdout;
    assert!((128 << 10..=256 << 10).contains(&log.len()), "{} bytes", log.len());
    assert!(sandbox.daemon_log().len() < 256 << 10);
}

#[test]
fn one_huge_line_on_stderr_is_bounded_too() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.write("line", "é".repeat(1 << 20));
    sandbox.call("fx.log", &["text=@line"]).success();
    sandbox.call("fx.log", &["text=the last line"]).success();
    let log = || sandbox.run(&["mcp", "logs", "fx"]).success().stdout;
    wait_until("the last line", || log().contains("the last line"));
    assert!(log().len() <= 256 << 10, "{} bytes", log().len());
}

#[test]
fn a_followed_log_continues_across_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.call("fx.log", &["text=before"]).success();
    let follower = sandbox.clarvis(&["mcp", "logs", "fx", "-f"]).spawn();
    follower.wait_stdout("before");
    sandbox.call("fx.exit", &["code=9"]).exits(3);
    sandbox.call("fx.log", &["text=after"]).success();
    follower.wait_stdout("code 9");
    follower.wait_stdout("after");
}
