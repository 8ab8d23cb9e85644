//! Where hosts' files are, and the forms in which people save them.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

const COMMENTED: &str = r#"// Mine.
{
	"inputs": [],   /* "servers": {} */
	"servers": {
		// The first one.
		"a": {
			"command": "x", // é
			"args": ["//", "/* y */",],
			"env": {"V": 1.10},
			"gallery": true,
		},
		"b": {"command":"z"},
	},
}"#;

fn adopted(sandbox: &Sandbox) -> String {
    let program = json!(sandbox.program("clarvis"));
    format!(
        r#"// Mine.
{{
	"inputs": [],   /* "servers": {{}} */
	"servers": {{
		// The first one.
		"a": {{
			"type": "stdio",
			"command": {program}, // é
			"args": ["mcp", "serve", "a", "--scope", "user", "--adopted"],
			"gallery": true,
		}},
		"b": {{
			"type": "stdio",
			"command":{program},
			"args": ["mcp", "serve", "b", "--scope", "user", "--adopted"],
		}},
	}},
}}"#
    )
}

#[test]
fn comments_line_ends_and_encodings_survive() {
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| text.replace('\n', "\r\n").into(),
        |text| format!("\u{feff}{text}").into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for encode in encodings {
        let sandbox = Sandbox::new();
        let path = sandbox.write(file(&sandbox, "vscode"), encode(COMMENTED));
        report(&sandbox, &["adopt", "vscode"]);
        assert_eq!(fs::read(&path).unwrap(), encode(&adopted(&sandbox)));
        let expected = json!({"command": "x", "args": ["//", "/* y */"], "env": {"V": "1.10"}, "inherit_env": true, "roots": true});
        assert_eq!(imported(&sandbox, "a"), expected);
        report(&sandbox, &["adopt", "vscode", "--undo"]);
        assert_eq!(fs::read(&path).unwrap(), encode(COMMENTED));
    }
}

#[test]
fn fifty_megabytes_of_history_come_back_byte_for_byte() {
    let sandbox = Sandbox::new();
    // JavaScript writes half of a surrogate pair where it has cut a text short.
    let pasted = "pasted text ".repeat(200) + r#"é \"mcpServers\": {\n} \ud83d"#;
    let item =
        format!(r#"{{"display": "{pasted}", "cost": 1.50, "id": 12345678901234567890123}},"#);
    let history = item.repeat(50_000_000 / item.len());
    let project = json!(sandbox.workspace());
    let head = format!(
        r#"{{"projects": {{{project}: {{"history": [{history}1e999], "mcpServers": {{"a": "#
    );
    let (middle, tail) = (r#"}}}, "mcpServers": {"b": "#, "}, \"z\": -0.0}\n");
    let original = format!(r#"{head}{{"command": "x"}}{middle}{{"command": "y"}}{tail}"#);
    let path = sandbox.write(file(&sandbox, "claude"), &original);

    assert_eq!(outcomes(&report(&sandbox, &["adopt", "claude"])), "a=adopted b=adopted");
    let after = read(&path);
    let changed = after.strip_prefix(&head).and_then(|rest| rest.strip_suffix(tail));
    let (a, b) =
        changed.and_then(|changed| changed.split_once(middle)).expect("the rest as it was");
    let args =
        |entry: &str| serde_json::from_str::<serde_json::Value>(entry).unwrap()["args"].take();
    assert_eq!(args(a), json!(["mcp", "serve", "a", "--workspace", project, "--adopted"]));
    assert_eq!(args(b), serving("b"));
    report(&sandbox, &["adopt", "claude", "--undo"]);
    assert!(read(&path) == original);
}

#[test]
fn the_callers_variables_say_where_the_files_are() {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "start"]).success();
    let packaged =
        "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json";
    let mut cases = vec![
        ("claude", "CLAUDE_CONFIG_DIR", ".claude.json"),
        ("claude-desktop", "LOCALAPPDATA", packaged),
        ("codex", "CODEX_HOME", "config.toml"),
        ("copilot", "COPILOT_HOME", "mcp-config.json"),
        ("gemini", "GEMINI_CLI_HOME", ".gemini/settings.json"),
        ("opencode", "XDG_CONFIG_HOME", "opencode/opencode.jsonc"),
        ("vscode", "VSCODE_PORTABLE", "user-data/User/mcp.json"),
        ("vscode", "VSCODE_APPDATA", "Code/User/mcp.json"),
    ];
    if cfg!(target_os = "linux") {
        cases.push(("vscode", "XDG_CONFIG_HOME", "Code/User/mcp.json"));
    }
    for (host, variable, below) in cases {
        let path = sandbox.write(sandbox.path(&format!("{variable}/{below}")), "");
        let import = sandbox.clarvis(&["mcp", "import", host, "--json"]);
        let output = import.env(variable, sandbox.path(variable)).run().success();
        assert_eq!(output.json()["file"], json!(path));
    }
}

#[test]
fn a_file_elsewhere_can_be_adopted() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("profile.json", r#"{"servers": {"a": {"command": "x"}}}"#);
    let before = read(&path);
    assert_eq!(
        outcomes(&report(&sandbox, &["adopt", "vscode", "--file", "profile.json"])),
        "a=adopted"
    );
    report(&sandbox, &["adopt", "vscode", "--undo", "--file", path.to_str().unwrap()]);
    assert_eq!(read(&path), before);
}

#[test]
fn a_missing_broken_or_oversized_file_is_named_and_never_rewritten() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&["mcp", "adopt", "cursor"])
        .exits(2)
        .stderr_has("there is no file")
        .stderr_has("mcp.json");
    sandbox.run(&["mcp", "import", "cursr"]).exits(2).stderr_has("neither a host nor a file");
    let unclosed = format!("[mcp_servers.a]\ncommand = \"x\"\nenv = {{ TOKEN = \"{TOKEN} }}\n");
    let no_comma =
        format!("{{\"mcpServers\": {{\"a\": {{\n\"command\": \"{TOKEN}\"\n\"args\": []}}}}}}");
    for (host, text, expected) in [
        ("cursor", no_comma.as_str(), "put a comma"),
        ("cursor", r#"{"mcpServers": {"a": {"command": "x"}}} }"#, "mcp.json:1:"),
        ("cursor", r#"{"mcpServers": []}"#, "must be an object"),
        ("cursor", "[]", "must be an object"),
        ("codex", &unclosed, "config.toml:3:"),
        ("codex", "[[mcp_servers]]\nname = \"a\"\n", "[mcp_servers.NAME]"),
        ("codex", "```toml\n[mcp_servers.a]\n```\n", "backticks"),
        ("codex", "[mcp_servers.a]\ncommand =\u{a0}\"x\"\n", "no-break space"),
        ("goose", "extensions:\n\ta:\n\t\tcmd: x\n", "indent with spaces"),
        ("goose", "extensions:\n  a:\n    type:\u{a0}stdio\n    cmd: x\n", "no-break space"),
        ("goose", "extensions:\n<<<<<<< HEAD\n  a: 1\n=======\n  b: 2\n", "merge conflict"),
    ] {
        let path = sandbox.write(file(&sandbox, host), text);
        sandbox.run(&["mcp", "adopt", host]).exits(2).stderr_has(expected).lacks(TOKEN);
        assert_eq!(read(&path), text);
    }
    fs::File::create(file(&sandbox, "claude")).unwrap().set_len(65 << 20).unwrap();
    sandbox.run(&["mcp", "adopt", "claude"]).exits(2).stderr_has("limit of 64 MiB");
    assert!(!sandbox.home().join("settings.json").exists());
}
