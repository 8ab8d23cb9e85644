//! `mcp add`, `add-json`, `remove`, `enable` and `disable`.

use std::fs;

use clarvis_tests::{Sandbox, binary};
use serde_json::{Value, json};

use crate::{names, review, tagged, who};

fn mcp(sandbox: &Sandbox, line: &str) -> clarvis_tests::Output {
    sandbox.clarvis(&["mcp"]).args(shlex::split(line).unwrap()).run()
}

#[test]
fn flags_become_an_entry() {
    let sandbox = Sandbox::new();
    for (line, expected) in [
        (
            "-e A=b=c -e PASSED --shared s -- npx -y 'a b' --scope x",
            json!({"command": "npx", "args": ["-y", "a b", "--scope", "x"], "env": {"A": "b=c"}, "env_vars": ["PASSED"], "shared": true}),
        ),
        (
            "s https://h.test/mcp -H 'Authorization: Bearer ${T}' -H X-A:b:c",
            json!({"type": "http", "url": "https://h.test/mcp", "headers": {"Authorization": "Bearer ${T}", "X-A": "b:c"}}),
        ),
        ("--transport sse s '${BASE}/sse'", json!({"type": "sse", "url": "${BASE}/sse"})),
        ("s wss://h.test", json!({"type": "ws", "url": "wss://h.test"})),
    ] {
        let edit = mcp(&sandbox, &format!("add --json {line}")).success().lacks("warning").json();
        let saved: Value =
            serde_json::from_slice(&fs::read(edit["file"].as_str().unwrap()).unwrap()).unwrap();
        assert_eq!(
            (&edit["scope"], saved),
            (&json!("local"), json!({"mcpServers": {"s": expected}}))
        );
        mcp(&sandbox, "remove s").success();
    }
}

