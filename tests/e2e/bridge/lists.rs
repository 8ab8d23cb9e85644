//! What a host is shown.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::host::{ERAS, Era, Host, pairings, serve, strings, text_of};

#[test]
fn one_server_is_transparent() {
    let tool = json!({
        "name": "odd.name",
        "inputSchema": {"type": "object"},
        "annotations": {"readOnlyHint": true},
        "_meta": {"ui": {"resourceUri": "ui://fixture/app"}},
        "unheardOf": [1],
    });
    for (era, [flag, version]) in pairings() {
        let sandbox = Sandbox::new();
        let switches =
            [flag, version, "--instructions", "Be brief.", "--tool-json", &tool.to_string()];
        sandbox.add_fixture("fx", &switches, json!({}));
        let mut host = Host::start(&sandbox, era, &["fx"]);
        assert_eq!(host.greeting["instructions"], "Be brief.");
        assert_eq!(host.result("tools/list", json!({}))["tools"], json!([tool]));
        assert_eq!(
            strings(&host.result("prompts/list", json!({}))["prompts"], "name"),
            ["greet", "plain"]
        );
        let app = host.result("resources/read", json!({"uri": "ui://fixture/app"}));
        assert_eq!(app["contents"][0]["text"], "<p>app</p>");
        if era == Era::Stateless {
            assert_eq!(app["resultType"], "complete");
            assert!(app["ttlMs"].is_number() && app["cacheScope"].is_string(), "{app}");
            let missing = host.request("resources/read", json!({"uri": "fixture://missing"}));
            assert_eq!(missing["error"]["code"], -32602);
        } else {
            assert_eq!(host.greeting["protocolVersion"], "2025-06-18");
        }
    }
}

#[test]
fn all_servers_get_short_unique_names_that_survive_a_restart() {
    let sandbox = Sandbox::new();
    let long = ["1", "2"].map(|end| format!("{}{end}", "x".repeat(69)));
    let tools = ["plain", "a.b", "a_b", &long[0], &long[1]];
    let switches: Vec<_> =
        tools.iter().flat_map(|tool| ["--tool", tool]).chain(["--only-tools"]).collect();
    sandbox.add_fixture("fx", &switches, json!({}));
    let names = Host::start(&sandbox, Era::Handshake, &[]).tool_names();
    assert_eq!((names[0].as_str(), names[2].as_str()), ("fx__plain", "fx__a_b"));
    for name in &names {
        assert!(format!("mcp__clarvis__{name}").len() <= 64, "{name}");
        assert!(name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'), "{name}");
    }
    sandbox.stop_daemon();
    let mut host = Host::start(&sandbox, Era::Stateless, &[]);
    for (name, tool) in names.iter().zip(tools) {
        assert_eq!(host.text(name, json!({})), format!("{tool} {{}}"));
    }
}

#[test]
fn a_cached_list_starts_nothing() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--instructions", "Be brief."], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    let first = host.tool_names();
    host.result("prompts/list", json!({}));
    drop(host);
    sandbox.stop_daemon();
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    assert_eq!(host.tool_names(), first);
    assert_eq!(host.greeting["instructions"], "## fx\nBe brief.");
    assert_eq!(
        strings(&host.result("prompts/list", json!({}))["prompts"], "name"),
        ["fx__greet", "fx__plain"]
    );
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn the_first_list_is_complete_despite_a_slow_and_a_broken_server() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    sandbox.add_fixture(
        "slow",
        &["--start-delay-ms", "1500", "--tool", "t", "--only-tools"],
        json!({}),
    );
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    assert_eq!(host.tool_names(), ["slow__t"]);
    host.bridge.wait_stderr("boom");
    let refused = host.call("broken__echo", json!({}));
    assert!(refused["isError"] == true && text_of(&refused).contains("`broken`"), "{refused}");
}

#[test]
fn a_server_that_is_too_slow_for_the_first_list_joins_later() {
    let sandbox = Sandbox::new();
    let gate = sandbox.path("gate");
    sandbox.add_fixture("fast", &["--tool", "t", "--only-tools"], json!({}));
    sandbox.add_fixture("stuck", &["--start-gate", gate.to_str().unwrap()], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    assert_eq!(host.tool_names(), ["fast__t"]);
    sandbox.write(&gate, "");
    host.await_tool("stuck__echo");
}

#[test]
fn one_server_that_cannot_start_fails_the_handshake_with_the_reason() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    for (server, reason) in [("broken", "boom"), ("brokn", "did you mean `broken`")] {
        let response = Host::unmet(serve(&sandbox, &[server]), Era::Handshake, json!({})).greet();
        assert!(response["error"]["message"].as_str().unwrap().contains(reason), "{response}");
    }
}

