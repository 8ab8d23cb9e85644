//! `clarvis mcp import`.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn a_literal_credential_becomes_a_secret_and_a_reference_stays_one() {
    for host in ["claude", "cursor", "vscode"] {
        let sandbox = Sandbox::new();
        let env = json!({"API_KEY": TOKEN, "REGION": "${env:MY_REGION}", "PORT": 8080});
        let source = configure(
            &sandbox,
            host,
            json!({"fx": sandbox.fixture_entry("fx", &[], json!({"env": env}))}),
        );
        let before = read(&source);

        let first = report(&sandbox, &["import", host]);
        assert_eq!(outcomes(&first), "fx=imported");
        assert_eq!(first["servers"][0]["secrets"], json!(["fx.API_KEY"]));
        let expected = json!({"API_KEY": "${secret:fx.API_KEY}", "REGION": "${env:MY_REGION}", "PORT": "8080"});
        assert_eq!(imported(&sandbox, "fx")["env"], expected);
        let call = sandbox.clarvis(&["mcp", "call", "fx.env", "name=API_KEY"]);
        assert_eq!(call.env("MY_REGION", "north").run().text(), TOKEN);

        let settings = read(&sandbox.home().join("settings.json"));
        assert_eq!(outcomes(&report(&sandbox, &["import", host])), "fx=present");
        assert_eq!(read(&sandbox.home().join("settings.json")), settings);
        assert_eq!(read(&source), before);
        assert!(!sandbox.daemon_log().contains(TOKEN));
    }
}

#[test]
fn a_preview_masks_credentials_and_writes_nothing() {
    let sandbox = Sandbox::new();
    let entries = json!({
        "db": {"command": "db-mcp", "args": [format!("postgres://me:{TOKEN}@db/x"), "--token", TOKEN]},
        "docs": {"url": format!("https://docs.test/mcp?api_key={TOKEN}")},
    });
    configure(&sandbox, "cursor", entries);
    sandbox
        .run(&["mcp", "import", "cursor", "--dry-run"])
        .success()
        .stdout_has("db-mcp postgres://me:****@db/x --token ****")
        .stdout_has("https://docs.test/mcp?api_key=****")
        .stderr_has("would be kept as secrets: db.args0, db.args2, docs.url")
        .lacks(TOKEN);
    assert!(!sandbox.home().join("settings.json").exists());
    assert!(!sandbox.home().join("state/secrets.json").exists());
}

#[test]
fn a_remote_server_keeps_one_login_and_approvals_stay_behind() {
    let sandbox = Sandbox::new();
    let entry = json!({
        "url": "https://docs.test/mcp",
        "headers": {"Authorization": format!("Bearer {TOKEN}")},
        "auth": {"CLIENT_ID": "app", "CLIENT_SECRET": TOKEN},
        "autoApprove": ["delete"],
        "alwaysAllow": ["delete"],
    });
    configure(&sandbox, "cursor", json!({"docs": entry}));
    report(&sandbox, &["import", "cursor"]);
    let expected = json!({"mcpServers": {"docs": {
        "type": "http",
        "url": "https://docs.test/mcp",
        "headers": {"Authorization": "Bearer ${secret:docs.Authorization}"},
        "oauth": {
            "client_id": "app",
            "client_secret": "${secret:docs.client_secret}",
            "callback_url": "http://localhost:8787/callback",
            "all_workspaces": true,
        },
        "roots": true,
    }}});
    assert_eq!(read_json(&sandbox.home().join("settings.json")), expected);
}

