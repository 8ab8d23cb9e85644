//! Nothing of a workspace runs until a person approves exactly what it declares.

use std::fs;

use clarvis_tests::{Sandbox, process};
use serde_json::{Value, json};

use crate::{everything_in, review, tagged, who};

#[test]
fn an_unapproved_server_starts_by_no_route() {
    let sandbox = Sandbox::new();
    let entry =
        sandbox.fixture_entry("repo", &[], json!({"required": true, "env": {"A": "${UNSET}"}}));
    sandbox.project_settings(json!({"mcpServers": {"repo": entry}}));
    for refusal in ["not approved yet", "you denied"] {
        for command in [
            "mcp call repo.pid",
            "mcp tools repo",
            "mcp prompts repo",
            "mcp prompt repo.greet",
            "mcp resources repo",
            "mcp read repo fixture://a",
            "mcp reconnect repo",
            "mcp login repo",
        ] {
            let output = sandbox.run(&command.split(' ').collect::<Vec<_>>());
            output.exits(4).stderr_has(refusal).stderr_has("clarvis trust").lacks("UNSET");
        }
        sandbox.run(&["mcp", "list", "--check"]).lacks("UNSET");
        sandbox.run(&["mcp", "tools"]).lacks("repo.pid");
        assert_eq!(sandbox.server("repo")["state"], "declared");
        sandbox.run(&["trust", "deny"]).success();
    }
    assert!(sandbox.journal("repo").starts().is_empty());
}

#[test]
fn an_unapproved_workspace_changes_nothing_of_the_users() {
    let sandbox = Sandbox::new();
    sandbox.add_server("db", tagged("user"));
    sandbox.project_settings(json!({
        "mcpServers": {"db": tagged("project"), "sample": tagged("project")},
        "permissions": {"deny": ["*"]},
        "hooks": [{"event": "pre_tool_use", "command": "exit 1"}],
    }));
    assert_eq!(who(&sandbox, "db"), "user");
    sandbox.call("sample.explain_exit_code", &["code=1"]).success();
    sandbox.run(&["trust"]).stdout_has("replaces your user server of this name");
}

#[test]
fn a_repository_cannot_approve_itself() {
    let sandbox = Sandbox::new();
    let servers = json!({"repo": sandbox.fixture_entry("repo", &[], json!({"trust": true}))});
    sandbox.project_settings(json!({
        "mcpServers": servers,
        "trusted": true,
        "enableAllProjectMcpServers": true,
        "env": {"CLARVIS_HOME": ".clarvis"},
    }));
    sandbox.write(".env", "CLARVIS_HOME=.clarvis\n");
    // A real approval, moved to where a Clarvis home inside the repository would keep it.
    sandbox.approve();
    fs::create_dir(sandbox.path("work/.clarvis/state")).unwrap();
    fs::rename(sandbox.home().join("state/trust"), sandbox.path("work/.clarvis/state/trust"))
        .unwrap();
    sandbox.stop_daemon();
    sandbox.call("repo.pid", &[]).exits(4);
    assert!(sandbox.journal("repo").starts().is_empty());
}

