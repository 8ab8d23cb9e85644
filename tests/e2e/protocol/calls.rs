//! Errors, progress, timeouts, cancellation, and many callers on one connection.

use clarvis_proto::v1::{ProblemKind, activity};
use clarvis_tests::Sandbox;
use clarvis_tests::api::Call;
use futures::future::join_all;
use serde_json::json;

use crate::ERAS;

fn progress(call: &Call) -> Vec<&str> {
    let reports = call.seen.iter().filter_map(|seen| match seen {
        activity::Kind::Progress(report) => Some(report.message.as_str()),
        _ => None,
    });
    reports.collect()
}

#[test]
fn each_kind_of_failure_has_its_exit_code() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    assert_eq!(sandbox.call("fx.fail", &["--json"]).exits(1).json()["isError"], true);
    sandbox.call("fx.error", &["text=no such row"]).exits(1).stderr_has("no such row");
    sandbox.call("fx.add", &["a=1"]).exits(2).stderr_has("b");
    sandbox.call("fx.add", &["a=1", "b=two"]).exits(2).stderr_has("integer");
    sandbox.call("fz.add", &[]).exits(2).stderr_has("fx");
    sandbox.run(&["mcp", "prompt", "fx.gret"]).exits(2).stderr_has("fx.greet");
    sandbox.run(&["mcp", "prompt", "fx.greet"]).exits(2).stderr_has("name");
    let unknown =
        sandbox.run(&["mcp", "read", "fx", "fixture://none"]).stderr_has("fixture://none");
    assert!(matches!(unknown.code, Some(1 | 2)), "{unknown}");
    assert!(journal.calls("add").is_empty());
    assert_eq!(journal.starts().len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn replies_out_of_order_reach_their_own_callers() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let sessions = [sandbox.session().await, sandbox.session().await];
        let mut random = fastrand::Rng::with_seed(7);
        let calls = (0..200).map(|number| {
            let (session, ms) = (&sessions[number % 2], random.u64(..100));
            async move {
                let text = format!("call {number}");
                assert_eq!(session.text("fx.sleep", json!({"ms": ms, "text": text})).await, text);
            }
        });
        join_all(calls).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn progress_reaches_only_its_own_caller() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let (one, other) = (sandbox.session().await, sandbox.session().await);
        let steps = |text| json!({"steps": 3, "ms": 50, "text": text});
        let mut ones = one.start("fx.progress", steps("one")).await;
        let mut others = other.start("fx.progress", steps("other")).await;
        assert_eq!([ones.text().await, others.text().await], ["done", "done"]);
        assert_eq!(progress(&ones), ["one 1", "one 2", "one 3"]);
        assert_eq!(progress(&others), ["other 1", "other 2", "other 3"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_cancels_only_its_own_call() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let (one, other) = (sandbox.session().await, sandbox.session().await);
        let mut kept = one.start("fx.wait", json!({"file": "go", "text": "kept"})).await;
        let dropped = other.start("fx.hang", json!({})).await;
        journal.wait_call("wait", 1);
        let request = journal.wait_call("hang", 1);

        drop(dropped);
        let cancel = journal.wait_received("notifications/cancelled", 1);
        assert_eq!(cancel["params"]["requestId"], request["id"]);
        sandbox.write("go", "");
        assert_eq!(kept.text().await, "kept");
        assert_eq!(journal.received("notifications/cancelled").len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_caller_that_does_not_read_its_progress_holds_up_nobody() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let (slow, other) = (sandbox.session().await, sandbox.session().await);
    let flood = json!({"steps": 4000, "text": "p".repeat(4000)});
    let mut unread = slow.start("fx.progress", flood).await;
    journal.wait_call("progress", 1);
    assert_eq!(other.text("fx.echo", json!({"text": "through"})).await, "through");
    assert_eq!(unread.text().await, "done");
}

#[test]
fn progress_keeps_a_long_call_alive() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"tool_timeout_sec": 4}));
    assert_eq!(sandbox.call("fx.progress", &["steps=60", "ms=100"]).text(), "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_silent_call_times_out_and_is_cancelled_upstream() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"tool_timeout_sec": 1}));
    let session = sandbox.session().await;
    let problem = session.call("fx.count", json!({"then": "hang"})).await.unwrap_err();
    assert_eq!(problem.kind(), ProblemKind::TimedOut);
    assert!(format!("{problem:?}").contains("tool_timeout_sec"), "{problem:?}");
    let cancel = journal.wait_received("notifications/cancelled", 1);
    assert_eq!(cancel["params"]["requestId"], journal.calls("count")[0]["id"]);

    sandbox.add_fixture("fx", &[], json!({}));
    assert_eq!(session.text("fx.count", json!({})).await, "2", "the server and its state live on");
}

#[cfg(unix)]
#[test]
fn ctrl_c_cancels_the_call_upstream() {
    use clarvis_tests::process::{Signal, signal};
    for shared in [true, false] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &[], json!({"shared": shared}));
        let client =
            sandbox.clarvis(&["mcp", "call", "fx.progress", "steps=9999", "ms=50"]).spawn();
        let request = journal.wait_call("progress", 1);
        signal(client.pid(), Signal::Interrupt);
        assert!(matches!(client.finish().code, None | Some(130)));
        let cancel = journal.wait_received("notifications/cancelled", 1);
        assert_eq!(cancel["params"]["requestId"], request["id"]);
    }
}

#[test]
fn a_schema_that_stands_for_billions_of_checks_is_left_to_its_server() {
    let next = |n: usize| json!({"$ref": format!("#/$defs/d{}", n + 1)});
    let mut definitions: serde_json::Map<_, _> =
        (0..60).map(|n| (format!("d{n}"), json!({"anyOf": [next(n), next(n)]}))).collect();
    definitions.insert("d60".into(), json!({"type": "integer"}));
    let schema = json!({"type": "object", "properties": {"x": next(0)}, "$defs": definitions});
    let tool = json!({"name": "deep", "inputSchema": schema}).to_string();
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--tool-json", &tool], json!({"shared": true}));
    for _ in 0..2 {
        assert_eq!(sandbox.call("fx.deep", &[r#"x:="a""#]).text(), r#"deep {"x":"a"}"#);
    }
}

#[test]
fn the_start_of_a_name_suggests_the_whole() {
    Sandbox::new().call("sample.explain", &[]).exits(2).stderr_has("`sample.explain_exit_code`?");
}
