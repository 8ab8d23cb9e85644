//! A server's questions, in both modes and both eras.

use clarvis_proto::v1::{self, ProblemKind, question};
use clarvis_tests::Sandbox;
use clarvis_tests::api::Session;
use serde_json::{Value, json};

use crate::ERAS;

async fn person(sandbox: &Sandbox) -> Session {
    sandbox.session_with(v1::SessionOptions { can_ask: true, ..sandbox.options() }).await
}

fn asked(question: &v1::Question) -> Value {
    match &question.kind {
        Some(question::Kind::ElicitationJson(params)) => serde_json::from_slice(params).unwrap(),
        other => panic!("not an elicitation: {other:?}"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_question_reaches_the_person_and_the_answer_the_server() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({}));
        let session = person(&sandbox).await;
        for (tool, shown, answer) in [
            (
                "fx.ask",
                "What is your name?",
                json!({"action": "accept", "content": {"name": "Ada"}}),
            ),
            ("fx.ask", "What is your name?", json!({"action": "decline"})),
            ("fx.ask_url", "Confirm in a browser", json!({"action": "accept"})),
            ("fx.ask_url", "Confirm in a browser", json!({"action": "cancel"})),
        ] {
            let mut call = session.start(tool, json!({})).await;
            let question = call.question().await;
            assert_eq!(
                (question.server.as_str(), &asked(&question)["message"]),
                ("fx", &json!(shown))
            );
            session.answer(&question, answer.clone()).await.unwrap();
            assert_eq!(call.text().await, answer.to_string(), "{revision}");

            let again = session.answer(&question, answer).await.unwrap_err();
            assert_eq!(again.kind(), ProblemKind::NotFound);
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_timeout_pauses_while_the_person_thinks() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({"tool_timeout_sec": 3}));
        sandbox.add_fixture("clock", &[], json!({}));
        let session = person(&sandbox).await;
        let mut call = session.start("fx.ask", json!({})).await;
        let question = call.question().await;
        session.text("clock.sleep", json!({"ms": 4000})).await;
        session.answer(&question, json!({"action": "decline"})).await.unwrap();
        assert_eq!(call.text().await, r#"{"action":"decline"}"#);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_open_question_blocks_no_other_call() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({}));
        let session = person(&sandbox).await;
        let mut call = session.start("fx.ask", json!({})).await;
        let question = call.question().await;
        assert_eq!(session.text("fx.echo", json!({"text": "meanwhile"})).await, "meanwhile");

        let wrong = session.answer(&question, json!({"action": "maybe"})).await.unwrap_err();
        assert_eq!(wrong.kind(), ProblemKind::InvalidArgument);
        session.answer(&question, json!({"action": "cancel"})).await.unwrap();
        assert_eq!(call.text().await, r#"{"action":"cancel"}"#);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_server_that_dies_takes_its_question_along() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--protocol", "2025-11-25"], json!({}));
    let session = person(&sandbox).await;
    let mut call = session.start("fx.ask", json!({})).await;
    let question = call.question().await;
    session.call("fx.exit", json!({})).await.unwrap_err();
    assert_eq!(call.result().await.unwrap_err().kind(), ProblemKind::OutcomeUnknown);
    let late = session.answer(&question, json!({"action": "decline"})).await.unwrap_err();
    assert_eq!(late.kind(), ProblemKind::NotFound);
}

#[test]
fn with_no_terminal_a_question_is_refused_cleanly() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({}));
        for tool in ["fx.ask", "fx.ask_url"] {
            let output = sandbox.call(tool, &["force=true"]).stderr_has("fx").lacks(r#""accept""#);
            assert!(matches!(output.code, Some(0 | 1 | 4)), "{output}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_shared_connection_never_asks() {
    for revision in ERAS {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", revision], json!({"shared": true}));
        let session = person(&sandbox).await;
        assert_eq!(session.text("fx.ask", json!({})).await, "not offered");

        let mut call = session.start("fx.ask", json!({"force": true})).await;
        let outcome = call.result().await;
        let told = format!("{outcome:?} {:?}", call.seen);
        assert!(told.contains("shared") && !told.contains("Question"), "{revision}: {told}");
    }
}

#[test]
fn a_server_that_asks_without_end_is_cut_off() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--protocol", "2026-07-28"], json!({}));
    let output =
        sandbox.call("fx.raw", &[r#"result={"resultType":"input_required","requestState":"s"}"#]);
    assert!(matches!(output.code, Some(1 | 3)), "{output}");
    let calls = journal.calls("raw");
    assert!((2..=100).contains(&calls.len()), "{} rounds", calls.len());
    assert_eq!(calls[1]["params"]["requestState"], "s");
    assert_ne!(calls[0]["id"], calls[1]["id"]);
}
