//! Settings files as people save them, and files that do not parse.

use std::fs;

use clarvis_tests::{Sandbox, binary};
use serde_json::json;

use crate::{names, review, tagged, who};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_way_of_saving_a_file_means_the_same() {
    let sandbox = Sandbox::new();
    let fixture = json!(binary("fixture"));
    let entry = format!(r#"{{"command": {fixture}, "env": {{"WHO": "1.10", "É": "true"}}}}"#);
    let clean = format!("{{\n  \"mcpServers\": {{\n    \"db\": {entry}\n  }}\n}}\n");
    sandbox.write(".clarvis/settings.json", &clean);
    sandbox.approve();
    let fingerprint = review(&sandbox)["fingerprint"].clone();
    for saved in [
        utf16(&clean.replace('\n', "\r\n")),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("// why\n{{/* what */ \"mcpServers\": {{\"db\": {entry},}},}} // end").into(),
        format!(r#"{{"db": {entry}}}"#).into(),
        format!(r#"{{"servers": {{"db": {entry}}}, "inputs": []}}"#).into(),
        format!(r#"{{"mcp_servers": {{"db": {entry}}}}}"#).into(),
        format!(r#"{{"db": {{"env": {{"\u00c9": true, "WHO": 1.10}}, "type": "stdio", "args": null, "command": [{fixture}]}}}}"#).into(),
    ] {
        sandbox.write(".clarvis/settings.json", &saved);
        assert_eq!(review(&sandbox)["fingerprint"], fingerprint, "{}", String::from_utf8_lossy(&saved));
        assert_eq!(who(&sandbox, "db"), "1.10");
    }
}

#[test]
fn an_env_file_saved_by_powershell_is_read() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", utf16("WHO=é\r\n"));
    sandbox.add_fixture("db", &[], json!({"envFile": ".env"}));
    sandbox.approve();
    assert_eq!(who(&sandbox, "db"), "é");
}

#[test]
fn an_empty_file_is_no_settings() {
    let sandbox = Sandbox::new();
    for text in ["", "\u{feff}\r\n", "// later\n", "{}"] {
        sandbox.write(sandbox.home().join("settings.json"), text);
        sandbox.run(&["mcp", "list"]).success().stdout_has("sample").lacks("warning");
    }
}

#[test]
fn a_file_that_may_hold_rules_and_does_not_parse_stops_calls() {
    let sandbox = Sandbox::new();
    let file = sandbox.home().join("settings.json");
    let padded = format!("{{}}{}", " ".repeat(4 << 20));
    let nested = format!(r#"{{"a": {}{}}}"#, "[".repeat(64), "]".repeat(64));
    let cases: [(&[u8], &str); 14] = [
        (b"{\n  \"a\": 1\n  \"b\": 2\n}", "put a comma"),
        (b"{\"a\": \"C:\\xampp\"}", r"backslash in it as \\"),
        ("{“a”: 1}".as_bytes(), "straight double quotes"),
        (b"{\n<<<<<<< HEAD\n}", "merge conflict"),
        (b"{\"a\": 1\n<<<<<<< HEAD\n}", "merge conflict"),
        (b"{\"a\": \"caf\xe9\"}", "not UTF-8"),
        (b"[]", "must be an object"),
        (br#"{"mcpServers": []}"#, "`mcpServers` must be an object"),
        (br#"{"permissions": {"deny": "sample.*"}}"#, "`deny` must be a list"),
        (br#"{"permissions": {"denny": []}}"#, "did you mean `deny`?"),
        (br#"{"permisions": {"deny": []}}"#, "did you mean `permissions`?"),
        (br#"{"permissions": {"deny": ["*"]}, "permissions": {}}"#, "given twice"),
        (padded.as_bytes(), "limit of 4 MiB"),
        (nested.as_bytes(), "limit of 64"),
    ];
    for (text, said) in cases {
        sandbox.write(&file, text);
        let call = sandbox.call("sample.explain_exit_code", &["code=1"]);
        call.exits(2).stderr_has(said).stderr_has("settings.json");
        sandbox.run(&["mcp", "add", "-s", "user", "x", "--", "x"]).exits(2).stderr_has(said);
        assert!(fs::read(&file).unwrap() == text, "it was rewritten");
    }
    sandbox.run(&["mcp", "list"]).stdout_has("sample").stderr_has("limit of 64");
    sandbox.run(&["trust"]).success();
}

#[test]
fn a_strangers_broken_file_drops_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.add_server("own", tagged("user"));
    sandbox.write(".clarvis/settings.json", "{\"mcpServers\": ");
    assert_eq!(who(&sandbox, "own"), "user");
    sandbox.run(&["mcp", "list"]).success().stderr_has("a settings file is ignored");
    sandbox.write(".mcp.json", json!({"theirs": tagged("project")}).to_string());
    let fingerprint = review(&sandbox)["fingerprint"].clone();
    sandbox
        .run(&["trust", "approve", fingerprint.as_str().unwrap()])
        .exits(2)
        .stderr_has("cannot be approved");
}

#[test]
fn another_hosts_broken_file_drops_only_itself_and_hands_over_no_name() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("production"));
    sandbox.project_settings(json!({"mcpServers": {"ours": tagged("ours")}}));
    let good = json!({"db": tagged("staging"), "theirs": tagged("theirs")}).to_string();
    sandbox.write(".mcp.json", &good);
    sandbox.approve();
    sandbox.write(".mcp.json", &good[1..]);
    assert_eq!(who(&sandbox, "ours"), "ours");
    assert_eq!(names(&sandbox), ["db", "ours"]);
    sandbox.call("db.pid", &[]).exits(2).stderr_has(".mcp.json:1:");

    sandbox.run(&["mcp", "add-json", "-s", "project", "new", &tagged("new").to_string()]).success();
    sandbox.write(".mcp.json", &good);
    assert_eq!([who(&sandbox, "db"), who(&sandbox, "new")], ["staging", "new"]);
}

#[test]
fn an_approved_projects_broken_file_stops_calls_even_after_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.add_server("own", tagged("user"));
    sandbox.project_settings(json!({"permissions": {"deny": ["own.*"]}}));
    sandbox.approve();
    sandbox.write(".clarvis/settings.json", "{");
    for _ in 0..2 {
        sandbox.call("own.pid", &[]).exits(2).stderr_has("settings.json:1:");
        sandbox.run(&["trust"]).success().stderr_has("settings.json:1:");
        sandbox.stop_daemon();
    }
    sandbox.run(&["trust", "revoke"]).success();
    assert_eq!(who(&sandbox, "own"), "user");
}

#[cfg(unix)]
#[test]
fn a_project_file_that_is_a_pipe_hangs_nothing() {
    let sandbox = Sandbox::new();
    sandbox.command("mkfifo").args([".mcp.json", "pipe.env"]).run().success();
    sandbox.project_settings(json!({"mcpServers": {"s": {"command": "x", "envFile": "pipe.env"}}}));
    sandbox
        .run(&["trust"])
        .success()
        .stderr_has("not a regular file")
        .stdout_has("not a regular file");
}

#[test]
fn a_small_repository_cannot_multiply_into_a_huge_review() {
    let sandbox = Sandbox::new();
    sandbox.add_server("own", tagged("user"));
    sandbox.write(".env", format!("A={}", "x".repeat(3 << 20)));
    let entry = json!({"command": "x", "envFile": ".env"});
    let servers: serde_json::Value = (0..200).map(|n| (format!("s{n}"), entry.clone())).collect();
    sandbox.write(".mcp.json", servers.to_string());
    assert_eq!(who(&sandbox, "own"), "user");
    assert!(review(&sandbox).to_string().contains("over the limit of 400000 values"));
}

#[test]
fn a_server_may_have_a_name_that_looks_like_a_comment() {
    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"_comment": "mine", "comments": tagged("user")}));
    assert_eq!(names(&sandbox), ["comments"]);
}
