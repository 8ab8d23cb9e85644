//! Protocol sessions, and what happens when they or their streams end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::remote::{Remote, Replies, json_response};
use clarvis_tests::{Sandbox, wait_until};
use futures::future::join_all;
use serde_json::json;

use crate::{SESSIONS, STATELESS, assert_echoes, serve, serve_http};

#[test]
fn each_command_has_its_own_session_and_ends_it() {
    let (sandbox, remote) = serve_http(SESSIONS);
    assert_eq!(sandbox.call("r.count", &[]).text(), "1");
    assert_eq!(sandbox.call("r.count", &[]).text(), "1");
    wait_until("both DELETEs", || {
        remote.seen().iter().filter(|seen| seen.method == "DELETE").count() == 2
    });
    let call = &remote.received("tools/call")[0];
    assert_eq!(call.header("mcp-protocol-version"), Some("2025-11-25"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_forgotten_session_costs_one_handshake_for_all_calls() {
    for (kind, status) in [("http", 404), ("http", 400), ("sse", 404)] {
        let (sandbox, remote) = serve(kind, SESSIONS, Replies::Json, json!({}));
        let session = sandbox.session().await;
        session.text("r.count", json!({})).await;
        let handshakes = || remote.received("initialize").len();
        let before = handshakes();
        remote.forget_sessions();
        if status == 400 {
            let old = remote.received("tools/call")[0].header("mcp-session-id").map(str::to_owned);
            remote.rule(move |seen| {
                let error = json!({"code": -32000, "message": "No valid session ID provided"});
                let body = json!({"jsonrpc": "2.0", "id": seen.json()["id"], "error": error});
                (seen.header("mcp-session-id") == old.as_deref()).then(|| json_response(400, body))
            });
        }
        let counts = join_all((0..10).map(|_| session.text("r.count", json!({})))).await;
        let mut counts: Vec<u32> = counts.iter().map(|count| count.parse().unwrap()).collect();
        counts.sort();
        assert_eq!(counts, Vec::from_iter(1..=10), "{kind} {status}");
        assert_eq!(handshakes(), before + 1, "{kind} {status}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dropped_stream_leaves_the_outcome_unknown_and_the_next_calls_work() {
    let ways = [("http", STATELESS, 0), ("http", SESSIONS, 0), ("sse", SESSIONS, 1)];
    for (kind, switches, new_handshakes) in ways.into_iter().chain([("ws", SESSIONS, 0)]) {
        let sandbox = Sandbox::new();
        let started = sandbox.journal("r");
        let journal = ["--journal", started.path().to_str().unwrap()];
        let remote = Remote::start(&[switches, &journal].concat(), Replies::Stream);
        sandbox.add_server("r", remote.entry(kind, json!({})));
        let session = sandbox.session().await;
        let mut call = session.start("r.hang", json!({})).await;
        started.wait_call("hang", 1);
        let before = remote.received("initialize").len();
        remote.cut_streams();
        assert_eq!(call.result().await.unwrap_err().kind(), ProblemKind::OutcomeUnknown, "{kind}");
        join_all((0..10).map(|_| session.text("r.echo", json!({"text": "hi"})))).await;
        assert_eq!(remote.received("initialize").len(), before + new_handshakes, "{kind}");
    }
}

#[test]
fn a_resumption_that_fails_does_not_repeat_the_call() {
    let (sandbox, remote) = serve("http", SESSIONS, Replies::Resumed, json!({}));
    assert_echoes(&sandbox);
    let called = Arc::new(AtomicBool::new(false));
    remote.rule(move |seen| {
        let called = called.fetch_or(seen.is("tools/call"), Ordering::SeqCst);
        (called && seen.method == "GET").then(|| json_response(404, "Session not found"))
    });
    sandbox.call("r.count", &[]).exits(3).stderr_has("unknown");
    assert_eq!(remote.received("tools/call").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_standing_stream_is_opened_again() {
    let (sandbox, remote) = serve_http(SESSIONS);
    let session = sandbox.session().await;
    session.text("r.count", json!({})).await;
    let streams = || remote.seen().iter().filter(|seen| seen.method == "GET").count();
    wait_until("the stream", || streams() == 1);
    wait_until("the stream again", || {
        remote.cut_streams();
        streams() > 1
    });
    assert_eq!(session.text("r.count", json!({})).await, "2");
}

#[test]
fn a_tools_own_error_is_not_taken_for_a_reason_to_repeat_it() {
    for (status, code) in [(400, -32603), (404, -32603), (400, -32020)] {
        let (sandbox, remote) = serve_http(SESSIONS);
        remote.rule(move |seen| {
            let error = json!({"code": code, "message": "saved, but the training session is full"});
            let body = json!({"jsonrpc": "2.0", "id": seen.json()["id"], "error": error});
            seen.is("tools/call").then(|| json_response(status, body))
        });
        sandbox.call("r.count", &[]).exits(1).stderr_has("training session");
        assert_eq!(remote.received("tools/call").len(), 1, "{status} {code}");
    }
}

#[test]
fn a_tools_error_that_looks_like_a_lost_session_or_credential_runs_once() {
    let rpc = |code: i32, message: &str| json!({"error": {"code": code, "message": message}});
    let answers = [
        (400, rpc(-32603, "WebDriverError: invalid session id")),
        (404, rpc(-32002, "the issue was created, but its label was not found")),
        (404, rpc(-32001, "Session not found")),
        (404, json!({"detail": "no such page"})),
        (401, rpc(-32603, "the upstream API refused us")),
    ];
    for kind in ["http", "sse"] {
        // A new key on each run, so that any 401 that counted would be retried.
        let keys = if cfg!(unix) {
            json!({"headersHelper": r#"echo "{\"X-Key\": \"$$\"}""#})
        } else {
            json!({})
        };
        let (sandbox, remote) = serve(kind, SESSIONS, Replies::Json, keys);
        for (count, (status, body)) in (1..).zip(answers.clone()) {
            remote.rule(move |seen| {
                let mut body = body.clone();
                body["id"] = seen.json()["id"].take();
                seen.is("tools/call").then(|| json_response(status, body))
            });
            assert_ne!(sandbox.call("r.count", &[]).code, Some(0));
            assert_eq!(remote.received("tools/call").len(), count, "{kind} {status}");
        }
    }
}
