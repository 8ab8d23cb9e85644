//! Codex's TOML file.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

const CONFIG: &str = r#"# Mine.
model   = 'o-large'   # aligned

[mcp_servers]
inline = { command = "a", args = ["x"], required = true } # short
dotted.command = "b"
dotted.env.MODE = 'fast'

# The big one.
[mcp_servers."my.docs"]
command = "c"   # the program
args = [
  "--pattern", "${not.expanded}",
]
env_vars = ["REGION", { name = "ZONE", source = "local" }]
enabled_tools = ["read", "drop"]
disabled_tools = ["drop"]
startup_timeout_ms = 20_000

[mcp_servers."my.docs".env]
API_KEY = "s3cr3t-0123456789"

[mcp_servers."my.docs".tools.read]
approval_mode = "approve"

[mcp_servers.remote]
url = "https://docs.test/mcp"
bearer_token_env_var = "DOCS_TOKEN"
env_http_headers = { "X-Team" = "TEAM" }
scopes = ["read"]

[projects."/somewhere"]
trust_level = "trusted"
"#;

fn adopted(sandbox: &Sandbox) -> String {
    let program = sandbox.program("clarvis").display().to_string();
    let program = if cfg!(windows) { format!("'{program}'") } else { format!("\"{program}\"") };
    format!(
        r#"# Mine.
model   = 'o-large'   # aligned

[mcp_servers]
inline = {{ command = {program}, args = ["mcp", "serve", "inline", "--scope", "user", "--adopted"], required = true }} # short
dotted.command = {program}
dotted.args = ["mcp", "serve", "dotted", "--scope", "user", "--adopted"]

# The big one.
[mcp_servers."my.docs"]
command = {program}
args = ["mcp", "serve", "my.docs", "--scope", "user", "--adopted"]
env_vars = ["REGION", "ZONE"]
enabled_tools = ["read", "drop"]
disabled_tools = ["drop"]
startup_timeout_ms = 20_000

[mcp_servers."my.docs".tools.read]
approval_mode = "approve"

[mcp_servers.remote]
command = {program}
args = ["mcp", "serve", "remote", "--scope", "user", "--adopted"]
env_vars = ["BROWSER", "DOCS_TOKEN", "TEAM"]

[projects."/somewhere"]
trust_level = "trusted"
"#
    )
}

fn adopt(sandbox: &Sandbox) {
    let command = sandbox.clarvis(&["mcp", "adopt", "codex", "--no-verify"]).env("BROWSER", "none");
    command.env_remove("DBUS_SESSION_BUS_ADDRESS").run().success().lacks("warning").lacks(TOKEN);
}

#[test]
fn every_way_to_write_a_table_is_adopted_and_restored() {
    let forms: [fn(&str) -> String; 4] = [
        |text| text.to_owned(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| text.trim_end().to_owned(),
        |text| text.replacen('\n', "\r\n", 4),
    ];
    for form in forms {
        let sandbox = Sandbox::new();
        let path = sandbox.write(file(&sandbox, "codex"), form(CONFIG));
        adopt(&sandbox);
        assert_eq!(read(&path), form(&adopted(&sandbox)));
        report(&sandbox, &["adopt", "codex", "--undo"]);
        assert_eq!(read(&path), form(CONFIG));
    }
}

#[test]
fn its_keys_keep_their_meaning() {
    let sandbox = Sandbox::new();
    sandbox.write(file(&sandbox, "codex"), CONFIG);
    report(&sandbox, &["import", "codex"]);
    let stdio = json!({
        "command": "c",
        "args": ["--pattern", "$${not.expanded}"],
        "env": {"API_KEY": "${secret:my.docs.API_KEY}"},
        "env_vars": ["REGION", "ZONE"],
        "enabled_tools": ["read"],
        "disabled_tools": ["drop"],
        "startup_timeout_sec": 20,
    });
    let remote = json!({
        "type": "http",
        "url": "https://docs.test/mcp",
        "bearer_token_env_var": "DOCS_TOKEN",
        "env_http_headers": {"X-Team": "TEAM"},
        "oauth": {"scopes": ["read"], "all_workspaces": true},
    });
    assert_eq!([imported(&sandbox, "my.docs"), imported(&sandbox, "remote")], [stdio, remote]);
    let again = outcomes(&report(&sandbox, &["import", "codex"]));
    assert_eq!(again, "inline=present dotted=present my.docs=present remote=present");
}

#[test]
fn undo_keeps_later_edits() {
    let sandbox = Sandbox::new();
    let path = sandbox.write(file(&sandbox, "codex"), CONFIG);
    adopt(&sandbox);
    let edit = |text: &str| {
        let text =
            text.replace("20_000\n", "30_000\nenabled = false\n").replace("o-large", "o-small");
        text + "\n[mcp_servers.remote.tools.search]\napproval_mode = \"approve\"\n"
    };
    sandbox.write(&path, edit(&read(&path)));
    report(&sandbox, &["adopt", "codex", "--undo"]);
    assert_eq!(read(&path), edit(CONFIG));
}

#[test]
fn what_only_codex_can_do_is_left_to_it() {
    let sandbox = Sandbox::new();
    for (line, reason) in
        [(r#"auth = "chatgpt""#, "`auth`"), (r#"environment_id = "cloud""#, "`environment_id`")]
    {
        let text = format!("\n[mcp_servers.a]\nurl = \"https://docs.test/mcp\"\n{line}\n");
        let path = sandbox.write(file(&sandbox, "codex"), &text);
        sandbox
            .run(&["mcp", "adopt", "codex"])
            .success()
            .stderr_has(reason)
            .stderr_has("config.toml:2:");
        assert_eq!(read(&path), text);
    }
}

#[test]
fn a_registered_client_keeps_its_redirect_and_its_helper() {
    let sandbox = Sandbox::new();
    let text = r#"mcp_oauth_callback_port = 5555
[mcp_servers.a]
url = "https://docs.test/mcp"
oauth = { client_id = "app" }
http_headers_helper = "get-token"
"#;
    sandbox.write(file(&sandbox, "codex"), text);
    report(&sandbox, &["import", "codex"]);
    let entry = imported(&sandbox, "a");
    assert_eq!(
        entry["oauth"]["registered_redirect"],
        "http://127.0.0.1:5555/callback/ODRldmhY7Cw9"
    );
    assert_eq!(entry["headersHelper"], "get-token");
}
