//! The daemon keeps nothing of the client that happened to start it.

use clarvis_tests::{Sandbox, process};
use serde_json::json;

fn shell(sandbox: &Sandbox, script: &str) -> clarvis_tests::Cmd {
    sandbox.command("/bin/sh").args(["-c", script]).arg(sandbox.program("clarvis"))
}

#[test]
fn it_outlives_the_clients_process_group_and_holds_none_of_its_pipes() {
    let sandbox = Sandbox::new();
    // The harness gives the shell a group of its own, and waits for its output to close.
    let output = shell(&sandbox, r#""$0" daemon start --json 3>&1 9>&2; kill -s KILL 0"#).run();
    assert_eq!(output.code, None);
    assert_eq!(output.json()["pid"], sandbox.daemon_pid());
}

#[test]
fn it_is_no_descendant_of_the_client() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let client = sandbox.clarvis(&["mcp", "call", "fx.hang"]).spawn();
    journal.wait_call("hang", 1);
    assert_eq!(process::tree(client.pid()), [client.pid()]);
}

#[cfg(target_os = "linux")]
#[test]
fn it_keeps_neither_the_clients_variables_nor_its_directory() {
    let sandbox = Sandbox::new();
    sandbox.clarvis(&["daemon", "start"]).env("SOME_TOKEN", "hunter2").run().success();
    let daemon = std::path::PathBuf::from(format!("/proc/{}", sandbox.daemon_pid()));
    assert!(!std::fs::read_to_string(daemon.join("environ")).unwrap().contains("hunter2"));
    assert_eq!(daemon.join("cwd").read_link().unwrap().as_os_str(), "/");
}

#[test]
fn it_raises_the_descriptor_limit_for_itself_and_gives_servers_their_callers() {
    let sandbox = Sandbox::new();
    shell(&sandbox, r#"ulimit -S -n 32 && "$0" daemon start"#).run().success();
    let limits = sandbox.path("limits");
    let script = r#"ulimit -n >>"$1"; exec "$0""#;
    let args = json!(["-c", script, clarvis_tests::binary("fixture"), limits]);
    sandbox.add_server("fx", json!({"command": "/bin/sh", "args": args}));
    for session in 0..12 {
        let call = format!(r#"ulimit -S -n 40 && "$0" mcp call fx.pid --session s{session}"#);
        shell(&sandbox, &call).run().success();
    }
    assert_eq!(std::fs::read_to_string(limits).unwrap(), "40\n".repeat(12));
}
