//! What works over stdio works over every remote transport.

use std::collections::HashSet;
use std::convert::Infallible;

use axum::body::{Body, Bytes};
use axum::response::{Html, IntoResponse};
use clarvis_proto::v1::ProblemKind;
use clarvis_tests::remote::{Remote, Replies, json_response};
use clarvis_tests::{Sandbox, process, wait_until};
use futures::future::join_all;
use serde_json::json;

use crate::{SESSIONS, STATELESS, assert_echoes, serve, serve_http};

/// Defines a module with one test for each way to reach a server.
macro_rules! on_every_transport {
    ($check:ident) => {
        mod $check {
            use super::*;
            on_every_transport!($check:
                stateless_json "http" STATELESS Json,
                stateless_stream "http" STATELESS Stream,
                session_json "http" SESSIONS Json,
                session_stream "http" SESSIONS Stream,
                session_resumed "http" SESSIONS Resumed,
                sse "sse" SESSIONS Json,
                stateless_ws "ws" STATELESS Json,
                session_ws "ws" SESSIONS Json
            );
        }
    };
    ($check:ident: $($name:ident $kind:literal $switches:ident $replies:ident),+) => {$(
        #[tokio::test(flavor = "multi_thread")]
        async fn $name() {
            let (sandbox, remote) = serve($kind, $switches, Replies::$replies, json!({}));
            $check(&sandbox, &remote).await;
        }
    )+};
}

on_every_transport!(behaves_as_over_stdio);
async fn behaves_as_over_stdio(sandbox: &Sandbox, remote: &Remote) {
    let options = clarvis_proto::v1::SessionOptions { can_ask: true, ..sandbox.options() };
    let session = sandbox.session_with(options).await;

    let odd =
        r#"{"content":[{"type":"new"}],"n":123456789012345678901234567890,"e":1e999,"s":"\ud800"}"#;
    let raw = session.start("r.raw", json!({"result": odd})).await.raw().await.unwrap();
    assert_eq!(raw.json, odd);
    assert_eq!(session.text("r.text", json!({"bytes": 2 << 20})).await.len(), 2 << 20);
    let refused = session.call("r.error", json!({"text": "no luck"})).await.unwrap_err();
    assert!(refused.message.contains("no luck"), "{refused:?}");

    let mut call = session.start("r.progress", json!({"steps": 2})).await;
    assert_eq!(call.text().await, "done");
    assert!(format!("{:?}", call.seen).contains("Progress"), "{:?}", call.seen);

    let idle = remote.in_progress();
    let mut call = session.start("r.ask", json!({})).await;
    session.answer(&call.question().await, json!({"action": "decline"})).await.unwrap();
    assert!(call.text().await.contains("decline"));

    wait_until("the end of that call", || remote.in_progress() <= idle);

    // Each waits for a file that is written only when all have arrived.
    let (idle, gate) = (remote.in_progress(), sandbox.path("gate"));
    let start = |n: usize| session.start("r.wait", json!({"file": gate, "text": n.to_string()}));
    let calls = join_all((0..64).map(start)).await;
    wait_until("64 calls at the server", || remote.in_progress() >= idle + 64);
    sandbox.write(&gate, "");
    for (n, mut call) in calls.into_iter().enumerate() {
        assert_eq!(call.text().await, n.to_string());
    }

    wait_until("the end of those calls", || remote.in_progress() == idle);
    let call = session.start("r.hang", json!({})).await;
    wait_until("the call at the server", || remote.in_progress() > idle);
    drop(call);
    wait_until("the cancellation at the server", || remote.in_progress() == idle);
}

on_every_transport!(a_changed_list_is_noticed);
async fn a_changed_list_is_noticed(sandbox: &Sandbox, remote: &Remote) {
    let session = sandbox.session().await;
    session.text("r.echo", json!({"text": "connects"})).await;
    let listens = |seen: &clarvis_tests::remote::Seen| {
        let resumes = seen.header("last-event-id").is_some();
        (seen.method == "GET" && !resumes) || seen.is("subscriptions/listen")
    };
    wait_until("a stream for notifications", || remote.seen().iter().any(listens));
    session.text("r.change", json!({"name": "fresh"})).await;
    clarvis_tests::within("the new tool", async {
        while !session.tools().await.unwrap().iter().any(|tool| tool.id == "r.fresh") {}
    })
    .await;
}

#[test]
fn an_http_entry_falls_back_to_an_sse_server() {
    let (sandbox, remote) = serve_http(&["--protocol", "2024-11-05"]);
    sandbox.add_server("r", json!({"type": "http", "url": remote.url("/sse")}));
    assert_echoes(&sandbox);
    assert!(remote.seen_at("/messages").iter().any(|seen| seen.is("tools/call")));
}

#[test]
fn stateless_requests_are_mirrored_into_headers() {
    let tool = |name: &str, kind: &str| {
        let properties = json!({"region": {"type": kind, "x-mcp-header": "Region"}});
        json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
            .to_string()
    };
    let (good, bad) = (tool("größe", "string"), tool("bad", "number"));
    let (sandbox, remote) =
        serve_http(&[STATELESS, &["--tool-json", &good, "--tool-json", &bad]].concat());
    sandbox.call("r.größe", &["region=a\r\nX-Injected: 1"]).success();
    let call = &remote.received("tools/call")[0];
    assert_eq!(call.header("mcp-name"), Some("=?base64?Z3LDtsOfZQ==?="));
    assert_eq!(call.header("mcp-param-region"), Some("=?base64?YQ0KWC1JbmplY3RlZDogMQ==?="));
    sandbox.call("r.bad", &["region=1"]).exits(2);
    assert_eq!(remote.received("tools/call").len(), 1);
}

