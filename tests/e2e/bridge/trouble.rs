//! Hosts that die, stall or send too much, and servers that flood them.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use rustix::process::{Pid, Signal as Raw, kill_process};
use serde_json::json;

use crate::host::{Era, Host, serve, text_of};
use crate::puppet::Puppet;

fn send_signal(pid: u32, signal: Raw) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

#[test]
fn a_host_that_dies_during_a_call_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut command = serve(&sandbox, &["fx"]).into_std();
    let mut bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let call =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "hang"}});
    writeln!(bridge.stdin.as_mut().unwrap(), "{call}").unwrap();
    journal.wait_call("hang", 1);
    (bridge.stdin, bridge.stdout) = (None, None);

    journal.wait_received("notifications/cancelled", 1);
    process::wait_gone(journal.starts()[0]);
    bridge.wait().unwrap();
}

#[test]
fn metadata_is_relayed_up_to_its_limit_and_refused_past_it() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let mut call = |bytes| {
        host.request("tools/call", json!({"name": "pid", "_meta": {"note": "n".repeat(bytes)}}))
    };
    assert!(call(1_000_000)["result"].is_object());
    assert_eq!(call(1 << 20)["error"]["message"], "`_meta` is over the limit of 1 MiB");
    assert_eq!(journal.calls("pid").len(), 1);
}

#[test]
fn the_parents_pipe_is_blocking_again_afterwards() {
    for is_terminated in [false, true] {
        let sandbox = Sandbox::new();
        let (reader, writer) = std::io::pipe().unwrap();
        let mut command = serve(&sandbox, &[]).into_std();
        let mut bridge =
            command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).spawn().unwrap();
        writeln!(bridge.stdin.as_mut().unwrap(), r#"{{"jsonrpc":"2.0","id":1,"method":"ping"}}"#)
            .unwrap();
        BufReader::new(&reader).read_line(&mut String::new()).unwrap();
        let is_blocking =
            || !rustix::fs::fcntl_getfl(&writer).unwrap().contains(rustix::fs::OFlags::NONBLOCK);
        assert!(!is_blocking());
        if is_terminated {
            process::signal(bridge.id(), Signal::Term);
            wait_until("the exit", || bridge.try_wait().unwrap().is_some());
        }
        bridge.wait().unwrap();
        assert!(is_blocking());
    }
}

/// Asks for `count` results of 8 MiB, and suspends the bridge before any is ready.
fn suspended_host(
    sandbox: &Sandbox,
    server: &Puppet,
    count: usize,
) -> (Host, Vec<(u64, serde_json::Value)>) {
    let mut host = Host::start(sandbox, Era::Handshake, &["p"]);
    let mut call = || {
        (host.send("tools/call", json!({"name": "t"})), server.expect("tools/call")["id"].take())
    };
    let calls = (0..count).map(|_| call()).collect();
    send_signal(host.bridge.pid(), Raw::STOP);
    (host, calls)
}

fn large_result(id: &serde_json::Value) -> String {
    let text = "x".repeat(8 << 20);
    format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{{"content":[{{"type":"text","text":"{text}"}}]}}}}"#
    )
}

/// Whether the next line, which must be a response, holds a large result.
fn next_is_large(host: &mut Host) -> bool {
    let line = host.bridge.read_line();
    assert!(line.len() > 8 << 20 || line.contains("waiting to be read"), "{line}");
    line.len() > 8 << 20
}

#[test]
fn a_suspended_host_holds_up_its_own_server_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let server = Puppet::with(&sandbox, "2025-06-18", json!({}));
    sandbox.add_fixture("calm", &[], json!({}));
    let (mut host, calls) = suspended_host(&sandbox, &server, 22);
    std::thread::scope(|scope| {
        let (output, calls) = (server.output(), &calls);
        let writer = scope.spawn(move || {
            calls.iter().for_each(|(_, id)| writeln!(&output, "{}", large_result(id)).unwrap());
        });
        assert_eq!(sandbox.call("calm.sleep", &["ms=3000", "text=fine"]).text(), "fine");
        assert!(!writer.is_finished());
        send_signal(host.bridge.pid(), Raw::CONT);
        assert!(calls.iter().all(|_| next_is_large(&mut host)));
    });
}