#[test]
fn filters_and_deny_rules_hide_and_refuse() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"disabled_tools": ["echo"]}));
    sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["fx.add"]}));
    for (arguments, prefix) in [(&["fx"][..], ""), (&[], "fx__")] {
        let mut host = Host::start(&sandbox, Era::Handshake, arguments);
        let names = host.tool_names();
        assert!(names.contains(&format!("{prefix}pid")));
        for tool in ["echo", "add"] {
            let name = format!("{prefix}{tool}");
            assert!(!names.contains(&name));
            assert_eq!(host.call(&name, json!({}))["isError"], true);
        }
    }
    assert_eq!(journal.received("tools/call").len(), 0);
}

#[test]
fn search_stays_small_and_reaches_every_tool() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("many", &["--tools", "5000"], json!({}));
    sandbox.add_fixture("fx", &["--instructions", "Be brief."], json!({}));
    for era in ERAS {
        let mut host = Host::start(&sandbox, era, &["--search"]);
        let listed = host.result("tools/list", json!({}));
        assert_eq!(strings(&listed["tools"], "name"), ["search_tools", "call_tool"]);
        // No tokenizer makes more than a token of a byte.
        assert!(listed.to_string().len() + host.greeting.to_string().len() < 2000);
        let found = host.text("search_tools", json!({"query": "add two integers"}));
        let found: Value = serde_json::from_str(&found).unwrap();
        assert_eq!(found["tools"][0]["name"], "fx.add");
        assert_eq!(found["instructions"]["fx"], "Be brief.");
        assert_eq!(
            host.text("call_tool", json!({"name": "fx.add", "arguments": {"a": 2, "b": 3}})),
            "5"
        );
    }
}

#[test]
fn a_list_too_long_for_one_message_comes_in_pages() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--tools", "300", "--description-bytes", "5000"], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx", "--max-message", "1"]);
    let first = host.result("tools/list", json!({}));
    let second = host.result("tools/list", json!({"cursor": first["nextCursor"]}));
    assert!(first.to_string().len() < 1 << 20 && second["nextCursor"].is_null());
    let names = [strings(&first["tools"], "name"), strings(&second["tools"], "name")].concat();
    assert_eq!(names, (0..300).map(|n| format!("tool_{n}")).collect::<Vec<_>>());
}

#[test]
fn a_uri_reaches_its_own_server() {
    let sandbox = Sandbox::new();
    let (a, b) =
        (sandbox.add_fixture("a", &[], json!({})), sandbox.add_fixture("b", &[], json!({})));
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    let uris = strings(&host.result("resources/list", json!({}))["resources"], "uri");
    assert!(uris.contains(&"clarvis://via/b/fixture://note".to_owned()), "{uris:?}");
    let ambiguous = host.request("resources/read", json!({"uri": "fixture://note"}));
    assert!(ambiguous["error"]["message"].as_str().unwrap().contains("`a` or `b`"), "{ambiguous}");
    host.result("resources/read", json!({"uri": "clarvis://via/b/fixture://note"}));
    assert_eq!((a.received("resources/read").len(), b.received("resources/read").len()), (0, 1));

    sandbox.run(&["mcp", "disable", "b"]).success();
    let item = host.result("resources/read", json!({"uri": "fixture://items/7"}));
    assert_eq!(item["contents"][0]["text"], "item 7");
}

#[test]
fn prompts_and_completions_go_to_their_server() {
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &switches, json!({}));
        let mut host = Host::start(&sandbox, era, &[]);
        let prompt =
            host.result("prompts/get", json!({"name": "fx__greet", "arguments": {"name": "Ada"}}));
        assert_eq!(prompt["messages"][0]["content"]["text"], "Say hello to Ada.");
        let params = json!({"ref": {"type": "ref/prompt", "name": "fx__greet"}, "argument": {"name": "name", "value": "al"}});
        assert_eq!(
            host.result("completion/complete", params)["completion"]["values"],
            json!(["alpha", "alps"])
        );
    }
}

#[test]
fn all_servers_leave_out_those_of_a_project_file_that_the_host_reads_itself() {
    let sandbox = Sandbox::new();
    let entry = sandbox.fixture_entry("repo", &["--tool", "t", "--only-tools"], json!({}));
    sandbox.write(".mcp.json", json!({"mcpServers": {"repo": entry}}).to_string());
    sandbox.approve();
    for (name, count) in [("claude-code", 0), ("other", 1)] {
        let mut host = Host::unmet(serve(&sandbox, &[]), Era::Handshake, json!({}));
        host.name = name;
        assert_eq!(host.greeted().tool_names().len(), count, "{name}");
    }
}