#[test]
fn a_header_mismatch_is_retried_once() {
    let (sandbox, remote) = serve_http(STATELESS);
    let error = json!({"jsonrpc": "2.0", "error": {"code": -32020, "message": "mismatch"}});
    remote.once(|seen| seen.is("tools/call"), json_response(400, error));
    assert_eq!(sandbox.call("r.count", &[]).text(), "1");
}

#[test]
fn a_call_that_may_have_run_is_never_repeated() {
    let (sandbox, remote) = serve_http(STATELESS);
    remote.once(|seen| seen.is("tools/call"), json_response(502, "upstream hung up"));
    sandbox.call("r.count", &[]).exits(3).stderr_has("502").stderr_has("upstream hung up");
    assert_eq!(remote.received("tools/call").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn connections_are_reused() {
    for replies in [Replies::Json, Replies::Stream] {
        let (sandbox, remote) = serve("http", STATELESS, replies, json!({}));
        let session = sandbox.session().await;
        for _ in 0..60 {
            session.text("r.echo", json!({"text": "hi"})).await;
        }
        let calls = remote.received("tools/call");
        let connections: HashSet<_> = calls.iter().map(|seen| seen.connection).collect();
        assert!(connections.len() <= 12, "{replies:?}: {} connections", connections.len());
    }
}

/// A gzip stream of zeros that never ends: each block repeats 258 bytes 8 times for 13 bits apiece.
fn endless_gzip() -> impl Iterator<Item = Bytes> {
    // The header, and a stored block of one byte. Then a block of fixed codes begins.
    let head = [31, 139, 8, 0, 0, 0, 0, 0, 0, 3, 0, 1, 0, 254, 255, b'0'];
    let copy = [1, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 0, 0];
    let mut bits = [0, 1, 0].into_iter().chain(copy.into_iter().cycle());
    let mut byte = move || (0..8).map(|place| bits.next().unwrap() << place).sum::<u8>();
    let rest = std::iter::repeat_with(move || (0..4096).map(|_| byte()).collect());
    std::iter::once(Bytes::from(head.to_vec())).chain(rest)
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endless_reply_is_refused_in_bounded_memory() {
    let (sandbox, remote) = serve_http(STATELESS);
    let session = sandbox.session().await;
    let plain = || std::iter::repeat(Bytes::from(vec![b'0'; 1 << 16]));
    let cases: [(_, _, Box<dyn Iterator<Item = Bytes> + Send>); 3] = [
        ("application/json", "identity", Box::new(plain())),
        ("application/json", "gzip", Box::new(endless_gzip())),
        (
            "text/event-stream",
            "identity",
            Box::new([Bytes::from("data: ")].into_iter().chain(plain())),
        ),
    ];
    for (media_type, encoding, chunks) in cases {
        let body = Body::from_stream(futures::stream::iter(chunks.map(Ok::<_, Infallible>)));
        let headers = [("content-type", media_type), ("content-encoding", encoding)];
        remote.once(|seen| seen.is("tools/call"), (headers, body));
        let problem = session.call("r.count", json!({})).await.unwrap_err();
        assert_eq!(problem.kind(), ProblemKind::LimitExceeded, "{encoding}: {problem:?}");
        assert!(problem.message.contains("64 MiB"), "{problem:?}");
    }
    assert!(process::memory(sandbox.daemon_pid()) < 300 << 20);
    assert_eq!(session.text("r.count", json!({})).await, "1");
}

#[test]
fn a_websocket_message_over_the_limit_is_refused() {
    let (sandbox, _remote) = serve("ws", SESSIONS, Replies::Json, json!({}));
    sandbox.call("r.text", &["bytes=67108864"]).stderr_has("64 MiB");
    assert_echoes(&sandbox);
}

#[test]
fn a_wrong_url_is_explained() {
    let (sandbox, remote) = serve_http(SESSIONS);
    remote.rule(|seen| (seen.path == "/").then(|| Html("<h1>Welcome</h1>").into_response()));
    let cases = [
        ("http", "/", "a web page"),
        ("http", "/nowhere", "404 Not Found"),
        ("sse", "/mcp", r#""type": "http""#),
    ];
    for (kind, path, explanation) in cases {
        sandbox.add_server("r", json!({"type": kind, "url": remote.url(path)}));
        sandbox.call("r.echo", &["text=hi"]).exits(3).stderr_has(explanation).lacks("Welcome");
    }
}

#[test]
fn notifications_may_come_as_lines_before_a_json_reply() {
    let (sandbox, remote) = crate::serve_http(STATELESS);
    remote.rule(|seen| {
        let request = seen.json();
        let token = &request["params"]["_meta"]["progressToken"];
        let params = json!({"progressToken": token, "progress": 1, "message": "halfway"});
        let progress =
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
        let result = json!({"content": [{"type": "text", "text": "done"}]});
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "result": result});
        let text = format!("{progress}\n{progress}\n{reply:#}\n").into_bytes();
        let chunks =
            Vec::from_iter(text.chunks(7).map(|chunk| std::io::Result::Ok(chunk.to_vec())));
        let body = axum::body::Body::from_stream(futures::stream::iter(chunks));
        seen.is("tools/call").then(|| json_response(200, "").map(|_| body))
    });
    assert_eq!(sandbox.call("r.count", &[]).stderr_has("halfway").text(), "done");
}
