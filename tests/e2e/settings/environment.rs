//! Expansion, and what a server's process is given.

use std::fs;
use std::path::MAIN_SEPARATOR_STR;

use clarvis_tests::{Sandbox, binary, wait_until};
use serde_json::{Value, json};

use crate::everything_in;

fn parsed(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

#[test]
fn every_form_expands() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("SET", "a ${SET} b");
    sandbox.set_env("EMPTY", "");
    sandbox.set_env("CLAUDE_PROJECT_DIR", "/from/another/host");
    sandbox.clarvis(&["secret", "set", "db-key"]).stdin("stored").run().success();
    let (home, root) =
        (sandbox.user_home().display().to_string(), sandbox.workspace().display().to_string());
    let forms = [
        ("${SET}", "a ${SET} b"),
        ("${env:SET}", "a ${SET} b"),
        ("${UNSET:-default}", "default"),
        ("${EMPTY:-default}", "default"),
        ("${UNSET:-${secret:db-key}}", "stored"),
        ("${userHome}", &home),
        ("~/x", &format!("{home}/x")),
        ("a~/x $SET", "a~/x $SET"),
        ("${workspaceFolder}", &root),
        ("${CLARVIS_PROJECT_DIR}", &root),
        ("${CLAUDE_PROJECT_DIR:-.}", &root),
        ("${workspaceFolderBasename}", "work"),
        ("${pathSeparator}", MAIN_SEPARATOR_STR),
        ("${/}", MAIN_SEPARATOR_STR),
    ];
    let args: Vec<&str> = ["--"].into_iter().chain(forms.map(|(form, _)| form)).collect();
    sandbox.add_server("s", json!({"command": binary("fixture"), "args": args}));
    assert_eq!(parsed(sandbox.call("s.argv", &[]).text()), json!(forms.map(|(_, value)| value)));
}

#[test]
fn expansion_can_be_turned_off_and_named_variables_still_resolve() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("PASSED", "yes");
    let keys =
        json!({"expandVariables": false, "env": {"A": "${PASSED} ${"}, "env_vars": ["PASSED"]});
    sandbox.add_fixture("s", &[], keys);
    let env = parsed(sandbox.call("s.env", &[]).text());
    assert_eq!([&env["A"], &env["PASSED"]], ["${PASSED} ${", "yes"]);
}

#[test]
fn a_child_gets_the_baseline_and_then_each_layer_in_order() {
    let mut sandbox = Sandbox::new();
    for name in ["A", "B", "C", "STRAY", "LC_TIME", "NO_PROXY"] {
        sandbox.set_env(name, "caller");
    }
    sandbox.write("vars.env", "B=file\nC=file\nD=$STRAY ${STRAY}\n");
    sandbox.approve();
    let keys =
        json!({"env_vars": ["A", "B", "C", "UNSET"], "envFile": "vars.env", "env": {"C": "entry"}});
    sandbox.add_fixture("s", &[], keys);
    let env = parsed(sandbox.call("s.env", &[]).text());
    let values = ["A", "B", "C", "D", "LC_TIME", "NO_PROXY"].map(|name| env[name].clone());
    assert_eq!(values, ["caller", "file", "entry", "$STRAY ${STRAY}", "caller", "caller"]);
    assert_eq!([&env["STRAY"], &env["UNSET"]], [&Value::Null; 2]);
    assert_eq!(
        [&env["CLARVIS_PROJECT_DIR"], &env["CLAUDE_PROJECT_DIR"]],
        [&json!(sandbox.workspace()); 2]
    );
}

