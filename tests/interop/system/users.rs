//! One user's daemon is of no use to another.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clarvis_tests::{Sandbox, wait_until};

use crate::user::{self, ALICE, BOB};

fn alices_daemon() -> (Sandbox, PathBuf) {
    let sandbox = Sandbox::new();
    user::install(&sandbox, "bin", ALICE);
    let client = [sandbox.path("bin/clarvis").display().to_string()];
    let sandbox = user::route(sandbox, &[&user::switch_to(ALICE)[..], &client].concat());
    sandbox.call("sample.explain_exit_code", &["code=137"]).success().stdout_has("SIGKILL");
    let socket = sandbox.home().join("run/clarvisd.sock");
    (sandbox, socket)
}

fn open_to_all(path: &Path) {
    fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
}

#[test]
fn a_second_user_can_neither_connect_nor_read_the_state() {
    if !user::is_root() {
        return;
    }
    let (sandbox, socket) = alices_daemon();
    sandbox.run(&["mcp", "add", "-e", "TOKEN=hunter2", "db", "--", "true"]).success();
    let bob = |program: &Path| user::command(&sandbox, BOB, program);
    let list =
        bob(&sandbox.path("bin/clarvis")).args(["mcp", "list"]).env("CLARVIS_SOCKET", socket);
    list.run().exits(3).stderr_has("Permission denied");
    let readable = bob("find".as_ref()).arg(sandbox.home()).args(["-mindepth", "1", "-readable"]);
    assert_eq!(readable.run().stdout, "");
}

#[test]
fn both_ends_check_the_peer_when_the_permissions_are_wide_open() {
    if !user::is_root() {
        return;
    }
    let (sandbox, socket) = alices_daemon();
    open_to_all(socket.parent().unwrap());
    open_to_all(&socket);
    let bob = user::command(&sandbox, BOB, sandbox.path("bin/clarvis")).args(["mcp", "list"]);
    bob.run().exits(3).stderr_has("belongs to another user");
    wait_until("the daemon's refusal", || sandbox.daemon_log().contains("from another user"));
    sandbox.run(&["mcp", "list"]).success();
}

#[test]
fn a_run_directory_of_another_user_is_refused() {
    if !user::is_root() {
        return;
    }
    let (sandbox, socket) = alices_daemon();
    sandbox.stop_daemon();
    let run = socket.parent().unwrap();
    std::os::unix::fs::chown(run, Some(BOB), None).unwrap();
    open_to_all(run);
    sandbox.run(&["mcp", "list"]).exits(3).stderr_has("belongs to another user");
    assert!(!socket.exists());
}
