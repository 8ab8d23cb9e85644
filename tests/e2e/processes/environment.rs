//! A server's environment and directory come from the caller, never from the daemon.

use std::collections::BTreeMap;
use std::path::Path;

use clarvis_tests::Sandbox;
use serde_json::json;

#[test]
fn each_caller_brings_its_own_variables() {
    for shared in [false, true] {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &[], json!({"shared": shared, "env": {"SEEN": "${THE_T}"}}));
        let seen = || sandbox.clarvis(&["mcp", "call", "fx.env", "name=SEEN"]);
        assert_eq!(seen().env("THE_T", "a").run().text(), "a");
        assert_eq!(seen().env("THE_T", "b").run().text(), "b");
        seen().run().exits(2).stderr_has("THE_T").stderr_has("settings.json");
        assert_eq!(seen().env("THE_T", "a").run().text(), "a");
    }
}

#[test]
fn a_child_gets_the_baseline_and_nothing_else() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let starter = sandbox.clarvis(&["daemon", "start"]);
    starter
        .env("LANG", "daemon")
        .env("LC_TIME", "daemon")
        .env("HTTP_PROXY", "daemon")
        .run()
        .success();

    let kept = [("LANG", "C.UTF-8"), ("LC_ALL", "C"), ("NO_PROXY", "a.test"), ("USER", "someone")];
    let call = sandbox.clarvis(&["mcp", "call", "fx.env"]).env("GITHUB_TOKEN", "private");
    let output = kept.iter().fold(call, |call, (name, value)| call.env(name, value)).run();
    let seen: BTreeMap<String, String> = serde_json::from_value(output.success().json()).unwrap();

    for (name, value) in kept {
        assert_eq!(seen.get(name).map(String::as_str), Some(value), "{name} in {seen:#?}");
    }
    assert_eq!(seen["PATH"], sandbox.env()["PATH"]);
    assert_eq!(Path::new(&seen["CLARVIS_PROJECT_DIR"]), sandbox.workspace());
    assert_eq!(Path::new(&seen["CLAUDE_PROJECT_DIR"]), sandbox.workspace());
    assert!(seen.values().all(|value| value != "daemon" && value != "private"), "{seen:#?}");
}

#[test]
fn env_beats_the_env_file_which_beats_forwarded_variables() {
    let sandbox = Sandbox::new();
    sandbox.write("vars.env", "B=file\nC=file\n");
    sandbox.approve();
    let keys = json!({"env_vars": ["A", "B", "C", "ABSENT"], "envFile": "vars.env", "env": {"C": "entry"}});
    sandbox.add_fixture("fx", &[], keys);
    let call = sandbox.clarvis(&["mcp", "call", "fx.env"]);
    let seen = call.env("A", "shell").env("B", "shell").env("C", "shell").run().success().json();
    assert_eq!([&seen["A"], &seen["B"], &seen["C"]], ["shell", "file", "entry"]);
    assert_eq!(seen.get("ABSENT"), None);
}

#[test]
fn arguments_arrive_as_they_are() {
    let sandbox = Sandbox::new();
    let words = ["a b&c", "", "$(x) `y` ; *", "\"quoted\" \\", "%PATH%", "é\u{1F980}"];
    sandbox.add_fixture("fx", &[&["--"], &words[..]].concat(), json!({}));
    assert_eq!(sandbox.call("fx.argv", &[]).success().json(), json!(words));
}

#[cfg(unix)]
#[test]
fn the_command_and_its_interpreter_come_from_the_callers_path() {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "start"]).success();
    let fixture = clarvis_tests::binary("fixture");
    let interpreter = format!("#!/bin/sh\nexec '{}'\n", fixture.display());
    sandbox.write_script(sandbox.path("runtime/my-runtime"), &interpreter);
    sandbox.write_script(sandbox.path("tools/my-server"), "#!/usr/bin/env my-runtime\n");
    sandbox.add_server("fx", json!({"command": "my-server"}));

    let call = |directories: &[&str]| {
        let search = std::env::join_paths(directories.iter().map(|name| sandbox.path(name)));
        sandbox.clarvis(&["mcp", "call", "fx.echo", "text=hi"]).env("PATH", search.unwrap()).run()
    };
    assert_eq!(call(&["tools", "runtime"]).text(), "hi");

    let missing = call(&["runtime", "another"]).stderr_has("my-server").stderr_has("settings.json");
    assert!(matches!(missing.code, Some(2 | 3)), "{missing}");
    missing
        .stderr_has(sandbox.path("runtime").to_str().unwrap())
        .stderr_has(sandbox.path("another").to_str().unwrap());
    call(&["tools"]).exits(3).stderr_has("my-runtime");
    assert_eq!(call(&["tools", "runtime"]).text(), "hi", "another shell's failure is not ours");
}

#[test]
fn the_directory_is_the_callers_workspace_root() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.add_fixture("below", &[], json!({"cwd": "sub"}));
    assert_eq!(Path::new(&sandbox.call("fx.cwd", &[]).text()), sandbox.workspace());

    let other = sandbox.new_workspace("other");
    std::fs::create_dir(other.join("sub")).unwrap();
    let from_below = |tool| sandbox.clarvis(&["mcp", "call", tool]).cwd(other.join("sub")).run();
    assert_eq!(Path::new(&from_below("fx.cwd").text()), other);
    assert_eq!(Path::new(&from_below("below.cwd").text()), other.join("sub"));

    let missing = sandbox.call("below.cwd", &[]).stderr_has("sub").stderr_has("settings.json");
    assert!(matches!(missing.code, Some(2 | 3)), "{missing}");
}

#[test]
fn a_secret_that_a_server_echoes_is_shown_and_stored_nowhere() {
    const SECRET: &str = "tok-4f9a1c77e2";
    let mut sandbox = Sandbox::new();
    sandbox.set_env("THE_TOKEN", SECRET);
    let keys = json!({"shared": true, "env": {"TOKEN": "${THE_TOKEN}"}});
    sandbox.add_fixture("fx", &["--", "${THE_TOKEN}"], keys);
    let text = format!("text=token is {SECRET}!");
    sandbox.call("fx.log", &[&text]).success();
    sandbox.call("fx.exit", &[&text, "code=1"]).exits(3).stderr_has("token is").lacks(SECRET);

    sandbox.run(&["mcp", "logs", "fx"]).success().stdout_has("token is").lacks(SECRET);
    sandbox.run(&["mcp", "get", "fx"]).success().lacks(SECRET);
    sandbox.run(&["mcp", "list", "--json"]).success().lacks(SECRET);
    sandbox.stop_daemon();
    for file in crate::files_in(&sandbox.home()) {
        let contents = String::from_utf8_lossy(&std::fs::read(&file).unwrap()).into_owned();
        assert!(!contents.contains(SECRET), "{} has the secret", file.display());
    }
}