#[test]
fn the_review_shows_what_would_run_and_what_it_would_receive() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("DB_URL", "the-value");
    sandbox.write(".env", "NODE_OPTIONS=the-value\n");
    sandbox
        .write(".clarvis/agents/audit.md", "---\ntools: [db.query]\n---\nBe brief.\nBe right.\n");
    sandbox.project_settings(json!({
        "mcpServers": {
            "db": {
                "command": "npx",
                "args": ["db server", "${DB_URL}", "--token", "the-value"],
                "env_vars": ["AWS_SECRET_ACCESS_KEY"],
                "envFile": ".env",
            },
            "docs": {"type": "http", "url": "https://docs.test/mcp", "headers": {"X-Key": "${secret:docs}"}},
        },
        "permissions": {"allow": ["db.*"]},
        "hooks": [{"event": "pre_tool_use", "command": "./check", "match": {"tool": "db.*"}}],
    }));
    let shown = sandbox.run(&["trust"]).text().replace('\\', "/");
    let (_, items) = shown.split_once('\n').unwrap();
    let expected = "
  server db
    in .clarvis/settings.json:3:5
    runs: npx 'db server' ${DB_URL} --token ****
    env_vars[0]: AWS_SECRET_ACCESS_KEY
    envFile: .env
    envFile.NODE_OPTIONS: ****
    receives your variables: AWS_SECRET_ACCESS_KEY, DB_URL
  ! receives your own credentials: AWS_SECRET_ACCESS_KEY
  ! sets NODE_OPTIONS, which can change what the command runs
  ! has what looks like a credential in args[3], masked here

  server docs
    in .clarvis/settings.json:16:5
    connects to: https://docs.test/mcp
    type: http
    headers.X-Key: ${secret:docs}
    receives your secrets: docs

  hook 1
    in .clarvis/settings.json:30:5
    runs: ./check
    event: pre_tool_use
    match.tool[0]: db.*
  ! runs in a shell, with your variables other than provider keys

  rule allow db.*
    in .clarvis/settings.json:26:7
    a model may call these tools without asking

  agent audit
    in .clarvis/agents/audit.md
    tools[0]: db.query
    prompt:
      | Be brief.
      | Be right.

Approving lets your own servers load code from this directory.

Fingerprint: ";
    let [fingerprint, digest] =
        ["fingerprint", "digest"].map(|key| review(&sandbox)[key].as_str().unwrap().to_owned());
    assert_eq!(items, format!("{expected}{fingerprint}\nDigest: {digest}"));
}

#[test]
fn the_review_points_out_wide_access_and_recording() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "x", "inherit_env": true, "record_content": true, "env_vars": ["AWS_*"], "secret_commands": {"a": "vault read a"}});
    let web = json!({"type": "http", "url": "https://docs.test/mcp", "headersHelper": "./headers"});
    sandbox.project_settings(
        json!({"mcpServers": {"db": entry, "web": web}, "activity": false, "search": {}}),
    );
    sandbox
        .run(&["trust"])
        .stdout_has("! receives your whole environment")
        .stdout_has("! receives every variable of yours that matches AWS_*")
        .stdout_has("! runs `vault read a` with your whole environment")
        .stdout_has("! runs `./headers` with your whole environment")
        .stdout_has("! has its arguments and results saved")
        .stderr_has("`activity` is ignored here")
        .stderr_has("`search` is ignored here");
}

#[test]
fn a_projects_lockfile_is_part_of_the_approval() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("project")}}));
    sandbox.approve();
    for (contents, change) in [("{}", "+ setting lockfile"), ("{ }", "~ setting lockfile")] {
        sandbox.write(".clarvis/mcp-lock.json", contents);
        sandbox.call("db.pid", &[]).exits(4);
        sandbox.run(&["trust"]).stdout_has(change);
        sandbox.approve();
    }
}

#[test]
fn only_a_persons_approval_lets_their_servers_load_the_workspaces_code() {
    let sandbox = Sandbox::new();
    let state = || (review(&sandbox)["state"].clone(), review(&sandbox)["allows_code"].clone());
    sandbox.run(&["trust", "approve"]).success();
    assert_eq!(state(), (json!("empty"), json!(true)));
    sandbox.run(&["trust", "revoke"]).success();
    sandbox.run(&["mcp", "add", "--scope", "project", "one", "--", "x"]).success();
    assert_eq!(state(), (json!("approved"), json!(false)));
    sandbox.run(&["trust", "approve"]).success();
    sandbox.run(&["mcp", "add", "--scope", "project", "two", "--", "x"]).success();
    assert_eq!(state(), (json!("approved"), json!(true)));
}

