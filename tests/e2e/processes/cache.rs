//! Nothing starts until it is needed.

use clarvis_tests::{Cmd, Sandbox, process};
use serde_json::json;

fn ids(listing: Cmd) -> Vec<String> {
    let rows = listing.run().success().json();
    rows.as_array().unwrap().iter().map(|row| row["id"].as_str().unwrap().to_owned()).collect()
}

fn tools(sandbox: &Sandbox) -> Cmd {
    sandbox.clarvis(&["mcp", "tools", "--json"])
}

#[test]
fn listing_servers_starts_none() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"required": true}));
    assert_eq!(sandbox.server("fx")["state"], "declared");
    sandbox.run(&["mcp", "get", "fx"]).success();
    sandbox.run(&["mcp", "logs", "fx"]).success();
    assert!(journal.starts().is_empty());

    let checked = sandbox.run(&["mcp", "list", "--check", "--json"]).success().json();
    assert_eq!(checked[0]["state"], "connected");
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn what_was_listed_before_is_listed_without_a_start() {
    // The stateless era's lists come with `ttlMs: 0`, which must not start a process either.
    for revision in ["2025-11-25", "2026-07-28"] {
        let sandbox = Sandbox::new();
        let journal = sandbox.add_fixture("fx", &["--protocol", revision], json!({}));
        let first = ids(tools(&sandbox));
        assert!(first.contains(&"fx.echo".to_owned()), "{first:?}");
        sandbox.run(&["mcp", "prompts"]).success();
        let starts = journal.starts();

        assert_eq!(ids(tools(&sandbox)), first);
        sandbox.stop_daemon();
        assert_eq!(ids(tools(&sandbox)), first);
        sandbox.run(&["mcp", "prompts"]).success().stdout_has("greet");
        assert_eq!(journal.starts(), starts);
    }
}

#[test]
fn a_call_starts_only_its_own_server() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("used", &[], json!({}));
    let unused = sandbox.add_fixture("unused", &[], json!({}));
    assert_eq!(sandbox.call("used.echo", &["text=hi"]).text(), "hi");
    assert!(unused.starts().is_empty());
}

#[test]
fn a_name_missing_from_the_cache_is_looked_up_live() {
    for shared in [false, true] {
        let sandbox = Sandbox::new();
        let switches = ["--protocol", "2025-11-25", "--tools-file", "tools.txt"];
        sandbox.add_fixture("fx", &switches, json!({"shared": shared}));
        assert!(!ids(tools(&sandbox)).contains(&"fx.late".to_owned()));

        sandbox.write("tools.txt", "late\n");
        assert_eq!(sandbox.call("fx.late", &[]).text(), "late {}");
        assert!(ids(tools(&sandbox)).contains(&"fx.late".to_owned()));
        sandbox.call("fx.lte", &[]).exits(2).stderr_has("fx.late");
    }
}

#[test]
fn connecting_refreshes_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.write("tools.txt", "old\n");
    let switches = ["--only-tools", "--tool", "pid", "--tools-file", "tools.txt"];
    sandbox.add_fixture("fx", &switches, json!({}));
    assert_eq!(ids(tools(&sandbox)), ["fx.pid", "fx.old"]);

    sandbox.write("tools.txt", "new\n");
    process::wait_gone(crate::pid(sandbox.call("fx.pid", &[])));
    sandbox.stop_daemon();
    assert_eq!(ids(tools(&sandbox)), ["fx.pid", "fx.new"]);
}

#[test]
fn a_lapsed_ttl_refreshes_a_connected_server_and_a_live_one_does_not() {
    for (ttl, expected) in [("0", vec!["fx.added"]), ("3600000", vec![])] {
        let sandbox = Sandbox::new();
        let switches = ["--only-tools", "--tools", "0", "--tools-file", "more", "--ttl-ms", ttl];
        let switches = [&switches[..], &["--protocol", "2026-07-28"]].concat();
        sandbox.add_fixture("fx", &switches, json!({"shared": true}));
        sandbox.run(&["mcp", "list", "--check"]).success();
        assert!(ids(tools(&sandbox)).is_empty());
        sandbox.write("more", "added\n");
        assert_eq!(ids(tools(&sandbox)), expected, "ttlMs {ttl}");
    }
}

