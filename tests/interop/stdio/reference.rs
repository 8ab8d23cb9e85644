//! The reference servers, `server-everything` and `server-filesystem`.

use clarvis_proto::v1::{SessionOptions, activity};
use clarvis_tests::{Sandbox, installed};
use serde_json::{Value, json};

fn add(sandbox: &Sandbox, name: &str, mut entry: Value) {
    entry["command"] = json!(installed::npm_program(&format!("mcp-server-{name}")));
    entry["startup_timeout_sec"] = json!(80);
    sandbox.add_server(name, entry);
}

#[test]
fn everything_serves_tools_resources_and_prompts() {
    let sandbox = installed::sandbox();
    add(&sandbox, "everything", json!({"shared": true, "env": {"GIVEN": "yes"}}));
    sandbox.call("everything.get-sum", &["a=40", "b=2.5"]).success().stdout_has("42.5");
    let image = sandbox.call("everything.get-tiny-image", &[]).success();
    let saved = image.stdout.split_whitespace().find(|word| word.ends_with(".png"));
    assert!(std::fs::read(saved.expect("a file name")).unwrap().starts_with(b"\x89PNG"));
    let env = sandbox.clarvis(&["mcp", "call", "everything.get-env"]).env("WITHHELD", "yes").run();
    env.success().stdout_has("GIVEN").lacks("WITHHELD");
    let weather =
        sandbox.call("everything.get-structured-content", &["location=Chicago", "--json"]);
    assert!(weather.success().json()["structuredContent"]["temperature"].is_number());
    sandbox
        .call("everything.get-structured-content", &["location=Atlantis"])
        .exits(2)
        .stderr_has("location");

    let resources = sandbox.run(&["mcp", "resources"]).success();
    resources.stdout_has("demo://resource/static/document/").stdout_has("{resourceId}");
    let read = sandbox.run(&["mcp", "read", "everything", "demo://resource/dynamic/text/7"]);
    read.success().stdout_has("Resource 7");
    sandbox
        .run(&["mcp", "prompt", "everything.args-prompt", "city=Oslo"])
        .success()
        .stdout_has("Oslo");
}

#[tokio::test(flavor = "multi_thread")]
async fn everything_reports_progress_asks_and_reads_roots() {
    let sandbox = installed::sandbox();
    add(&sandbox, "everything", json!({"roots": true}));
    let session = sandbox.session_with(SessionOptions { can_ask: true, ..sandbox.options() }).await;

    let arguments = json!({"duration": 0.3, "steps": 3});
    let mut long = session.start("everything.trigger-long-running-operation", arguments).await;
    assert!(long.text().await.contains("completed"));
    assert!(long.seen.iter().any(|seen| matches!(seen, activity::Kind::Progress(_))));

    // The server adds these two tools once it knows the client's capabilities.
    let roots = session.text("everything.get-roots-list", json!({})).await;
    assert!(roots.contains(sandbox.workspace().to_str().unwrap()), "{roots}");
    let mut form = session.start("everything.trigger-elicitation-request", json!({})).await;
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    session.answer(&form.question().await, answer).await.unwrap();
    assert!(form.result().await.unwrap().to_string().contains("Ada"));
}

#[test]
fn filesystem_keeps_to_its_configured_directory() {
    let sandbox = installed::sandbox();
    let inside = sandbox.write(sandbox.path("allowed/note.txt"), "old");
    let outside = sandbox.write("private.txt", "private");
    add(&sandbox, "filesystem", json!({"shared": true, "args": [sandbox.path("allowed")]}));
    let path = |file: &std::path::Path| format!("path={}", file.display());

    sandbox.call("filesystem.write_file", &[&path(&inside), "content=007"]).success();
    assert_eq!(std::fs::read_to_string(&inside).unwrap(), "007");
    assert_eq!(sandbox.call("filesystem.read_text_file", &[&path(&inside)]).text(), "007");
    sandbox.call("filesystem.read_text_file", &[&path(&outside)]).exits(1).stderr_has("denied");
}

#[test]
fn filesystem_takes_the_workspace_when_roots_are_offered() {
    let sandbox = installed::sandbox();
    let workspace = sandbox.new_workspace("my project é");
    add(&sandbox, "filesystem", json!({"shared": true, "roots": true}));
    let list = sandbox.clarvis(&["mcp", "call", "filesystem.list_allowed_directories"]);
    list.cwd(&workspace).run().success().stdout_has(workspace.to_str().unwrap());
}

/// The server asks for roots after the handshake, and answers calls while it applies them. Each
/// command here has a new process. `CLARVIS_TEST_ROUNDS` asks for more than ten.
#[test]
fn a_first_call_never_overtakes_the_roots() {
    let sandbox = installed::sandbox();
    let inside = sandbox.write("note.txt", "inside");
    let outside = sandbox.write(sandbox.path("private.txt"), "outside");
    add(&sandbox, "filesystem", json!({"roots": true, "args": [sandbox.root()]}));
    let bare = installed::npm_program("mcp-server-filesystem");
    sandbox.add_server("bare", json!({"command": bare, "roots": true}));
    let rounds = std::env::var("CLARVIS_TEST_ROUNDS").map_or(10, |text| text.parse().unwrap());
    for _ in 0..rounds / 2 {
        let read = |tool, file: &std::path::Path| {
            sandbox.call(tool, &[&format!("path={}", file.display())])
        };
        read("filesystem.read_text_file", &outside).exits(1).stderr_has("denied");
        assert_eq!(read("bare.read_text_file", &inside).text(), "inside");
    }
}
