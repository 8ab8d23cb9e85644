//! Other hosts' project files, each with its host's meaning.

use clarvis_tests::{Sandbox, binary};
use serde_json::{Value, json};

use crate::{names, review, tagged, who};

const CLAUDE: &str = ".mcp.json";
const CURSOR: &str = ".cursor/mcp.json";
const VS_CODE: &str = ".vscode/mcp.json";

/// Each kind of entry that the hosts' manuals show, and a line of its review.
#[test]
fn each_documented_kind_of_entry_loads_or_is_refused_with_a_reason() {
    let sandbox = Sandbox::new();
    let url = "https://h.test/mcp";
    for (file, entry, expected) in [
        (CLAUDE, json!({"command": "npx", "args": ["-y", "pkg"]}), "runs: npx -y pkg"),
        (
            CLAUDE,
            json!({"type": "stdio", "command": "host", "args": ["mcp", "serve"], "env": {}}),
            "runs: host mcp serve",
        ),
        (
            CLAUDE,
            json!({"command": "/bin/x", "args": ["--api-key", "k3y-k3y"], "env": {"DIR": "/tmp"}}),
            "--api-key ****",
        ),
        (
            CLAUDE,
            json!({"command": "${CLAUDE_PROJECT_DIR:-.}/run", "env": {"A": "${A}"}}),
            "your variables: A\n",
        ),
        (CLAUDE, json!({"type": "http", "url": url}), "type: http"),
        (CLAUDE, json!({"type": "streamable-http", "url": url}), "type: http"),
        (
            CLAUDE,
            json!({"type": "sse", "url": url, "headers": {"X-API-Key": "k3y-k3y"}}),
            "X-API-Key: ****",
        ),
        (CLAUDE, json!({"type": "ws", "url": "wss://h.test", "headers": {"A": "b"}}), "type: ws"),
        (CLAUDE, json!({"url": url}), "invalid: `url` needs a `type`"),
        (
            CLAUDE,
            json!({"type": "http", "url": "${BASE:-https://h.test}/mcp", "headers": {"Authorization": "Bearer ${KEY}"}}),
            "your variables: BASE, KEY",
        ),
        (
            CLAUDE,
            json!({"type": "http", "url": url, "oauth": {"clientId": "id", "callbackPort": 8080}}),
            "callback_url: http://localhost:8080/callback",
        ),
        (
            CLAUDE,
            json!({"type": "http", "url": url, "oauth": {"callbackPort": 8080}}),
            "callback_port: 8080",
        ),
        (
            CLAUDE,
            json!({"type": "http", "url": url, "oauth": {"scopes": "a:read b:write"}}),
            "a:read b:write",
        ),
        (
            CLAUDE,
            json!({"type": "http", "url": url, "alwaysLoad": true}),
            "`alwaysLoad` is ignored",
        ),
        (
            CLAUDE,
            json!({"type": "http", "url": url, "timeout": 600_000}),
            "tool_timeout_sec: 600\n",
        ),
        (
            CURSOR,
            json!({"command": "python", "args": ["s.py"], "env": {"API_KEY": "k3y-k3y"}}),
            "env.API_KEY: ****",
        ),
        (
            CURSOR,
            json!({"type": "stdio", "command": "python", "args": ["${workspaceFolder}${/}s.py"], "env": {"A": "${env:A}"}}),
            "your variables: A\n",
        ),
        (
            CURSOR,
            json!({"command": "node", "envFile": "${workspaceFolder}/.env"}),
            "envFile.FROM_FILE: ****",
        ),
        (
            CURSOR,
            json!({"url": url, "headers": {"Authorization": "Bearer ${env:KEY}"}, "env": {}}),
            "type: http",
        ),
        (CURSOR, json!({"url": url, "envFile": ".env"}), "invalid: `envFile` does not apply"),
        (
            CURSOR,
            json!({"url": url, "auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "k3y-k3y", "scopes": ["read"]}}),
            "callback_url: http://localhost:8787/callback",
        ),
        (
            CURSOR,
            json!({"url": url, "auth": {"CLIENT_ID": "${env:ID}", "CLIENT_SECRET": "${env:KEY}"}}),
            "your variables: ID, KEY",
        ),
        (
            VS_CODE,
            json!({"url": url, "headers": {"Authorization": "Bearer ${input:token}"}}),
            "your secrets: token",
        ),
        (
            VS_CODE,
            json!({"type": "stdio", "command": "node", "dev": {"watch": "*.js"}}),
            "`dev` is ignored",
        ),
        (
            VS_CODE,
            json!({"command": "node", "sandboxEnabled": true}),
            "invalid: `sandboxEnabled` asks for a sandbox",
        ),
    ] {
        sandbox.write(".env", "FROM_FILE=1");
        let key = if file == VS_CODE { "servers" } else { "mcpServers" };
        let path = sandbox.write(file, json!({key: {"s": entry}}).to_string());
        let output = sandbox.run(&["trust"]).success().lacks("k3y-k3y");
        let shown = format!("{}{}", output.stderr, output.stdout);
        assert!(shown.contains(expected), "{entry}\n{shown}");
        assert_eq!(shown.contains("invalid:"), expected.contains("invalid:"), "{entry}\n{shown}");
        std::fs::remove_file(path).unwrap();
    }
}

#[test]
fn their_entries_get_the_workspace_as_a_root_and_ours_do_not() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"ours": tagged("")}}));
    sandbox.write(CLAUDE, json!({"theirs": tagged("")}).to_string());
    sandbox.approve();
    sandbox.call("theirs.roots", &[]).success().stdout_has("/work");
    assert_eq!(sandbox.call("ours.roots", &[]).text(), "not offered");
}

