//! `clarvis setup` and `clarvis mcp sync`.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::support::*;

/// Such as `claude: a=adopted; cursor: a=added`.
#[track_caller]
fn run(sandbox: &Sandbox, arguments: &[&str]) -> String {
    let report = sandbox.clarvis(arguments).arg("--json").run().success().lacks(TOKEN).json();
    let line = |host: &Value| format!("{}: {}", host["host"].as_str().unwrap(), outcomes(host));
    report["hosts"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join("; ")
}

fn fixture(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.fixture_entry(name, &[], json!({"env": {"API_KEY": TOKEN}}))
}

#[test]
fn one_plan_merges_duplicates_and_gives_every_host_every_server() {
    let sandbox = Sandbox::new();
    let fx = |name| fixture(&sandbox, name);
    let paths = [
        configure(&sandbox, "claude", json!({"both": fx("both"), "db": fx("db")})),
        configure(&sandbox, "cursor", json!({"both": fx("both"), "db": fx("other"), "c": fx("c")})),
    ];
    let before = paths.each_ref().map(|path| read(path));
    // Installed, and without a file so far.
    sandbox.write(sandbox.path("home/.gemini/installation_id"), "");

    let plan = "claude: both=adopted db=adopted c=added; cursor: both=adopted db=clash c=adopted; \
                gemini: both=added db=added c=added";
    assert_eq!(run(&sandbox, &["setup", "--dry-run"]), plan);
    let unasked = sandbox.run(&["setup"]).exits(2).stderr_has("--yes").stdout_has("clash");
    unasked.stderr_has("kept once: both").stderr_has("would be kept as secrets: both.API_KEY");
    assert!(!sandbox.home().join("settings.json").exists() && !file(&sandbox, "gemini").exists());

    assert_eq!(run(&sandbox, &["setup", "--yes"]), plan);
    assert_eq!(sandbox.journal("both").starts().len(), 1);
    assert_eq!(entry(&sandbox, "cursor", "db"), fx("other"));
    let added = entry(&sandbox, "gemini", "c");
    assert_eq!(added["args"], json!(["mcp", "serve", "c", "--scope", "user"]));
    assert_eq!(call(start(&sandbox, &added, &[]), "env", json!({"name": "API_KEY"})), TOKEN);

    run(&sandbox, &["setup", "--undo"]);
    assert_eq!(paths.each_ref().map(|path| read(path)), before);
    assert!(!file(&sandbox, "gemini").exists());
    sandbox.run(&["mcp", "add", "--scope", "user", "later", "--", "x"]).success();
    assert_eq!(paths.each_ref().map(|path| read(path)), before);
}

#[cfg(unix)]
#[test]
fn the_plan_is_carried_out_only_after_a_yes() {
    use clarvis_tests::terminal::Terminal;

    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"fx": fixture(&sandbox, "fx")}));
    for (answer, code) in [("n", 4), ("y", 0)] {
        let mut terminal = Terminal::start(sandbox.clarvis(&["setup"]));
        terminal.wait("Set up these hosts?").enter(answer);
        assert_eq!(terminal.finish(), code);
        assert_eq!(entry(&sandbox, "cursor", "fx")["args"] == serving("fx"), answer == "y");
    }
}

#[test]
fn edits_of_user_scope_reach_enrolled_hosts_and_no_others() {
    let sandbox = Sandbox::new();
    let mut own = fixture(&sandbox, "fx");
    own["autoApprove"] = json!(["echo"]);
    configure(&sandbox, "cursor", json!({"fx": own}));
    let other = configure(&sandbox, "claude", json!({}));
    let untouched = read(&other);
    run(&sandbox, &["setup", "--yes", "--host", "cursor"]);
    let adopted = entry(&sandbox, "cursor", "fx");
    let mcp = |arguments: &[&str]| sandbox.clarvis(&["mcp"]).args(arguments).run().success();

    mcp(&["add", "--scope", "user", "new", "--", "x"]).stderr_has("Added `new` to Cursor.");
    mcp(&["add", "here", "--", "x"]).lacks("Cursor");
    mcp(&["disable", "fx"]).stderr_has("Removed `fx` from Cursor.");
    assert_eq!(entry(&sandbox, "cursor", "fx"), json!(null));
    mcp(&["enable", "fx"]).stderr_has("Added `fx` to Cursor.");
    assert_eq!(entry(&sandbox, "cursor", "fx"), adopted);
    mcp(&["remove", "new"]).stderr_has("Removed `new` from Cursor.");
    let names = read_json(&file(&sandbox, "cursor"))["mcpServers"].take();
    assert_eq!(Vec::from_iter(names.as_object().unwrap().keys()), ["fx"]);
    assert_eq!(read(&other), untouched);

    // Another server under the old name is not the one that the host used to start.
    mcp(&["remove", "fx"]);
    mcp(&["add", "--scope", "user", "fx", "--", "y"]);
    assert_eq!(
        entry(&sandbox, "cursor", "fx")["args"],
        json!(["mcp", "serve", "fx", "--scope", "user"])
    );
}

