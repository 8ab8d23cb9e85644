//! `/extensions` and the MCP browser. None of it needs a model.

use clarvis_tests::process::{self, Signal};
use clarvis_tests::terminal::{Terminal, key};
use serde_json::json;

use crate::Scene;

/// Opens the only server, or the one that is first.
pub fn contents(scene: &Scene) -> Terminal {
    let terminal = scene.open(&[]);
    terminal
        .enter("/mcp")
        .wait("MCP servers")
        .send(key::ENTER)
        .wait("Prompts 2")
        .wait("Resources 4");
    terminal.wait_gone("Loading");
    terminal
}

#[test]
fn extensions_shows_servers_plugins_and_hooks() {
    let scene = Scene::without_model();
    let manifest = json!({"name": "kit", "description": "Lint and test", "mcpServers": {"checks": {"command": "fixture"}}});
    scene.sandbox.write(scene.sandbox.home().join("plugins/kit/plugin.json"), manifest.to_string());
    scene.sandbox.edit_user_settings(|settings| {
        settings["hooks"] =
            json!([{"event": "pre_tool_use", "match": {"tool": "fx.*"}, "command": "./guard"}]);
    });
    scene.sandbox.run(&["plugin", "enable", "kit"]).success();
    let terminal = scene.open(&[]);
    scene.snapshot("hub", terminal.enter("/extensions").wait("Hooks (1)"));
    terminal.send("c").wait("Enter open").wait("kit:checks").send(key::ESC).wait("Hooks (1)");
}

#[test]
fn the_list_tells_states_apart_and_follows_changes() {
    let scene = Scene::without_model();
    let sandbox = &scene.sandbox;
    sandbox.add_server("docs", json!({"command": "fixture", "env": {"TOKEN": "${DOCS_TOKEN}"}}));
    for name in ["live", "lost"] {
        sandbox
            .add_server(name, json!({"command": "fixture", "shared": true, "args": ["--", name]}));
    }
    let terminal = scene.open(&[]);
    terminal.enter("/mcp").wait("✗ unavailable");
    sandbox.call("live.pid", &[]).success();
    process::signal(sandbox.call("lost.pid", &[]).text().parse().unwrap(), Signal::Kill);
    sandbox.add_server("日本 @team/x.y", json!({"command": "fixture", "enabled": false}));
    scene
        .snapshot("servers", terminal.wait("◌ disconnected").wait("● connected").wait("@team/x.y"));
    scene.snapshot("entry", terminal.send("e").wait("edit the entry"));

    let settings = std::fs::read(sandbox.home().join("settings.json")).unwrap();
    terminal
        .send(key::ESC)
        .send("flost")
        .wait_gone("docs")
        .enter("")
        .send("r")
        .wait("Reconnected lost")
        .wait("2/5 connected");
    assert_eq!(std::fs::read(sandbox.home().join("settings.json")).unwrap(), settings);
}

#[test]
fn a_tool_shows_its_schema_readably_and_as_json() {
    let scene = Scene::without_model();
    let schema = json!({
        "type": "object",
        "required": ["query"],
        "properties": {
            "query": {"type": "string", "description": "Words to look for"},
            "order": {"enum": ["new", "best"], "default": "best"},
            "filters": {"type": "array", "items": {"$ref": "#/$defs/Filter"}},
        },
        "$defs": {"Filter": {"type": "object", "properties": {"year": {"type": "integer", "minimum": 1990}}}},
    });
    let tool = json!({"name": "search", "description": "Searches the manual", "inputSchema": schema, "annotations": {"readOnlyHint": true}});
    scene.sandbox.add_server(
        "fx",
        json!({"command": "fixture", "args": ["--tool-json", tool.to_string(), "--tool", "fetch"]}),
    );
    let terminal = contents(&scene);
    scene.snapshot(
        "tools",
        terminal.send("/sear").wait("keep the filter").enter("").wait("Enter schema"),
    );
    terminal.resize(130, 24).time_to_frame("\x0c");
    scene.snapshot("tools_wide", terminal.wait(&format!("{}╮", "─".repeat(100))));
    terminal.resize(80, 24).send(key::ENTER).wait("Input schema");
    scene.snapshot("schema", &terminal);
    terminal.send(key::END).wait("\"minimum\": 1990");
}

#[test]
fn a_prompt_is_invoked_and_a_resource_is_read() {
    let scene = Scene::without_model();
    let terminal = contents(&scene);
    scene.snapshot("prompts", terminal.send(key::TAB).wait("Whom to greet"));
    terminal
        .send("i")
        .wait("Prompt fx.greet")
        .enter("")
        .wait("is required")
        .enter("Ada")
        .enter("")
        .enter("");
    scene.snapshot("prompt_result", terminal.wait("Say hello to Ada."));
    scene.snapshot("resources", terminal.send(key::ESC).send(key::TAB).wait("text/plain"));
    terminal.send(key::ENTER).wait("A short note.").send("a").wait("› @fx:fixture://note");
}

