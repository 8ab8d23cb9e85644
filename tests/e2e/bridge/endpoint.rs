//! `clarvis mcp serve --http`, and its tokens.

use std::net::TcpStream;

use clarvis_tests::{Running, Sandbox, process, wait_for, wait_until};
use serde_json::{Value, json};

use crate::host::{serve, strings, text_of};
use crate::web::{Client, create_token, message, start};

fn endpoint(sandbox: &Sandbox, arguments: &[&str]) -> (Running, Client) {
    let token = create_token(sandbox, &["main"]);
    let (command, address) = start(sandbox, arguments);
    (command, Client::new(&address, &token))
}

fn call(tool: &str, arguments: Value) -> Value {
    json!({"name": tool, "arguments": arguments})
}

#[test]
fn a_token_is_shown_once_kept_as_a_hash_and_survives_a_restart() {
    let sandbox = Sandbox::new();
    let token = sandbox.run(&["token", "create", "n8n"]).success().stdout.trim().to_owned();
    let stored = std::fs::read_to_string(sandbox.home().join("state/tokens.json")).unwrap();
    assert!(token.len() > 64 && !stored.contains(&token[8..]), "{stored}");
    sandbox.run(&["token", "create", "n8n"]).exits(2).stderr_has("token revoke n8n");
    sandbox.run(&["token", "create", "a b"]).exits(2).stderr_has("letters");
    sandbox.run(&["token", "create", "x", "--profile", "none"]).stderr_has("none");
    sandbox.run(&["token", "revoke", "n9n"]).stderr_has("n8n");
    sandbox.stop_daemon();
    sandbox.run(&["token", "list"]).success().stdout_has("n8n").lacks(&token);
    let (_command, address) = start(&sandbox, &[]);
    assert!(address.starts_with("127.0.0.1:"));
    assert_eq!(Client::new(&address, &token).initialize(json!({})).status, 200);
}

#[test]
fn a_request_needs_a_token_and_a_host_and_an_origin_of_ours() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let (_command, client) = endpoint(&sandbox, &["fx", "--allow-host", "host.docker.internal"]);
    let status = |name, value| client.with(name, value).initialize(json!({})).status;
    for wrong in ["", "Bearer", "Bearer clarvis_0", "Basic bWFpbg=="] {
        assert_eq!(status("Authorization", wrong), 401, "{wrong}");
    }
    for wrong in ["", "evil.example", "localhost.evil.example", "a@localhost", "192.0.2.1"] {
        assert_eq!(status("Host", wrong), 403, "{wrong}");
    }
    for wrong in ["https://evil.example", "null", "http://127.0.0.1.evil.example"] {
        assert_eq!(status("Origin", wrong), 403, "{wrong}");
    }
    assert_eq!(status("Content-Type", "text/plain"), 415);
    assert_eq!(client.with("Content-Length", "70000000").send("POST", "").status, 413);
    assert_eq!(client.send("POST", "{nonsense").json()["error"]["code"], -32700);
    assert_eq!(client.request("tools/list", json!({})).status, 400);
    assert_eq!(client.send("PUT", "").status, 405);
    assert_eq!(journal.starts().len(), 0);
    assert_eq!(status("Host", "host.docker.internal:80"), 200);
    assert_eq!(status("Origin", "http://localhost:6274"), 200);
}

#[test]
fn a_session_has_its_own_server_its_streams_and_an_end() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let (_command, client) = endpoint(&sandbox, &["fx"]);
    let [one, other] = [(); 2].map(|()| client.in_session(json!({"elicitation": {}})));
    let pid = |client: &Client| -> u32 {
        text_of(&client.request("tools/call", call("pid", json!({}))).json()["result"])
            .parse()
            .unwrap()
    };
    let first = pid(&one);
    assert_ne!(first, pid(&other));
    let large = one.request("tools/call", call("text", json!({"bytes": 1 << 20}))).json();
    assert_eq!(text_of(&large["result"]).len(), 1 << 20);

    let mut asking = one.request("tools/call", call("ask", json!({})));
    let answer = json!({"action": "accept", "content": {"name": "Ada"}});
    let answer = json!({"jsonrpc": "2.0", "id": asking.event().unwrap()["id"], "result": answer});
    assert_eq!(one.send("POST", &answer.to_string()).status, 202);
    assert!(text_of(&asking.event().unwrap()["result"]).contains("Ada"));
    assert_eq!(asking.event(), None);

    let mut general = one.send("GET", "");
    assert_eq!(one.send("GET", "").status, 409);
    one.request("tools/call", call("change", json!({"name": "fresh"}))).json();
    assert_eq!(general.event().unwrap()["method"], "notifications/tools/list_changed");
    let batch = one.send("POST", &format!("[{}]", message("ping", json!({})))).json();
    assert_eq!(batch[0]["result"], json!({}));

    let stranger = one.with("Authorization", &format!("Bearer {}", create_token(&sandbox, &["b"])));
    assert_eq!(stranger.request("ping", json!({})).status, 404);
    assert_eq!(one.send("DELETE", "").status, 200);
    process::wait_gone(first);
    assert_eq!(one.request("ping", json!({})).status, 404);
}