#[test]
fn what_would_not_work_is_not_saved() {
    let sandbox = Sandbox::new();
    for (line, said) in [
        ("add s", "give one URL"),
        ("add s node server.js", "a command after `--`"),
        ("add s https://h.test -e A=b", "to a command, not to a URL"),
        ("add s -H 'A: b' -- x", "need a URL"),
        ("add s https://h.test -H nocolon", "no colon"),
        ("add s ftp://h.test", "starts with http://"),
        ("add '' -- x", "a server's name"),
        ("add s -- clarvis mcp serve", "would call itself"),
        ("add-json s {", "not valid"),
        (r#"add-json s '{"url": "https://h.test"}'"#, r#"add "type": "http""#),
        (r#"add-json s '{"a": {"command": "x"}, "b": {"command": "y"}}'"#, "several servers"),
        (
            r#"add-json s '{"type": "http", "url": "https://h.test", "oauth": {"all_workspaces": true}}'"#,
            "only in user scope",
        ),
        ("remove sampel", "did you mean `sample`?"),
        ("remove sample", "clarvis mcp disable"),
        ("enable nothing", "there is no server"),
    ] {
        mcp(&sandbox, line).exits(2).stderr_has(said);
    }
    assert!(!sandbox.home().join("local").exists());
}

#[test]
fn a_pasted_file_with_one_server_will_do() {
    let sandbox = Sandbox::new();
    let pasted =
        format!("// from a README\n{:#}", json!({"mcpServers": {"theirs": tagged("pasted")}}));
    sandbox.clarvis(&["mcp", "add-json", "db", "-"]).stdin(pasted).run().success();
    assert_eq!(who(&sandbox, "db"), "pasted");
}

#[test]
fn an_entry_is_never_replaced_silently() {
    let sandbox = Sandbox::new();
    mcp(&sandbox, "add s -- one").success();
    mcp(&sandbox, "add s -- one").success().stdout_has("already");
    mcp(&sandbox, "add s -- two").exits(2).stderr_has("already has a different server `s`");
    mcp(&sandbox, "add -s user s -- two")
        .success()
        .stderr_has("in local scope is the one in effect");
    mcp(&sandbox, "remove s").exits(2).stderr_has("both local and user scope");
    mcp(&sandbox, "remove -s project s").exits(2).stderr_has("it is in local scope");
    mcp(&sandbox, "remove -s local s").success().stderr_has("another entry");
    mcp(&sandbox, "get s").stdout_has("two");
}

#[test]
fn a_literal_credential_draws_a_warning_that_does_not_repeat_it() {
    let sandbox = Sandbox::new();
    let added = mcp(&sandbox, "add -e API_KEY=hunter22 s -- x").success();
    added.stderr_has("`env.API_KEY`").stderr_has("clarvis secret set").lacks("hunter22");
}

#[test]
fn edits_keep_comments_layout_and_encoding() {
    let sandbox = Sandbox::new();
    let original = "// mine\n{\n\t\"mcpServers\": {\n\t\t// the database\n\t\t\"db\": {\n\t\t\t\"command\":   \"x\", // spaced\n\t\t\t\"disabled\": false,\n\t\t},\n\t},\n\t\"theme\": 1.50 /* é */\n}\n";
    let added = original
        .replace("\t\t},\n\t},", "\t\t},\n\t\t\"new\": {\n\t\t\t\"command\": \"y\",\n\t\t},\n\t},");
    let encodings: [fn(&str) -> Vec<u8>; 3] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for encode in encodings {
        let file = sandbox.write(sandbox.home().join("settings.json"), encode(original));
        for (line, expected) in [
            ("add -s user new -- y", added.as_str()),
            ("remove new", original),
            ("disable db", &original.replace("false", "true")),
            ("enable db", original),
        ] {
            mcp(&sandbox, line).success();
            let saved = fs::read(&file).unwrap();
            assert!(saved == encode(expected), "{line}: {}", String::from_utf8_lossy(&saved));
        }
    }
}

#[test]
fn a_file_keeps_its_own_shape() {
    let sandbox = Sandbox::new();
    let file = sandbox.home().join("settings.json");
    for text in [r#"{"old": {"command": "x"}}"#, r#"{"servers": {"old": {"command": "x"}}}"#] {
        sandbox.write(&file, text);
        mcp(&sandbox, "add -s user new -- y").success();
        assert_eq!(names(&sandbox), ["new", "old"]);
        assert!(!fs::read_to_string(&file).unwrap().contains("mcpServers"));
    }
    sandbox.write(&file, "// only a comment");
    mcp(&sandbox, "add -s user new -- y").success();
    assert_eq!(names(&sandbox), ["new"]);
    assert!(fs::read_to_string(&file).unwrap().starts_with("// only a comment\n"));
}

#[test]
fn concurrent_edits_lose_nothing() {
    let sandbox = Sandbox::new();
    let scopes = ["user", "local", "project"].into_iter().cycle();
    let expected: Vec<String> = (10..40).map(|n| format!("s{n}")).collect();
    let add = |(name, scope): (&String, &str)| {
        sandbox.clarvis(&["mcp", "add", "-s", scope, name, "--", "x"]).spawn()
    };
    let edits: Vec<_> = expected.iter().zip(scopes).map(add).collect();
    edits.into_iter().for_each(|edit| drop(edit.finish().success()));
    assert_eq!(names(&sandbox), expected);
    assert_eq!(review(&sandbox)["state"], "approved");
}

#[test]
fn an_edit_keeps_an_approval_and_never_grants_one() {
    let sandbox = Sandbox::new();
    let add = |name: &str| {
        sandbox
            .run(&["mcp", "add-json", "-s", "project", name, &tagged(name).to_string()])
            .success()
    };
    add("a");
    add("b");
    for line in ["disable a", "enable a", "remove b"] {
        mcp(&sandbox, line).success();
        assert_eq!(review(&sandbox)["state"], "approved");
    }
    assert_eq!(who(&sandbox, "a"), "a");

    sandbox.write(".mcp.json", json!({"pulled": tagged("pulled")}).to_string());
    add("c").stderr_has("needs trust");
    assert_eq!(review(&sandbox)["state"], "pending");
    sandbox.run(&["trust", "deny"]).success();
    add("d");
    assert_eq!(review(&sandbox)["state"], "denied");
}

#[test]
fn a_server_in_anothers_file_is_turned_off_in_local_scope() {
    let sandbox = Sandbox::new();
    let text = json!({"mcpServers": {"db": tagged("theirs")}}).to_string();
    let file = sandbox.write(".mcp.json", &text);
    sandbox.approve();
    for name in ["db", "sample"] {
        mcp(&sandbox, &format!("disable {name}")).success().stdout_has("local scope");
        sandbox.call(&format!("{name}.pid"), &[]).exits(2).stderr_has("is disabled");
        mcp(&sandbox, &format!("enable {name}")).success().stdout_has("local scope");
    }
    assert_eq!(who(&sandbox, "db"), "theirs");
    assert_eq!(fs::read_to_string(file).unwrap(), text);
}

#[test]
fn a_users_server_can_be_turned_off_in_one_workspace() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("user"));
    mcp(&sandbox, "disable -s local db").success().lacks("warning");
    sandbox.call("db.pid", &[]).exits(2);
    sandbox.clarvis(&["mcp", "call", "db.pid"]).cwd(sandbox.new_workspace("other")).run().success();
    mcp(&sandbox, "enable -s user db").success().stderr_has("is disabled");
}

