//! The limits on sessions and processes, just under and over.

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::api::Session;
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

#[tokio::test(flavor = "multi_thread")]
async fn the_1025th_session_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let mut sessions = Vec::new();
    for _ in 0..16 {
        let channel = sandbox.channel().await;
        for _ in 0..64 {
            sessions.push(Session::open(channel.clone(), sandbox.options()).await.unwrap());
        }
    }
    let refused = Session::open(sandbox.channel().await, sandbox.options()).await.err().unwrap();
    assert_eq!(refused.kind(), ProblemKind::LimitExceeded);
    assert!(refused.message.replace(',', "").contains("1024"), "{refused:?}");
    assert_eq!(sessions[0].text("fx.echo", json!({"text": "unharmed"})).await, "unharmed");

    sessions.pop();
    wait_until("a free place", || sandbox.call("fx.pid", &["--session", "new"]).code == Some(0));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_513th_process_is_refused() {
    let sandbox = Sandbox::new();
    let switches = ["--protocol", "2025-11-25", "--only-tools", "--tool", "count"];
    let journal = sandbox.add_fixture("fx", &switches, json!({}));
    let mut sessions = Vec::new();
    for _ in 0..8 {
        let channel = sandbox.channel().await;
        for _ in 0..64 {
            let session = Session::open(channel.clone(), sandbox.options()).await.unwrap();
            assert_eq!(session.text("fx.count", json!({})).await, "1");
            sessions.push(session);
        }
    }
    let refused = sandbox.session().await.call("fx.count", json!({})).await.unwrap_err();
    assert_eq!(refused.kind(), ProblemKind::LimitExceeded, "{refused:?}");
    assert!(refused.message.contains("512"), "{refused:?}");
    assert_eq!(journal.starts().len(), 512);
    assert_eq!(sessions[0].text("fx.count", json!({})).await, "2");

    sessions.pop();
    wait_until("a free place", || sandbox.call("fx.count", &[]).code == Some(0));
}
