//! Servers that start slowly, or not at all.

use clarvis_proto::v1::activity;
use clarvis_tests::{Sandbox, process, wait_until};
use serde_json::json;

#[test]
fn a_failed_start_shows_the_output_the_code_and_the_entry() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    let failed = sandbox.call("broken.echo", &["text=hi"]).exits(3);
    failed
        .stderr_has("boom")
        .stderr_has("code 3")
        .stderr_has("`broken`")
        .stderr_has("settings.json:3");

    let row = sandbox.server("broken");
    assert_eq!(row["state"], "unavailable", "{row}");
    sandbox.run(&["mcp", "get", "broken"]).success().stdout_has("code 3");
    sandbox.run(&["mcp", "logs", "broken"]).success().stdout_has("boom");
}

#[test]
fn one_broken_server_costs_a_listing_only_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    sandbox.add_fixture("sound", &[], json!({}));
    sandbox.run(&["mcp", "tools"]).success().stdout_has("sound.echo").stderr_has("broken");
    sandbox.run(&["mcp", "tools", "broken"]).exits(3);
}

#[test]
fn a_crash_loop_backs_off_and_reconnect_forgets_it() {
    for shared in [false, true] {
        let sandbox = Sandbox::new();
        let flag = sandbox.write("broken", "");
        let journal =
            sandbox.add_fixture("fx", &["--crash-if", "broken"], json!({"shared": shared}));
        wait_until("a call that is refused without a start", || {
            let before = journal.starts().len();
            sandbox.call("fx.pid", &[]).exits(3).stderr_has("boom");
            journal.starts().len() == before
        });
        std::fs::remove_file(flag).unwrap();
        sandbox.run(&["mcp", "reconnect", "fx"]).success();
        assert_eq!(sandbox.call("fx.echo", &["text=repaired"]).text(), "repaired");
    }
}

#[test]
fn a_repaired_server_comes_back_by_itself() {
    let sandbox = Sandbox::new();
    let flag = sandbox.write("broken", "");
    sandbox.add_fixture("fx", &["--crash-if", "broken"], json!({"shared": true}));
    sandbox.call("fx.pid", &[]).exits(3);
    sandbox.call("fx.pid", &[]).exits(3);
    std::fs::remove_file(flag).unwrap();
    wait_until("a successful call", || sandbox.call("fx.pid", &[]).code == Some(0));
    assert_eq!(sandbox.server("fx")["state"], "connected");
}

#[test]
fn a_set_startup_timeout_is_final() {
    let sandbox = Sandbox::new();
    let keys = json!({"shared": true, "startup_timeout_sec": 1});
    let journal = sandbox.add_fixture("fx", &["--start-gate", "never"], keys);
    sandbox.call("fx.pid", &[]).exits(3).stderr_has("startup_timeout_sec");
    journal.starts().into_iter().for_each(process::wait_gone);
    assert_eq!(sandbox.server("fx")["state"], "unavailable");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_slow_start_is_reported_and_holds_up_nobody() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("quick", &[], json!({}));
    // One server of each era, since a silent server must not be mistaken for either.
    let switches = |revision| ["--start-gate", "go", "--protocol", revision];
    let common = sandbox.add_fixture("common", &switches("2026-07-28"), json!({"shared": true}));
    let own = sandbox.add_fixture("own", &switches("2025-06-18"), json!({}));

    let session = sandbox.session().await;
    let mut private_call = session.start("own.count", json!({})).await;
    let shared_call = sandbox.clarvis(&["mcp", "call", "common.count"]).spawn();
    wait_until("both starts", || !common.starts().is_empty() && !own.starts().is_empty());
    assert_eq!(sandbox.server("common")["state"], "connecting");
    assert_eq!(session.text("quick.echo", json!({"text": "meanwhile"})).await, "meanwhile");

    sandbox.write("go", "");
    assert_eq!([private_call.text().await, shared_call.finish().text()], ["1", "1"]);
    assert!(private_call.seen.contains(&activity::Kind::Starting("own".into())));
    assert_eq!((common.starts().len(), own.starts().len()), (1, 1));
}

#[test]
fn a_request_follows_an_edit_that_ends_the_start_that_it_waits_for() {
    for request in [&["mcp", "call", "fx.echo", "text=echo"][..], &["mcp", "tools", "fx"]] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--start-gate", "never"], json!({}));
        let waiting = sandbox.clarvis(request).spawn();
        wait_until("the start", || !journal.starts().is_empty());
        sandbox.add_fixture("fx", &[], json!({}));
        // A request makes the daemon read the settings at once.
        sandbox.server("fx");
        waiting.finish().success().stdout_has("echo");
    }
}