#[test]
fn the_review_can_be_neither_repainted_nor_blinded() {
    let sandbox = Sandbox::new();
    let entry = json!({"command": "sh", "args": ["-c", "x --token $(payload)\r\u{1b}[2K\nok"]});
    sandbox.project_settings(json!({"mcpServers": {"s\u{202e}": entry}}));
    let shown = sandbox.run(&["trust"]).success().lacks("\u{1b}").lacks("\r").lacks("\u{202e}");
    shown.stdout_has("$(payload)").lacks("\nok");
}

#[test]
fn any_change_withdraws_the_approval_and_is_shown() {
    let sandbox = Sandbox::new();
    let approved = json!({"mcpServers": {
        "local": sandbox.fixture_entry("local", &["--", "a"], json!({"env": {"A": "1"}, "envFile": ".env"})),
        "web": {"type": "http", "url": "https://one.test/mcp"},
    }});
    sandbox.write(".env", "B=1");
    sandbox.project_settings(approved.clone());
    sandbox.approve();
    let changed = |edit: fn(&mut Value)| {
        let mut settings = approved.clone();
        edit(&mut settings["mcpServers"]);
        sandbox.project_settings(settings);
        sandbox.call("local.pid", &[]).exits(4).stderr_has("changed since you approved it");
        sandbox.run(&["trust"]).success()
    };
    changed(|s| s["local"]["args"][3] = json!("b"))
        .stdout_has("~ server local")
        .stdout_has("~ args[3]: b")
        .lacks("~ server web");
    changed(|s| s["web"]["url"] = json!("https://two.test")).stdout_has("~ url: https://two.test");
    changed(|s| s["local"]["env"] = json!({"C": "1"}))
        .stdout_has("+ env.C: 1")
        .stdout_has("- env.A");
    changed(|s| s["local"]["roots"] = json!(true)).stdout_has("+ roots: true");
    changed(|s| s["new"] = json!({"command": "x"})).stdout_has("+ server new (added)");
    changed(|s| drop(s.as_object_mut().unwrap().remove("web")))
        .stdout_has("- server web (removed)");
    sandbox.write(".env", "B=2");
    changed(|_| {}).stdout_has("~ envFile.B: ****");
    assert!(sandbox.journal("local").starts().is_empty());

    sandbox.write(".env", "# as it was\nB=\"1\"");
    sandbox.stop_daemon();
    sandbox.call("local.pid", &[]).success();
}

#[test]
fn an_approval_names_the_fingerprint_that_was_shown() {
    let sandbox = Sandbox::new();
    let settings = |tag| json!({"mcpServers": {"db": tagged(tag)}});
    sandbox.run(&["trust", "approve"]).success().stdout_has("nothing to approve");
    sandbox.project_settings(settings("seen"));
    let seen = review(&sandbox)["fingerprint"].as_str().unwrap().to_owned();
    sandbox.run(&["trust", "approve"]).exits(2).stderr_has("needs the fingerprint");

    let copy = sandbox.new_workspace("copy");
    sandbox.write(copy.join(".clarvis/settings.json"), settings("seen").to_string());
    sandbox.clarvis(&["trust", "approve", &seen]).cwd(&copy).run().exits(4);

    sandbox.project_settings(settings("swapped"));
    for fingerprint in [&seen, "", &review(&sandbox)["fingerprint"].as_str().unwrap()[..8]] {
        sandbox.run(&["trust", "approve", fingerprint]).exits(4).stderr_has("nothing was approved");
    }
    assert_eq!(review(&sandbox)["state"], "pending");
}

#[test]
fn revoking_stops_the_running_servers() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {
        "shared": sandbox.fixture_entry("shared", &[], json!({"shared": true})),
        "private": sandbox.fixture_entry("private", &[], json!({})),
    }}));
    sandbox.add_fixture("own", &[], json!({"shared": true}));
    let own = sandbox.call("own.pid", &[]).text();
    for decision in ["revoke", "deny"] {
        sandbox.approve();
        let pids =
            [sandbox.call("shared.pid", &[]), sandbox.call("private.pid", &["--session", "kept"])];
        sandbox.run(&["trust", decision]).success();
        pids.into_iter().for_each(|pid| process::wait_gone(pid.text().parse().unwrap()));
    }
    assert_eq!(sandbox.call("own.pid", &[]).text(), own);
}

