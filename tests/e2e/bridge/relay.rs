//! With one private server, what Clarvis does not handle passes in both directions.

use clarvis_tests::{Sandbox, wait_until};
use serde_json::{Value, json};

use crate::host::{ERAS, Era, Host, serve, text_of};
use crate::puppet::{Puppet, text_result};

const OLD: &str = "2025-06-18";
const NEW: &str = "2026-07-28";

fn host(sandbox: &Sandbox, era: Era, capabilities: Value) -> Host {
    Host::unmet(serve(sandbox, &["p"]), era, capabilities).greeted()
}

#[test]
fn each_side_meets_the_other_under_its_own_name_and_capabilities() {
    let sandbox = Sandbox::new();
    let theirs =
        json!({"logging": {}, "experimental": {"x/y": {"a": 1}}, "extensions": {"e/f": {}}});
    let server = Puppet::with(&sandbox, OLD, theirs.clone());
    let ours = json!({"sampling": {"tools": {}}, "experimental": {"h": {}}, "roots": {}});
    let host = host(&sandbox, Era::Handshake, ours);

    let hello = server.next(|_| true);
    let expected = json!({
        "protocolVersion": OLD,
        "clientInfo": {"name": "scripted", "version": "1"},
        // Roots need `roots: true` in the entry.
        "capabilities": {"sampling": {"tools": {}}, "experimental": {"h": {}}},
    });
    assert_eq!((&hello["method"], &hello["params"]), (&json!("initialize"), &expected));
    let mut expected = theirs;
    expected["tools"] = json!({"listChanged": true});
    assert_eq!(host.greeting["capabilities"], expected);
    sandbox.run(&["daemon", "status"]).success().stdout_has("scripted");
}

#[test]
fn unknown_methods_parameters_and_notifications_pass_both_ways() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, OLD, json!({}));
    let mut host = host(&sandbox, Era::Handshake, json!({}));

    let id = host.send("x/\"odd\"", json!({"a": [1]}));
    assert_eq!(server.answer("x/\"odd\"", json!({"b": 2}))["params"]["a"], json!([1]));
    assert_eq!(host.response(id)["result"], json!({"b": 2}));
    let id = host.send("tools/call", json!({"name": "t", "novel": true}));
    assert_eq!(server.answer("tools/call", text_result("ok"))["params"]["novel"], true);
    host.response(id);

    host.notify("notifications/x", json!({"n": 1}));
    assert_eq!(server.expect("notifications/x")["params"], json!({"n": 1}));
    server.notify("notifications/y", json!({"n": 2}));
    assert_eq!(host.notification("notifications/y"), json!({"n": 2}));

    server.send(json!({"id": "s1", "method": "x/ask", "params": {"q": 1}}));
    let question: Value = serde_json::from_str(&host.bridge.read_line()).unwrap();
    assert_eq!((&question["method"], &question["params"]), (&json!("x/ask"), &json!({"q": 1})));
    let refusal = json!({"code": -1, "message": "no", "data": 7});
    host.bridge.send(json!({"jsonrpc": "2.0", "id": question["id"], "error": refusal}));
    assert_eq!(server.next(|message| message["id"] == "s1")["error"], refusal);
    assert_eq!(host.request("prompts/list", json!({}))["error"]["code"], -32601);
}

#[test]
fn a_tool_call_cannot_pass_the_guards_in_disguise() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, OLD, json!({}));
    sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["p.t"]}));
    let mut host = host(&sandbox, Era::Handshake, json!({}));
    host.notify("tools/call", json!({"name": "t"}));
    assert_eq!(host.request("Tools/Call", json!({"name": "t"}))["error"]["code"], -32601);
    host.notify("notifications/last", json!({}));
    let first =
        server.next(|it| it["params"]["name"] == "t" || it["method"] == "notifications/last");
    assert_eq!(first["method"], "notifications/last");
}

#[test]
fn sampling_reaches_a_host_of_either_era() {
    for era in ERAS {
        for version in ["2025-11-25", NEW] {
            let sandbox = Sandbox::new();
            sandbox.add_fixture("p", &["--protocol", version], json!({}));
            let mut host = host(&sandbox, era, json!({"sampling": {}}));
            let sample = json!({"method": "sampling/createMessage", "params": {"maxTokens": 5}});
            assert!(host.text("request", sample).contains("a sampled text"), "{era:?} {version}");
        }
    }
}

