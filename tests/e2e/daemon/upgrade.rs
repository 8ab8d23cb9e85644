//! A newer client replaces an older daemon, and only when nobody loses anything.

use std::fs;

use clarvis_tests::{Running, Sandbox, process};
use serde_json::json;

use crate::{HeldCall, daemons_started, start};

/// Clients know the daemon's version from this file alone.
fn publish_version(sandbox: &Sandbox, version: &str) {
    let file = sandbox.home().join("run").join("clarvisd.state");
    let real = concat!("version=", env!("CARGO_PKG_VERSION"));
    let published = fs::read_to_string(&file).unwrap();
    assert!(published.contains(real), "{published}");
    sandbox.write(file, published.replace(real, &format!("version={version}")));
}

#[test]
fn an_idle_older_daemon_is_replaced_once_however_many_clients_notice() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.call("fx.pid", &[]).success();
    let old = sandbox.daemon_pid();
    publish_version(&sandbox, "0.0.1");
    let clients: Vec<Running> =
        (0..10).map(|_| sandbox.clarvis(&["mcp", "call", "fx.pid"]).spawn()).collect();
    clients.into_iter().for_each(|client| drop(client.finish().success()));
    process::wait_gone(old);
    assert_eq!(daemons_started(&sandbox), 2);
}

#[test]
fn a_running_call_is_not_cut_and_the_new_daemon_takes_over_after_it() {
    let sandbox = Sandbox::new();
    let call = HeldCall::start(&sandbox);
    let old = sandbox.daemon_pid();
    publish_version(&sandbox, "0.0.1");

    assert_eq!(sandbox.call("fx.pid", &[]).text(), call.journal.starts()[0].to_string());
    let status = sandbox.daemon_status().unwrap();
    assert_eq!((&status["pid"], &status["state"]), (&json!(old), &json!("retiring")));

    call.finish();
    process::wait_gone(old);
    assert_eq!(sandbox.call("fx.echo", &["text=new"]).text(), "new");
}

#[test]
fn a_named_sessions_server_holds_off_the_upgrade() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let count = || sandbox.call("fx.count", &["--session", "kept"]).text();
    assert_eq!(count(), "1");
    let old = sandbox.daemon_pid();
    publish_version(&sandbox, "0.0.1");
    assert_eq!((count(), count()), ("2".into(), "3".into()));
    sandbox.run(&["session", "close", "kept"]).success();
    process::wait_gone(old);
}

#[test]
fn an_older_client_leaves_a_newer_daemon_alone() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    publish_version(&sandbox, "999.0.0");
    assert_eq!(start(&sandbox), pid);
}

#[cfg(unix)]
#[test]
fn a_daemon_is_kept_when_only_the_client_was_upgraded() {
    let sandbox = Sandbox::new();
    let pid = start(&sandbox);
    publish_version(&sandbox, "0.0.1");
    let client = sandbox.program("clarvis");
    let installed = tempfile::tempdir_in(client.parent().unwrap()).unwrap();
    fs::hard_link(client, installed.path().join("clarvis")).unwrap();
    let stale = sandbox.write_script("clarvisd", "#!/bin/sh\necho clarvisd 0.0.1\n");
    std::os::unix::fs::symlink(stale, installed.path().join("clarvisd")).unwrap();

    sandbox.command(installed.path().join("clarvis")).args(["mcp", "list"]).run().success();
    assert_eq!(sandbox.daemon_pid(), pid);
}

#[cfg(unix)]
#[test]
fn the_programs_can_be_replaced_under_a_running_call() {
    let build = clarvis_tests::binary("clarvis").parent().unwrap().to_owned();
    let installed = tempfile::tempdir_in(&build).unwrap();
    let install = || {
        for name in ["clarvis", "clarvisd"] {
            let _ = fs::remove_file(installed.path().join(name));
            fs::hard_link(build.join(name), installed.path().join(name)).unwrap();
        }
    };
    install();
    let sandbox = Sandbox::new().with_binaries(installed.path());
    let call = HeldCall::start(&sandbox);
    install();
    // The sample server is started from the daemon's own path, where its file no longer is.
    sandbox.call("sample.explain_exit_code", &["code=0"]).success();
    call.finish();
}