#[test]
fn a_log_grows_and_a_changed_catalog_shows() {
    let scene = Scene::without_model();
    scene.sandbox.add_server("fx", json!({"command": "fixture", "shared": true}));
    let terminal = contents(&scene);
    scene.sandbox.call("fx.change", &["name=fresh"]).success();
    terminal.wait("Prompts 3").send("l").wait("› log");
    scene.sandbox.call("fx.log", &["text=\x1b[31mdisk is full"]).success();
    scene.picture("log", terminal.wait("started process").wait(r"\x1b[31mdisk is full"));
}

#[test]
fn a_server_that_fails_says_why_and_can_be_reconnected() {
    let scene = Scene::without_model();
    let fault = scene.sandbox.write("fault", "");
    scene.sandbox.add_server("fx", json!({"command": "fixture", "args": ["--crash-if", "fault"]}));
    let terminal = scene.open(&[]);
    terminal.enter("/mcp").wait("MCP servers").send(key::ENTER).wait("boom").wait("1 unavailable");
    std::fs::remove_file(fault).unwrap();
    terminal
        .send(key::ESC)
        .send(key::ESC)
        .enter("/reconnect")
        .wait("Reconnected fx")
        .wait("1/1 connected");
}

#[test]
fn ten_thousand_tools_can_be_walked_and_filtered() {
    let scene = Scene::without_model();
    scene.sandbox.add_server(
        "fx",
        json!({"command": "fixture", "args": ["--tools", "10000", "--only-tools"]}),
    );
    let terminal = scene.open(&[]);
    terminal.enter("/mcp").wait("MCP servers").send(key::ENTER).wait("Tools 10000");
    terminal.send(key::END).wait("10000/10000").send("/tool_7654").wait("fx.tool_7654");
}

#[test]
fn two_tuis_share_one_process() {
    let scene = Scene::without_model();
    let journal = scene.sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let second = scene.open(&[]);
    second.enter("/mcp").wait("○ declared");
    let mut first = contents(&scene);
    first.send(key::LEFT).send(key::ENTER).wait("A short note.");
    second.wait("● connected");
    first.send(key::ESC).send(key::ESC).send(key::ESC).send(key::CTRL_D);
    assert_eq!(first.finish(), 0);
    second
        .send(key::ENTER)
        .wait("Resources 4")
        .send(key::LEFT)
        .send(key::ENTER)
        .wait("A short note.");
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn a_template_is_filled_in_with_completion() {
    let scene = Scene::without_model();
    let terminal = contents(&scene);
    terminal
        .send(key::LEFT)
        .send(key::END)
        .send(key::ENTER)
        .wait("alpha  alps  beta")
        .send("al")
        .wait_gone("beta");
    scene.snapshot("template", terminal.wait("│ al ").wait("alpha  alps"));
    terminal.send(key::TAB).wait("│ alpha").send(" 1").send(key::CTRL_S).wait("item alpha%201");
    terminal.send("a").wait("› @fx:fixture://items/alpha%201");
}

#[test]
fn the_editor_opens_at_the_entry_and_has_the_keys() {
    let mut scene = Scene::without_model();
    let script = "#!/bin/sh\necho \"editing $*\"\nread -r word\nsed \"s/\\\"fx\\\"/\\\"$word\\\"/\" \"$2\" >edited\ncat edited >\"$2\"\n";
    let editor = scene.sandbox.write_script(scene.sandbox.path("an editor"), script);
    scene.sandbox.set_env("EDITOR", editor);
    let settings = scene.sandbox.home().join("settings.json");
    let line = std::fs::read_to_string(&settings)
        .unwrap()
        .lines()
        .position(|line| line.contains("\"fx\""));
    let terminal = scene.open_sized(&[], 160, 24);
    terminal.enter("/mcp").wait("○ declared").send("e").wait("edit the entry").send("e");
    terminal.wait(&format!("editing +{} {}", line.unwrap() + 1, settings.display()));
    assert!(terminal.is_restored());
    terminal.enter("renamed").wait("open in your editor").send(key::ESC).wait("› renamed");
}

#[test]
fn a_changed_tool_is_reviewed_and_accepted() {
    let scene = Scene::without_model();
    scene
        .sandbox
        .add_server("fx", json!({"command": "fixture", "shared": true, "review_changes": true}));
    let terminal = contents(&scene);
    scene.sandbox.call("fx.change", &["name=fresh"]).success();
    terminal
        .wait("1 withheld")
        .wait("/changes fx")
        .send("c")
        .wait("Accept 1 change to fx?")
        .wait("fresh: new");
    scene.picture("changes", terminal.wait("+   \"name\": \"fresh\""));
    terminal.enter("yes").wait("Accept 1 change");
    scene.sandbox.call("fx.fresh", &[]).stderr_has("accept");
    terminal.send(key::CTRL_G).choose(0).wait("Accepted the changes").wait_gone("1 withheld");
    scene.sandbox.call("fx.fresh", &[]).success();
}
