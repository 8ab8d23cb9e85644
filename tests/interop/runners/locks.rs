//! `mcp lock`, `mcp outdated` and `mcp update`.

use std::fs;

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::publisher::{Registry, Runner};
use crate::{about, for_both_runners, registry};

const LOCKFILE: &str = ".clarvis/mcp-lock.json";

for_both_runners!(
    a_lock_gives_the_same_bytes_elsewhere_or_refuses,
    an_update_is_shown_before_it_switches
);

/// Somebody who has cloned and approved a project whose server is `demo`.
fn colleague(registry: &Registry, lockfile: Option<&[u8]>) -> Sandbox {
    let sandbox = registry::sandbox(&registry.web);
    sandbox.project_settings(json!({"mcpServers": {"demo": registry.entry("")}}));
    lockfile.map(|bytes| sandbox.write(LOCKFILE, bytes));
    sandbox.approve();
    sandbox
}

fn a_lock_gives_the_same_bytes_elsewhere_or_refuses(runner: Runner) {
    let registry = Registry::new(runner);
    let author = colleague(&registry, None);
    author.run(&["mcp", "lock"]).success().stdout_has("Locked demo (demo-server@1.0.0)");
    author.run(&["mcp", "get", "demo"]).stdout_has("demo-server@1.0.0 (locked)");
    let lockfile = fs::read_to_string(author.workspace().join(LOCKFILE)).unwrap();
    assert!(!lockfile.contains("127.0.0.1"), "{lockfile}");

    registry.publish("2.0.0");
    registry.publish_dependency("2.0.0");
    let as_windows_saves_it = format!("\u{feff}{}", lockfile.replace('\n', "\r\n"));
    let seen = about(&colleague(&registry, Some(as_windows_saves_it.as_bytes())));
    assert_eq!([&seen["version"], &seen["dependency"]], ["1.0.0", "1.0.0"]);

    registry.publish_dependency_as("1.0.0", "tampered");
    let victim = colleague(&registry, Some(lockfile.as_bytes()));
    let refusal = victim.call("demo.about", &[]).exits(3).stderr_has("its lock cannot be followed");
    refusal.stderr_has(if runner == Runner::Npx { "EINTEGRITY" } else { "ash mismatch" });

    author.write(LOCKFILE, lockfile.replace("1.0.0", "2.0.0"));
    author.call("demo.about", &[]).stderr_has("needs trust");
}

fn an_update_is_shown_before_it_switches(runner: Runner) {
    let registry = Registry::new(runner);
    let sandbox = registry.user("");
    sandbox.run(&["mcp", "lock", "demo"]).success();
    assert_eq!(about(&sandbox)["version"], "1.0.0");
    assert_eq!(sandbox.run(&["mcp", "outdated", "--json"]).success().json(), json!([]));

    registry.publish("2.0.0");
    let outdated = &sandbox.run(&["mcp", "outdated", "--json"]).success().json()[0];
    assert_eq!([&outdated["version"], &outdated["wanted"]], ["1.0.0", "2.0.0"]);
    let shown = sandbox.run(&["mcp", "update"]).exits(2).stderr_has("--yes");
    shown.stdout_has("demo-server 1.0.0 -> 2.0.0").stdout_has("v1").stdout_has("v2").lacks("about");
    assert_eq!(about(&sandbox)["version"], "1.0.0");
    sandbox.run(&["mcp", "update", "--yes"]).success();
    assert_eq!(sandbox.call("demo.v2", &[]).success().json()["version"], "2.0.0");

    registry.publish_broken("3.0.0");
    sandbox.run(&["mcp", "update", "--yes"]).exits(3).stderr_has("3.0.0 does not start");
    assert_eq!(about(&sandbox)["version"], "2.0.0");
}

#[test]
fn a_lock_freezes_the_version_in_use_and_binds_until_it_is_removed() {
    let registry = Registry::new(Runner::Uvx);
    let sandbox = registry.user("");
    about(&sandbox);
    registry.publish("2.0.0");
    sandbox.run(&["mcp", "lock"]).success().stdout_has("demo-server@1.0.0");

    sandbox.add_server("demo", registry.entry("@2.0.0"));
    sandbox.call("demo.about", &[]).exits(2).stderr_has("clarvis mcp lock demo");
    sandbox.run(&["mcp", "lock", "--remove"]).success().stdout_has("Removed demo");
    assert!(!sandbox.home().join("mcp-lock.json").exists());
    assert_eq!(about(&sandbox)["version"], "2.0.0");

    sandbox.write(sandbox.home().join("mcp-lock.json"), "<<<<<<< ours");
    sandbox.call("demo.about", &[]).exits(2).stderr_has("the lockfile is damaged");
}

#[test]
fn a_removed_server_takes_its_lock_with_it() {
    let registry = Registry::new(Runner::Uvx);
    let sandbox = registry.user("");
    sandbox.add_server("other", registry.entry(""));
    sandbox.run(&["mcp", "lock"]).success();
    sandbox.run(&["mcp", "remove", "demo"]).success().stderr_has("Removed its lock");
    registry.publish("2.0.0");
    sandbox.add_server("demo", registry.entry("@2.0.0"));
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    sandbox.run(&["mcp", "get", "other"]).stdout_has("(locked)");
}

#[test]
fn an_unlocked_server_is_updated_on_request_and_a_pinned_one_is_not() {
    let registry = Registry::new(Runner::Uvx);
    let sandbox = registry.user("");
    sandbox.add_server("pinned", registry.entry("@1.0.0"));
    about(&sandbox);
    sandbox.call("pinned.about", &[]).success();
    registry.publish("2.0.0");
    let updated = sandbox.run(&["mcp", "update", "--yes"]).success().stdout_has("Updated demo");
    updated.lacks("Updated pinned").stderr_has("pinned: the latest demo-server is 2.0.0");
    assert_eq!(about(&sandbox)["version"], "2.0.0");
    let outdated = sandbox.run(&["mcp", "outdated", "--json"]).success().json();
    assert_eq!(
        [&outdated[0]["server"], &outdated[0]["wanted"], &outdated[0]["latest"]],
        ["pinned", "1.0.0", "2.0.0"]
    );
}
