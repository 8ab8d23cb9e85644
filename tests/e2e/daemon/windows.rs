//! What only Windows has.

use clarvis_tests::{Sandbox, binary, process};
use serde_json::json;

use crate::start;

/// Laid out like Node.js's `npx`: a script for Unix shells, and a batch file beside it.
fn install_npx(sandbox: &mut Sandbox) {
    let directory = sandbox.path("node js");
    sandbox.write(directory.join("npx"), "#!/bin/sh\nexit 1\n");
    sandbox
        .write(directory.join("npx.cmd"), format!("@\"{}\" %*\r\n", binary("fixture").display()));
    sandbox.set_env("PATH", format!("{};{}", directory.display(), sandbox.env()["PATH"]));
}

#[test]
fn npx_resolves_to_its_batch_file_and_arguments_stay_literal() {
    let mut sandbox = Sandbox::new();
    install_npx(&mut sandbox);
    sandbox.add_server("fx", json!({"command": "npx", "args": ["--", "a b&c", "x|y", ""]}));
    assert_eq!(sandbox.call("fx.argv", &[]).success().json(), json!(["a b&c", "x|y", ""]));
}

#[test]
fn a_stop_ends_what_a_batch_file_started() {
    let mut sandbox = Sandbox::new();
    install_npx(&mut sandbox);
    sandbox.add_server("fx", json!({"command": "npx", "args": ["--ignore-eof"], "shared": true}));
    let grandchild = sandbox.call("fx.pid", &[]).text().parse().unwrap();
    sandbox.stop_daemon();
    process::wait_gone(grandchild);
}

#[test]
fn the_endpoint_is_always_a_local_pipe() {
    let sandbox = Sandbox::new();
    let file = sandbox.write("notes.txt", "precious");
    let named = sandbox.clarvis(&["daemon", "start"]).env("CLARVIS_SOCKET", &file).run();
    named.exits(3).stderr_has(r"must start with \\.\pipe\");
    start(&sandbox);
    let status = sandbox.daemon_status().unwrap();
    assert!(status["socket"].as_str().unwrap().starts_with(r"\\.\pipe\clarvisd-"));
}

#[test]
fn there_is_no_service_to_install() {
    Sandbox::new().run(&["daemon", "install"]).exits(2).stderr_has("none is needed");
}
