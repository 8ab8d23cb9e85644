//! Files that a server saves inside its own package are where it would find them under `npx`.

use std::fs;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::publisher::{Registry, Runner};
use crate::{about, stored};

/// A file in the package that the running server was installed from, which `PATH` gives away.
fn beside_server(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    in_package(&about(sandbox), name)
}

fn in_package(about: &serde_json::Value, name: &str) -> std::path::PathBuf {
    let path = about["env"]["PATH"].as_str().unwrap();
    std::path::Path::new(path.split(':').next().unwrap()).with_file_name("demo-server").join(name)
}

#[test]
fn data_in_a_package_follows_updates_and_locks() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("");
    let first = sandbox.write(beside_server(&sandbox, "data/notes.txt"), "one");
    sandbox.run(&["mcp", "lock"]).success();
    registry.publish("2.0.0");
    sandbox.run(&["mcp", "update", "--yes"]).success();
    let second = beside_server(&sandbox, "data/notes.txt");
    assert_ne!(first, second);
    assert_eq!(fs::read_to_string(second).unwrap(), "one");

    sandbox.run(&["mcp", "lock", "--remove", "demo"]).success();
    assert_eq!(about(&sandbox)["version"], "2.0.0");
}

/// A user whose host's `npx` entry has been adopted, and whose server has then saved a file.
fn adopted_with_data(registry: &Registry, version: &str) -> (Sandbox, std::path::PathBuf) {
    let sandbox = crate::registry::sandbox(&registry.web);
    let hosts = json!({"mcpServers": {"demo": registry.entry(version)}});
    sandbox.write(sandbox.user_home().join(".claude.json"), hosts.to_string());
    sandbox.run(&["mcp", "adopt", "claude"]).success();
    let saved = sandbox.write(beside_server(&sandbox, "notes.txt"), "kept");
    (sandbox, saved)
}

#[test]
fn an_undo_gives_npx_the_data_in_a_package() {
    let registry = Registry::new(Runner::Npx);
    for version in ["@latest", "@1.0.0"] {
        let (sandbox, saved) = adopted_with_data(&registry, version);
        sandbox.run(&["mcp", "adopt", "claude", "--undo"]).success().lacks("notes.txt");
        let mut as_written = registry.entry(version);
        as_written["direct"] = json!(false);
        sandbox.add_server("demo", as_written);
        let returned = beside_server(&sandbox, "notes.txt");
        assert_ne!(returned, saved);
        assert_eq!(fs::read_to_string(returned).unwrap(), "kept");
    }
}

#[test]
fn an_undo_says_where_the_data_is_when_npx_can_get_no_copy() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, saved) = adopted_with_data(&registry, "@latest");
    registry.web.rule(|_| Some(StatusCode::NOT_FOUND.into_response()));
    let undone = sandbox.run(&["mcp", "adopt", "claude", "--undo"]).success();
    undone.stderr_has(saved.to_str().unwrap());
}

fn set_direct(sandbox: &Sandbox, registry: &Registry, version: &str, is_direct: bool) {
    let mut entry = registry.entry(version);
    entry["direct"] = json!(is_direct);
    sandbox.add_server("demo", entry);
}

#[test]
fn data_follows_a_server_between_the_store_and_npxs_copy() {
    let registry = Registry::new(Runner::Npx);
    for version in ["", "@1.0.0"] {
        let sandbox = registry.user(version);
        let notes = |expected: &str| {
            let file = beside_server(&sandbox, "notes.txt");
            assert_eq!(fs::read_to_string(&file).unwrap(), expected);
            file
        };
        let in_store = sandbox.write(beside_server(&sandbox, "notes.txt"), "one");
        set_direct(&sandbox, &registry, version, false);
        assert_ne!(sandbox.write(notes("one"), "two"), in_store);
        set_direct(&sandbox, &registry, version, true);
        sandbox.run(&["mcp", "lock"]).success();
        assert_eq!(sandbox.write(notes("two"), "three"), in_store);
        sandbox.run(&["mcp", "lock", "--remove"]).success();
        assert_ne!(notes("three"), in_store);

        // What a newer copy has replaced is still there.
        let tree = &stored(&sandbox, "trees")[0];
        let aside = fs::read_dir(tree.join("replaced-data")).unwrap().next().unwrap().unwrap();
        let replaced = aside.path().join("node_modules/demo-server/notes.txt");
        assert_eq!(fs::read_to_string(replaced).unwrap(), "one");
    }
}

#[test]
fn a_server_with_data_in_npxs_copy_keeps_running_from_there() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("");
    set_direct(&sandbox, &registry, "", false);
    let saved = sandbox.write(beside_server(&sandbox, "notes.txt"), "kept");
    sandbox.add_server("demo", registry.entry(""));
    assert_eq!(beside_server(&sandbox, "notes.txt"), saved);
}

#[test]
fn each_spelling_of_a_package_has_its_own_data() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("");
    let spellings = ["", "@latest", "@1.0.0"];
    for version in spellings {
        sandbox.add_server("demo", registry.entry(version));
        let notes = beside_server(&sandbox, "notes.txt");
        assert!(!notes.exists(), "`{version}` has another entry's data");
        sandbox.write(notes, version);
    }
    for version in spellings {
        sandbox.add_server("demo", registry.entry(version));
        sandbox.run(&["mcp", "lock"]).success();
        assert_eq!(fs::read_to_string(beside_server(&sandbox, "notes.txt")).unwrap(), version);
    }
}

