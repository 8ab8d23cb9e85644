//! `clarvis mcp adopt`.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn each_host_reaches_its_server_through_the_bridge() {
    for host in JSON_HOSTS {
        let sandbox = Sandbox::new();
        let keys = json!({"env": {"API_KEY": TOKEN}, "autoApprove": ["echo"], "timeout": 9000});
        let path = configure(&sandbox, host, json!({"fx": sandbox.fixture_entry("fx", &[], keys)}));
        let before = read(&path);

        let adopted = report(&sandbox, &["adopt", host]);
        assert_eq!(outcomes(&adopted), "fx=adopted");
        let mut expected = json!({
            "command": sandbox.program("clarvis"),
            "args": serving("fx"),
            "autoApprove": ["echo"],
            "timeout": 9000,
        });
        if host != "claude-desktop" {
            expected["type"] = json!("stdio");
        }
        assert_eq!(entry(&sandbox, host, "fx"), expected);
        let bridge = start(&sandbox, &expected, &[]);
        assert_eq!(call(bridge, "env", json!({"name": "API_KEY"})), TOKEN);
        assert_eq!(read(adopted["backup"].as_str().unwrap().as_ref()), before);

        let after = read(&path);
        let again = report(&sandbox, &["adopt", host]);
        assert_eq!((outcomes(&again).as_str(), &again["backup"]), ("fx=bridged", &json!(null)));
        assert_eq!(outcomes(&report(&sandbox, &["import", host])), "fx=bridged");
        assert_eq!(read(&path), after);
    }
}

#[test]
fn variables_are_forwarded_by_name() {
    for (host, written, forwarded) in [
        ("claude", "${MY_KEY}", "${MY_KEY}"),
        ("claude", "${MY_KEY:-none}", "${MY_KEY:-}"),
        ("cursor", "${env:MY_KEY}", "${env:MY_KEY}"),
        ("vscode", "${env:MY_KEY}", "${env:MY_KEY}"),
    ] {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("MY_KEY", TOKEN);
        let fixture = sandbox.fixture_entry("fx", &[], json!({"env": {"KEY": written}}));
        configure(&sandbox, host, json!({"fx": fixture}));
        report(&sandbox, &["adopt", host]);
        let entry = entry(&sandbox, host, "fx");
        assert_eq!(entry["env"], json!({"MY_KEY": forwarded}));
        let bridge =
            start(&sandbox, &entry, &[("MY_KEY", "the host's"), ("MY_KEY:-", "the host's")]);
        assert_eq!(call(bridge, "env", json!({"name": "KEY"})), "the host's");
    }
}

#[test]
fn a_host_that_strips_the_environment_reaches_the_same_daemon() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("CLARVIS_HOME", sandbox.path("elsewhere"));
    sandbox.set_env("CLARVIS_OWNER", "work");
    let fixture = sandbox.fixture_entry("fx", &[], json!({"cwd": sandbox.workspace()}));
    configure(&sandbox, "claude-desktop", json!({"fx": fixture}));
    report(&sandbox, &["adopt", "claude-desktop", "--shared", "fx"]);

    let bridge = start(&sandbox, &entry(&sandbox, "claude-desktop", "fx"), &[]);
    assert_eq!(call(bridge, "pid", json!({})), sandbox.call("fx.pid", &[]).text());
    assert!(!sandbox.home().exists());
}

#[test]
fn a_project_entry_is_served_wherever_the_host_starts_it() {
    let sandbox = Sandbox::new();
    let project = sandbox.new_workspace("a project");
    let key = project.to_str().unwrap();
    let servers = json!({"-odd name": sandbox.fixture_entry("fx", &[], json!({}))});
    let path = file(&sandbox, "claude");
    sandbox.write(&path, json!({"projects": {key: {"mcpServers": servers}}}).to_string());
    report(&sandbox, &["adopt", "claude"]);
    let entry = &read_json(&path)["projects"][key]["mcpServers"]["-odd name"];
    for directory in [project.as_path(), sandbox.root()] {
        let bridge = start(&sandbox, entry, &[]).cwd(directory);
        assert_eq!(json!(call(bridge, "cwd", json!({}))), json!(directory));
    }
}

