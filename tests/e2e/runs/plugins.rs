//! Installing plugins, and their names in calls, agents, permissions and hooks.

use std::fs;
use std::path::PathBuf;

use clarvis_tests::Sandbox;
use clarvis_tests::model::Api;
use serde_json::{Value, json};

use crate::permissions::echoing;
use crate::{set, with_model};

/// Writes the plugin `quality-kit` to `folder`, with a server, an agent and things we do not run.
fn write_plugin(sandbox: &Sandbox, folder: PathBuf) -> String {
    let entry =
        sandbox.fixture_entry("checks", &[], json!({"env": {"ROOT": "${CLAUDE_PLUGIN_ROOT}"}}));
    let manifest = json!({"name": "quality-kit", "description": "Checks things"});
    sandbox.write(folder.join(".claude-plugin/plugin.json"), manifest.to_string());
    sandbox.write(folder.join(".mcp.json"), json!({"mcpServers": {"checks": entry}}).to_string());
    sandbox.write(
        folder.join("agents/linter.md"),
        "---\ntools: ['quality-kit:checks.echo']\n---\nLint.",
    );
    sandbox.write(folder.join("hooks/hooks.json"), "{}");
    sandbox.write(folder.join("skills/tidy/SKILL.md"), "Tidy.");
    folder.to_str().unwrap().to_owned()
}

fn listed(sandbox: &Sandbox) -> Value {
    sandbox.run(&["plugin", "list", "--json"]).success().json()
}

fn leftovers(sandbox: &Sandbox) -> usize {
    fs::read_dir(sandbox.home().join("plugins")).map_or(0, Iterator::count)
}

#[test]
fn a_plugin_is_installed_enabled_used_disabled_and_removed() {
    let model = echoing();
    let sandbox = with_model(&model, Api::Chat);
    let source = write_plugin(&sandbox, sandbox.path("source"));
    sandbox.run(&["plugin", "install", &source]).success().stderr_has("plugin enable quality-kit");
    sandbox.run(&["plugin", "install", &source]).exits(2).stderr_has("already installed");
    let plugin = &listed(&sandbox)[0];
    assert_eq!(
        (&plugin["enabled"], &plugin["unsupported"]),
        (&json!(false), &json!(["hooks", "skills"]))
    );
    assert_eq!(plugin["servers"], json!(["quality-kit:checks"]));
    sandbox.call("quality-kit:checks.pid", &[]).exits(2);
    assert!(sandbox.journal("checks").starts().is_empty());

    sandbox.run(&["plugin", "enable", "quality-kit"]).success();
    sandbox.run(&["plugin"]).stdout_has("quality-kit (user, enabled)").stdout_has("hooks, skills");
    assert_eq!(sandbox.call("quality-kit:checks.env", &["name=ROOT"]).text(), plugin["path"]);
    set(
        &sandbox,
        "permissions",
        json!({"allow": ["quality-kit:checks.*"], "deny": ["quality-kit:*.pid"]}),
    );
    assert_eq!(sandbox.run(&["-p", "go", "--agent", "quality-kit:linter"]).text(), "called");
    assert_eq!(model.requests()[0].tool_names(), ["echo"]);
    sandbox.call("quality-kit:checks.pid", &[]).exits(4);
    let hook = json!({"event": "pre_tool_use", "command": "exit 1", "match": {"tool": "quality-kit:checks.cwd"}});
    set(&sandbox, "hooks", json!([hook]));
    sandbox.call("quality-kit:checks.cwd", &[]).exits(4);

    sandbox.run(&["plugin", "disable", "quality-kit"]).success();
    sandbox.call("quality-kit:checks.count", &[]).exits(2);
    sandbox.run(&["plugin", "enable", "quality-kit", "--scope", "local"]).success();
    sandbox.run(&["plugin", "remove", "quality-kit"]).success();
    assert_eq!((listed(&sandbox), leftovers(&sandbox)), (json!([]), 0));
    sandbox.run(&["plugin", "install", &source]).success();
    assert_eq!(listed(&sandbox)[0]["enabled"], false);
}

#[test]
fn what_is_no_plugin_is_refused_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["plugin", "install", "missing"])
        .exits(2)
        .stderr_has("neither a folder nor a git URL");
    sandbox.write("empty/README", "");
    sandbox.run(&["plugin", "install", "empty"]).exits(2).stderr_has("plugin.json");
    for manifest in
        [json!({"name": "../out"}), json!({"name": "a", "mcpServers": "../outside.json"})]
    {
        sandbox.write("outside.json", "{}");
        sandbox.write("bad/plugin.json", manifest.to_string());
        sandbox.run(&["plugin", "install", "bad"]).exits(2);
    }
    let source = write_plugin(&sandbox, sandbox.path("source"));
    sandbox.run(&["plugin", "install", &source, "--name", "../out"]).exits(2);
    for command in ["enable", "disable", "remove"] {
        sandbox.run(&["plugin", command, ".."]).exits(2).stderr_has("no plugin named");
    }
    assert_eq!(leftovers(&sandbox), 0);
}

#[test]
fn a_workspace_s_plugin_needs_trust_and_is_never_deleted() {
    let sandbox = Sandbox::new();
    write_plugin(&sandbox, sandbox.workspace().join(".clarvis/plugins/quality-kit"));
    sandbox.project_settings(json!({"enabledPlugins": ["quality-kit"]}));
    sandbox.call("quality-kit:checks.count", &[]).exits(4);
    assert!(sandbox.journal("checks").starts().is_empty());
    sandbox.approve();
    assert_eq!(sandbox.call("quality-kit:checks.count", &[]).text(), "1");
    sandbox
        .run(&["plugin", "remove", "quality-kit"])
        .exits(2)
        .stderr_has("belongs to the workspace");
    sandbox.run(&["plugin", "disable", "quality-kit"]).exits(1).stderr_has("--scope project");
    sandbox.run(&["plugin", "disable", "quality-kit", "--scope", "project"]).success();
}

#[cfg(unix)]
#[test]
fn links_stay_links_and_removing_a_linked_plugin_spares_its_target() {
    use std::os::unix::fs::symlink;

    let sandbox = Sandbox::new();
    let source = write_plugin(&sandbox, sandbox.path("source"));
    symlink(sandbox.write("private", "secret"), sandbox.path("source/link")).unwrap();
    sandbox.run(&["plugin", "install", &source, "--name", "copy"]).success();
    assert!(sandbox.home().join("plugins/copy/link").is_symlink());

    symlink(&source, sandbox.home().join("plugins/linked")).unwrap();
    sandbox.run(&["plugin", "remove", "linked"]).success();
    assert!(sandbox.path("source/.mcp.json").exists());
}