#[test]
fn a_sync_follows_hand_edits_and_touches_only_what_clarvis_wrote() {
    let sandbox = Sandbox::new();
    sandbox.run(&["mcp", "sync"]).success().stderr_has("No host is enrolled");
    sandbox.run(&["mcp", "sync", "--host", "cursor"]).exits(2).stderr_has("setup --host cursor");
    let x = json!({"command": "x"});
    sandbox.user_settings(json!({"mcpServers": {"gone": x, "edited": x, "grows": x}}));
    run(&sandbox, &["setup", "--yes", "--host", "cursor"]);
    let path = file(&sandbox, "cursor");
    let mut config = read_json(&path);
    config["mcpServers"]["edited"]["env"] = json!({"MINE": "1"});
    config["mcpServers"]["theirs"] = json!({"command": "own"});
    sandbox.write(&path, config.to_string());
    let grown = json!({"command": "x", "env_vars": ["REGION"]});
    sandbox.user_settings(json!({"mcpServers": {"grows": grown, "theirs": x, "new": x}}));

    let expected = "cursor: grows=updated theirs=clash new=added gone=removed";
    assert_eq!(run(&sandbox, &["mcp", "sync", "--dry-run"]), expected);
    assert_eq!(read_json(&path), config);
    assert_eq!(run(&sandbox, &["mcp", "sync"]), expected);
    for name in ["edited", "theirs"] {
        assert_eq!(entry(&sandbox, "cursor", name), config["mcpServers"][name]);
    }
    assert_eq!(run(&sandbox, &["mcp", "sync"]), "cursor: theirs=clash");

    let synced = read(&path);
    sandbox.write(sandbox.home().join("settings.json"), "{ oops");
    sandbox.run(&["mcp", "sync"]).exits(2);
    assert_eq!(read(&path), synced);
}

#[test]
fn each_host_keeps_its_own_profile() {
    let sandbox = Sandbox::new();
    let servers = json!({"a": {"command": "x"}, "b": {"command": "x"}});
    sandbox
        .user_settings(json!({"mcpServers": servers, "profiles": {"p": {"tools": ["a.get_*"]}}}));
    run(&sandbox, &["setup", "--yes", "--host", "cursor,claude"]);
    let narrow = ["mcp", "sync", "--host", "cursor", "--profile", "p"];
    assert_eq!(run(&sandbox, &narrow), "cursor: a=updated b=removed");
    assert_eq!(run(&sandbox, &["mcp", "sync"]), "claude: ; cursor: ");
    let narrowed = json!(["mcp", "serve", "a", "--scope", "user", "--profile", "p"]);
    assert_eq!(entry(&sandbox, "cursor", "a")["args"], narrowed);
    assert_eq!(
        run(&sandbox, &["mcp", "sync", "--no-profile"]),
        "claude: ; cursor: a=updated b=added"
    );

    sandbox.edit_user_settings(|settings| {
        settings["mcpServers"]["github"] = json!({"command": "x"});
        settings["profiles"]["p"]["tools"] = json!(["githib.*"]);
    });
    sandbox.run(&narrow).success().stderr_has("did you mean `github.*`?");
    sandbox.run(&["mcp", "cost", "--profile", "p"]).stderr_has("did you mean `github.*`?");
}

#[test]
fn a_broken_file_or_server_holds_up_no_other() {
    let sandbox = Sandbox::new();
    let broken = sandbox.write(file(&sandbox, "claude"), "{ oops");
    let entries = json!({"fx": fixture(&sandbox, "fx"), "bad": {"command": "no-such-program"}});
    configure(&sandbox, "cursor", entries);
    configure(&sandbox, "gemini", json!({}));
    sandbox.run(&["setup", "--yes"]).exits(1).stderr_has(".claude.json:1");
    assert_eq!(read(&broken), "{ oops");
    assert!(
        entry(&sandbox, "gemini", "fx").is_object() && entry(&sandbox, "gemini", "bad").is_null()
    );

    sandbox.write(file(&sandbox, "cursor"), "{ oops");
    let added = sandbox.run(&["mcp", "add", "--scope", "user", "new", "--", "x"]).success();
    added.stderr_has("Cursor was not updated").stderr_has("Added `new` to Gemini CLI.");
}

#[test]
fn a_projects_servers_are_routed_by_a_personal_override() {
    let sandbox = Sandbox::new();
    let root = sandbox.workspace().to_str().unwrap().to_owned();
    let servers =
        json!({"fx": sandbox.fixture_entry("fx", &[], json!({})), "no": {"command": "x"}});
    let committed = json!({"mcpServers": servers}).to_string();
    let project = sandbox.write(".mcp.json", &committed);
    let personal = json!({"projects": {&root: {"disabledMcpjsonServers": ["no"]}}}).to_string();
    let path = sandbox.write(file(&sandbox, "claude"), &personal);

    sandbox.run(&["setup", "--yes"]).success().stderr_has("itself: fx. `clarvis setup --project`");
    assert_eq!(run(&sandbox, &["setup", "--yes", "--project"]), "claude: fx=skipped");
    assert!(sandbox.journal("fx").starts().is_empty());
    sandbox.approve();
    assert_eq!(run(&sandbox, &["setup", "--yes", "--project"]), "claude: fx=added");
    let routed = &read_json(&path)["projects"][&root]["mcpServers"]["fx"];
    assert_eq!(call(start(&sandbox, routed, &[]), "echo", json!({"text": "a"})), "a");
    assert_eq!(read(&project), committed);
    run(&sandbox, &["setup", "--undo"]);
    assert_eq!(read(&path), personal);
}
