//! Where the socket is, and who may touch it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;

use clarvis_tests::Sandbox;

use crate::start;

fn mode(path: impl AsRef<Path>) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn everything_is_private_whatever_the_umask() {
    let sandbox = Sandbox::new();
    let run = sandbox.home().join("run");
    fs::create_dir_all(&run).unwrap();
    fs::set_permissions(&run, Permissions::from_mode(0o777)).unwrap();
    let shell = sandbox.command("/bin/sh").args(["-c", r#"umask 0 && "$0" daemon start"#]);
    shell.arg(sandbox.program("clarvis")).run().success();
    for directory in [run, sandbox.home().join("logs")] {
        assert_eq!(mode(&directory), 0o700);
        for file in fs::read_dir(directory).unwrap().map(|file| file.unwrap().path()) {
            assert_eq!(mode(&file), 0o600, "{}", file.display());
        }
    }
}

#[test]
fn a_stale_socket_is_replaced() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.home().join("run")).unwrap();
    drop(UnixListener::bind(sandbox.home().join("run/clarvisd.sock")).unwrap());
    sandbox.run(&["daemon", "status"]).exits(3);
    start(&sandbox);
}

#[test]
fn the_socket_depends_on_the_home_alone() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    symlink(sandbox.user_home(), sandbox.path("alias")).unwrap();
    let elsewhere = sandbox
        .clarvis(&["daemon", "start", "--json"])
        .env("HOME", sandbox.path("alias"))
        .env("XDG_RUNTIME_DIR", sandbox.path("tmp"))
        .env_remove("TMPDIR");
    assert_eq!(elsewhere.run().json()["pid"], pid);
}

#[test]
fn a_long_home_gets_a_short_private_socket() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("CLARVIS_HOME", sandbox.path(&"long name ".repeat(15)));
    sandbox.call("sample.explain_exit_code", &["code=0"]).success();
    let status = sandbox.daemon_status().unwrap();
    let socket = Path::new(status["socket"].as_str().unwrap());
    assert!(socket.as_os_str().len() < 100);
    assert_eq!((mode(socket), mode(socket.parent().unwrap())), (0o600, 0o700));
    sandbox.stop_daemon();
    assert!(!socket.exists());
}

#[test]
fn a_named_socket_is_used_and_a_file_in_its_place_is_kept() {
    let mut sandbox = Sandbox::new();
    let socket = sandbox.write("notes.txt", "precious");
    sandbox.set_env("CLARVIS_SOCKET", &socket);
    sandbox.run(&["daemon", "start"]).exits(3).stderr_has("socket");
    assert_eq!(fs::read_to_string(&socket).unwrap(), "precious");

    fs::remove_file(&socket).unwrap();
    let pid = start(&sandbox);
    assert_eq!(sandbox.daemon_status().unwrap()["socket"], socket.to_str().unwrap());
    let without = sandbox.clarvis(&["daemon", "start"]).env_remove("CLARVIS_SOCKET").run();
    without.exits(3).stderr_has(&format!("pid {pid}")).stderr_has("set CLARVIS_SOCKET");
}

#[test]
fn another_homes_socket_is_not_taken_over() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    let second = sandbox
        .command(sandbox.program("clarvisd"))
        .env("CLARVIS_HOME", sandbox.path("second"))
        .env("CLARVIS_SOCKET", sandbox.home().join("run/clarvisd.sock"));
    second.run().exits(1).stderr_has("another program is listening");
    assert_eq!(sandbox.daemon_pid(), pid);
}
