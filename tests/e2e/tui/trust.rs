//! The trust review.

use clarvis_tests::terminal::{Terminal, key};
use serde_json::{Value, json};

use crate::Scene;

fn declare(scene: &Scene, word: &str) {
    let entry = json!({"command": "fixture", "args": ["--", word], "env_vars": ["DB_PASSWORD"]});
    scene.sandbox.project_settings(json!({"mcpServers": {"db": entry}}));
}

fn review(scene: &Scene) -> Value {
    scene.sandbox.run(&["trust", "show", "--json"]).json()
}

fn asked(scene: &Scene) -> Terminal {
    declare(scene, "staging");
    let terminal = Terminal::start(scene.sandbox.clarvis(&[]));
    terminal
        .wait("Trust this workspace?")
        .wait(review(scene)["fingerprint"].as_str().unwrap())
        .wait("no model");
    terminal
}

#[test]
fn a_workspace_is_approved_reviewed_after_a_change_and_revoked() {
    let scene = Scene::without_model();
    let terminal = asked(&scene);
    scene.snapshot("trust", &terminal);
    terminal.enter(key::RIGHT).wait("Approved.").wait_gone("not trusted");
    assert_eq!(review(&scene)["state"], "approved");

    declare(&scene, "production");
    terminal
        .wait("await your approval")
        .send(key::ESC)
        .enter("/workspace-trust")
        .wait("has changed since");
    scene.snapshot("trust_changed", &terminal);
    terminal.enter(key::RIGHT).wait("Approved.").enter("/workspace-trust").wait("[ Revoke ]");
    terminal.enter(key::RIGHT).wait("Revoked.");
    assert_eq!(review(&scene)["state"], "pending");
}

#[test]
fn typing_approves_nothing_and_ones_own_servers_still_work() {
    let scene = Scene::without_model();
    let terminal = asked(&scene);
    terminal
        .enter("yes, a prompt")
        .enter("\t")
        .enter("y")
        .paste("y\r")
        .enter("")
        .wait("Trust this");
    terminal.send(key::ESC).wait("Ask anything").enter("/mcp").wait("MCP servers");
    terminal.send(key::DOWN).send(key::ENTER).wait("Returns the text");
    assert_eq!(review(&scene)["state"], "pending");
}

#[test]
fn a_denial_is_not_asked_about_again() {
    let scene = Scene::without_model();
    asked(&scene).enter(key::LEFT).wait("Denied.");
    assert_eq!(review(&scene)["state"], "denied");
    scene.open(&[]).wait("/workspace-trust");
}

#[test]
fn a_change_during_the_review_is_shown_and_not_approved() {
    let scene = Scene::without_model();
    let terminal = asked(&scene);
    terminal.send(key::RIGHT).wait("Enter confirm");
    declare(&scene, "production");
    terminal.wait("production").enter("").send(key::ESC).wait("Ask anything");
    assert_eq!(review(&scene)["state"], "pending");
}

#[test]
fn reconnecting_a_server_that_awaits_trust_says_what_to_do() {
    let scene = Scene::without_model();
    let terminal = asked(&scene);
    terminal.send(key::ESC).enter("/mcp").enter("fdb");
    for _ in 0..2 {
        terminal
            .send("r")
            .wait("Ctrl-N more")
            .wait("hint: /workspace-trust")
            .wait_gone("Reconnecting");
    }
}
