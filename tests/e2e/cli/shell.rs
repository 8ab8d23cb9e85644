//! What scripts and people from other hosts rely on.

use serde_json::{Value, json};

use crate::{session, with_fixture};

#[test]
fn one_tool_is_shown_with_its_defaults_choices_and_an_example() {
    let sandbox = with_fixture();
    let tool = json!({
        "name": "take.shot",
        "description": "Takes a screenshot.\nOf the \u{1b}[2Jpage.",
        "annotations": {"readOnlyHint": true},
        "inputSchema": {
            "type": "object",
            "required": ["format", "page url", "area"],
            "properties": {
                "format": {"enum": ["png", "jpeg"], "default": "png", "description": "The file type"},
                "page url": {"type": "string", "examples": ["http://localhost/?a=1&b=2"]},
                "scale": {"anyOf": [{"type": "number", "maximum": 4}, {"type": "null"}]},
                "area": {"$ref": "#/$defs/an%20area"},
            },
            "$defs": {"an area": {"type": "object", "properties": {
                "width": {"type": "integer"},
                "parts": {"type": "array", "items": {"$ref": "#/$defs/an%20area"}},
            }}},
        },
    });
    sandbox.add_server(
        "my.web",
        json!({"command": "fixture", "args": ["--tool-json", tool.to_string()]}),
    );
    let commands = [
        "mcp tools my.web.take.shot",
        "mcp call my.web.take.shot format=png 'page url'='http://localhost/?a=1&b=2' area:='{}'",
        "mcp tools fx.ech",
        "mcp tools none.echo",
    ];
    session("describe", &sandbox, &commands);
}

#[test]
fn errors_are_json_under_the_json_flag() {
    let sandbox = with_fixture();
    let error = |words: &[&str]| {
        let output = sandbox.run(words).exits(2);
        assert_eq!(output.stdout, "");
        serde_json::from_str::<Value>(&output.stderr).unwrap()["error"].clone()
    };
    let unknown = error(&["mcp", "call", "fx.ecoh", "--json"]);
    assert_eq!([&unknown["kind"], &unknown["server"]], ["not_found", "fx"]);
    assert_eq!(
        [&unknown["hint"], &unknown["exit_code"]],
        [&json!("did you mean `fx.echo`?"), &json!(2)]
    );
    assert_eq!(error(&["--json", "mcp", "call"])["kind"], "invalid_argument");
}

#[test]
fn a_timeout_cancels_the_call_at_the_server() {
    let sandbox = with_fixture();
    let journal = sandbox.add_fixture("slow", &[], json!({"shared": true}));
    sandbox.call("slow.pid", &[]).success();
    sandbox.call("slow.hang", &["--timeout", "1"]).exits(3).stderr_has("1 s (outcome unknown)");
    journal.wait_received("notifications/cancelled", 1);
    sandbox.call("slow.pid", &["--timeout", "0"]).exits(2).stderr_has("positive number");
}

#[test]
fn a_timeout_during_the_start_says_that_nothing_was_sent() {
    let sandbox = with_fixture();
    sandbox.add_fixture("slow", &["--start-gate", "never"], json!({}));
    let failed = sandbox.call("slow.pid", &["--timeout", "0.1"]).exits(3);
    failed.stderr_has("before it was sent").lacks("outcome unknown");
}

#[cfg(unix)]
#[test]
fn a_trial_that_lists_keeps_to_the_timeout_and_points_to_no_saved_entry() {
    let sandbox = with_fixture();
    let silent = sandbox.run(&["mcp", "try", "--timeout", "0.1", "--", "sleep", "100"]);
    silent.exits(3).stderr_has("timed out after 0.1 s").lacks("taken effect");
    let failed = sandbox.run(&["mcp", "try", "--", "sh", "-c", "echo boom >&2; exit 3"]);
    failed.exits(3).stderr_has("boom").lacks("mcp logs");
}

#[test]
fn a_variable_names_the_session() {
    let mut sandbox = with_fixture();
    sandbox.set_env("CLARVIS_SESSION", "job");
    assert_eq!(
        [sandbox.call("fx.count", &[]).text(), sandbox.call("fx.count", &[]).text()],
        ["1", "2"]
    );
}

#[test]
fn commands_of_other_hosts_point_to_ours() {
    let sandbox = with_fixture();
    sandbox.run(&["mcp", "add-from-claude-desktop"]).exits(2).stderr_has("clarvis mcp import");
    sandbox.run(&["mcp", "auth", "fx"]).exits(2).stderr_has("clarvis mcp login");
    sandbox.run(&["exec", "hello"]).exits(2).stderr_has("clarvis -p");
}

#[test]
fn a_server_is_tried_without_being_saved() {
    let sandbox = with_fixture();
    let journal = sandbox.journal("tried");
    let fixture = ["--", "fixture", "--journal", journal.path().to_str().unwrap()];
    let trial = |flags: &[&str]| sandbox.clarvis(&["mcp", "try"]).args(flags).args(fixture).run();
    trial(&[]).success().stdout_has("Adds two integers").lacks("try.").lacks("fx.");
    trial(&["--tool", "add"]).success().stdout_has("--call add a=1 b=1");
    assert_eq!(trial(&["--call", "add", "a=2", "b=3"]).text(), "5");
    assert_eq!(trial(&["-e", "WHO=me", "--call", "env", "name=WHO"]).text(), "me");
    journal.starts().into_iter().for_each(clarvis_tests::process::wait_gone);
    assert_eq!(sandbox.run(&["mcp", "list", "--json"]).json().as_array().unwrap().len(), 1);

    let other = sandbox.run(&["mcp", "try", "--", "fixture", "--tool", "only"]).success();
    assert_eq!(other.stdout_has("only").stderr, "");
    sandbox.run(&["mcp", "try", "--", "fixture", "--crash"]).exits(3).stderr_has("boom");
    sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["*.add"]}));
    trial(&["--call", "add", "a=2", "b=3"]).exits(4);
}

#[test]
fn an_example_has_the_shape_of_nested_arguments_and_a_slip_is_refused() {
    let sandbox = with_fixture();
    let edit = json!({"type": "object", "required": ["old", "line"], "properties": {
        "old": {"type": "string"}, "line": {"type": "integer", "minimum": 5}, "note": {},
    }});
    let schema = json!({"type": "object", "required": ["edits"], "properties": {
        "edits": {"type": "array", "minItems": 1, "items": edit}, "dryRun": {"type": "boolean"},
    }});
    let tool = json!({"name": "edit", "inputSchema": schema}).to_string();
    let journal = sandbox.add_fixture("files", &["--tool-json", &tool], json!({}));
    let edits = r#"[{"old":"OLD","line":5}]"#;
    sandbox.run(&["mcp", "tools", "files.edit"]).success().stdout_has(edits);

    let edits = format!("edits:={edits}");
    for slip in ["dryrun=true", "dry_run=true"] {
        sandbox.call("files.edit", &[&edits, slip]).exits(2).stderr_has("did you mean `dryRun`?");
    }
    assert!(journal.calls("edit").is_empty());
    sandbox.call("files.edit", &[&edits, "dryRun=true"]).lacks("does not declare");
    sandbox.call("files.edit", &[&edits, "dryrun:=true"]).stderr_has("does not declare `dryrun`");
    sandbox.call("files.edit", &[&edits, "dry=true"]).stderr_has("does not declare `dry`");
    assert_eq!(journal.calls("edit").len(), 3);
}