#[test]
fn a_shared_server_is_relayed_nothing() {
    let sandbox = Sandbox::new();
    let script = json!({"version": OLD, "capabilities": {"tools": {}, "logging": {}}});
    let server = Puppet::add(&sandbox, "p", script, json!({"shared": true}));
    let mut host = host(&sandbox, Era::Handshake, json!({"sampling": {}}));
    let hello = &server.expect("initialize")["params"];
    assert_eq!(
        (&hello["clientInfo"]["name"], &hello["capabilities"]),
        (&json!("clarvis"), &json!({}))
    );
    assert!(host.greeting["capabilities"]["logging"].is_null());
    assert_eq!(host.request("x/y", json!({}))["error"]["code"], -32601);
}

#[test]
fn a_server_that_may_push_starts_with_the_session_although_it_is_cached() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, OLD, json!({"experimental": {"claude/channel": {}}}));
    for round in 0..2 {
        let mut host = host(&sandbox, Era::Handshake, json!({}));
        server.expect("tools/list");
        server.notify("notifications/claude/channel", json!({"round": round}));
        assert_eq!(host.notification("notifications/claude/channel")["round"], round);
        host.bridge.finish().success();
    }
}

#[test]
fn log_messages_follow_the_hosts_level() {
    let log = |level: &str| json!({"level": level, "data": "text"});
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, OLD, json!({"logging": {}}));
    let mut old = host(&sandbox, Era::Handshake, json!({}));
    let id = old.send("logging/setLevel", json!({"level": "info"}));
    assert_eq!(server.answer("logging/setLevel", json!({}))["params"]["level"], "info");
    old.response(id);
    server.notify("notifications/message", log("info"));
    assert_eq!(old.notification("notifications/message"), log("info"));

    let mut new = host(&sandbox, Era::Stateless, json!({}));
    let meta = json!({"io.modelcontextprotocol/logLevel": "warning"});
    let id = new.send("tools/call", json!({"name": "t", "_meta": meta}));
    let call = server.expect("tools/call");
    server.notify("notifications/message", log("debug"));
    server.notify("notifications/message", log("error"));
    server.send(json!({"id": call["id"], "result": text_result("ok")}));
    new.response(id);
    assert_eq!(new.notification("notifications/message"), log("error"));
}

#[test]
fn a_stateless_pair_exchanges_its_own_questions_state_and_capabilities() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, NEW, json!({}));
    let mut host = host(&sandbox, Era::Stateless, json!({}));
    host.capabilities = json!({"elicitation": {}, "sampling": {}});
    let id = host.send("tools/call", json!({"name": "t"}));
    let question = json!({"method": "elicitation/create", "params": {"message": "?"}});
    let asking = json!({
        "resultType": "input_required", "inputRequests": {"own": question}, "requestState": "s",
    });
    let call = server.answer("tools/call", asking.clone());
    let told = &call["params"]["_meta"]["io.modelcontextprotocol/clientCapabilities"];
    assert_eq!((told, &host.response(id)["result"]), (&host.capabilities.clone(), &asking));

    host.send(
        "tools/call",
        json!({"name": "t", "requestState": "s", "inputResponses": {"own": 1}}),
    );
    let retry = &server.expect("tools/call")["params"];
    assert_eq!((&retry["requestState"], &retry["inputResponses"]["own"]), (&json!("s"), &json!(1)));
}

#[test]
fn an_extension_has_its_part_of_a_listen_request() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, NEW, json!({}));
    let mut host = host(&sandbox, Era::Stateless, json!({}));
    let filter = json!({"taskIds": ["1"], "toolsListChanged": true});
    let id = host.send("subscriptions/listen", json!({"notifications": filter}));
    let key = "io.modelcontextprotocol/subscriptionId";
    let meta = json!({key: server.expect("subscriptions/listen")["id"]});
    let agreed = json!({"_meta": meta, "notifications": {"taskIds": ["1"]}});
    server.notify("notifications/subscriptions/acknowledged", agreed);
    assert_eq!(
        host.notification("notifications/subscriptions/acknowledged")["notifications"],
        filter
    );
    server.notify("notifications/tasks", json!({"_meta": meta, "taskId": "1"}));
    assert_eq!(host.notification("notifications/tasks")["_meta"][key], id);
}

