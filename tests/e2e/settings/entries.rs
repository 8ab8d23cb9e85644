//! What is said about an entry that is wrong, and that the others go on.

use clarvis_tests::{Sandbox, binary};
use serde_json::json;

use crate::{tagged, who};

/// An entry, the text at which its error points, and what the error says.
const FAULTS: &[(&str, &str, &str)] = &[
    (r#""npx server""#, r#""npx"#, "an entry must be an object, not a string"),
    (r#"{}"#, "{}", "neither `command` nor `url`"),
    (r#"{"command": " "}"#, r#"" ""#, "`command` is empty"),
    (r#"{"command": []}"#, "[]", "`command` is empty"),
    (r#"{"url": "https://h.test/mcp"}"#, r#""url""#, r#"add "type": "http""#),
    (r#"{"type": "htp", "url": "https://h.test"}"#, r#""htp""#, "one of `stdio`, `http`"),
    (r#"{"type": "http", "url": "h.test/mcp"}"#, r#""h.test"#, "starts with http:// or https://"),
    (r#"{"type": "ws", "url": "https://h.test"}"#, r#""https"#, "starts with ws:// or wss://"),
    (r#"{"type": "http", "url": "https://h.test", "args": []}"#, r#""args""#, "does not apply"),
    (r#"{"command": "x", "headers": {"A": "b"}}"#, r#""headers""#, "does not apply"),
    (r#"{"type": "ws", "url": "wss://h.test", "oauth": {}}"#, r#""oauth""#, "does not apply"),
    (r#"{"command": "x", "disabled_tool": ["a"]}"#, r#""disabled_tool""#, "mean `disabled_tools`?"),
    (r#"{"command": "x", "tool_timeout": 5}"#, r#""tool_timeout""#, "mean `tool_timeout_sec`?"),
    (r#"{"command": "x", "enabled_tools": ["a"], "disabled_tools": ["a"] }"#, r#"["a"] }"#, "both"),
    (
        r#"{"command": "x", "disabledTools": [], "disabled_tools": []}"#,
        r#""disabled_t"#,
        "the same setting",
    ),
    (r#"{"command": "x", "args": "-y 'a b'"}"#, r#""-y"#, r#"write "args": ["-y","a b"]"#),
    (r#"{"command": "x", "enabled": "false"}"#, r#""false""#, "without quotes"),
    (r#"{"command": "x", "tool_timeout_sec": 0}"#, "0}", "a number from 0.001"),
    (r#"{"command": "x", "startup_timeout_sec": 1e999}"#, "1e999", "a number from"),
    (r#"{"command": "x", "env": {"A": {}}}"#, "{}}}", "`env.A` must be a string"),
    (r#"{"command": "x", "env": {"A": "1", "A": "2"}}"#, r#""A": "2""#, "given twice"),
    (r#"{"command": "x", "env_vars": ["$A"]}"#, r#""$A""#, "the name of a variable"),
    (r#"{"command": "x", "args": ["a", "${A"]}"#, r#""${A"#, "never closed"),
    (r#"{"command": "x", "args": ["${command:pick}"]}"#, r#""${c"#, "only an editor"),
    (r#"{"command": "x", "args": ["a\u0000"]}"#, r#""a\"#, "NUL"),
    (r#"{"command": "x", "envFile": "nowhere.env"}"#, r#""nowhere"#, "does not exist"),
    (
        r#"{"command": "x", "args": ["a", "${UNSET_HERE}"]}"#,
        r#""${U"#,
        "variable UNSET_HERE is not set",
    ),
    (r#"{"command": "x", "cwd": "nowhere"}"#, r#""nowhere"#, "not a directory"),
    (r#"{"command": "cd a && x"}"#, r#""cd"#, r#""command": "sh", "args": ["-c","cd a && x"]"#),
    (
        r#"{"type": "sse", "url": "https://h.test", "headers": {"A: b": ""}}"#,
        r#""A: b""#,
        "not a header name",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "headers": {"A": "b\nC: d"}}"#,
        r#""b\n"#,
        "line break",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "bearer_token_env_var": "UNSET"}"#,
        r#""UNSET"#,
        "UNSET is not set",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "oauth": {"callback_url": "http://h.test/c"}}"#,
        r#""http://"#,
        "loopback",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "oauth": {"callback_url": "http://localhost:1/"}}"#,
        r#""http://"#,
        "with a path",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "oauth": {"client_metadata_url": "http://h.test/c"}}"#,
        r#""http://"#,
        "HTTPS",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "oauth": {"callback_port": 70000}}"#,
        "70000",
        "to 65535",
    ),
    (
        r#"{"type": "http", "url": "https://h.test", "oauth": {"client_secret": "s"}}"#,
        r#""oauth""#,
        "need a `client_id`",
    ),
];

#[test]
fn each_fault_is_located_and_explained_while_the_others_run() {
    let sandbox = Sandbox::new();
    let lines: Vec<String> =
        FAULTS.iter().zip(0..).map(|((entry, ..), n)| format!("\"s{n}\": {entry},")).collect();
    let text =
        format!("{{\"mcpServers\": {{\n{}\n\"good\": {}}}}}", lines.join("\n"), tagged("good"));
    sandbox.write(sandbox.home().join("settings.json"), text);
    for (n, (_, pointed, said)) in FAULTS.iter().enumerate() {
        let place = format!("settings.json:{}:{}", n + 2, lines[n].find(pointed).unwrap() + 1);
        let output = sandbox.call(&format!("s{n}.echo"), &[]).exits(2);
        output
            .stderr_has(&format!("server `s{n}` is unavailable"))
            .stderr_has(said)
            .stderr_has(&place);
    }
    assert_eq!(sandbox.server("s0")["state"], "unavailable");
    assert_eq!(who(&sandbox, "good"), "good");
}

#[test]
fn a_name_that_is_given_twice_is_neither_entry() {
    let sandbox = Sandbox::new();
    let text = format!(r#"{{"mcpServers": {{"db": {}, "db": {}}}}}"#, tagged("one"), tagged("two"));
    sandbox.write(sandbox.home().join("settings.json"), text);
    sandbox.call("db.pid", &[]).exits(2).stderr_has("`db` is given twice");
}

#[test]
fn unknown_keys_only_warn() {
    let sandbox = Sandbox::new();
    let mut entry = tagged("user");
    entry["autoApprove"] = json!(["echo"]);
    entry["//"] = json!("a comment");
    sandbox.user_settings(json!({"$schema": "x", "theme": "dark", "mcpServers": {"db": entry}}));
    let list = sandbox.run(&["mcp", "list"]).success();
    list.stderr_has("`autoApprove` is ignored")
        .stderr_has("`theme` is ignored")
        .lacks("$schema")
        .lacks("`//`");
    assert_eq!(who(&sandbox, "db"), "user");
}

#[test]
fn other_hosts_spellings_keep_their_meaning() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("off", &[], json!({"disabled": true}));
    sandbox.add_fixture("filtered", &[], json!({"disabledTools": ["pid", "ask*"]}));
    sandbox.add_fixture("only", &[], json!({"includeTools": ["pid"]}));
    sandbox.add_server("a", json!({"serverUrl": "http://127.0.0.1:9/mcp"}));
    sandbox.add_server("b", json!({"transport": "sse", "url": "http://127.0.0.1:9/sse"}));
    sandbox.add_server("c", json!({"type": "streamableHttp", "url": "http://127.0.0.1:9/mcp"}));
    sandbox.call("off.pid", &[]).exits(2).stderr_has("clarvis mcp enable off");
    for tool in ["filtered.pid", "filtered.ask_url", "only.cwd"] {
        sandbox.call(tool, &[]).exits(4);
    }
    sandbox.call("filtered.cwd", &[]).success();
    sandbox.call("only.pid", &[]).success();
    assert_eq!(
        ["a", "b", "c"].map(|name| sandbox.server(name)["transport"].clone()),
        ["http", "sse", "http"]
    );
}

#[cfg(unix)]
#[test]
fn a_command_may_be_a_list_or_hold_its_arguments() {
    let sandbox = Sandbox::new();
    let fixture = binary("fixture").display().to_string();
    // The first word of the path with a space is a program too, and must not be the one to run.
    sandbox.write_script("my", "#!/bin/sh\nexit 9\n");
    sandbox
        .write_script("my tools/run", &format!("#!/bin/sh\nexec '{fixture}' -- spaced \"$@\"\n"));
    sandbox.approve();
    for (command, expected) in [
        (json!([fixture, "--", "a b"]), r#"["a b","last"]"#),
        (json!(format!("'{fixture}' -- 'a b' ${{TWO}}")), r#"["a b","c d","last"]"#),
        (json!("./my tools/run"), r#"["spaced","last"]"#),
    ] {
        sandbox.add_server("s", json!({"command": command, "args": ["last"]}));
        assert_eq!(
            sandbox.clarvis(&["mcp", "call", "s.argv"]).env("TWO", "c d").run().text(),
            expected
        );
    }
}

#[cfg(unix)]
#[test]
fn a_command_that_cannot_start_says_why() {
    let sandbox = Sandbox::new();
    sandbox.write("plain.py", "");
    for (command, said) in [
        ("no-such-program", "looked in /usr/local/bin:/usr/bin:/bin"),
        ("./missing", "a relative path starts at"),
        ("./plain.py", "is not executable"),
    ] {
        sandbox.add_server("s", json!({"command": command}));
        sandbox.call("s.pid", &[]).exits(3).stderr_has(said).stderr_has("settings.json:4:18");
    }
}
