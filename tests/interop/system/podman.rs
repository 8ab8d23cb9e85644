//! A server in a real container, which ignores the end of its input and TERM.

use std::fs;
use std::path::Path;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, binary, wait_until};
use serde_json::json;

use crate::user;

/// The limits are low enough for a machine on which root may not raise its own.
const CONFIG: &str = r#"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
runtime = "runc"
tmp_dir = "SCRATCH/tmp"
[network]
network_config_dir = "SCRATCH/network"
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
"#;

/// Declares the server `box`, and returns podman's options for the sandbox's own storage.
fn add_container(sandbox: &mut Sandbox) -> Vec<String> {
    let scratch = sandbox.path("podman").display().to_string();
    let config = sandbox.write(sandbox.path("podman/conf"), CONFIG.replace("SCRATCH", &scratch));
    sandbox.set_env("CONTAINERS_CONF", config);
    fs::create_dir(format!("{scratch}/files")).unwrap();

    let words = |line: String| Vec::from_iter(line.split(' ').map(str::to_owned));
    let storage =
        words(format!("--root {scratch}/root --runroot {scratch}/run --storage-driver vfs"));
    let mut args = storage.clone();
    args.extend(words("run -i --rm --name box --network none".into()));
    // The container has no image, and borrows the libraries that the fixture needs.
    let libraries = ["/usr", "/lib", "/lib64"].into_iter().filter(|path| Path::new(path).exists());
    args.extend(libraries.map(|path| format!("--volume={path}:{path}:ro")));
    args.push(format!("--volume={}:/fixture:ro", binary("fixture").display()));
    args.extend(words(format!("--rootfs {scratch}/files /fixture --ignore-eof --ignore-term")));
    sandbox.add_server("box", json!({"command": "podman", "args": args, "shared": true}));
    storage
}

#[test]
fn a_container_is_removed_however_its_server_ends() {
    if !user::is_root() {
        return;
    }
    let mut sandbox = Sandbox::new();
    let storage = add_container(&mut sandbox);
    let containers = || {
        let list = sandbox.command("podman").args(&storage).args(["ps", "--all", "--quiet"]);
        list.run().success().stdout
    };
    let start = || {
        assert_eq!(sandbox.call("box.pid", &[]).success().text(), "1");
        containers()
    };
    let first = start();
    sandbox.run(&["mcp", "reconnect", "box"]).success();
    let second = start();
    assert!(second != first && second.lines().count() == 1, "{first} and then {second}");

    sandbox.stop_daemon();
    wait_until("its removal after a stop", || containers().is_empty());
    start();
    process::signal(sandbox.daemon_pid(), Signal::Kill);
    wait_until("its removal after a crash", || containers().is_empty());
}