#[test]
fn claude_codes_project_entries_go_to_their_own_workspace() {
    let sandbox = Sandbox::new();
    let (other, gone) = (sandbox.new_workspace("other"), sandbox.path("gone"));
    let remote = json!({"type": "http", "url": "https://docs.test/mcp"});
    let own = json!({
        "mcpServers": {"db": {"command": "staging"}, "docs": remote, "off": {"command": "x"}},
        "disabledMcpServers": ["off"],
        "hasTrustDialogAccepted": true,
        "enabledMcpjsonServers": ["theirs"],
        "allowedTools": ["mcp__db__drop"],
    });
    sandbox.write(other.join(".mcp.json"), r#"{"mcpServers": {"theirs": {"command": "x"}}}"#);
    let config = json!({
        "mcpServers": {"db": {"command": "production"}},
        "projects": {other.to_str().unwrap(): own, gone.to_str().unwrap(): {"mcpServers": {"old": {"command": "x"}}}},
    });
    sandbox.write(file(&sandbox, "claude"), config.to_string());

    let moved = report(&sandbox, &["import", "claude"]);
    assert_eq!(outcomes(&moved), "db=imported db=imported docs=imported off=imported old=skipped");
    assert_eq!(sandbox.server("db")["scope"], "user");
    let there = |arguments: &[&str]| sandbox.clarvis(arguments).cwd(&other).run();
    there(&["mcp", "get", "db"]).stdout_has("staging").stdout_has("local");
    there(&["mcp", "call", "off.x"]).stderr_has("disabled");
    assert_eq!(there(&["trust", "show", "--json"]).json()["state"], "pending");
    let local = read(&files_in(&sandbox.home().join("local"))[0]);
    assert!(!local.contains("all_workspaces") && !local.contains("drop"), "{local}");
}

#[test]
fn a_clash_is_reported_and_changes_neither_the_entry_nor_its_secret() {
    let sandbox = Sandbox::new();
    let with_key = |key: &str| sandbox.fixture_entry("fx", &[], json!({"env": {"API_KEY": key}}));
    configure(&sandbox, "claude", json!({"fx": with_key("first-key")}));
    configure(&sandbox, "cursor", json!({"fx": with_key(TOKEN), "new": {"command": "x"}}));
    configure(&sandbox, "claude-desktop", json!({"fx": with_key("first-key")}));
    report(&sandbox, &["import", "claude"]);

    assert_eq!(outcomes(&report(&sandbox, &["import", "claude-desktop"])), "fx=present");
    assert_eq!(outcomes(&report(&sandbox, &["import", "cursor"])), "fx=clash new=imported");
    sandbox.run(&["mcp", "import", "cursor"]).stderr_has("differs in `env`").lacks(TOKEN);
    assert_eq!(sandbox.call("fx.env", &["name=API_KEY"]).text(), "first-key");

    // The first secret outlives its entry, and something else may still refer to it.
    sandbox.run(&["mcp", "remove", "fx"]).success();
    let again = report(&sandbox, &["import", "cursor"]);
    assert_eq!(again["servers"][0]["secrets"], json!(["fx.API_KEY.2"]));
    assert_eq!(sandbox.call("fx.env", &["name=API_KEY"]).text(), TOKEN);
}

#[test]
fn text_that_the_host_leaves_alone_reaches_the_server_as_it_is() {
    for host in JSON_HOSTS {
        let sandbox = Sandbox::new();
        let env = json!({"env": {"AUTH_HEADER": format!("Bearer {TOKEN}")}});
        let entry =
            sandbox.fixture_entry("fx", &["--", "--header", "Authorization:${AUTH_HEADER}"], env);
        configure(&sandbox, host, json!({"fx": entry}));
        report(&sandbox, &["import", host]);
        let argv = sandbox.call("fx.argv", &[]).text();
        assert_eq!(argv, r#"["--header","Authorization:${AUTH_HEADER}"]"#, "{host}");
        assert_eq!(sandbox.call("fx.env", &["name=AUTH_HEADER"]).text(), format!("Bearer {TOKEN}"));
        assert!(!imported(&sandbox, "fx").to_string().contains(TOKEN));
        assert_eq!(outcomes(&report(&sandbox, &["import", host])), "fx=present");
    }
}

#[test]
fn a_password_with_braces_keeps_its_meaning() {
    for (host, expected) in [("claude-desktop", "pg://me:a${B}c@db"), ("claude", "pg://me:abc@db")]
    {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("B", "b");
        let entry = sandbox.fixture_entry("fx", &[], json!({"env": {"DB": "pg://me:a${B}c@db"}}));
        configure(&sandbox, host, json!({"fx": entry}));
        report(&sandbox, &["import", host]);
        assert_eq!(sandbox.call("fx.env", &["name=DB"]).text(), expected);
        assert_eq!(outcomes(&report(&sandbox, &["import", host])), "fx=present");
    }
}

#[test]
fn a_container_keeps_the_variables_that_it_inherited() {
    let sandbox = Sandbox::new();
    let args = ["run", "-i", "-e", "GITHUB_TOKEN", "-e", "MODE", "-e", "A=b", "image"];
    let entry = json!({"command": "docker", "args": args, "env": {"MODE": "read"}});
    configure(&sandbox, "claude", json!({"github": entry}));
    report(&sandbox, &["import", "claude"]);
    assert_eq!(imported(&sandbox, "github")["env_vars"], json!(["GITHUB_TOKEN"]));
}

#[test]
fn a_projects_own_file_stays_in_its_workspace() {
    let sandbox = Sandbox::new();
    sandbox.write(".mcp.json", r#"{"mcpServers": {"own": {"command": "./serve"}}}"#);
    sandbox.write("flat.json", r#"{"flat": {"url": "https://docs.test/mcp"}}"#);
    sandbox.write("settings.json", r#"{"a.b": 1, "mcp": {"servers": {"old": {"command": "x"}}}}"#);
    report(&sandbox, &["import", ".mcp.json"]);
    report(&sandbox, &["import", "flat.json"]);
    report(&sandbox, &["import", "settings.json", "--scope", "local"]);
    let scopes = ["own", "flat", "old"].map(|name| sandbox.server(name)["scope"].clone());
    assert_eq!(scopes, ["local", "user", "local"]);
}

#[test]
fn a_broken_settings_file_stops_the_import_before_any_secret_is_stored() {
    let sandbox = Sandbox::new();
    let settings = sandbox.write(sandbox.home().join("settings.json"), "{ oops");
    configure(&sandbox, "cursor", json!({"a": {"command": "x", "env": {"TOKEN": TOKEN}}}));
    sandbox.run(&["mcp", "import", "cursor"]).exits(2).stderr_has("settings.json:1");
    assert_eq!(read(&settings), "{ oops");
    assert!(!sandbox.home().join("state/secrets.json").exists());
}

#[test]
fn a_name_with_control_characters_is_refused_and_escaped() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"a\x1b[2J": {"command": "x\x1b[31m"}}));
    let output = sandbox.run(&["mcp", "import", "cursor"]).success();
    output.stdout_has("skipped").stderr_has("control characters").lacks("\x1b");
}

#[test]
fn every_missing_secret_is_named() {
    let sandbox = Sandbox::new();
    let env = json!({"A": "${input:first}", "B": "${input:second}"});
    configure(&sandbox, "vscode", json!({"s": {"command": "x", "env": env}}));
    let output = sandbox.run(&["mcp", "import", "vscode", "--dry-run"]).success();
    output.stderr_has("secret set first").stderr_has("secret set second");
}

#[test]
fn keys_in_arguments_are_neither_printed_nor_saved() {
    let sandbox = Sandbox::new();
    let key = "a1B2c3D4".repeat(5);
    let config = json!({"region": "north", "vendorApiKey": key}).to_string();
    let args = json!([format!("napi_{key}"), config, json!(config).to_string()]);
    let mut entry = sandbox.fixture_entry("fx", &["--"], json!({}));
    entry["args"].as_array_mut().unwrap().extend(args.as_array().unwrap().clone());
    configure(&sandbox, "cursor", json!({"fx": entry}));
    sandbox.run(&["mcp", "import", "cursor"]).success().lacks(&key);
    assert!(!imported(&sandbox, "fx").to_string().contains(&key));
    assert_eq!(sandbox.call("fx.argv", &[]).json(), args);
}

#[test]
fn a_filter_that_lets_everything_through_is_no_clash() {
    let sandbox = Sandbox::new();
    sandbox.add_server("a", json!({"command": "x"}));
    configure(&sandbox, "copilot", json!({"a": {"type": "local", "command": "x", "tools": ["*"]}}));
    assert_eq!(outcomes(&report(&sandbox, &["import", "copilot"])), "a=present");
}

#[test]
fn servers_in_an_unknown_layout_are_not_reported_as_none() {
    let sandbox = Sandbox::new();
    sandbox.write("a.json", r#"{"agent": {"mcp_list": [{"id": "a", "command": "x"}]}}"#);
    sandbox.write("b.yaml", "mcp_servers:\n  a:\n    command: x\n");
    sandbox.write("c.toml", "[[mcp.servers]]\nname = 'a'\ncommand = 'x'\n");
    for name in ["a.json", "b.yaml", "c.toml"] {
        sandbox.run(&["mcp", "import", name]).exits(2).stderr_has("layout that Clarvis does not");
    }
    sandbox.write("none.json", r#"{"mcpServers": {}, "editor": {"command": "vi"}}"#);
    sandbox.run(&["mcp", "import", "none.json"]).success().stderr_has("has no servers");
}