#[test]
fn relative_paths_start_at_the_root_from_any_subdirectory() {
    let sandbox = Sandbox::new();
    sandbox.write("data/vars.env", "A=found");
    sandbox.approve();
    fs::create_dir(sandbox.path("work/sub")).unwrap();
    sandbox.add_fixture("s", &[], json!({"cwd": "data", "envFile": "${DIR}/vars.env"}));
    let call = |args: &[&str]| {
        sandbox.clarvis(args).env("DIR", "data").cwd(sandbox.path("work/sub")).run().text()
    };
    assert_eq!(json!(call(&["mcp", "call", "s.cwd"])), json!(sandbox.path("work/data")));
    assert_eq!(call(&["mcp", "call", "s.env", "name=A"]), "found");
}

#[cfg(unix)]
#[test]
fn a_command_is_found_on_the_entrys_own_path() {
    let sandbox = Sandbox::new();
    let script = format!("#!/bin/sh\nexec '{}'\n", binary("fixture").display());
    sandbox.write_script("bin/server", &script);
    sandbox.approve();
    sandbox.add_server(
        "s",
        json!({"command": "server", "env": {"PATH": "${workspaceFolder}/bin:${PATH}"}}),
    );
    sandbox.call("s.pid", &[]).success();
}

#[test]
fn only_a_fixed_directory_lets_one_process_serve_all_workspaces() {
    let sandbox = Sandbox::new();
    let other = sandbox.new_workspace("other");
    sandbox.add_fixture("all", &[], json!({"shared": true, "cwd": "~/"}));
    sandbox.add_fixture("each", &[], json!({"shared": true, "cwd": "${workspaceFolder}"}));
    let pids = |tool| {
        [sandbox.workspace(), other.clone()]
            .map(|cwd| sandbox.clarvis(&["mcp", "call", tool]).cwd(cwd).run().text())
    };
    let (all, each) = (pids("all.pid"), pids("each.pid"));
    assert_eq!(all[0], all[1]);
    assert_ne!(each[0], each[1]);
    assert_eq!(sandbox.call("all.env", &["name=CLARVIS_PROJECT_DIR"]).text(), "unset");
    assert_ne!(sandbox.call("each.env", &["name=CLARVIS_PROJECT_DIR"]).text(), "unset");
}

#[cfg(unix)]
#[test]
fn a_secret_that_a_server_echoes_appears_nowhere() {
    let mut sandbox = Sandbox::new();
    let secrets = ["s3cr3t-variable", "s3cr3t-forwarded", "s3cr3t-file", "s3cr3t-literal"];
    sandbox.set_env("TOKEN", secrets[0]);
    sandbox.set_env("FORWARDED", secrets[1]);
    sandbox.write("vars.env", format!("FILED={}", secrets[2]));
    let entry = json!({
        "command": "sh",
        "args": ["-c", "echo boom $1 $FORWARDED $FILED $API_KEY >&2; exit 3", "sh", "${TOKEN}"],
        "env_vars": ["FORWARDED"],
        "envFile": "vars.env",
        "env": {"API_KEY": secrets[3]},
    });
    sandbox
        .project_settings(json!({"mcpServers": {"s": entry, "lost": {"command": "/${TOKEN}/x"}}}));
    sandbox.run(&["trust"]).success().lacks("s3cr3t");
    sandbox.approve();
    sandbox.call("s.pid", &[]).exits(3).stderr_has("boom").lacks("s3cr3t");
    sandbox.call("lost.pid", &[]).exits(3).lacks("s3cr3t");
    wait_until("the log line", || {
        sandbox.run(&["mcp", "logs", "s"]).lacks("s3cr3t").stdout.contains("boom")
    });
    for command in [
        "mcp get s",
        "mcp get s --json",
        "mcp list --json",
        "daemon status --json",
        "mcp disable s",
    ] {
        sandbox.run(&command.split(' ').collect::<Vec<_>>()).success().lacks("s3cr3t");
    }
    sandbox.stop_daemon();
    assert!(!everything_in(&sandbox.home()).contains("s3cr3t"));
    let rewritten = everything_in(&sandbox.path("work/.clarvis"));
    assert!(
        rewritten.contains("${TOKEN}")
            && !secrets[..3].iter().any(|secret| rewritten.contains(secret))
    );
}
