//! What changes between a host and a server of different revisions, and how URIs find their server.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

use crate::host::{Era, Host, serve, text_of};
use crate::puppet::{Puppet, text_result};

#[test]
fn a_result_that_is_no_object_is_wrapped_for_an_older_host() {
    let sandbox = Sandbox::new();
    let schema = json!({"type": "array", "items": {"$ref": "#/$defs/n"}, "$defs": {"n": {}}});
    let tool = json!({"name": "t", "inputSchema": {"type": "object"}, "outputSchema": schema});
    let tools = json!({"result": {"tools": [tool]}});
    let script =
        json!({"version": "2026-07-28", "capabilities": {"tools": {}}, "tools/list": tools});
    let server = Puppet::add(&sandbox, "p", script, json!({}));
    for (era, expected) in [(Era::Handshake, json!({"result": [1]})), (Era::Stateless, json!([1]))]
    {
        let mut host = Host::start(&sandbox, era, &["p"]);
        let shown = host.result("tools/list", json!({}))["tools"][0]["outputSchema"].take();
        if era == Era::Handshake {
            let reference = &shown["properties"]["result"]["items"]["$ref"];
            assert_eq!(reference, "#/properties/result/$defs/n");
        } else {
            assert_eq!(shown, schema);
        }
        let id = host.send("tools/call", json!({"name": "t"}));
        server.answer("tools/call", json!({"content": [], "structuredContent": [1]}));
        assert_eq!(host.response(id)["result"]["structuredContent"], expected);
    }
}

fn visit_first() -> Value {
    let page = json!({"mode": "url", "url": "https://example.com/pay", "elicitationId": "e", "message": "Pay"});
    json!({"code": -32042, "message": "visit first", "data": {"elicitations": [page]}})
}

#[test]
fn a_demand_for_a_visit_takes_the_form_that_the_host_knows() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, "2025-11-25", json!({}));
    let start = |era, modes| {
        Host::unmet(serve(&sandbox, &["p"]), era, json!({"elicitation": modes})).greeted()
    };
    let call = |host: &mut Host| {
        let id = host.send("tools/call", json!({"name": "t"}));
        server.fail("tools/call", visit_first());
        host.response(id)
    };

    let mut host = start(Era::Handshake, json!({"url": {}}));
    assert_eq!(call(&mut host)["error"], visit_first());
    server.notify("notifications/elicitation/complete", json!({"elicitationId": "e"}));
    assert_eq!(host.notification("notifications/elicitation/complete")["elicitationId"], "e");

    for era in [Era::Handshake, Era::Stateless] {
        let response = call(&mut start(era, json!({"form": {}})));
        assert!(text_of(&response["result"]).contains("https://example.com/pay"), "{response}");
    }

    let mut host = start(Era::Stateless, json!({"url": {}}));
    let asked = call(&mut host)["result"].take();
    assert_eq!(asked["inputRequests"]["question"]["params"]["url"], "https://example.com/pay");
    let answers = json!({"question": {"action": "accept"}});
    let retry =
        json!({"name": "t", "requestState": asked["requestState"], "inputResponses": answers});
    let id = host.send("tools/call", retry);
    // The person is not done yet, and is not asked again.
    server.fail("tools/call", visit_first());
    server.notify("notifications/elicitation/complete", json!({"elicitationId": "e"}));
    server.answer("tools/call", text_result("paid"));
    assert_eq!(text_of(&host.response(id)["result"]), "paid");
}

#[test]
fn a_batch_is_answered_by_one_array() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let call =
        |id, params| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params});
    host.bridge.send(json!([
        call(10, json!({"name": "sleep", "arguments": {"ms": 50, "text": "slow"}})),
        call(11, json!({"name": "hang"})),
        {"jsonrpc": "2.0", "id": 12, "method": "ping"},
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 11}},
    ]));
    let replies = host.next(Value::is_array);
    let ids: Vec<_> = replies.as_array().unwrap().iter().map(|reply| &reply["id"]).collect();
    assert_eq!((ids, text_of(&replies[1]["result"])), (vec![&json!(12), &json!(10)], "slow"));
}

#[test]
fn a_stateless_host_has_the_capabilities_of_each_request() {
    for (version, arguments, tool) in [
        ("2026-07-28", &["fx"][..], "ask"),
        ("2026-07-28", &[], "fx__ask"),
        ("2025-11-25", &["fx"], "ask"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &["--protocol", version], json!({}));
        let mut host = Host::start(&sandbox, Era::Stateless, arguments);
        assert_eq!(host.text(tool, json!({})), "not offered");
        host.capabilities = json!({"elicitation": {}});
        assert!(host.text(tool, json!({})).contains("Ada"), "{version} {tool}");
        host.capabilities = json!({});
        assert!(!host.text(tool, json!({})).contains("Ada"), "{version} {tool}");
    }
}

#[test]
fn a_template_beats_a_mention_and_a_failed_tool_list_hides_no_resource() {
    let sandbox = Sandbox::new();
    let schema = json!({"type": "object", "examples": ["db://users/7"]});
    let mentioning = json!({"name": "t", "inputSchema": schema}).to_string();
    sandbox.add_fixture("a", &["--tool-json", &mentioning], json!({}));
    let script = json!({
        "version": "2025-06-18",
        "capabilities": {"tools": {}, "resources": {}},
        "tools/list": {"error": {"code": -32603, "message": "no tools today"}},
        "resources/templates/list": {"result": {"resourceTemplates": [{"uriTemplate": "db://users/{id}"}]}},
    });
    let server = Puppet::add(&sandbox, "b", script, json!({}));
    for arguments in [&[][..], &["b"]] {
        let mut host = Host::start(&sandbox, Era::Handshake, arguments);
        let id = host.send("resources/read", json!({"uri": "db://users/7"}));
        server.answer("resources/read", json!({"contents": []}));
        assert_eq!(host.response(id)["result"], json!({"contents": []}));
        let listed = host.request("tools/list", json!({}));
        assert_eq!(listed["error"]["message"] == "no tools today", !arguments.is_empty());
    }
}