#[test]
fn another_launch_or_owner_has_another_catalog() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--only-tools", "--tool", "${KIND}"], json!({}));
    assert_eq!(ids(tools(&sandbox).env("KIND", "read")), ["fx.read"]);
    assert_eq!(ids(tools(&sandbox).env("KIND", "write")), ["fx.write"]);
    assert_eq!(ids(tools(&sandbox).env("KIND", "read")), ["fx.read"]);
    assert_eq!(journal.starts().len(), 2);
    assert_eq!(ids(tools(&sandbox).env("KIND", "read").args(["--owner", "second"])), ["fx.read"]);
    assert_eq!(journal.starts().len(), 3);
}

#[test]
fn a_damaged_cache_is_only_a_miss() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--only-tools", "--tool", "marked_tool"], json!({}));
    assert_eq!(ids(tools(&sandbox)), ["fx.marked_tool"]);
    sandbox.stop_daemon();

    let mut damaged = 0;
    for file in crate::files_in(&sandbox.home().join("state/catalogs")) {
        let bytes = std::fs::read(&file).unwrap();
        if String::from_utf8_lossy(&bytes).contains("marked_tool") {
            std::fs::write(&file, &bytes[..bytes.len() / 2]).unwrap();
            damaged += 1;
        }
    }
    assert_eq!(damaged, 1);
    assert_eq!(ids(tools(&sandbox)), ["fx.marked_tool"]);
}

#[test]
fn a_disabled_server_is_neither_listed_from_the_cache_nor_started() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    assert!(ids(tools(&sandbox)).contains(&"fx.echo".to_owned()));
    sandbox.add_fixture("fx", &[], json!({"enabled": false}));

    assert!(!ids(tools(&sandbox)).contains(&"fx.echo".to_owned()));
    let refused = sandbox.call("fx.echo", &["text=hi"]).stderr_has("disabled");
    assert!(matches!(refused.code, Some(2 | 4)), "{refused}");
    sandbox.run(&["mcp", "list", "--check"]).success();
    assert_eq!(sandbox.server("fx")["state"], "declared");
    assert_eq!(journal.starts().len(), 1);
}

#[cfg(unix)]
#[test]
fn an_edited_script_is_started_and_asked_again() {
    let sandbox = Sandbox::new();
    let fixture = clarvis_tests::binary("fixture");
    let script = |line: &str| sandbox.write(sandbox.path("server.sh"), line);
    let offering =
        |tool| script(&format!("exec '{}' --only-tools --tool {tool}", fixture.display()));
    sandbox.add_server("fx", json!({"command": "sh", "args": [offering("old")]}));
    assert_eq!(ids(tools(&sandbox)), ["fx.old"]);
    offering("new");
    assert_eq!(ids(tools(&sandbox)), ["fx.new"]);
    sandbox.stop_daemon();
    script("if then");
    sandbox.run(&["mcp", "tools", "fx"]).exits(3);
}

#[test]
fn after_a_failed_start_nothing_is_listed_from_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--crash-if", "broken"], json!({}));
    sandbox.run(&["mcp", "tools", "fx"]).success();
    sandbox.write("broken", "");
    sandbox.call("fx.pid", &[]).exits(3);
    sandbox.stop_daemon();
    sandbox.run(&["mcp", "tools", "fx"]).exits(3).stderr_has("boom");
}

#[test]
fn an_old_catalog_is_served_and_checked_in_the_background() {
    let sandbox = Sandbox::new();
    let switches = ["--only-tools", "--tool", "pid", "--tools-file", "more", "--start-gate", "go"];
    sandbox.add_fixture("fx", &switches, json!({}));
    let gate = sandbox.write("go", "");
    assert_eq!(ids(tools(&sandbox)), ["fx.pid"]);
    sandbox.stop_daemon();
    let mut files = crate::files_in(&sandbox.home().join("state/catalogs"));
    files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
    assert_eq!(files.len(), 1);
    // Version 0.1.0 wrote this for the same server, with no stamp and no date.
    std::fs::write(&files[0], include_str!("catalog-0.1.0.json")).unwrap();

    std::fs::remove_file(gate).unwrap();
    sandbox.write("more", "added\n");
    assert_eq!(ids(tools(&sandbox)), ["fx.pid"]);
    sandbox.write("go", "");
    clarvis_tests::wait_until("the check", || ids(tools(&sandbox)) == ["fx.pid", "fx.added"]);
}
