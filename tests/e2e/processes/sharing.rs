//! Private by default, shared on request.

use std::collections::HashSet;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Sandbox, wait_until};
use serde_json::json;

use crate::{pid, pid_in};

#[test]
fn ten_clients_at_once_use_one_shared_process() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let clients: Vec<_> =
        (0..10).map(|_| sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn()).collect();
    let pids: HashSet<_> = clients.into_iter().map(|client| pid(client.finish())).collect();
    assert_eq!(Vec::from_iter(pids), journal.starts());
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn a_client_that_is_killed_disturbs_nobody() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let leaver = sandbox.clarvis(&["mcp", "call", "fx.hang"]).spawn();
    let abandoned = journal.wait_call("hang", 1);
    let stayer = sandbox.clarvis(&["mcp", "call", "fx.wait", "file=go", "text=stayed"]).spawn();
    journal.wait_call("wait", 1);

    process::signal(leaver.pid(), Signal::Kill);
    let cancel = journal.wait_received("notifications/cancelled", 1);
    assert_eq!(cancel["params"]["requestId"], abandoned["id"]);
    sandbox.write("go", "");
    assert_eq!(stayer.finish().text(), "stayed");
    assert_eq!(journal.starts().len(), 1);
}

#[test]
fn the_caller_that_began_a_shared_start_may_leave() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &["--start-gate", "go"], json!({"shared": true}));
    let first = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();
    wait_until("the start", || !journal.starts().is_empty());
    let second = sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn();
    drop(first);
    sandbox.write("go", "");
    assert_eq!([pid(second.finish())], journal.starts()[..]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_private_process_belongs_to_one_session_and_ends_with_it() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let (one, other) = (sandbox.session().await, sandbox.session().await);
    let (ones, others) = (pid_in(&one, "fx").await, pid_in(&other, "fx").await);
    assert_ne!(ones, others);
    assert_eq!(pid_in(&one, "fx").await, ones);

    drop(one);
    process::wait_gone(ones);
    assert_eq!(pid_in(&other, "fx").await, others);
}

#[test]
fn a_one_shot_command_never_inherits_a_private_process() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    for _ in 0..3 {
        assert_eq!(sandbox.call("fx.count", &[]).text(), "1");
    }
    assert_eq!(journal.starts().len(), 3);
    journal.starts().into_iter().for_each(process::wait_gone);
}

#[test]
fn what_a_server_could_observe_splits_a_shared_process() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true, "env_vars": ["FORWARDED"]}));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.pid"]);
    let variants = [
        call(),
        call().env("FORWARDED", "yes"),
        call().env("CLARVIS_OWNER", "second"),
        call().env("HTTPS_PROXY", "http://127.0.0.1:9"),
        call().env("SSL_CERT_FILE", sandbox.write("ca.pem", "")),
        call().cwd(sandbox.new_workspace("elsewhere")),
    ];
    let pids: Vec<_> = variants.into_iter().map(|variant| pid(variant.run())).collect();
    assert_eq!(HashSet::<_>::from_iter(&pids).len(), pids.len(), "{pids:?}");
    assert_eq!(pid(call().run()), pids[0]);
}

#[test]
fn other_variables_filters_and_timeouts_do_not_split_it() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.pid"]);
    let first = pid(call().run());
    assert_eq!(pid(call().env("LANG", "de_DE.UTF-8").env("UNRELATED", "x").run()), first);
    assert_eq!(pid(call().env("PATH", sandbox.workspace()).run()), first);
    let below = sandbox.write("sub/file", "");
    assert_eq!(pid(call().cwd(below.parent().unwrap()).run()), first);

    let keys = json!({"shared": true, "disabled_tools": ["echo"], "tool_timeout_sec": 77});
    sandbox.add_fixture("fx", &[], keys);
    assert_eq!(pid(call().run()), first);
    sandbox.call("fx.echo", &["text=hidden"]).exits(4);
}

#[test]
fn an_absolute_cwd_in_user_scope_serves_all_workspaces() {
    let sandbox = Sandbox::new();
    let keys = json!({"shared": true, "cwd": sandbox.user_home(), "roots": true});
    sandbox.add_fixture("fx", &[], keys);
    let there = sandbox.clarvis(&["mcp", "call", "fx.pid"]).cwd(sandbox.new_workspace("there"));
    assert_eq!(pid(sandbox.call("fx.pid", &[])), pid(there.run()));

    for variable in ["name=CLARVIS_PROJECT_DIR", "name=CLAUDE_PROJECT_DIR"] {
        assert_eq!(sandbox.call("fx.env", &[variable]).text(), "unset");
    }
    let roots = sandbox.call("fx.roots", &[]).text();
    assert!(!roots.contains("file:"), "{roots}");
}

#[test]
fn an_idle_shared_process_is_stopped_by_closing_its_stdin() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true, "idle_timeout_sec": 1}));
    let first = pid(sandbox.call("fx.pid", &[]));
    process::wait_gone(first);
    assert_eq!(journal.eofs(), [first]);
    assert_eq!(sandbox.server("fx")["state"], "declared");
    assert_ne!(pid(sandbox.call("fx.pid", &[])), first);
}

#[test]
fn status_shows_each_process() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("common", &[], json!({"shared": true}));
    sandbox.add_fixture("own", &[], json!({}));
    let shared = pid(sandbox.call("common.pid", &[]));
    let private = pid(sandbox.call("own.pid", &["--session", "nightly"]));

    let status = sandbox.daemon_status().unwrap();
    let processes = status["processes"].as_array().unwrap();
    let listed: HashSet<_> = processes.iter().map(|row| row["pid"].as_u64().unwrap()).collect();
    assert_eq!(listed, HashSet::from([shared.into(), private.into()]), "{status:#}");
    let shown = sandbox.run(&["daemon", "status"]).success();
    shown.stdout_has(&shared.to_string()).stdout_has(&private.to_string()).stdout_has("nightly");
    sandbox.run(&["mcp", "get", "common"]).success().stdout_has(&shared.to_string());
}