#[test]
fn stateless_requests_are_checked_apart_and_cancelled_by_a_disconnect() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let (_command, client) = endpoint(&sandbox, &["fx"]);
    let (hanging, body) = client.stateless("tools/call", call("hang", json!({})));
    let connection = hanging.begin("POST", &body);
    journal.wait_call("hang", 1);
    let echoed = client.request_stateless("tools/call", call("echo", json!({"text": "hi"})));
    assert_eq!(text_of(&echoed.json()["result"]), "hi");
    drop(connection);
    journal.wait_received("notifications/cancelled", 1);

    for (name, value) in
        [("Mcp-Name", "echo"), ("Mcp-Method", ""), ("MCP-Protocol-Version", "2025-11-25")]
    {
        let refused = hanging.with(name, value).send("POST", &body);
        assert_eq!(
            (refused.status, &refused.json()["error"]["code"]),
            (400, &json!(-32020)),
            "{name}"
        );
    }
    assert_eq!(client.request_stateless("ping", json!({})).status, 404);
    assert_eq!(journal.calls("hang").len(), 1);
}

#[test]
fn a_token_gives_its_profile_is_named_in_activity_and_ends_at_once() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    sandbox.edit_user_settings(|settings| {
        settings["profiles"] = json!({"few": {"tools": ["fx.hang"]}})
    });
    let token = create_token(&sandbox, &["robot", "--profile", "few"]);
    let (_command, address) = start(&sandbox, &[]);
    let client = Client::new(&address, &token).in_session(json!({}));
    assert_eq!(
        strings(&client.request("tools/list", json!({})).json()["result"]["tools"], "name"),
        ["fx__hang"]
    );
    assert_eq!(
        client.request("tools/call", call("fx__pid", json!({}))).json()["result"]["isError"],
        true
    );
    wait_until("the record", || sandbox.run(&["activity", "--json"]).stdout.contains("robot"));

    let mut general = client.send("GET", "");
    let hanging = client.begin("POST", &message("tools/call", call("fx__hang", json!({}))));
    journal.wait_call("hang", 1);
    sandbox.run(&["token", "revoke", "robot"]).success();
    assert_eq!(client.request("ping", json!({})).status, 401);
    assert!(
        Client::response(hanging).json()["error"]["message"]
            .to_string()
            .contains("outcome unknown")
    );
    assert_eq!(general.event(), None);
    process::wait_gone(journal.starts()[0]);
}

#[test]
fn the_endpoint_outlives_a_daemon_and_ends_with_its_command() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let token = create_token(&sandbox, &["main"]);
    let (command, address) = start(&sandbox, &["fx"]);
    serve(&sandbox, &["--http", &address]).run().stderr_has("cannot listen");
    serve(&sandbox, &["fy", "--http", "0"]).run().stderr_has("fx");

    let old = sandbox.daemon_pid();
    process::signal(old, process::Signal::Kill);
    process::wait_gone(old);
    // A killed process keeps its port until its last thread has gone.
    wait_until("the next daemon", || sandbox.daemon_log().matches("is listening on").count() > 1);
    wait_for("the next daemon's endpoint", || TcpStream::connect(&address).ok());
    Client::new(&address, &token).in_session(json!({}));
    drop(command);
    process::wait_gone(journal.starts()[0]);
    wait_until("the port to close", || TcpStream::connect(&address).is_err());
}

#[test]
fn an_argument_that_a_tool_wants_in_a_header_must_agree_with_it() {
    let sandbox = Sandbox::new();
    let region = json!({"region": {"type": "string", "x-mcp-header": "Region"}});
    let tool = json!({"name": "t", "inputSchema": {"type": "object", "properties": region}});
    sandbox.add_fixture("fx", &["--tool-json", &tool.to_string()], json!({}));
    let (_command, client) = endpoint(&sandbox, &["fx"]);
    client.request_stateless("tools/list", json!({})).json();
    let (client, body) = client.stateless("tools/call", call("t", json!({"region": "eu"})));
    for (header, status) in [("eu", 200), ("=?base64?ZXU=?=", 200), ("us", 400), ("", 400)] {
        assert_eq!(client.with("Mcp-Param-Region", header).send("POST", &body).status, status);
    }
}
