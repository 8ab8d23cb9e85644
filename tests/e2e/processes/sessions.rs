//! Open and named sessions.

use clarvis_proto::v1::ProblemKind;
use clarvis_tests::api::Session;
use clarvis_tests::{Sandbox, process, wait_until};
use serde_json::json;

use crate::{pid, pid_in};

#[test]
fn a_named_session_keeps_its_server_until_it_is_closed() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let count = |name| sandbox.call("fx.count", &["--session", name]).text();
    assert_eq!([count("one"), count("one"), count("two"), count("one")], ["1", "2", "1", "3"]);
    sandbox.run(&["session", "list"]).success().stdout_has("one").stdout_has("two");

    sandbox.run(&["session", "close", "one"]).success();
    assert!(!process::is_alive(journal.starts()[0]), "closing waits for the server's end");
    assert_eq!([count("two"), count("one")], ["2", "1"]);
    sandbox.run(&["session", "close", "three"]).exits(2).stderr_has("three");
}

#[test]
fn a_name_belongs_to_one_workspace_and_owner() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let count = || sandbox.clarvis(&["mcp", "call", "fx.count", "--session", "job"]);
    assert_eq!(count().run().text(), "1");
    assert_eq!(count().cwd(sandbox.new_workspace("other")).run().text(), "1");
    assert_eq!(count().args(["--owner", "second"]).run().text(), "1");
    assert_eq!(count().run().text(), "2");
}

#[test]
fn commands_that_create_one_name_at_once_share_it() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let start = |_| sandbox.clarvis(&["mcp", "call", "fx.count", "--session", "job"]).spawn();
    let clients: Vec<_> = (0..6).map(start).collect();
    let mut counts: Vec<_> = clients.into_iter().map(|client| client.finish().text()).collect();
    counts.sort();
    assert_eq!(counts, ["1", "2", "3", "4", "5", "6"]);
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn a_named_session_never_serves_one_shells_token_to_another() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"env": {"SEEN": "${T}"}}));
    let seen = || sandbox.clarvis(&["mcp", "call", "fx.env", "name=SEEN", "--session", "job"]);
    assert_eq!(seen().env("T", "a").run().text(), "a");
    assert_eq!(seen().env("T", "b").run().text(), "b");
}

#[test]
fn a_named_session_outlives_a_killed_command() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let client = sandbox.clarvis(&["mcp", "call", "fx.hang", "--session", "job"]).spawn();
    journal.wait_call("hang", 1);
    drop(client);
    journal.wait_received("notifications/cancelled", 1);
    assert_eq!([pid(sandbox.call("fx.pid", &["--session", "job"]))], journal.starts()[..]);
}

#[test]
fn a_killed_command_takes_its_private_server_along() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let client = sandbox.clarvis(&["mcp", "call", "fx.hang"]).spawn();
    journal.wait_call("hang", 1);
    drop(client);
    process::wait_gone(journal.starts()[0]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_ends_with_its_stream_even_during_a_call() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let session = sandbox.session().await;
    let server = pid_in(&session, "fx").await;
    let mut call = session.start("fx.hang", json!({})).await;
    journal.wait_call("hang", 1);

    let Session { id, events, .. } = session;
    drop(events);
    process::wait_gone(server);
    assert_eq!(call.result().await.unwrap_err().kind(), ProblemKind::OutcomeUnknown);
    wait_until("the session's end", || {
        !sandbox.run(&["session", "list", "--json"]).stdout.contains(&id)
    });

    let stale = Session { id, ..sandbox.session().await };
    assert_eq!(stale.call("fx.pid", json!({})).await.unwrap_err().kind(), ProblemKind::NotFound);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_needs_a_real_absolute_directory() {
    let sandbox = Sandbox::new();
    let channel = sandbox.channel().await;
    let missing = sandbox.path("missing").display().to_string();
    for cwd in ["", "relative", &missing] {
        let mut options = sandbox.options();
        options.cwd = cwd.to_owned();
        let problem = Session::open(channel.clone(), options).await.err().expect("a refusal");
        assert_eq!(problem.kind().exit_code(), 2, "{cwd:?}: {problem:?}");
    }
}