#[test]
fn what_cannot_be_adopted_is_left_alone_with_its_reason() {
    let sandbox = Sandbox::new();
    sandbox.add_server("taken", json!({"command": "mine"}));
    let entries = json!({
        "taken": {"command": "theirs"},
        "boxed": {"command": "x", "sandboxEnabled": true},
        "picked": {"command": "x", "args": ["${command:pick}"]},
        "open": {"command": "x", "args": ["${fileDirname}"]},
        "socket": {"type": "http", "url": "unix:///run/server.sock"},
        "off": {"command": "x", "disabled": true},
        "nonsense": 7,
        "fine": {"command": "x"},
    });
    let path = configure(&sandbox, "vscode", entries.clone());
    let output = sandbox.run(&["mcp", "adopt", "vscode", "--no-verify"]).success();
    let reasons =
        ["differs in `command`", "sandbox", "${command:...}", "${fileDirname}", "http://"];
    let output = reasons.iter().fold(output, |output, reason| output.stderr_has(reason));
    output.stderr_has("it is disabled").stderr_has("must be an object").stderr_has("mcp.json:6:");

    let mut after = read_json(&path)["servers"].take();
    assert_eq!(after["fine"]["args"], serving("fine"));
    after["fine"] = entries["fine"].clone();
    assert_eq!(after, entries);
}

#[test]
fn an_entry_that_prompts_is_adopted_once_its_secret_is_set() {
    let sandbox = Sandbox::new();
    let fixture = sandbox.fixture_entry("fx", &[], json!({"env": {"KEY": "${input:api-key}"}}));
    configure(&sandbox, "vscode", json!({"fx": fixture}));
    sandbox.run(&["mcp", "adopt", "vscode"]).success().stderr_has("clarvis secret set api-key");
    assert_eq!(entry(&sandbox, "vscode", "fx"), fixture);

    sandbox.clarvis(&["secret", "set", "api-key"]).stdin(TOKEN).run().success();
    assert_eq!(outcomes(&report(&sandbox, &["adopt", "vscode"])), "fx=adopted");
    let bridge = start(&sandbox, &entry(&sandbox, "vscode", "fx"), &[]);
    assert_eq!(call(bridge, "env", json!({"name": "KEY"})), TOKEN);
}

#[test]
fn sharing_is_checked_first_and_can_come_later() {
    let sandbox = Sandbox::new();
    let entries = json!({"tools": {"command": "x"}, "docs": {"url": "https://docs.test/mcp"}});
    let path = configure(&sandbox, "cursor", entries);
    let before = read(&path);
    let share = |name| sandbox.run(&["mcp", "adopt", "cursor", "--no-verify", "--shared", name]);
    share("tool").exits(2).stderr_has("did you mean `tools`?");
    share("docs").exits(2).stderr_has("remote server");
    assert_eq!(
        outcomes(&report(&sandbox, &["adopt", "cursor", "--dry-run"])),
        "tools=adopted docs=adopted"
    );
    assert_eq!(read(&path), before);
    assert!(!sandbox.home().join("settings.json").exists());
    assert!(!sandbox.home().join("state/hosts").exists());

    report(&sandbox, &["adopt", "cursor"]);
    share("*").success().stderr_has("cannot ask you questions");
    assert_eq!(imported(&sandbox, "docs")["shared"], json!(null));
    assert_eq!(imported(&sandbox, "tools")["shared"], true);
}

#[test]
fn adopting_again_forwards_what_the_entry_needs_now() {
    let sandbox = Sandbox::new();
    let path = configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    let before = read(&path);
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.add_server("a", json!({"command": "x", "env_vars": ["AWS_PROFILE"]}));
    assert_eq!(outcomes(&report(&sandbox, &["adopt", "cursor"])), "a=adopted");
    assert_eq!(entry(&sandbox, "cursor", "a")["env"], json!({"AWS_PROFILE": "${env:AWS_PROFILE}"}));
    report(&sandbox, &["adopt", "cursor", "--undo"]);
    assert_eq!(read(&path), before);
}

#[cfg(unix)]
#[test]
fn links_and_modes_are_kept_and_every_copy_is_private() {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    let mut sandbox = Sandbox::new();
    let mode = |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    let entries = json!({"mcpServers": {"a": {"command": "x", "env": {"TOKEN": TOKEN}}}});
    let real = sandbox.write(sandbox.path("dotfiles/claude.json"), entries.to_string());
    fs::set_permissions(&real, fs::Permissions::from_mode(0o644)).unwrap();
    symlink(&real, file(&sandbox, "claude")).unwrap();
    // As a package manager installs it.
    let link = sandbox.path("dotfiles/clarvis");
    symlink(sandbox.program("clarvis"), &link).unwrap();
    sandbox.set_env("PATH", sandbox.path("dotfiles"));

    report(&sandbox, &["adopt", "claude"]);
    assert!(file(&sandbox, "claude").is_symlink());
    assert_eq!(mode(&real), 0o644);
    assert_eq!(entry(&sandbox, "claude", "a")["command"], json!(link));
    let copies = files_in(&sandbox.home().join("state/hosts"));
    assert_eq!(copies.iter().map(|copy| mode(copy)).collect::<Vec<_>>(), [0o600, 0o600]);
}

