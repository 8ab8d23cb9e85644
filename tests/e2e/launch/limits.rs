//! A server gets its caller's umask, priority and limits, and not those of the daemon's starter.

use clarvis_tests::{Output, Sandbox, binary};
use serde_json::json;

/// Runs `clarvis` from a shell that first runs `prelude`.
fn run_after(sandbox: &Sandbox, prelude: &str, arguments: &[&str]) -> Output {
    let shell = sandbox.command("/bin/sh").args(["-c", &format!(r#"{prelude} "$@""#), "sh"]);
    shell.arg(sandbox.program("clarvis")).args(arguments).run()
}

/// A server whose variable `SEEN` describes its process.
fn add_reporter(sandbox: &Sandbox) {
    let script = r#"int=ignored; sh -c 'kill -INT $$' 2>/dev/null || int=default
        SEEN="$(umask) $(ulimit -S -n) $(ulimit -S -t) $(($(ps -o nice= -p $$))) $int" exec "$0""#;
    let args = json!(["-c", script, binary("fixture")]);
    sandbox.add_server("fx", json!({"command": "sh", "args": args, "shared": true}));
}

const REPORT: [&str; 4] = ["mcp", "call", "fx.env", "name=SEEN"];

#[test]
fn each_caller_brings_its_own() {
    let sandbox = Sandbox::new();
    add_reporter(&sandbox);
    let job = "umask 0; ulimit -S -t 600; ulimit -S -n 300; trap '' INT;";
    run_after(&sandbox, job, &["daemon", "start"]).success();
    let editor = run_after(&sandbox, "umask 077; ulimit -S -n 200;", &REPORT).text();
    assert!(editor.starts_with("0077 200 unlimited ") && editor.ends_with(" default"), "{editor}");
    // One step only: at the lowest priority, a loaded machine would starve the server.
    let nice: i32 = editor.split(' ').nth(3).unwrap().parse().unwrap();
    let batch = run_after(&sandbox, &format!("{job} nice -n 1"), &REPORT).text();
    assert_eq!(batch, format!("0000 300 600 {} default", (nice + 1).min(19)));
}

#[test]
fn doctor_reports_a_limit_that_the_daemon_cannot_lift() {
    let sandbox = Sandbox::new();
    run_after(&sandbox, "ulimit -f 4000000;", &["daemon", "start"]).success();
    sandbox.run(&["doctor"]).stdout_has("`fsize` limit").stdout_has("clarvis daemon restart");
    sandbox.run(&["daemon", "restart"]).success();
    sandbox.run(&["doctor"]).lacks("`fsize` limit");
}

#[cfg(target_os = "linux")]
#[test]
fn an_idle_daemon_that_a_batch_job_started_is_replaced() {
    let sandbox = Sandbox::new();
    add_reporter(&sandbox);
    run_after(&sandbox, "ulimit -t 600;", &["mcp", "list"]).success();
    assert!(sandbox.run(&REPORT).text().contains(" unlimited "));
}
