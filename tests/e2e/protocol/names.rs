//! Identities, and the names that models see.

use std::collections::{BTreeMap, HashSet};

use clarvis_tests::Sandbox;
use serde_json::json;

fn add(sandbox: &Sandbox, server: &str, tools: &[&str]) {
    let switches = tools.iter().flat_map(|tool| ["--tool", tool]).chain(["--only-tools"]);
    sandbox.add_fixture(server, &switches.collect::<Vec<_>>(), json!({}));
}

fn model_names(sandbox: &Sandbox, scope: &[&str]) -> BTreeMap<String, String> {
    let rows = sandbox.clarvis(&["mcp", "tools", "--json"]).args(scope).run().success().json();
    let pairs = rows.as_array().unwrap().iter().map(|row| (&row["id"], &row["model_name"]));
    pairs.map(|(id, name)| (id.as_str().unwrap().into(), name.as_str().unwrap().into())).collect()
}

#[test]
fn an_identity_is_never_split_at_the_first_dot() {
    let sandbox = Sandbox::new();
    for server in ["a", "a.b", "@org/my server", "docs.example.com"] {
        add(&sandbox, server, &[&format!("{}.x", server.len())]);
    }
    for (server, tool) in
        [("a", "1.x"), ("a.b", "3.x"), ("@org/my server", "14.x"), ("docs.example.com", "16.x")]
    {
        assert_eq!(sandbox.call(&format!("{server}.{tool}"), &[]).text(), format!("{tool} {{}}"));
    }
}

#[test]
fn an_ambiguous_identity_names_both_servers_and_calls_neither() {
    let sandbox = Sandbox::new();
    add(&sandbox, "db", &["prod.drop"]);
    add(&sandbox, "db.prod", &["drop"]);
    for _uncached_then_cached in 0..2 {
        sandbox.call("db.prod.drop", &[]).exits(2).stderr_has("`db`").stderr_has("`db.prod`");
    }
    for server in ["db", "db.prod"] {
        assert!(sandbox.journal(server).received("tools/call").is_empty());
    }
}

#[test]
fn model_names_are_valid_unique_and_bare_where_they_can_be() {
    let sandbox = Sandbox::new();
    let (longest, long) = ("n".repeat(64), "n".repeat(69));
    let (first, second) = (format!("{long}1"), format!("{long}2"));
    add(&sandbox, "one", &["alone", "search", "Case", "a.b", "a_b", "clarvis_own", &longest]);
    add(&sandbox, "two", &["search", "case", &first, &second, "ünï", "日本", "中文"]);
    add(&sandbox, "three", &["one_search", "one__search", "one-search"]);
    add(&sandbox, "clarvis", &["search"]);
    add(&sandbox, "t.w o", &["search"]);

    let names = model_names(&sandbox, &[]);
    assert_eq!(names.len(), 19, "{names:#?}");
    let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    for name in names.values() {
        assert!(valid.is_match(name) && !name.starts_with("clarvis_"), "{name}");
    }
    let distinct: HashSet<_> = names.values().map(|name| name.to_lowercase()).collect();
    assert_eq!(distinct.len(), names.len(), "{names:#?}");

    for bare in ["one.alone", "one.a_b", "three.one__search", &format!("one.{longest}")] {
        assert_eq!(names[bare], bare.split_once('.').unwrap().1);
    }
    for clashing in ["one.search", "two.search", "one.Case", "two.case"] {
        assert!(names[clashing].contains(&clashing[..3]), "{names:#?}");
    }
    sandbox.stop_daemon();
    assert_eq!(model_names(&sandbox, &[]), names);
}

#[test]
fn model_names_do_not_depend_on_the_order_of_entries_or_connections() {
    let names_after = |order: [&str; 3]| {
        let sandbox = Sandbox::new();
        order.iter().for_each(|server| add(&sandbox, server, &["search", "x.y", "x y"]));
        order.iter().for_each(|server| drop(model_names(&sandbox, &[server])));
        model_names(&sandbox, &[])
    };
    assert_eq!(names_after(["a.b", "a_b", "a b"]), names_after(["a b", "a_b", "a.b"]));
}

#[test]
fn listing_one_server_shows_the_same_model_names() {
    let sandbox = Sandbox::new();
    add(&sandbox, "one", &["search"]);
    add(&sandbox, "two", &["search"]);
    let all = model_names(&sandbox, &[]);
    assert_eq!(model_names(&sandbox, &["one"])["one.search"], all["one.search"]);
}
