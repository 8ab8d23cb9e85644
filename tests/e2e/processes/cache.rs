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
        sandbox.add_fixture("fx", &switches, json!({"shared": true}));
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