#[test]
fn a_shared_server_never_waits_for_a_suspended_host() {
    let sandbox = Sandbox::new();
    let script = json!({"version": "2025-06-18", "capabilities": {"tools": {}}});
    let server = Puppet::add(&sandbox, "p", script, json!({"shared": true}));
    let (mut host, calls) = suspended_host(&sandbox, &server, 22);
    calls.iter().for_each(|(_, id)| writeln!(server.output(), "{}", large_result(id)).unwrap());
    let other = sandbox.clarvis(&["mcp", "call", "p.t"]).spawn();
    server.answer("tools/call", crate::puppet::text_result("fine"));
    assert_eq!(other.finish().text(), "fine");

    send_signal(host.bridge.pid(), Raw::CONT);
    let kept = calls.iter().filter(|_| next_is_large(&mut host)).count();
    assert!((15..22).contains(&kept), "{kept}");
}

#[test]
fn requests_past_the_budget_are_refused_and_small_ones_still_pass() {
    let sandbox = Sandbox::new();
    let gate = sandbox.path("gate");
    // A request that gave up on the start would free its share of the budget.
    let patient = json!({"startup_timeout_sec": 3600});
    sandbox.add_fixture("fx", &["--start-gate", gate.to_str().unwrap()], patient);
    let mut host = Host::unmet(serve(&sandbox, &["fx"]), Era::Handshake, json!({}));
    let text = "x".repeat(44 << 20);
    for id in 100..103 {
        host.bridge.send(format_args!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"{text}"}}}}}}"#
        ));
    }
    let refusal = host.response(102)["error"]["message"].take();
    assert!(refusal.as_str().unwrap().contains("128 MiB"), "{refusal}");
    host.result("ping", json!({}));
}

#[test]
fn a_flood_of_progress_is_thinned_out() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let mut host = Host::start(&sandbox, Era::Handshake, &["fx"]);
    let arguments = json!({"steps": 300, "text": "x".repeat(30_000)});
    let flood = json!({"name": "progress", "arguments": arguments, "_meta": {"progressToken": 1}});
    assert_eq!(text_of(&host.result("tools/call", flood)), "done");
    assert!((1..300).contains(&host.unread.len()), "{}", host.unread.len());
}

#[test]
fn one_hosts_stale_subscription_costs_no_other_host_its_own() {
    let sandbox = Sandbox::new();
    let script =
        json!({"version": "2025-06-18", "capabilities": {"resources": {"subscribe": true}}});
    let server = Puppet::add(&sandbox, "p", script, json!({"shared": true}));
    let subscribe = |host: &mut Host, uri: &str| {
        let id = host.send("resources/subscribe", json!({"uri": uri}));
        assert_eq!(server.answer("resources/subscribe", json!({}))["params"]["uri"], uri);
        assert_eq!(host.response(id)["result"], json!({}));
    };
    let [mut stale, mut other] = [(); 2].map(|()| Host::start(&sandbox, Era::Handshake, &["p"]));
    subscribe(&mut stale, "x://a");
    subscribe(&mut other, "x://b");

    let reconnect = sandbox.clarvis(&["mcp", "reconnect", "p"]).spawn();
    server.fail("resources/subscribe", json!({"code": -32002, "message": "it is gone"}));
    assert_eq!(server.answer("resources/subscribe", json!({}))["params"]["uri"], "x://b");
    reconnect.finish().success();
    subscribe(&mut other, "x://c");
}

#[test]
fn a_bridge_outlives_a_restart_after_its_directory_is_gone() {
    let sandbox = Sandbox::new();
    let entry = json!({"cwd": sandbox.user_home()});
    sandbox.add_fixture("fx", &[], entry);
    let doomed = sandbox.new_workspace("doomed");
    let mut host =
        Host::unmet(serve(&sandbox, &["fx"]).cwd(&doomed), Era::Handshake, json!({})).greeted();
    host.tool_names();
    std::fs::remove_dir_all(&doomed).unwrap();
    sandbox.stop_daemon();
    assert_eq!(host.text("echo", json!({"text": "still here"})), "still here");
}
