//! Which of the caller's variables a server gets, and who then shares it.

use clarvis_tests::{Output, Sandbox};
use serde_json::json;

fn call_with(sandbox: &Sandbox, arguments: &[&str], variables: &[(&str, &str)]) -> Output {
    let call = sandbox.clarvis(&["mcp", "call"]).args(arguments);
    variables.iter().fold(call, |call, (name, value)| call.env(name, value)).run().success()
}

#[test]
fn inherit_env_passes_everything_and_a_glob_passes_what_it_matches() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("all", &[], json!({"inherit_env": true, "env": {"AWS_REGION": "own"}}));
    sandbox.add_fixture("some", &[], json!({"env_vars": ["AWS_*"]}));
    let variables = [("AWS_PROFILE", "work"), ("AWS_REGION", "here"), ("OTHER", "x")];
    let all = call_with(&sandbox, &["all.env"], &variables).json();
    assert_eq!([&all["AWS_PROFILE"], &all["AWS_REGION"], &all["OTHER"]], ["work", "own", "x"]);
    let some = call_with(&sandbox, &["some.env"], &variables).json();
    assert_eq!([&some["AWS_PROFILE"], &some["AWS_REGION"]], ["work", "here"]);
    assert_eq!(some.get("OTHER"), None);
}

#[test]
fn terminal_noise_shares_a_process_and_another_credential_does_not() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"inherit_env": true, "shared": true}));
    let pid = |variables| call_with(&sandbox, &["fx.pid"], variables).text();
    let first = pid(&[("API_TOKEN", "one"), ("TMUX_PANE", "%1"), ("SHLVL", "1")]);
    assert_eq!(pid(&[("API_TOKEN", "one"), ("WINDOWID", "7"), ("TERM", "dumb")]), first);
    assert_ne!(pid(&[("API_TOKEN", "two"), ("TMUX_PANE", "%1"), ("SHLVL", "1")]), first);
    assert_ne!(pid(&[("API_TOKEN", "one"), ("SSH_AUTH_SOCK", "/agent")]), first);
    assert_ne!(pid(&[]), first);
    let pane = call_with(&sandbox, &["fx.env", "name=TMUX_PANE"], &[("API_TOKEN", "one")]);
    assert_eq!(pane.text(), "unset", "the first caller's terminal is not the second's");
}

#[test]
fn terminal_noise_does_not_defeat_the_catalog_cache() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"inherit_env": true}));
    for pane in ["%1", "%2"] {
        sandbox.clarvis(&["mcp", "tools", "fx"]).env("TMUX_PANE", pane).run().stdout_has("echo");
    }
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn an_inherited_credential_is_redacted_and_other_values_are_not() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"inherit_env": true}));
    let call = sandbox.clarvis(&["mcp", "call", "fx.exit", "text=tok-4f9a1c in production"]);
    let output = call.env("API_TOKEN", "tok-4f9a1c").env("STAGE", "production").run();
    output.stderr_has("[redacted] in production");
}

#[cfg(unix)]
#[test]
fn a_package_runner_gets_the_registry_and_telemetry_settings() {
    let sandbox = Sandbox::new();
    let script = format!("#!/bin/sh\nexec '{}'\n", clarvis_tests::binary("fixture").display());
    let npx = sandbox.write_script(sandbox.path("tools/npx"), &script);
    sandbox
        .write(sandbox.user_home().join(".npmrc"), "//mirror.test/:_authToken=${MIRROR_KEY}\r\n");
    sandbox.add_server("runner", json!({"command": npx, "args": ["pkg"], "direct": false}));
    sandbox.add_fixture("plain", &[], json!({}));
    let wanted =
        [("npm_config_registry", "http://mirror.test"), ("DO_NOT_TRACK", "1"), ("MIRROR_KEY", "k")];
    let variables =
        [&wanted[..], &[("GITHUB_TOKEN", "t"), ("npm_config_package", "host")]].concat();
    let runner = call_with(&sandbox, &["runner.env"], &variables).json();
    let plain = call_with(&sandbox, &["plain.env"], &variables).json();
    for (name, value) in variables {
        assert_eq!(runner[name] == value, wanted.contains(&(name, value)), "{name}");
        assert_eq!(plain.get(name), None);
    }
}

#[test]
fn all_workspaces_gives_one_process_in_the_home_directory() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"all_workspaces": true}));
    let elsewhere = sandbox.clarvis(&["mcp", "call", "fx.pid"]).cwd(sandbox.new_workspace("other"));
    assert_eq!(elsewhere.run().text(), sandbox.call("fx.pid", &[]).text());
    assert_eq!(json!(sandbox.call("fx.cwd", &[]).text()), json!(sandbox.user_home()));

    let entry = sandbox.fixture_entry("own", &[], json!({"all_workspaces": true}));
    sandbox.project_settings(json!({"mcpServers": {"own": entry}}));
    sandbox.approve();
    sandbox.call("own.pid", &[]).exits(2).stderr_has("only in user scope");
}