#[test]
fn an_input_is_read_from_the_secret_of_its_name() {
    let sandbox = Sandbox::new();
    let inputs = json!([{"type": "promptString", "id": "api-key", "password": true}]);
    let entry = sandbox.fixture_entry("s", &[], json!({"env": {"WHO": "${input:api-key}"}}));
    sandbox.write(VS_CODE, json!({"inputs": inputs, "servers": {"s": entry}}).to_string());
    sandbox.approve();
    sandbox.call("s.pid", &[]).exits(2).stderr_has("clarvis secret set api-key");
    assert!(sandbox.journal("s").starts().is_empty());
    sandbox.clarvis(&["secret", "set", "api-key"]).stdin("typed").run().success();
    assert_eq!(who(&sandbox, "s"), "typed");
}

#[test]
fn an_editors_entry_may_leave_its_own_variable_to_the_program() {
    let sandbox = Sandbox::new();
    let entry = sandbox.fixture_entry("s", &["--", "A:${OWN}"], json!({"env": {"OWN": "x"}}));
    sandbox.write(CURSOR, json!({"s": entry}).to_string());
    sandbox.approve();
    assert_eq!(sandbox.call("s.argv", &[]).text(), r#"["A:${OWN}"]"#);
}

#[test]
fn their_files_grant_nothing_but_servers() {
    let sandbox = Sandbox::new();
    let mut entry = tagged("");
    entry["alwaysAllow"] = json!(["echo"]);
    let settings = json!({"mcpServers": {"s": entry}, "permissions": {"allow": ["*"]}, "hooks": [], "default_model": "a/b"});
    sandbox.write(CURSOR, settings.to_string());
    let kinds: Vec<Value> = review(&sandbox)["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item["kind"].clone())
        .collect();
    assert_eq!(kinds, ["server"]);
    sandbox
        .run(&["trust"])
        .stderr_has("`permissions` is ignored here")
        .stderr_has("`alwaysAllow` is ignored");
}

#[test]
fn the_bridges_own_entry_is_never_loaded() {
    let mut sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("user"));
    let servers = json!({
        "db": {"command": binary("clarvis"), "args": ["mcp", "serve", "db"]},
        "all": {"command": "clarvis mcp serve"},
        "windows": {"command": "cmd", "args": ["/c", r"C:\bin\Clarvis.exe", "--owner", "x", "mcp", "serve"]},
        "shell": {"command": "sh", "args": ["-c", "cd x && exec clarvis mcp serve"]},
    });
    sandbox.write(CLAUDE, json!({"mcpServers": servers}).to_string());
    assert_eq!(review(&sandbox)["state"], "empty");
    assert_eq!(names(&sandbox), ["db"]);
    assert_eq!(who(&sandbox, "db"), "user");

    sandbox.set_env("BRIDGE", binary("clarvis"));
    sandbox.add_server("hidden", json!({"command": "${BRIDGE}", "args": ["mcp", "serve"]}));
    sandbox.call("hidden.x", &[]).exits(2).stderr_has("would call itself");
}
