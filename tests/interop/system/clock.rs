//! A daemon whose clock jumps, under libfaketime.

use clarvis_tests::remote::{Issuer, Remote, Replies, begin_login, log_in};
use clarvis_tests::{Running, Sandbox, installed, process, wait_until};
use serde_json::json;

const HOUR: i64 = 3600;

#[derive(PartialEq)]
enum Moves {
    /// As when somebody sets the date, or a laptop wakes.
    DateAlone,
    /// As if the time had really passed.
    TimersToo,
}

struct Scene {
    // The sandbox stops the daemon, so it goes first.
    sandbox: Sandbox,
    _daemon: Running,
}

impl Scene {
    fn new(moves: Moves) -> Self {
        let sandbox = Sandbox::new();
        let offset = sandbox.write(sandbox.path("offset"), "+0");
        let library = sandbox.command("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]);
        let daemon = sandbox
            .command(sandbox.program("clarvisd"))
            .env("LD_PRELOAD", library.run().text())
            .env("FAKETIME_TIMESTAMP_FILE", offset)
            .env("FAKETIME_NO_CACHE", "1")
            .env("NO_FAKE_STAT", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", if moves == Moves::DateAlone { "1" } else { "0" })
            .spawn();
        wait_until("the daemon", || sandbox.daemon_status().is_some());
        Self { sandbox, _daemon: daemon }
    }

    /// Puts the clock this many seconds from the truth, and wakes the daemon to see it.
    fn set(&self, seconds: i64) {
        self.sandbox.write(self.sandbox.path("offset"), format!("{seconds:+}"));
        self.sandbox.daemon_status().expect("a daemon");
    }

    fn protected_server(&self) -> (Remote, Issuer) {
        let remote = Remote::start(&[], Replies::Json);
        let issuer = Issuer::protecting(&remote);
        self.sandbox.add_server("r", remote.entry("http", json!({})));
        (remote, issuer)
    }
}

#[test]
fn a_new_date_ends_no_call_and_no_session() {
    let scene = Scene::new(Moves::DateAlone);
    let journal = scene.sandbox.add_fixture("fx", &[], json!({}));
    let count = || scene.sandbox.call("fx.count", &["--session", "job"]).text();
    assert_eq!(count(), "1");
    let mut waiting =
        scene.sandbox.clarvis(&["mcp", "call", "fx.hang", "--session", "job"]).spawn();
    journal.wait_call("hang", 1);
    for (seconds, expected) in [(1000 * HOUR, "2"), (-1000 * HOUR, "3")] {
        scene.set(seconds);
        assert_eq!(count(), expected);
        assert!(waiting.is_running());
    }
}

#[test]
fn a_login_works_at_any_date() {
    let scene = Scene::new(Moves::DateAlone);
    let (_remote, issuer) = scene.protected_server();
    log_in(&scene.sandbox, &["r"]);

    scene.set(1000 * HOUR);
    assert_eq!(scene.sandbox.call("r.echo", &["text=later"]).text(), "later");
    assert_eq!(issuer.grants("refresh_token").len(), 1, "it is renewed before it is refused");
    scene.set(-1000 * HOUR);
    issuer.ledger().access.clear();
    assert_eq!(scene.sandbox.call("r.echo", &["text=earlier"]).text(), "earlier");
}

#[test]
fn an_earlier_date_freezes_neither_catalogs_nor_settings() {
    let scene = Scene::new(Moves::DateAlone);
    let sandbox = &scene.sandbox;
    let tools = sandbox.write("tools", "first\n");
    let switches = ["--ttl-ms", "3600000", "--tools-file", tools.to_str().unwrap()];
    sandbox.add_fixture("fx", &switches, json!({"shared": true}));
    sandbox.run(&["mcp", "tools"]).stdout_has("fx.first");
    sandbox.write("tools", "second\n");
    sandbox.run(&["mcp", "tools"]).lacks("fx.second");

    scene.set(-1000 * HOUR);
    sandbox.run(&["mcp", "tools"]).stdout_has("fx.second");
    sandbox.edit_user_settings(|settings| settings["permissions"] = json!({"deny": ["fx.echo"]}));
    sandbox.call("fx.echo", &["text=hi"]).exits(4);
}

#[test]
fn a_named_session_ends_after_an_idle_hour() {
    let scene = Scene::new(Moves::TimersToo);
    scene.sandbox.add_fixture("fx", &[], json!({}));
    let pid = || scene.sandbox.call("fx.pid", &["--session", "job"]).text().parse().unwrap();
    let first: u32 = pid();
    for seconds in [HOUR - 300, 2 * HOUR - 600] {
        scene.set(seconds);
        assert_eq!(pid(), first);
    }
    scene.set(3 * HOUR);
    process::wait_gone(first);
    scene.sandbox.run(&["session", "list"]).lacks("job");
}

#[test]
fn an_http_session_ends_soon_when_its_client_has_left_it_for_another() {
    let scene = Scene::new(Moves::TimersToo);
    let sandbox = &scene.sandbox;
    sandbox.add_fixture("fx", &[], json!({}));
    let token = sandbox.run(&["token", "create", "flow"]).success().text();
    let mut endpoint = sandbox.clarvis(&["mcp", "serve", "fx", "--http", "0", "--json"]).spawn();
    let listening: serde_json::Value = serde_json::from_str(&endpoint.read_line()).unwrap();
    let [left, quiet, latest] = ["stream", "no-stream", "stream"].map(|mode| {
        let script = installed::source("tests/interop/system/leaving_client.cjs");
        let node = sandbox.command(installed::node()).env("NODE_PATH", installed::node_modules());
        let client = node.arg(script);
        let client = client.args([listening["url"].as_str().unwrap(), &token, mode]);
        client.run().success().text().parse::<u32>().unwrap()
    });
    scene.set(60);
    process::wait_gone(left);
    assert!(process::is_alive(quiet) && process::is_alive(latest));
    scene.set(HOUR);
    process::wait_gone(quiet);
    process::wait_gone(latest);
}

#[test]
fn a_call_that_reports_progress_still_ends_after_an_hour() {
    let scene = Scene::new(Moves::TimersToo);
    let journal = scene.sandbox.add_fixture("fx", &[], json!({"tool_timeout_sec": 3000}));
    let words = ["mcp", "call", "fx.progress", "steps=100000", "ms=20"];
    let mut call = scene.sandbox.clarvis(&words).spawn();
    journal.wait_call("progress", 1);
    let mut seconds = 0;
    wait_until("the end of the call", || {
        seconds += 60;
        scene.set(seconds);
        !call.is_running()
    });
    call.finish().exits(3).stderr_has("still running after 3600 s");
}

#[test]
fn a_login_expires_after_five_minutes() {
    let scene = Scene::new(Moves::TimersToo);
    let (_remote, issuer) = scene.protected_server();
    let (login, _page) = begin_login(&scene.sandbox, &["r"]);
    scene.set(301);
    login.finish().exits(4);
    assert!(issuer.grants("authorization_code").is_empty());
}