fn server_with_tasks(sandbox: &Sandbox, entry: Value) -> Puppet {
    let tool = json!({"name": "t", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}});
    let script = json!({
        "version": "2025-11-25",
        "capabilities": {"tools": {}, "tasks": {"requests": {"tools": {"call": {}}}}},
        "tools/list": {"result": {"tools": [tool]}},
    });
    Puppet::add(sandbox, "p", script, entry)
}

fn start_task(host: &mut Host, server: &Puppet) {
    let id =
        host.send("tools/call", json!({"name": "t", "task": {}, "_meta": {"progressToken": "k"}}));
    let task = json!({"task": {"taskId": "1", "status": "working", "ttl": null}});
    let call = server.answer("tools/call", task.clone());
    assert_eq!(host.response(id)["result"], task);
    let token = &call["params"]["_meta"]["progressToken"];
    server.notify("notifications/progress", json!({"progressToken": token, "progress": 1}));
    assert_eq!(host.notification("notifications/progress")["progressToken"], "k");
}

#[test]
fn a_running_task_keeps_its_server() {
    let sandbox = Sandbox::new();
    let server = server_with_tasks(&sandbox, json!({"idle_timeout_sec": 1}));
    sandbox.add_fixture("clock", &[], json!({"idle_timeout_sec": 2, "shared": true}));
    let mut host = host(&sandbox, Era::Handshake, json!({}));
    start_task(&mut host, &server);
    // A server with a longer limit that was used later has been stopped by now.
    let clock = sandbox.call("clock.pid", &[]).text().parse().unwrap();
    wait_until("the other server's stop", || !clarvis_tests::process::is_alive(clock));

    let id = host.send("tasks/result", json!({"taskId": "1"}));
    let next = server.next(|it| it["method"] == "initialize" || it["method"] == "tasks/result");
    assert_eq!(next["method"], "tasks/result");
    server.send(json!({"id": next["id"], "result": text_result("done")}));
    assert_eq!(text_of(&host.response(id)["result"]), "done");
}

#[test]
fn a_post_hook_sees_the_result_of_a_task() {
    let sandbox = Sandbox::new();
    let server = server_with_tasks(&sandbox, json!({}));
    sandbox.edit_user_settings(|settings| {
        settings["hooks"] =
            json!([{"event": "post_tool_use", "command": "grep -q secret && exit 2; exit 0"}]);
    });
    let mut host = host(&sandbox, Era::Handshake, json!({}));
    start_task(&mut host, &server);
    let id = host.send("tasks/result", json!({"taskId": "1"}));
    server.answer("tasks/result", text_result("a secret"));
    let result = host.response(id)["result"].take();
    assert!(result["isError"] == true && !result.to_string().contains("a secret"), "{result}");
}

#[test]
fn a_tool_that_requires_a_task_works_for_callers_that_know_none() {
    let sandbox = Sandbox::new();
    let server = server_with_tasks(&sandbox, json!({}));
    let play = || {
        let call =
            server.answer("tools/call", json!({"task": {"taskId": "1", "status": "working"}}));
        assert!(call["params"]["task"].is_object());
    };
    let command = sandbox.clarvis(&["mcp", "call", "p.t"]).spawn();
    play();
    server.answer("tasks/result", text_result("done"));
    assert_eq!(command.finish().text(), "done");

    let mut host = Host::start(&sandbox, Era::Handshake, &[]);
    assert!(host.result("tools/list", json!({}))["tools"][0]["execution"].is_null());
    let id = host.send("tools/call", json!({"name": "p__t"}));
    play();
    server.expect("tasks/result");
    host.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(server.expect("tasks/cancel")["params"]["taskId"], "1");
}

#[test]
fn an_adopted_older_server_turns_down_the_stateless_revision_as_it_did_before() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("p", &["--protocol", OLD], json!({}));
    let mut host = Host::unmet(serve(&sandbox, &["p", "--adopted"]), Era::Stateless, json!({}));
    assert_eq!(host.greet()["error"]["code"], -32601);
    (host.era, host.capabilities) = (Era::Handshake, json!({"sampling": {}}));
    assert_eq!(host.greeted().text("capabilities", json!({})), r#"{"sampling":{}}"#);
}
