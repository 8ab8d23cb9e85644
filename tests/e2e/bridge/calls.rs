//! Calls, their traffic, and messages that are too long or malformed.

use clarvis_tests::{Sandbox, process};
use serde_json::{Value, json};

use crate::host::{Era, Host, pairings, text_of};

#[test]
fn a_result_arrives_value_for_value() {
    let members = r#""content":[{"type":"new"}],"big":123456789012345678901234567890,"odd":"\ud800","far":1e999}"#;
    for (era, switches) in pairings() {
        let sandbox = Sandbox::new();
        sandbox.add_fixture("fx", &switches, json!({}));
        let mut host = Host::start(&sandbox, era, &["fx"]);
        host.send(
            "tools/call",
            json!({"name": "raw", "arguments": {"result": format!("{{{members}")}}),
        );
        let line = host.bridge.read_line();
        assert!(line.ends_with(&format!("{members}}}")), "{line}");
        assert_eq!(line.contains(r#""resultType":"complete""#), era == Era::Stateless);
    }
}

#[test]
fn the_hosts_meta_reaches_the_server_and_its_errors_come_back() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--protocol", "2025-06-18"], json!({}));
    let mut host = Host::start(&sandbox, Era::Stateless, &["fx"]);
    let response =
        host.request("tools/call", json!({"name": "error", "_meta": {"traceparent": "t"}}));
    assert_eq!(response["error"], json!({"code": -32603, "message": "it broke"}));
    let meta = &journal.calls("error")[0]["params"]["_meta"];
    assert_eq!(
        meta.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["traceparent", "progressToken"]
    );
}

#[test]
fn hosts_with_the_same_ids_and_tokens_get_only_their_own_traffic() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let mut hosts = ["a", "b"].map(|text| (text, Host::start(&sandbox, Era::Handshake, &["fx"])));
    for (text, host) in &mut hosts {
        let arguments = json!({"steps": 3, "ms": 20, "text": text});
        host.send(
            "tools/call",
            json!({"name": "progress", "arguments": arguments, "_meta": {"progressToken": "p"}}),
        );
        host.send("tools/call", json!({"name": "hang", "arguments": {"text": text}}));
    }
    for (text, host) in &mut hosts {
        assert_eq!(text_of(&host.response(2)["result"]), "done");
        let reports: Vec<_> = host
            .unread
            .iter()
            .map(|report| json!([report["params"]["progressToken"], report["params"]["message"]]))
            .collect();
        assert_eq!(reports, [1, 2, 3].map(|step| json!(["p", format!("{text} {step}")])));
    }
    journal.wait_call("hang", 2);
    hosts[1].1.notify("notifications/cancelled", json!({"requestId": 3}));
    let cancelled = journal.wait_received("notifications/cancelled", 1);
    let of_b =
        journal.calls("hang").into_iter().find(|call| call["params"]["arguments"]["text"] == "b");
    assert_eq!(cancelled["params"]["requestId"], of_b.unwrap()["id"]);
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn many_calls_in_flight_each_get_their_own_answer() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    let send = |n: u64| {
        host.send(
            "tools/call",
            json!({"name": "fx__sleep", "arguments": {"ms": n % 7, "text": n.to_string()}}),
        )
    };
    let ids: Vec<_> = (0..500).map(send).collect();
    for (n, id) in ids.into_iter().enumerate() {
        assert_eq!(text_of(&host.response(id)["result"]), n.to_string());
    }
}

#[test]
fn a_result_over_the_hosts_limit_is_saved_and_can_be_read_in_parts() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    assert_eq!(host.text("text", json!({"bytes": 8 << 20})).len(), 8 << 20);
    let notice = host.call("text", json!({"bytes": 11 << 20}));
    let words: Vec<_> = text_of(&notice).split([' ', ',']).collect();
    let last = words.iter().rfind(|word| word.starts_with("clarvis://")).unwrap();
    let (stem, parts) = last.rsplit_once('/').unwrap();
    let read = |part| {
        let result = host.result("resources/read", json!({"uri": format!("{stem}/{part}")}));
        result["contents"][0]["text"].as_str().unwrap().to_owned()
    };
    let joined: String = (1..=parts.parse::<u32>().unwrap()).map(read).collect();
    let file = words.iter().find(|word| word.ends_with(".json")).unwrap();
    assert!(joined == std::fs::read_to_string(file).unwrap());
    assert_eq!(text_of(&serde_json::from_str::<Value>(&joined).unwrap()).len(), 11 << 20);

    let mut roomy = Host::start(&sandbox, Era::Handshake, &["fx", "--max-message", "64"]);
    assert_eq!(roomy.text("text", json!({"bytes": 11 << 20})).len(), 11 << 20);
}

#[test]
fn a_bad_message_gets_an_error_and_the_next_is_served() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    host.bridge.send("{not json");
    assert_eq!(host.next(|message| message["id"].is_null())["error"]["code"], -32700);
    assert_eq!(host.request("tasks/list", json!({}))["error"]["code"], -32601);
    assert_eq!(host.request("tools/call", json!({"name": "nothing"}))["error"]["code"], -32602);
    let future = json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}});
    let refusal = host.request("tools/list", future)["error"].take();
    assert_eq!(
        (&refusal["code"], &refusal["data"]["supported"][0]),
        (&json!(-32022), &json!("2026-07-28"))
    );
    let text = "x".repeat(64 << 20);
    host.bridge.send(format_args!(
        r#"{{"jsonrpc":"2.0","id":77,"method":"ping","params":{{"text":"{text}"}}}}"#
    ));
    assert!(host.response(77)["error"]["message"].as_str().unwrap().contains("64 MiB"));
    assert_eq!(host.text("echo", json!({"text": "still here"})), "still here");
}

#[test]
fn the_end_of_input_answers_what_is_in_flight_and_stops_private_servers() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    host.send("tools/call", json!({"name": "sleep", "arguments": {"ms": 100, "text": "late"}}));
    host.bridge.finish().success().stdout_has("late");
    process::wait_gone(journal.starts()[0]);
}

#[test]
fn a_killed_bridge_cancels_its_calls() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    host.send("tools/call", json!({"name": "hang"}));
    let call = journal.wait_call("hang", 1);
    drop(host);
    assert_eq!(
        journal.wait_received("notifications/cancelled", 1)["params"]["requestId"],
        call["id"]
    );
}
