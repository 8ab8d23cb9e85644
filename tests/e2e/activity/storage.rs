//! The record's file: private, optional, and never in a call's way.

use std::fs;
use std::path::PathBuf;

use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::{calls, listed, set, with_fixture};

fn file(sandbox: &Sandbox) -> PathBuf {
    sandbox.home().join("state/activity.sqlite")
}

#[test]
fn records_outlive_the_daemon_until_they_are_cleared() {
    let sandbox = with_fixture(json!({}));
    sandbox.call("fx.pid", &[]).success();
    sandbox.stop_daemon();
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(file(&sandbox).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    assert_eq!(calls(&sandbox, &[]), ["fx.pid ok"]);
    sandbox.run(&["activity", "clear"]).success().stdout_has("Deleted");
    assert!(listed(&sandbox, &[]).is_empty());
    assert!(!String::from_utf8_lossy(&fs::read(file(&sandbox)).unwrap()).contains("tools/call"));
}

#[test]
fn one_setting_turns_it_off_and_a_project_cannot_turn_it_on() {
    let sandbox = with_fixture(json!({}));
    set(&sandbox, "activity", json!(false));
    sandbox.project_settings(json!({"activity": true}));
    sandbox.call("fx.pid", &[]).success();
    sandbox.run(&["activity"]).success().stderr_has("Recording is off");
    sandbox.stop_daemon();
    assert!(!file(&sandbox).exists());
}

#[test]
fn a_damaged_file_is_set_aside_and_shown_as_a_gap() {
    let sandbox = with_fixture(json!({}));
    sandbox.call("fx.pid", &[]).success();
    sandbox.stop_daemon();
    fs::write(file(&sandbox), "not a database ".repeat(500)).unwrap();
    sandbox.call("fx.cwd", &[]).success();
    assert_eq!(calls(&sandbox, &[]), ["fx.cwd ok"]);
    sandbox.run(&["activity"]).success().stdout_has("earlier records were damaged");
    assert!(file(&sandbox).with_extension("sqlite.damaged").exists());
}

#[test]
fn what_cannot_be_written_is_counted_and_fails_no_call() {
    let sandbox = with_fixture(json!({"shared": true}));
    sandbox.call("fx.pid", &[]).success();
    sandbox.run(&["activity"]).success();
    // A write that is under way may create the file again.
    wait_until("a directory in the file's place", || {
        let _ = fs::remove_file(file(&sandbox));
        fs::create_dir(file(&sandbox)).is_ok()
    });
    for _ in 0..3 {
        sandbox.call("fx.cwd", &[]).success();
    }
    sandbox.run(&["activity"]).exits(1).stderr_has("activity.sqlite");
    fs::remove_dir(file(&sandbox)).unwrap();
    sandbox.run(&["activity"]).success().stdout_has("3 records were lost");
    sandbox.run(&["activity", "stats"]).success().stderr_has("3 records could not be saved");
}

#[test]
fn a_file_of_a_later_version_is_left_alone() {
    let sandbox = with_fixture(json!({}));
    sandbox.call("fx.pid", &[]).success();
    sandbox.stop_daemon();
    let mut bytes = fs::read(file(&sandbox)).unwrap();
    // SQLite's header has the user version in bytes 60 to 63.
    bytes[63] = 9;
    fs::write(file(&sandbox), &bytes).unwrap();
    sandbox.call("fx.pid", &[]).success();
    sandbox.run(&["activity"]).exits(1).stderr_has("version 9");
    assert_eq!(fs::read(file(&sandbox)).unwrap(), bytes);
}