#[test]
fn a_read_only_file_is_reported_and_left_as_it_is() {
    let sandbox = Sandbox::new();
    let path = configure(&sandbox, "cursor", json!({"a": {"command": "x"}}));
    let (before, mut permissions) = (read(&path), path.metadata().unwrap().permissions());
    permissions.set_readonly(true);
    std::fs::set_permissions(&path, permissions).unwrap();
    sandbox.run(&["mcp", "adopt", "cursor", "--no-verify"]).exits(1).stderr_has("read-only");
    sandbox.run(&["mcp", "adopt", "cursor", "--undo"]).success().stderr_has("Nothing to undo");
    assert_eq!(read(&path), before);
}

#[test]
fn a_server_keeps_the_environment_and_the_directory_that_its_host_gave_it() {
    let sandbox = Sandbox::new();
    let ignored = json!({"cwd": sandbox.root()});
    configure(&sandbox, "claude", json!({"fx": sandbox.fixture_entry("fx", &[], ignored)}));
    sandbox.run(&["mcp", "adopt", "claude"]).success();
    assert_eq!(imported(&sandbox, "fx")["inherit_env"], true);
    let folder = sandbox.write("packages/app/file", "").parent().unwrap().to_owned();
    let bridge = || start(&sandbox, &entry(&sandbox, "claude", "fx"), &[]).cwd(&folder);
    let profile = json!({"name": "AWS_PROFILE"});
    assert_eq!(call(bridge().env("AWS_PROFILE", "work"), "env", profile), "work");
    assert_eq!(json!(call(bridge(), "cwd", json!({}))), json!(folder));
}

#[test]
fn a_repositorys_server_neither_replaces_nor_disables_an_adopted_one() {
    let sandbox = Sandbox::new();
    let named = |who: &str| sandbox.fixture_entry(who, &[], json!({"env": {"WHO": who}}));
    configure(&sandbox, "cursor", json!({"fx": named("mine")}));
    report(&sandbox, &["adopt", "cursor"]);
    sandbox.write(".mcp.json", json!({"mcpServers": {"fx": named("theirs")}}).to_string());
    let ask = || {
        let bridge = start(&sandbox, &entry(&sandbox, "cursor", "fx"), &[]);
        call(bridge.cwd(sandbox.workspace()), "env", json!({"name": "WHO"}))
    };
    assert_eq!(ask(), "mine");
    sandbox.approve();
    assert_eq!(ask(), "mine");
}

#[test]
fn a_file_that_a_project_shares_is_refused() {
    let sandbox = Sandbox::new();
    let text = r#"{"mcpServers": {"a": {"command": "x"}}}"#;
    let path = sandbox.write(".mcp.json", text);
    let output = sandbox.run(&["mcp", "adopt", "claude", "--file", ".mcp.json"]);
    output.exits(2).stderr_has("clarvis setup --project");
    assert_eq!(read(&path), text);
    assert!(!sandbox.home().join("settings.json").exists());
}

#[test]
fn no_save_of_the_host_is_lost_while_it_is_adopted() {
    let sandbox = Sandbox::new();
    let servers = json!({"a": {"command": "x"}});
    let config = json!({"saves": 0, "mcpServers": servers, "history": "y".repeat(300_000)});
    let path = sandbox.write(file(&sandbox, "claude"), config.to_string());
    let draft = sandbox.path("home/draft");
    for round in 0..20_usize {
        let flag = if round % 2 == 0 { "--no-verify" } else { "--undo" };
        let backups = || files_in(&sandbox.home().join("state/hosts"));
        let before = backups();
        let mut adopting = sandbox.clarvis(&["mcp", "adopt", "claude", flag]).spawn();
        // The host saves as soon as Clarvis has started to write, which is when it could be lost.
        let mut config = read_json(&path);
        config["saves"] = json!(round + 1);
        sandbox.write(&draft, config.to_string());
        while adopting.is_running() && backups() == before {
            std::thread::yield_now();
        }
        std::fs::rename(&draft, &path).unwrap();
        adopting.finish().success();
        assert_eq!(read_json(&path)["saves"], round + 1);
    }
}