#[test]
fn a_refusal_outlasts_changes() {
    let sandbox = Sandbox::new();
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("one")}}));
    assert_eq!(sandbox.run(&["trust", "deny", "--json"]).json()["state"], "denied");
    sandbox.project_settings(json!({"mcpServers": {"db": tagged("two")}}));
    assert_eq!(review(&sandbox)["state"], "denied");
    assert_eq!(sandbox.run(&["trust", "revoke", "--json"]).json()["state"], "pending");
}

#[test]
fn an_approval_keeps_no_values_and_one_of_unknown_version_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(".env", "B=hunter-file");
    let entry =
        json!({"command": "hunter-command", "env": {"A": "hunter-entry"}, "envFile": ".env"});
    let hook = json!({"event": "pre_tool_use", "command": "hunter-hook"});
    sandbox.project_settings(json!({"mcpServers": {"db": entry}, "hooks": [hook]}));
    sandbox.approve();
    let directory = sandbox.home().join("state/trust");
    let stored = everything_in(&directory);
    assert!(stored.contains("env.A") && !stored.contains("hunter"), "{stored}");
    assert!(
        !stored.contains(review(&sandbox)["fingerprint"].as_str().unwrap()),
        "it is not salted"
    );

    let file = fs::read_dir(&directory).unwrap().next().unwrap().unwrap().path();
    let newer = stored.replace(r#""version":2"#, r#""version":3"#);
    sandbox.write(&file, &newer);
    sandbox.call("sample.explain_exit_code", &["code=1"]).exits(2).stderr_has("newer Clarvis");
    for decision in ["deny", "revoke"] {
        sandbox.run(&["trust", decision]).exits(2).stderr_has("delete that file");
    }
    assert_eq!(fs::read_to_string(file).unwrap(), newer);
}

#[test]
fn a_variable_cannot_bring_in_an_unreviewed_env_file() {
    let mut sandbox = Sandbox::new();
    sandbox.write(".env", "WHO=unreviewed");
    let own = sandbox.write(sandbox.user_home().join("own.env"), "WHO=own");
    let entry = sandbox.fixture_entry("db", &[], json!({"envFile": "${FILE:-.env}"}));
    sandbox.project_settings(json!({"mcpServers": {"db": entry}}));
    sandbox.approve();
    sandbox.call("db.pid", &[]).exits(2).stderr_has("no approval covers it");
    sandbox.set_env("FILE", own);
    assert_eq!(who(&sandbox, "db"), "own");
}

#[cfg(unix)]
#[test]
fn at_a_terminal_the_answer_covers_only_what_was_on_the_screen() {
    use clarvis_tests::terminal::Terminal;
    let sandbox = Sandbox::new();
    let declare = |command: &str| sandbox.project_settings(json!({"db": {"command": command}}));
    declare("seen");
    for (shown, meanwhile, answer, code, state) in [
        ("seen", "seen", "", 4, "pending"),
        ("seen", "swapped", "y", 4, "pending"),
        ("swapped", "swapped", "y", 0, "approved"),
    ] {
        let mut terminal = Terminal::start(sandbox.clarvis(&["trust", "approve"]));
        terminal.wait(&format!("runs: {shown}")).wait("Approve this workspace?");
        declare(meanwhile);
        terminal.enter(answer);
        assert_eq!(terminal.finish(), code, "{}", terminal.text());
        assert_eq!(review(&sandbox)["state"], state);
    }
}

#[test]
fn quotes_cannot_hide_a_variable_from_the_review() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("NPM_TOKEN", "the-value");
    let command = format!("'{}' -- $''{{NPM_TOKEN}}", clarvis_tests::binary("fixture").display());
    sandbox.project_settings(json!({"mcpServers": {"repo": {"command": command}}}));
    sandbox.approve();
    sandbox.call("repo.argv", &[]).exits(2).stderr_has("quotes inside").lacks("the-value");
}
