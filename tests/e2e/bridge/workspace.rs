//! Where the bridge works, however its host starts it.

use clarvis_tests::Sandbox;
use serde_json::json;
use url::Url;

use crate::host::{Era, Host, serve};

fn approved_project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.project_settings(
        json!({"mcpServers": {"repo": sandbox.fixture_entry("repo", &[], json!({}))}}),
    );
    sandbox.approve();
    sandbox
}

#[test]
fn the_project_variable_names_the_workspace() {
    let sandbox = approved_project();
    let command = serve(&sandbox, &["repo"])
        .cwd(sandbox.user_home())
        .env("CLAUDE_PROJECT_DIR", sandbox.workspace());
    let mut host = Host::unmet(command, Era::Handshake, json!({})).greeted();
    assert_eq!(host.text("cwd", json!({})), sandbox.workspace().to_str().unwrap());
}

#[test]
fn the_hosts_roots_name_the_workspace() {
    let sandbox = approved_project();
    for (arguments, tool) in [(&["repo"][..], "cwd"), (&[], "repo__cwd")] {
        let command = serve(&sandbox, arguments).cwd(sandbox.user_home());
        let mut host = Host::unmet(command, Era::Handshake, json!({"roots": {}}));
        host.roots = json!([{"uri": Url::from_file_path(sandbox.workspace()).unwrap().as_str()}]);
        let mut host = host.greeted();
        assert!(host.tool_names().contains(&tool.to_owned()));
        assert_eq!(host.text(tool, json!({})), sandbox.workspace().to_str().unwrap());
    }
}

#[test]
fn a_reference_that_the_host_left_unexpanded_counts_as_unset() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"env": {"KEY": "${TOKEN}"}}));
    let command = serve(&sandbox, &["fx"]).env("TOKEN", "${TOKEN}");
    let response = Host::unmet(command, Era::Handshake, json!({})).greet();
    assert!(
        response["error"]["message"].as_str().unwrap().contains("TOKEN is not set"),
        "{response}"
    );
}

#[cfg(unix)]
#[test]
fn an_entry_that_points_back_is_not_loaded() {
    let sandbox = Sandbox::new();
    let clarvis = sandbox.program("clarvis");
    let wrapper =
        sandbox.write_script("wrapper", &format!("#!/bin/sh\n'{}' mcp serve\n", clarvis.display()));
    sandbox.add_server("direct", json!({"command": clarvis, "args": ["mcp", "serve"]}));
    sandbox.add_server("wrapped", json!({"command": wrapper}));
    sandbox.add_fixture("fx", &["--tool", "t", "--only-tools"], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    assert_eq!(host.tool_names(), ["fx__t"]);
    host.bridge.wait_stderr("server `wrapped` runs `clarvis mcp serve`");
}

#[cfg(unix)]
#[test]
fn the_daemon_outlives_a_host_that_strips_the_environment_and_kills_the_group() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let others = sandbox.env().keys().filter(|name| !["HOME", "PATH"].contains(&name.as_str()));
    let command = others.fold(serve(&sandbox, &["fx"]), |command, name| command.env_remove(name));
    let mut host = Host::unmet(command, Era::Handshake, json!({})).greeted();
    let pid = host.text("pid", json!({}));
    let group = rustix::process::Pid::from_raw(host.bridge.pid() as i32).unwrap();
    rustix::process::kill_process_group(group, rustix::process::Signal::KILL).unwrap();
    host.bridge.finish();
    assert_eq!(sandbox.call("fx.pid", &[]).text(), pid);
}
