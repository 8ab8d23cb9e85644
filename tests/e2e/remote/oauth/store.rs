//! `state/mcp-oauth.json`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::remote::{Issuer, Remote, Replies};
use clarvis_tests::wait_until;
use serde_json::{Value, json};

use super::{ECHO, LOGIN, Scene};
use crate::{STATELESS, assert_echoes};

#[cfg(target_os = "linux")]
#[test]
fn a_large_token_is_stored_with_no_keyring_and_no_display() {
    let scene = Scene::new();
    scene.sandbox.edit_user_settings(|settings| settings["credential_store"] = json!("auto"));
    scene.issuer.ledger().padding = 16 << 10;
    scene.approving(LOGIN).success();
    scene.sandbox.stop_daemon();
    assert_echoes(&scene.sandbox);
    assert_eq!(scene.issuer.seen_at("/token").len(), 1);
}

#[test]
fn a_login_is_private_to_its_workspace_owner_and_url() {
    let scene = Scene::logged_in();
    assert_eq!(fs::metadata(scene.store()).unwrap().permissions().mode() & 0o777, 0o600);
    let elsewhere = || scene.sandbox.clarvis(ECHO).cwd(scene.sandbox.new_workspace("other"));
    elsewhere().run().exits(4);
    scene.sandbox.clarvis(ECHO).env("CLARVIS_OWNER", "second").run().exits(4);
    let at = |url: String| scene.sandbox.add_server("r", json!({"type": "http", "url": url}));
    at(scene.remote.url("/mcp?tenant=2"));
    scene.sandbox.run(ECHO).exits(4);
    at(scene.remote.url("/x/../mcp").replace("http:", "HTTP:"));
    assert_echoes(&scene.sandbox);

    scene.configure(json!({"all_workspaces": true}));
    scene.approving(LOGIN).success();
    assert_eq!(elsewhere().run().text(), "hi");
}

#[test]
fn another_programs_file_is_left_alone_and_stops_only_logins() {
    let scene = Scene::new();
    let foreign = r#"{"version":1,"servers":{"docs":{"access_token":"theirs"}}}"#;
    scene.sandbox.write(scene.store(), foreign);
    let open = Remote::start(STATELESS, Replies::Json);
    scene.sandbox.add_server("open", open.entry("http", json!({})));
    scene.sandbox.call("open.echo", &["text=hi"]).success();
    scene.start(ECHO).finish().exits(2).stderr_has("mcp-oauth.json").stderr_has("move it aside");
    scene.sandbox.run(&["mcp", "logout", "r"]).exits(2);
    assert_eq!(fs::read_to_string(scene.store()).unwrap(), foreign);
    fs::remove_file(scene.store()).unwrap();
    scene.approving(ECHO).success();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_token_that_cannot_be_saved_is_used_and_saved_later() {
    let scene = Scene::logged_in();
    let session = scene.sandbox.session().await;
    session.text("r.echo", json!({"text": "hi"})).await;
    let aside = scene.sandbox.path("aside");
    fs::rename(scene.store(), &aside).unwrap();
    fs::create_dir(scene.store()).unwrap();
    scene.issuer.ledger().access.clear();
    session.text("r.echo", json!({"text": "hi"})).await;
    assert_echoes(&scene.sandbox);

    fs::remove_dir(scene.store()).unwrap();
    wait_until("the save", || scene.store().exists());
    drop(session);
    scene.sandbox.stop_daemon();
    scene.issuer.ledger().access.clear();
    assert_echoes(&scene.sandbox);
}

#[tokio::test(flavor = "multi_thread")]
async fn kills_during_refreshes_tear_nothing_and_lose_no_other_login() {
    let scene = Scene::logged_in();
    let other = Remote::start(STATELESS, Replies::Json);
    let _issuer = Issuer::protecting(&other);
    scene.sandbox.add_server("other", other.entry("http", json!({})));
    scene.approving(&["mcp", "login", "other"]).success();
    // A kill between the issuer's answer and the save spends a single-use token in any client.
    scene.issuer.ledger().reusable_refresh = true;
    scene.issuer.ledger().padding = 32 << 10;

    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20 {
        let (session, pid) = (scene.sandbox.session().await, scene.sandbox.daemon_pid());
        let before = scene.issuer.ledger().issued.len();
        let churn = async {
            loop {
                scene.issuer.ledger().access.clear();
                if session.call("r.echo", json!({"text": "hi"})).await.is_err() {
                    break;
                }
            }
        };
        let kill = clarvis_tests::within("a refresh", async {
            while scene.issuer.ledger().issued.len() == before {
                tokio::task::yield_now().await;
            }
            tokio::time::sleep(Duration::from_micros(random.u64(..30_000))).await;
            process::signal(pid, Signal::Kill)
        });
        assert!(tokio::join!(churn, kill).1);
        // Its last thread may hold the socket a little longer than its pid lasts.
        process::wait_gone(pid);
        wait_until("a new daemon", || scene.sandbox.run(&["daemon", "start"]).code == Some(0));

        let store: Value = serde_json::from_slice(&fs::read(scene.store()).unwrap()).unwrap();
        assert_eq!(store["records"].as_object().unwrap().len(), 2);
        assert_eq!(scene.sandbox.call("other.echo", &["text=hi"]).text(), "hi");
    }
    assert_echoes(&scene.sandbox);
}
