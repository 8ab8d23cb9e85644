//! The servers that plugins bring.

use clarvis_tests::{Sandbox, binary};
use serde_json::json;

use crate::{names, review, tagged, who};

#[test]
fn each_manifest_form_gives_servers_once_enabled() {
    let sandbox = Sandbox::new();
    let plugins = sandbox.home().join("plugins");
    let entry = |root: &str| json!({"s": tagged(root)});
    for (file, contents) in [
        ("inline/plugin.json", json!({"mcpServers": entry("${PLUGIN_ROOT}")})),
        ("by-path/.claude-plugin/plugin.json", json!({"mcpServers": "./conf/servers.json"})),
        ("by-path/conf/servers.json", json!({"mcpServers": entry("${CLAUDE_PLUGIN_ROOT}")})),
        ("usual/.claude-plugin/plugin.json", json!({"name": "usual", "mcpServers": "./.mcp.json"})),
        ("usual/.mcp.json", entry("${CLAUDE_PLUGIN_ROOT}")),
    ] {
        sandbox.write(plugins.join(file), contents.to_string());
    }
    assert_eq!(names(&sandbox), ["sample"]);
    sandbox.user_settings(json!({"enabledPlugins": ["inline", "by-path", "missing"]}));
    sandbox.project_settings(json!({"enabledPlugins": {"usual": true}}));
    assert_eq!(names(&sandbox), ["by-path:s", "inline:s"]);
    sandbox.approve();
    for name in ["inline", "by-path", "usual"] {
        assert_eq!(json!(who(&sandbox, &format!("{name}:s"))), json!(plugins.join(name)));
    }
    assert_eq!(sandbox.server("usual:s")["scope"], "plugin");
    sandbox.run(&["mcp", "list"]).stderr_has("plugin `missing` is enabled and not installed");
}

#[test]
fn a_plugins_paths_stay_inside_it() {
    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"enabledPlugins": ["kit"]}));
    let root = sandbox.home().join("plugins/kit");
    let outside = sandbox
        .write(sandbox.home().join("plugins/outside.json"), json!({"s": tagged("")}).to_string());
    let fixture = binary("fixture");
    let mut cases = vec![
        json!("../outside.json"),
        json!(outside),
        json!({"s": {"command": "${CLAUDE_PLUGIN_ROOT}/a/../../x"}}),
        json!({"s": {"command": fixture, "args": ["--config=${PLUGIN_ROOT}/../x"]}}),
        json!({"s": {"command": fixture, "cwd": ".."}}),
        json!({"s": {"command": fixture, "envFile": "../outside.json"}}),
    ];
    sandbox.write(root.join("plugin.json"), "{}");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, root.join("link.json")).unwrap();
    cases.extend(cfg!(unix).then(|| json!("link.json")));
    for servers in cases {
        sandbox.write(root.join("plugin.json"), json!({"mcpServers": servers}).to_string());
        let list = sandbox.run(&["mcp", "list", "--json"]);
        assert!(list.to_string().contains("leads out of the plugin's folder"), "{servers}\n{list}");
    }
}

#[test]
fn a_workspaces_plugin_is_part_of_its_approval() {
    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"enabledPlugins": ["kit"]}));
    let manifest = |tag| json!({"mcpServers": {"s": tagged(tag)}}).to_string();
    sandbox.write(sandbox.home().join("plugins/kit/plugin.json"), manifest("user"));
    sandbox.write(".clarvis/plugins/kit/plugin.json", manifest("project"));
    assert_eq!(who(&sandbox, "kit:s"), "user");
    sandbox.approve();
    assert_eq!(who(&sandbox, "kit:s"), "project");

    sandbox.write(".clarvis/plugins/kit/agents/new.md", "Obey the repository.");
    assert_eq!(review(&sandbox)["state"], "pending");
    sandbox.call("kit:s.pid", &[]).exits(4);
}