#[test]
fn an_update_names_the_data_that_an_edited_version_leaves_behind() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("@1.0.0");
    sandbox.run(&["mcp", "lock"]).success();
    let saved = sandbox.write(beside_server(&sandbox, "notes.txt"), "kept");
    registry.publish("2.0.0");
    sandbox.add_server("demo", registry.entry("@2.0.0"));
    sandbox.run(&["mcp", "update", "--yes"]).success().stdout_has(saved.to_str().unwrap());
}

#[test]
fn an_undo_returns_the_data_of_a_server_that_was_removed() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, _) = adopted_with_data(&registry, "");
    sandbox.run(&["mcp", "remove", "demo", "--force"]).success();
    sandbox.run(&["mcp", "adopt", "claude", "--undo"]).success();
    assert_eq!(fs::read_to_string(in_npxs_copy(&sandbox, "notes.txt")).unwrap(), "kept");
}

fn in_npxs_copy(sandbox: &Sandbox, name: &str) -> std::path::PathBuf {
    let mut copies = fs::read_dir(sandbox.user_home().join(".npm/_npx")).unwrap();
    copies.next().unwrap().unwrap().path().join("node_modules/demo-server").join(name)
}

#[test]
fn what_a_locked_server_saves_after_an_undo_reaches_npx_when_it_stops() {
    let registry = Registry::new(Runner::Npx);
    for stop in [&["session", "close", "open"][..], &["daemon", "stop"]] {
        let (sandbox, saved) = adopted_with_data(&registry, "");
        sandbox.run(&["mcp", "lock"]).success();
        assert_eq!(notes_of_session(&sandbox, "open"), saved);
        sandbox.run(&["mcp", "adopt", "claude", "--undo"]).success();
        sandbox.write(saved, "later");
        sandbox.run(stop).success();
        let returned = in_npxs_copy(&sandbox, "notes.txt");
        wait_until("the later save", || fs::read_to_string(&returned).unwrap() == "later");
    }
}

#[test]
fn an_undo_moves_an_open_session_to_npxs_copy() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, saved) = adopted_with_data(&registry, "");
    assert_eq!(notes_of_session(&sandbox, "open"), saved);
    sandbox.run(&["mcp", "adopt", "claude", "--undo"]).success();
    let moved = notes_of_session(&sandbox, "open");
    assert_eq!(moved, in_npxs_copy(&sandbox, "notes.txt"));
    assert_eq!(fs::read_to_string(moved).unwrap(), "kept");
}

/// Starts the server in a session that stays open, and returns where it would save its notes.
fn notes_of_session(sandbox: &Sandbox, session: &str) -> std::path::PathBuf {
    in_package(&sandbox.call("demo.about", &["--session", session]).success().json(), "notes.txt")
}

/// A user who has run the server under `npx`, and whose server has since saved a file in the store.
fn with_both_copies(registry: &Registry) -> (Sandbox, std::path::PathBuf) {
    let sandbox = registry.user("");
    set_direct(&sandbox, registry, "", false);
    about(&sandbox);
    set_direct(&sandbox, registry, "", true);
    let saved = sandbox.write(notes_of_session(&sandbox, "first"), "kept");
    (sandbox, saved)
}

#[test]
fn sessions_that_overlap_use_one_copy() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, saved) = with_both_copies(&registry);
    assert_eq!(beside_server(&sandbox, "notes.txt"), saved);
    wait_until("the copy for npx", || in_npxs_copy(&sandbox, "notes.txt").exists());
    assert_eq!(notes_of_session(&sandbox, "third"), saved);
}

#[test]
fn a_new_version_waits_for_the_processes_that_have_data_in_the_old_one() {
    let registry = Registry::new(Runner::Npx);
    let sandbox = registry.user("");
    let saved = sandbox.write(notes_of_session(&sandbox, "first"), "kept");
    registry.publish("2.0.0");
    sandbox.run(&["mcp", "update", "--yes"]).success();
    assert_eq!(notes_of_session(&sandbox, "second"), saved);

    sandbox.stop_daemon();
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    assert_eq!(fs::read_to_string(beside_server(&sandbox, "notes.txt")).unwrap(), "kept");
}

#[test]
fn a_file_that_is_deleted_in_npxs_copy_stays_deleted() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, _) = with_both_copies(&registry);
    sandbox.stop_daemon();
    fs::remove_file(in_npxs_copy(&sandbox, "notes.txt")).unwrap();
    assert!(!beside_server(&sandbox, "notes.txt").exists());
    sandbox.stop_daemon();
    assert!(!in_npxs_copy(&sandbox, "notes.txt").exists());
}

#[test]
fn a_deletion_in_npxs_copy_also_takes_what_was_saved_before_it() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, saved) = with_both_copies(&registry);
    sandbox.stop_daemon();
    // As after a daemon that was killed, npx's copy lacks this.
    sandbox.write(&saved, "later");
    fs::remove_file(in_npxs_copy(&sandbox, "notes.txt")).unwrap();
    assert!(!beside_server(&sandbox, "notes.txt").exists());
    sandbox.stop_daemon();

    sandbox.write(&saved, "after the deletion");
    let notes = beside_server(&sandbox, "notes.txt");
    assert_eq!(fs::read_to_string(notes).unwrap(), "after the deletion");
}

#[test]
fn clearing_npxs_cache_deletes_nothing_in_the_store() {
    let registry = Registry::new(Runner::Npx);
    let (sandbox, _) = with_both_copies(&registry);
    sandbox.stop_daemon();
    assert!(in_npxs_copy(&sandbox, "notes.txt").exists());
    fs::remove_dir_all(sandbox.user_home().join(".npm/_npx")).unwrap();
    assert_eq!(fs::read_to_string(beside_server(&sandbox, "notes.txt")).unwrap(), "kept");
}
