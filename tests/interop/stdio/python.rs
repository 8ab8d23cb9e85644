//! `server.py` under both major versions of the Python SDK.

use std::path::PathBuf;

use clarvis_proto::v1::{SessionOptions, activity};
use clarvis_tests::{installed, wait_until};
use serde_json::json;

async fn works_with(python: PathBuf, revision: &str) {
    let sandbox = installed::sandbox();
    let script = installed::source("tests/interop/stdio/server.py");
    let entry = json!({"command": python, "args": [script], "startup_timeout_sec": 80});
    sandbox.add_server("py", entry);
    let run = |words: &[&str]| sandbox.clarvis(&["mcp"]).args(words).args(["--session", "s"]).run();

    let sum = run(&["call", "py.add", "a=9007199254740993", "b=2", "--json"]).success().json();
    assert_eq!(sum["structuredContent"], json!({"total": 9_007_199_254_740_995_u64}));
    run(&["call", "py.add", "b=2"]).exits(2).stderr_has("a");
    run(&["call", "py.fail"]).exits(1);
    run(&["get", "py"]).success().stdout_has(revision);
    run(&["resources"]).success().stdout_has("notes://today").stdout_has("notes://day/{number}");
    assert_eq!(run(&["read", "py", "notes://today"]).text(), "Water the plants.");
    assert_eq!(run(&["read", "py", "notes://day/3"]).text(), "Nothing on day 3.");
    run(&["prompt", "py.review", "code=x = 1"]).success().stdout_has("Review this: x = 1");

    let session = sandbox.session_with(SessionOptions { can_ask: true, ..sandbox.options() }).await;
    let mut work = session.start("py.work", json!({"steps": 3})).await;
    assert_eq!(work.text().await, "done");
    assert!(work.seen.iter().any(|seen| matches!(seen, activity::Kind::Progress(_))));

    let mut welcome = session.start("py.welcome", json!({})).await;
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    session.answer(&welcome.question().await, answer).await.unwrap();
    assert_eq!(welcome.text().await, "Welcome, Ada");

    let hang = session.start("py.hang", json!({})).await;
    wait_until("the call", || sandbox.workspace().join("started").exists());
    drop(hang);
    wait_until("its cancellation", || sandbox.workspace().join("cancelled").exists());
    assert_eq!(session.text("py.work", json!({"steps": 0})).await, "done");
}

#[tokio::test(flavor = "multi_thread")]
async fn sdk_2() {
    works_with(installed::python(), "2026-07-28").await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sdk_1() {
    works_with(installed::python_mcp1(), "2025-11-25").await;
}
