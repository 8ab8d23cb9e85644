//! Edits take effect without a restart.

use std::fs::{self, File};

use clarvis_proto::v1::{ProblemKind, ServerList, TrustState, WatchServersRequest};
use clarvis_tests::api::Session;
use clarvis_tests::{Sandbox, process, within};
use serde_json::json;
use tonic::Streaming;

use crate::{tagged, who};

async fn watch(session: &Session) -> Streaming<ServerList> {
    let request = WatchServersRequest { session: session.reference() };
    let mut lists = session.mcp().watch_servers(request).await.unwrap().into_inner();
    until(&mut lists, |_| true).await;
    lists
}

/// Only listens: a request would make the daemon look at the files.
async fn until(lists: &mut Streaming<ServerList>, wanted: impl Fn(&ServerList) -> bool) {
    while !wanted(&within("a server list", lists.message()).await.unwrap().unwrap()) {}
}

fn has(name: &str) -> impl Fn(&ServerList) -> bool {
    move |list| list.servers.iter().any(|server| server.name == name)
}

#[test]
fn a_command_sees_a_save_that_kept_the_size_and_the_time() {
    let sandbox = Sandbox::new();
    let text = |tag: u32| json!({"db": tagged(&tag.to_string())}).to_string();
    let file = sandbox.write(sandbox.home().join("settings.json"), text(0));
    let time = fs::metadata(&file).unwrap().modified().unwrap();
    for tag in 0..10 {
        fs::write(&file, text(tag)).unwrap();
        File::options().write(true).open(&file).unwrap().set_modified(time).unwrap();
        assert_eq!(who(&sandbox, "db"), tag.to_string());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_hears_of_files_in_directories_that_come_and_go() {
    let sandbox = Sandbox::new();
    let session = sandbox.session().await;
    let mut lists = watch(&session).await;
    for name in ["first", "second"] {
        sandbox.project_settings(json!({"mcpServers": {name: tagged(name)}}));
        until(&mut lists, has(name)).await;
        fs::write(
            sandbox.path("work/.clarvis/settings.json"),
            json!({"in-place": tagged("")}).to_string(),
        )
        .unwrap();
        until(&mut lists, has("in-place")).await;
        fs::rename(sandbox.path("work/.clarvis"), sandbox.path(name)).unwrap();
        until(&mut lists, |list| list.trust() == TrustState::Empty).await;
    }
    sandbox
        .write(sandbox.home().join("plugins/kit/.mcp.json"), json!({"a": tagged("")}).to_string());
    sandbox.user_settings(json!({"enabledPlugins": ["kit"]}));
    until(&mut lists, has("kit:a")).await;
    sandbox
        .write(sandbox.home().join("plugins/kit/.mcp.json"), json!({"b": tagged("")}).to_string());
    until(&mut lists, has("kit:b")).await;
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn a_session_hears_of_a_linked_files_target() {
    let sandbox = Sandbox::new();
    let real = sandbox.write(sandbox.path("dotfiles/clarvis.json"), "{}");
    let session = sandbox.session().await;
    let mut lists = watch(&session).await;
    std::os::unix::fs::symlink(&real, sandbox.home().join("settings.json")).unwrap();
    for name in ["first", "second"] {
        sandbox.write(&real, json!({name: tagged(name)}).to_string());
        until(&mut lists, has(name)).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn only_a_changed_server_restarts() {
    let sandbox = Sandbox::new();
    sandbox.write("vars.env", "WHO=one");
    sandbox.add_fixture("changed", &[], json!({"envFile": "vars.env"}));
    sandbox.add_fixture("kept", &[], json!({}));
    sandbox.approve();
    let session = sandbox.session().await;
    let changed = session.text("changed.pid", json!({})).await;
    let kept = session.text("kept.pid", json!({})).await;

    sandbox.write("vars.env", "WHO=two");
    process::wait_gone(changed.parse().unwrap());
    sandbox.edit_user_settings(|settings| {
        settings["mcpServers"]["changed"]["disabled_tools"] = json!(["moves the next entry down"]);
    });
    assert_eq!(session.text("changed.env", json!({"name": "WHO"})).await, "two");
    assert_eq!(session.text("kept.pid", json!({})).await, kept);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_keeps_its_servers_while_a_file_is_broken() {
    let sandbox = Sandbox::new();
    let user = sandbox.user_settings(json!({"mcpServers": {"own": tagged("user")}}));
    let project = sandbox.project_settings(json!({"mcpServers": {"repo": tagged("project")}}));
    sandbox.approve();
    let session = sandbox.session().await;
    let mut lists = watch(&session).await;
    for (file, tool) in [(user, "own.count"), (project, "repo.count")] {
        assert_eq!(session.text(tool, json!({})).await, "1");
        let good = fs::read(&file).unwrap();
        sandbox.write(&file, "{\n oops");
        until(&mut lists, |list| list.broken.is_some() && has("own")(list) && has("repo")(list))
            .await;
        let problem = session.call(tool, json!({})).await.unwrap_err();
        assert_eq!(
            (problem.kind(), problem.location.unwrap().line),
            (ProblemKind::InvalidSettings, 2)
        );
        sandbox.write(&file, good);
        assert_eq!(session.text(tool, json!({})).await, "2");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn our_own_edits_never_interrupt_an_approved_workspace() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"repo": tagged("project")}}));
    sandbox.approve();
    let session = sandbox.session().await;
    let add =
        |n| sandbox.clarvis(&["mcp", "add", "-s", "project", &format!("s{n}"), "--", "x"]).spawn();
    let mut edits: Vec<_> = (0..12).map(add).collect();
    let mut calls = 0;
    while calls == 0 || edits.iter_mut().any(|edit| edit.is_running()) {
        calls += 1;
        assert_eq!(session.text("repo.count", json!({})).await, calls.to_string());
    }
    edits.into_iter().for_each(|edit| drop(edit.finish().success()));
}
