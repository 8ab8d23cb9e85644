//! The command line: what each command prints, where, and with which exit code.

mod arguments;
mod catalog;
// Its hooks are written for `sh`.
#[cfg(unix)]
mod guards;
mod results;
mod servers;
mod shell;
// These need a pseudo-terminal and a shell script for a browser.
#[cfg(unix)]
mod terminal;

use clarvis_tests::Sandbox;
use clarvis_tests::terminal::desk;
use serde_json::json;

/// A sandbox whose one server, `fx`, is the fixture.
fn with_fixture() -> Sandbox {
    let sandbox = desk::sandbox();
    sandbox.add_server("fx", json!({"command": "fixture"}));
    sandbox
}

/// Runs each command, and compares all their exit codes and output with one snapshot.
#[track_caller]
fn session(name: &str, sandbox: &Sandbox, commands: &[&str]) {
    let mut all = String::new();
    for command in commands {
        let output = sandbox.clarvis(&[]).args(shlex::split(command).unwrap()).run();
        all += &format!("$ clarvis {command}\n{}", output.stdout);
        all.extend(output.stderr.lines().map(|line| format!("stderr| {line}\n")));
        all += &format!("[exit {}]\n\n", output.code.unwrap());
    }
    let root = sandbox.root().to_str().unwrap();
    let all = all.replace(&root.replace('\\', r"\\"), "[ROOT]").replace(root, "[ROOT]");
    let filters = vec![
        (r"\[ROOT\]\\+home\\+.clarvis\\+", "[ROOT]/home/.clarvis/"),
        (r"clarvis\.exe", "clarvis"),
        (r"pid \d+, .*, up .*", "pid [PID], [MEMORY], up [TIME], [USERS]"),
    ];
    insta::with_settings!({filters => filters, omit_expression => true, prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!(name, all);
    });
}

#[test]
fn wrong_usage_is_explained() {
    let commands = ["", "mcp cal", "mcp call", "--model a/b mcp list", "session close none"];
    session("usage", &Sandbox::new(), &commands);
}

#[test]
fn the_first_command_of_a_fresh_machine_works() {
    Sandbox::new().call("sample.explain_exit_code", &["code=137"]).success().stdout_has("SIGKILL");
}

#[test]
fn a_named_session_keeps_its_server_until_it_is_closed() {
    let sandbox = with_fixture();
    assert_eq!(sandbox.run(&["session", "list", "--json"]).json(), json!([]));
    assert!(sandbox.daemon_status().is_none(), "listing sessions started the daemon");
    let count = || sandbox.call("fx.count", &["--session", "job"]).text();
    assert_eq!([count(), count(), sandbox.call("fx.count", &[]).text()], ["1", "2", "1"]);

    let sessions = sandbox.run(&["session", "list", "--json"]).json();
    let job = sessions.as_array().unwrap().iter().find(|session| session["name"] == "job").unwrap();
    assert_eq!(job["servers"], json!(["fx"]));
    sandbox.run(&["session", "list"]).success().stdout_has("CLIENT").stdout_has("job");
    sandbox.run(&["session", "close", "job", "--owner", "other"]).exits(2);
    assert_eq!(sandbox.run(&["session", "close", "job"]).text(), "Closed session job.");
    assert_eq!(count(), "1");
}

#[test]
fn a_named_workspace_may_be_relative() {
    let sandbox = with_fixture();
    let other = sandbox.new_workspace("other");
    assert_eq!(
        sandbox.call("fx.cwd", &["--workspace", "../other"]).text(),
        other.to_str().unwrap()
    );
}

#[cfg(unix)]
#[test]
fn variables_and_arguments_that_are_not_utf8_do_no_harm() {
    use std::os::unix::ffi::OsStrExt;
    let (sandbox, odd) = (with_fixture(), std::ffi::OsStr::from_bytes(b"\xff\xfe"));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.echo", "text=hi"]);
    assert_eq!(
        call().env("ODD", odd).env(odd, "x").env("BROWSER", odd).env("NO_COLOR", odd).run().text(),
        "hi"
    );
    call().arg(odd).run().exits(2).stderr_has("UTF-8");
}
