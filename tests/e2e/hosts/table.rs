//! Every host in the table, with a file in the form that its own documentation shows.

use std::path::PathBuf;

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::support::*;

/// A host's file with two servers. `tool` runs `server --flag` with the variable `KEY`, and `docs`
/// is remote.
struct Sample {
    host: &'static str,
    /// From the home directory. `APP` is the folder of application settings.
    path: &'static str,
    text: String,
    /// What `KEY` becomes in Clarvis, and the transport of `docs`.
    expected: (&'static str, &'static str),
    inherits: bool,
}

fn json_file(container: &str, tool: &str, docs: &str) -> String {
    format!(
        "{{\n  // Mine.\n  \"theme\": \"dark\",\n  \"{container}\": {{\n    // The tool.\n    \
         \"tool\": {{{tool}}},\n    \"docs\": {{{docs}}}\n  }}\n}}\n"
    )
}

/// `more` has further keys for the stdio entry, and `remote` those before the URL.
fn usual(container: &str, key: &str, more: &str, remote: &str) -> String {
    let tool =
        format!(r#""command": "server", "args": ["--flag"], "env": {{"KEY": "{key}"}}{more}"#);
    json_file(container, &tool, &format!(r#"{remote}: "https://docs.test/mcp""#))
}

const CODEX: &str = r#"# Mine.
theme = "dark"

# The tool.
[mcp_servers.tool]
command = "server"
args = ["--flag"]
env = { KEY = "${A}" }

[mcp_servers.docs]
url = "https://docs.test/mcp"
"#;

const GOOSE: &str = r#"# Mine.
extensions:
  developer:
    bundled: true
    enabled: true
    name: developer
    type: builtin

  # The tool.
  tool:
    args:
    - --flag
    bundled: null
    cmd: server   # on PATH
    description: |
      Two lines,
      of text
    enabled: true
    env_keys: []
    envs:
      KEY: ${A}
    name: tool
    timeout: 300
    type: stdio
  docs: {enabled: true, name: docs, type: streamable_http, uri: "https://docs.test/mcp"}
theme: dark
"#;

const CONTINUE: &str = r#"# Mine.
name: Local
version: 1.0.0
schema: v1
mcpServers:
  # The tool.
  - command: server
    name: tool
    args:
      - "--flag"
    env:
      KEY: ${{ secrets.A }}
    connectionTimeout: 5000
  -
    name: docs
    type: streamable-http
    url: https://docs.test/mcp

theme: dark"#;

fn samples() -> Vec<Sample> {
    const SERVERS: &str = "mcpServers";
    let (url, http) = (r#""url""#, r#""type": "http", "url""#);
    let plain = |key: &str| usual(SERVERS, key, "", url);
    let gemini = |remote| usual(SERVERS, "$A", r#", "trust": true, "timeout": 9000"#, remote);
    let opencode = json_file(
        "mcp",
        r#""type": "local", "command": ["server", "--flag"], "environment": {"KEY": "{env:A}"}"#,
        r#""type": "remote", "url": "https://docs.test/mcp", "oauth": false, "enabled": true"#,
    );
    let seconds = r#", "timeout": 60, "disabled": false, "autoApprove": [], "alwaysAllow": []"#;
    let vscode = usual("servers", "${env:A}", r#", "gallery": true, "version": "1""#, http);
    let copilot = usual(SERVERS, "${A}", r#", "type": "local", "tools": ["*"]"#, http);
    let zed = usual("context_servers", "${A}", r#", "source": "custom""#, url);
    let roo = usual(SERVERS, "${env:A}", seconds, r#""type": "streamable-http", "url""#);
    let windows = |there, elsewhere| if cfg!(windows) { there } else { elsewhere };
    let (variable, literal) = (("${A}", "http"), ("$${A}", "http"));
    #[rustfmt::skip]
    let samples = [
        ("claude", ".claude.json", usual(SERVERS, "${A}", "", http), variable, true),
        ("claude-desktop", "APP/Claude/claude_desktop_config.json", plain("${A}"), literal, false),
        ("cursor", ".cursor/mcp.json", plain("${env:A}"), ("${env:A}", "http"), true),
        ("vscode", "APP/Code/User/mcp.json", vscode, ("${env:A}", "http"), true),
        ("codex", ".codex/config.toml", CODEX.into(), literal, false),
        ("gemini", ".gemini/settings.json", gemini(r#""httpUrl""#), variable, true),
        ("qwen", ".qwen/settings.json", gemini(url), ("${A}", "sse"), true),
        ("opencode", ".config/opencode/opencode.json", opencode.clone(), ("${A:-}", "http"), true),
        ("copilot", ".copilot/mcp-config.json", copilot, variable, true),
        ("zed", windows("APP/Zed/settings.json", ".config/zed/settings.json"), zed, literal, true),
        ("windsurf", ".codeium/windsurf/mcp_config.json", usual(SERVERS, "${env:A}", "", r#""serverUrl""#), variable, true),
        ("cline", ".cline/data/settings/cline_mcp_settings.json", usual(SERVERS, "${env:A}", seconds, url), ("${A}", "sse"), false),
        ("roo", "APP/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json", roo, variable, false),
        ("kilo", ".config/kilo/kilo.jsonc", opencode, ("${A:-}", "http"), true),
        ("goose", windows("APP/Block/goose/config/config.yaml", ".config/goose/config.yaml"), GOOSE.into(), literal, true),
        ("continue", ".continue/config.yaml", CONTINUE.into(), ("${secret:A}", "http"), false),
        ("kiro", ".kiro/settings/mcp.json", plain("${A}"), variable, true),
        ("amp", ".config/amp/settings.json", usual("amp.mcpServers", "${A}", "", url), variable, true),
        ("junie", ".junie/mcp/mcp.json", plain("${A}"), literal, true),
        ("lmstudio", ".lmstudio/mcp.json", plain("${A}"), literal, false),
    ];
    let sample =
        |(host, path, text, expected, inherits)| Sample { host, path, text, expected, inherits };
    samples.into_iter().map(sample).collect()
}

impl Sample {
    fn install(&self, text: &str) -> (Sandbox, PathBuf) {
        let sandbox = Sandbox::new();
        let application = file(&sandbox, "vscode").ancestors().nth(3).unwrap().to_owned();
        let path = match self.path.strip_prefix("APP/") {
            Some(below) => application.join(below),
            None => sandbox.user_home().join(self.path),
        };
        let path = sandbox.write(path, text);
        sandbox.clarvis(&["secret", "set", "A"]).stdin("value").run().success();
        (sandbox, path)
    }

    #[track_caller]
    fn assert_imported(&self, sandbox: &Sandbox) {
        let (tool, docs) = (imported(sandbox, "tool"), imported(sandbox, "docs"));
        let seen = json!([tool["command"], tool["args"], tool["env"]["KEY"], docs["type"]]);
        let (key, transport) = self.expected;
        assert_eq!(seen, json!(["server", ["--flag"], key, transport]), "{}", self.host);
        assert_eq!(tool["inherit_env"] == true, self.inherits, "{}", self.host);
    }
}

fn warnings(report: &Value) -> Vec<&Value> {
    let servers = report["servers"].as_array().unwrap().iter();
    servers.flat_map(|server| server["warnings"].as_array().unwrap()).collect()
}

#[test]
fn every_host_has_a_sample() {
    let output = Sandbox::new().run(&["mcp", "import", "nobody"]).exits(2);
    let names: Vec<&str> = samples().iter().map(|sample| sample.host).collect();
    output.stderr_has(&format!("the hosts are {}\n", names.join(", ")));
}

#[test]
fn every_host_is_adopted_and_restored_byte_for_byte() {
    for sample in samples() {
        let (sandbox, path) = sample.install(&sample.text);
        let host = sample.host;
        let adopted = report(&sandbox, &["adopt", host]);
        assert_eq!(outcomes(&adopted), "tool=adopted docs=adopted", "{host}: {adopted}");
        assert_eq!(warnings(&adopted), [&Value::Null; 0], "{host}");
        sample.assert_imported(&sandbox);
        let text = read(&path);
        let is_kept = ["Mine.", "The tool.", "dark"].iter().all(|kept| text.contains(kept));
        assert!(is_kept && !text.contains("--flag") && !text.contains("docs.test"), "{text}");
        assert_eq!(outcomes(&report(&sandbox, &["adopt", host])), "tool=bridged docs=bridged");
        report(&sandbox, &["adopt", host, "--undo"]);
        assert_eq!(read(&path), sample.text);
    }
}

#[test]
fn every_host_gains_and_loses_entries_and_keeps_an_edit_of_its_own() {
    for sample in samples() {
        let (host, original) = (sample.host, sample.text.replace('\n', "\r\n"));
        let (sandbox, path) = sample.install(&original);
        sandbox.run(&["setup", "--yes", "--no-verify", "--host", host]).success();
        sandbox.run(&["mcp", "add", "--scope", "user", "new one", "--", "x"]).success();
        sandbox.run(&["mcp", "disable", "tool"]).success();
        let seen = || outcomes(&report(&sandbox, &["import", host, "--dry-run"]));
        assert_eq!(seen(), "docs=bridged new one=bridged", "{host}");
        assert!(read(&path).contains("Mine.") && !read(&path).replace("\r\n", "").contains('\n'));
        sandbox.run(&["mcp", "enable", "tool"]).success();
        assert_eq!(seen(), "docs=bridged new one=bridged tool=bridged", "{host}");

        sandbox.write(&path, read(&path).replace("dark", "light"));
        sandbox.run(&["setup", "--undo"]).success().lacks("warning");
        assert_eq!(seen(), "docs=present tool=present", "{host}");
        assert!(read(&path).contains("light"));
    }
}

#[test]
fn every_snippet_is_a_file_of_its_host() {
    for sample in samples() {
        let (sandbox, path) = sample.install("");
        let snippet = sandbox.run(&["mcp", "snippet", sample.host, "--json"]).success().json();
        assert_eq!(PathBuf::from(snippet["file"].as_str().unwrap()), path);
        sandbox.write(&path, snippet["text"].as_str().unwrap());
        assert_eq!(outcomes(&report(&sandbox, &["import", sample.host])), "clarvis=bridged");
    }
}

#[test]
fn a_file_under_another_name_is_recognised_by_its_content() {
    let distinct = ["vscode", "codex", "gemini", "opencode", "copilot", "zed", "windsurf", "roo"];
    let distinct = [&distinct[..], &["goose", "continue", "amp"]].concat();
    for sample in samples().into_iter().filter(|sample| distinct.contains(&sample.host)) {
        let sandbox = Sandbox::new();
        let name = format!("copy.{}", sample.path.rsplit('.').next().unwrap());
        sandbox.write(&name, &sample.text);
        assert_eq!(report(&sandbox, &["import", &name])["host"], sample.host);
        sample.assert_imported(&sandbox);
    }
}

#[test]
fn yaml_that_cannot_be_edited_safely_is_left_as_it_is() {
    let sandbox = Sandbox::new();
    let text =
        "mcpServers:\n  - name: a\n    command: x\n    env: &shared {A: b}\nother: *shared\n";
    let path = sandbox.write(sandbox.path("home/.continue/config.yaml"), text);
    sandbox.run(&["mcp", "adopt", "continue", "--no-verify"]).exits(1).stderr_has("aliases");
    assert_eq!(read(&path), text);
    sandbox.write(&path, CONTINUE.replace('\n', "\r"));
    sandbox.run(&["mcp", "adopt", "continue"]).exits(2).stderr_has("LF or CRLF");
    sandbox.write(&path, format!("a: b\nmcpServers: [\"{TOKEN}\n"));
    sandbox.run(&["mcp", "import", "continue"]).exits(2).stderr_has("config.yaml:").lacks(TOKEN);
}

#[test]
fn a_yaml_list_is_created_and_emptied() {
    for text in ["name: a\n", "mcpServers: []  # none\nname: a\n", "mcpServers:\nname: a"] {
        let sandbox = Sandbox::new();
        let path = sandbox.write(sandbox.path("home/.continue/config.yaml"), text);
        sandbox.add_server("a", json!({"command": "x"}));
        sandbox.run(&["setup", "--yes", "--host", "continue"]).success();
        assert!(read(&path).contains("\n  - name: \"a\"\n    command: "), "{}", read(&path));
        sandbox.run(&["mcp", "remove", "a"]).success();
        assert!(read(&path).contains("mcpServers: []"), "{}", read(&path));
        sandbox.run(&["setup", "--undo"]).success();
        assert_eq!(read(&path), text);
    }
}
