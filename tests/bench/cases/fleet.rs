//! Ten real servers: through Clarvis, and as hosts start them for themselves.

use std::path::PathBuf;

use clarvis_tests::{Sandbox, installed, process, wait_until};
use serde_json::json;

use crate::host::Host;
use crate::measure::{self, median, race, timed};
use crate::report::{Figure, Goal, Report};

const HOSTS: usize = 8;

/// Name, program and argument: four each of the two reference servers, and two in Python.
fn servers(sandbox: &Sandbox) -> Vec<(String, PathBuf, PathBuf)> {
    let kinds = [
        ("everything", 4, installed::npm_program("mcp-server-everything"), "stdio".into()),
        ("files", 4, installed::npm_program("mcp-server-filesystem"), sandbox.workspace()),
        ("python", 2, installed::python(), installed::source("tests/interop/stdio/server.py")),
    ];
    let copies = kinds.into_iter().flat_map(|(name, copies, program, argument)| {
        (0..copies).map(move |copy| (format!("{name}{copy}"), program.clone(), argument.clone()))
    });
    copies.collect()
}

/// A sandbox that has the ten in its settings and its catalog cache, with none running.
fn cached(shared: bool) -> Sandbox {
    let sandbox = installed::sandbox();
    for (name, program, argument) in servers(&sandbox) {
        let entry = json!({
            "command": program, "args": [argument], "env": {"NAME": name},
            "shared": shared, "resources": false, "startup_timeout_sec": 80,
        });
        sandbox.add_server(&name, entry);
    }
    let expected = started_directly(&sandbox).1;
    let mut first = bridge(&sandbox);
    wait_until("every tool", || first.count_tools() >= expected);
    drop(first);
    sandbox.stop_daemon();
    sandbox.run(&["daemon", "start"]).success();
    sandbox
}

fn bridge(sandbox: &Sandbox) -> Host {
    Host::connect(sandbox.clarvis(&["mcp", "serve"]))
}

/// Starts all ten at once and lists their tools, as a host does. Also returns how many there are.
fn started_directly(sandbox: &Sandbox) -> (Vec<Host>, usize) {
    let spawn = |(_, program, argument)| Host::spawn(sandbox.command(program).arg(argument));
    let mut hosts: Vec<_> = servers(sandbox).into_iter().map(spawn).collect();
    hosts.iter_mut().for_each(Host::shake_hands);
    let tools = hosts.iter_mut().map(Host::count_tools).sum();
    (hosts, tools)
}

pub fn start(report: &mut Report) {
    let sandbox = cached(false);
    let expected = started_directly(&sandbox).1;
    let time = |start: &dyn Fn() -> (Vec<Host>, usize)| {
        let mut started = Default::default();
        let time = timed(|| started = start());
        assert!(started.1 >= expected, "{} of {expected} tools", started.1);
        time
    };
    let through = || {
        let mut host = bridge(&sandbox);
        let tools = host.count_tools();
        (vec![host], tools)
    };
    let [ours, direct] = race(
        3,
        [&mut || median(11, || time(&through)), &mut || time(&|| started_directly(&sandbox))],
    );
    let status = sandbox.daemon_status().unwrap();
    assert_eq!(status["processes"], json!([]), "listing started a server");
    report.compare(
        "Launch to the tools of ten servers",
        ours,
        "starting them",
        direct,
        Goal::Beat(100.0),
    );
}

pub fn memory(report: &mut Report) {
    let total =
        |pids: Vec<u32>| Figure::Bytes(pids.iter().map(|&pid| measure::memory(pid, "Pss")).sum());
    let sandbox = installed::sandbox();
    let hosts: Vec<_> = (0..HOSTS).flat_map(|_| started_directly(&sandbox).0).collect();
    let direct = total(hosts.iter().flat_map(|host| process::tree(host.pid())).collect());
    drop(hosts);

    for (label, shared, times) in [("shared", true, 10.0), ("private", false, 4.0)] {
        let sandbox = cached(shared);
        let mut bridges: Vec<_> = (0..HOSTS).map(|_| bridge(&sandbox)).collect();
        for bridge in &mut bridges {
            bridge.count_tools();
            let echo = json!({"name": "everything0__echo", "arguments": {"message": "hello"}});
            assert_eq!(bridge.request("tools/call", echo)["content"][0]["text"], "Echo: hello");
            bridge.request(
                "tools/call",
                json!({"name": "files0__list_allowed_directories", "arguments": {}}),
            );
        }
        let mut pids = process::tree(sandbox.daemon_pid());
        pids.extend(bridges.iter().map(Host::pid));
        let work = format!("Eight sessions, {label} servers, PSS");
        report.compare(&work, total(pids), "each starting all ten", direct, Goal::Beat(times));
    }
}
