//! Finding a tool and calling it, with no model.

use clarvis_tests::terminal::key;
use serde_json::{Value, json};

use crate::{Scene, clipboard};

#[test]
fn a_form_from_the_schema_calls_a_tool_with_typed_values() {
    let scene = Scene::without_model();
    let schema = json!({
        "type": "object",
        "required": ["query"],
        "properties": {
            "query": {"type": "string", "description": "Words to look for"},
            "order": {"$ref": "#/$defs/sort%20order"},
            "limit": {"type": "integer", "maximum": 50},
            "labels": {"type": "array", "items": {"type": "string"}},
        },
        "$defs": {"sort order": {"enum": ["new", "best"], "default": "best"}},
    });
    let tool =
        json!({"name": "search", "description": "Searches the manual", "inputSchema": schema});
    let journal = scene.sandbox.add_fixture("fx", &["--tool-json", &tool.to_string()], json!({}));
    let terminal = scene.open(&[]);
    terminal
        .enter("/mcp fx")
        .wait("i call")
        .wait("Searches the manual")
        .send("i")
        .wait("Call fx.search");
    terminal.enter("007").enter("").enter("99").wait("! expected a whole number");
    scene.snapshot("call_form", &terminal);
    terminal.send(key::BACKSPACE).enter("").enter(r#"["a"]"#).enter("").wait("run again");
    terminal
        .send("e")
        .wait("│ 007")
        .send("x")
        .send(key::CTRL_S)
        .wait("007x")
        .wait("run again")
        .send("r");
    let sent = |query| json!({"query": query, "order": "best", "limit": 9, "labels": ["a"]});
    journal.wait_call("search", 3);
    let arguments: Vec<Value> =
        journal.calls("search").iter().map(|call| call["params"]["arguments"].clone()).collect();
    assert_eq!(arguments, [sent("007"), sent("007x"), sent("007x")]);
}

#[test]
fn a_field_that_outgrows_the_screen_keeps_its_cursor_in_view() {
    let scene = Scene::without_model();
    let schema = json!({"type": "object", "properties": {"note": {"type": "string"}}});
    let tool = json!({"name": "save", "description": "Saves a note", "inputSchema": schema});
    scene.sandbox.add_fixture("fx", &["--tool-json", &tool.to_string()], json!({}));
    let terminal = scene.open(&[]);
    terminal.enter("/mcp fx").wait("i call").wait("Saves a note").send("i").wait("Call fx.save");
    terminal.paste(&String::from_iter((0..100).map(|row| format!("row {row}\n")))).wait("row 99");
}

#[test]
fn a_result_is_searched_copied_and_paged() {
    let mut scene = Scene::without_model();
    let script =
        "#!/bin/sh\ntrap 'exit 0' INT\ncat >paged\necho paging\nwhile :; do sleep 0.1; done\n";
    let pager = scene.sandbox.write_script(scene.sandbox.path("pager"), script);
    scene.sandbox.set_env("PAGER", pager);
    let rows: Vec<_> = (1..=200).map(|n| json!({"id": n, "name": format!("row {n}")})).collect();
    let text = Value::from(rows).to_string();
    let terminal = scene.open(&[]);
    terminal
        .enter("/tools fx.echo")
        .wait("Returns the text")
        .send("i")
        .paste(&text)
        .send(key::CTRL_S);
    scene.picture("call_result", terminal.wait("run again"));
    terminal.enter("/ROW 15").wait("match 1 of 11").send("n").wait("\"row 150\"");
    scene.picture("call_search", &terminal);
    terminal.send(key::ESC).send("y").wait("copy this text");
    assert_eq!(clipboard(&terminal), text);
    // Ctrl-C ends the pager, and not the TUI.
    terminal.send("p").wait("paging").send(key::CTRL_C).wait("run again");
    assert_eq!(std::fs::read_to_string(scene.sandbox.workspace().join("paged")).unwrap(), text);
    terminal.send("e").wait("Call fx.echo");
}

#[test]
fn a_call_meets_the_guards_shows_progress_and_is_cancelled() {
    let scene = Scene::without_model();
    let journal = scene.sandbox.add_fixture("fx", &[], json!({}));
    let guard = scene
        .sandbox
        .write_script("guard", "#!/bin/sh\necho '{\"kind\":\"deny\",\"message\":\"not today\"}'\n");
    scene.sandbox.edit_user_settings(|settings| {
        settings["hooks"] =
            json!([{"event": "pre_tool_use", "match": {"tool": "fx.count"}, "command": guard}]);
    });
    let terminal = scene.open(&[]);
    terminal
        .enter("/tools fx.count")
        .wait("Adds one")
        .send("i")
        .send(key::CTRL_S)
        .wait("not today");
    assert!(journal.calls("count").is_empty());
    terminal
        .send(key::ESC)
        .send(key::ESC)
        .enter("/tools fx.progress")
        .wait("Reports progress")
        .send("i");
    scene.picture(
        "call_running",
        terminal.enter("4").enter("600000").send(key::CTRL_S).wait("1/4 step 1"),
    );
    terminal.send(key::ESC).wait("Cancelled the call");
    journal.wait_received("notifications/cancelled", 1);
}

#[test]
fn a_call_is_not_sent_again_when_the_daemon_comes_back() {
    let scene = Scene::without_model();
    let journal = scene.sandbox.add_fixture("fx", &[], json!({}));
    let terminal = scene.open(&[]);
    terminal.enter("/tools fx.hang").wait("until it is cancelled").send("i").send(key::CTRL_S);
    journal.wait_call("hang", 1);
    clarvis_tests::process::signal(
        scene.sandbox.daemon_pid(),
        clarvis_tests::process::Signal::Kill,
    );
    terminal.wait("no result").wait("Reconnected to the daemon").send(key::ESC).wait("i call");
    assert_eq!(journal.calls("hang").len(), 1);
}

#[test]
fn tools_are_searched_across_servers() {
    let scene = Scene::without_model();
    let tool = json!({"name": "find", "description": "Searches open issues", "inputSchema": {"type": "object"}});
    scene.sandbox.add_server(
        "tracker",
        json!({"command": "fixture", "args": ["--tool-json", tool.to_string()]}),
    );
    let terminal = scene.open(&[]);
    terminal.enter("/mcp").wait("find a tool").send("/").wait("fx.echo");
    // No tool holds all of these words, so only the daemon's ranking finds it.
    terminal.send("issues zebra").wait("filter: issues zebra").wait("› tracker.find");
    scene.snapshot("tool_search", terminal.enter("").wait("i call"));
    terminal.send("i").wait("Call tracker.find").enter("").wait("find {}");
}

#[test]
fn a_search_selects_the_tool_of_that_name_before_one_that_mentions_it() {
    let scene = Scene::without_model();
    let tool = |name, description| {
        json!({"name": name, "description": description, "inputSchema": {"type": "object"}})
            .to_string()
    };
    let (old, new) = (tool("read", "Use read_text instead"), tool("read_text", "Reads a file"));
    scene.sandbox.add_fixture("fx", &["--tool-json", &old, "--tool-json", &new], json!({}));
    let terminal = scene.open(&[]);
    terminal.enter("/tools read_text").wait("Reads a file").send("i").wait("Call fx.read_text");
}