#[cfg(unix)]
#[test]
fn a_relative_command_still_works_from_elsewhere() {
    let sandbox = Sandbox::new();
    sandbox
        .write_script("tools/run", &format!("#!/bin/sh\nexec '{}'\n", binary("fixture").display()));
    sandbox
        .clarvis(&["mcp", "add", "s", "--", "./run"])
        .cwd(sandbox.path("work/tools"))
        .run()
        .success();
    sandbox.call("s.pid", &[]).success();
}

#[cfg(unix)]
#[test]
fn the_users_link_is_followed_and_a_repositorys_is_not() {
    use std::os::unix::fs::symlink;
    let sandbox = Sandbox::new();
    let real = sandbox.write(sandbox.path("dotfiles/settings.json"), "{}");
    symlink(sandbox.path("dotfiles"), sandbox.path("work/.clarvis")).unwrap();
    mcp(&sandbox, "add -s project s -- x").exits(2).stderr_has("out of the workspace");
    assert_eq!(fs::read_to_string(&real).unwrap(), "{}");

    symlink(&real, sandbox.home().join("settings.json")).unwrap();
    mcp(&sandbox, "add -s user s -- x").success();
    assert!(fs::read_to_string(&real).unwrap().contains("mcpServers"));
}

#[test]
fn an_entry_that_is_ignored_can_be_removed() {
    let sandbox = Sandbox::new();
    sandbox.add_server("self", json!({"command": "clarvis", "args": ["mcp", "serve"]}));
    mcp(&sandbox, "list").success().stderr_has("`self` is ignored");
    mcp(&sandbox, "remove self").success();
    mcp(&sandbox, "list").success().lacks("self");
}

#[test]
fn an_oauth_client_is_added_with_its_secret_stored_and_replaced_only_by_force() {
    let sandbox = Sandbox::new();
    let add = |id: &str, secret: &str, more: &[&str]| {
        let command =
            sandbox.clarvis(&["mcp", "add", "-s", "user", "docs", "http://127.0.0.1:9/mcp"]);
        let command =
            command.args(["--client-id", id, "--callback-port", "8123", "--client-secret"]);
        command.args(more).stdin(secret).run()
    };
    add("one", "hunter-one\n", &[]).success().stderr_has("Stored secret docs.client_secret");
    add("one", "hunter-two", &[]).exits(2).stderr_has("another value");
    add("two", "hunter-one", &[]).exits(2).stderr_has("--force");
    add("two", "hunter-two", &["--force"]).success();
    let saved = fs::read(sandbox.home().join("settings.json")).unwrap();
    let saved: serde_json::Value = serde_json::from_slice(&saved).unwrap();
    let oauth = json!({
        "client_id": "two",
        "callback_port": 8123,
        "all_workspaces": true,
        "client_secret": "${secret:docs.client_secret}",
    });
    assert_eq!(saved["mcpServers"]["docs"]["oauth"], oauth);
}
