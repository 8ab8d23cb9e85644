//! `mcp tools`, `prompts` and `resources`.

use clarvis_tests::terminal::desk;
use serde_json::json;

use crate::{session, with_fixture};

#[test]
fn catalogs_are_tables() {
    let commands = [
        "mcp tools",
        "mcp tools fx --search two integers",
        "mcp tools --search zebra",
        "mcp tools xf",
        "mcp prompts",
        "mcp resources fx",
    ];
    session("catalog", &with_fixture(), &commands);
}

#[test]
fn json_has_each_descriptor_as_it_was_sent() {
    let sandbox = desk::sandbox();
    let tool = json!({"name": "a.b", "description": "\x1b[2J日本", "inputSchema": {}, "x": [1]});
    sandbox.add_server("fx", json!({"command": "fixture", "args": ["--tool-json", tool.to_string()], "resources": false}));
    let tools = sandbox.run(&["mcp", "tools", "--json"]).json();
    assert_eq!(
        tools,
        json!([{"id": "fx.a.b", "server": "fx", "model_name": tools[0]["model_name"].as_str().unwrap(), "tool": tool}])
    );
    sandbox.run(&["mcp", "tools"]).stdout_has(r"\x1b[2J日本").lacks("\x1b");

    let sandbox = with_fixture();
    let prompt = &sandbox.run(&["mcp", "prompts", "--json"]).json()[0];
    assert_eq!((&prompt["id"], &prompt["prompt"]["name"]), (&json!("fx.greet"), &json!("greet")));
    let resources = sandbox.run(&["mcp", "resources", "--json"]).json();
    let template =
        resources.as_array().unwrap().iter().find(|one| one["template"] == true).unwrap();
    assert_eq!(template["resource"]["uriTemplate"], template["uri"]);
}
