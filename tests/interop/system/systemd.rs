//! The units, socket activation, and a real `systemd --user`.

use std::fs;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Cmd, DEADLINE, Running, Sandbox, installed, wait_until};
use serde_json::json;

use crate::user::{self, ALICE};

/// `systemd-analyze` exits with 0 on unknown keys, so its silence is what counts.
fn verify(analyze: Cmd, directory: PathBuf) {
    let units = ["clarvisd.socket", "clarvisd.service"].map(|unit| directory.join(unit));
    let report = analyze.args(["--user", "verify"]).args(units).run().success();
    assert_eq!(report.stdout + &report.stderr, "");
}

#[test]
fn the_shipped_units_verify() {
    let sandbox = Sandbox::new();
    let program = sandbox.program("clarvisd");
    for unit in ["clarvisd.socket", "clarvisd.service"] {
        let text = fs::read_to_string(installed::source("systemd").join(unit)).unwrap();
        sandbox.write(unit, text.replace("/usr/bin/clarvisd", program.to_str().unwrap()));
    }
    let analyze = sandbox.command("systemd-analyze").env("XDG_RUNTIME_DIR", sandbox.path("tmp"));
    verify(analyze, sandbox.workspace());
}

#[test]
fn a_call_activates_the_daemon_which_reports_to_its_manager() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"env_vars": ["FROM_SHELL"]}));
    let manager = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    let await_news = |expected: &str| {
        wait_until(expected, || {
            let mut news = [0; 256];
            let length = manager.recv(&mut news).unwrap();
            news[..length].starts_with(expected.as_bytes())
        });
    };
    let socket = sandbox.home().join("run/clarvisd.sock");
    let activator = sandbox
        .command("systemd-socket-activate")
        .arg(format!("--listen={}", socket.display()))
        .arg(format!("--setenv=NOTIFY_SOCKET={}", sandbox.path("notify").display()))
        .args(["--setenv=HOME", "--setenv=WATCHDOG_USEC=2000000", "/bin/sh", "-c"])
        .arg(r#"export WATCHDOG_PID=$$; exec "$0""#)
        .arg(sandbox.program("clarvisd"))
        .spawn();
    activator.wait_stderr("Listening on");
    sandbox.run(&["daemon", "status"]).exits(3);
    assert!(!activator.stderr().contains("Execing"), "`status` started the daemon");

    let seen = sandbox.clarvis(&["mcp", "call", "fx.env"]).env("FROM_SHELL", "yes").run().success();
    assert_eq!(seen.json()["FROM_SHELL"], "yes");
    seen.lacks("LISTEN_FDS").lacks("NOTIFY_SOCKET");
    let status = sandbox.daemon_status().unwrap();
    assert_eq!((&status["pid"], &status["manager"]), (&json!(activator.pid()), &json!("systemd")));

    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(await_news);
    process::signal(activator.pid(), Signal::Term);
    await_news("STOPPING=1");
    activator.finish().success();
    assert!(socket.exists(), "the socket is the manager's to remove");
}

/// A scratch user with a running `systemd --user`. The sandbox goes first, while that still runs.
struct Login {
    sandbox: Sandbox,
    enter: Vec<String>,
    _manager: Manager,
}

struct Manager(Option<Running>);

impl Drop for Manager {
    fn drop(&mut self) {
        self.0.take().map(Running::finish);
    }
}

/// Unit files give meanings to all of these characters.
const PROGRAMS: &str = "my 100% $bin";
const HOME: &str = "my \"100%\" $home";

impl Login {
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("runtime")).unwrap();
        sandbox.set_env("XDG_RUNTIME_DIR", sandbox.path("runtime"));
        let fixture = sandbox.path(PROGRAMS).join("fixture");
        let mut entry = sandbox.fixture_entry("fx", &[], json!({"shared": true}));
        entry["command"] = json!(fixture);
        entry["expandVariables"] = json!(false);
        let settings = json!({"mcpServers": {"fx": entry}}).to_string();
        sandbox.write(sandbox.path(HOME).join("settings.json"), settings);
        user::install(&sandbox, PROGRAMS, ALICE);

        let script = installed::source("tests/interop/system/user-manager");
        let unshare = sandbox.command("unshare").cwd("/").arg("--mount").arg(script);
        let mut manager = unshare.arg(ALICE.to_string()).spawn();
        let namespace = format!("--mount=/proc/{}/ns/mnt", manager.read_line());
        let manager = Manager(Some(manager));
        let mut enter = vec!["nsenter".to_owned(), namespace, "--wd=.".to_owned()];
        enter.extend(user::switch_to(ALICE));

        sandbox.set_env("CLARVIS_HOME", sandbox.path(HOME));
        let client = [sandbox.path(PROGRAMS).join("clarvis").display().to_string()];
        let sandbox = user::route(sandbox, &[&enter[..], &client].concat());
        let login = Self { sandbox, enter, _manager: manager };
        wait_until("systemd", || login.systemctl(&["is-active", "default.target"]) == "active");
        login
    }

    fn command(&self, program: &str) -> Cmd {
        self.sandbox.command("env").args(&self.enter).arg(program)
    }

    fn systemctl(&self, arguments: &[&str]) -> String {
        self.command("systemctl").arg("--user").args(arguments).run().stdout.trim().to_owned()
    }

    /// The pid of the daemon, which must be systemd's.
    #[track_caller]
    fn service_pid(&self) -> u32 {
        self.sandbox.call("fx.echo", &["text=hi"]).success();
        let pid = self.sandbox.daemon_pid();
        assert_eq!(self.systemctl(&["show", "-P", "MainPID", "clarvisd"]), pid.to_string());
        pid
    }

    /// Starts a call that ends when the returned function is called, and must succeed.
    fn hold_call(&self) -> impl FnOnce() {
        let gate = self.sandbox.path("gate");
        let file = format!("file={}", gate.display());
        let call = self.sandbox.clarvis(&["mcp", "call", "fx.wait", &file, "text=done"]).spawn();
        self.sandbox.journal("fx").wait_call("wait", 1);
        move || {
            fs::write(gate, "").unwrap();
            assert_eq!(call.finish().text(), "done");
        }
    }
}

#[test]
fn install_takes_over_and_uninstall_hands_back() {
    if !user::is_root() {
        return;
    }
    let login = Login::new();
    let (sandbox, units) = (&login.sandbox, login.sandbox.path("home/.config/systemd/user"));
    sandbox.run(&["daemon", "start"]).success();
    let autostarted = sandbox.daemon_pid();

    sandbox.run(&["daemon", "install"]).success().stdout_has("under systemd");
    process::wait_gone(autostarted);
    assert_eq!(login.systemctl(&["is-enabled", "clarvisd.socket"]), "enabled");
    let installed = login.service_pid();

    sandbox.run(&["daemon", "restart"]).success();
    assert_ne!(login.service_pid(), installed);
    sandbox.run(&["daemon", "logs"]).success().stdout_has(&format!("pid {installed}"));
    sandbox.stop_daemon();
    sandbox.run(&["daemon", "status"]).exits(3);
    wait_until("the service to end", || login.systemctl(&["is-active", "clarvisd"]) == "inactive");

    login.systemctl(&["stop", "clarvisd.socket"]);
    login.service_pid();
    sandbox.run(&["daemon", "install"]).success();
    let last = login.service_pid();
    let analyze = login.command("systemd-analyze").env("XDG_RUNTIME_DIR", sandbox.path("tmp"));
    verify(analyze, units.clone());

    sandbox.run(&["daemon", "uninstall"]).success().stdout_has("Removed");
    process::wait_gone(last);
    let left = sandbox.command("find").arg(units).args(["-name", "clarvisd*"]).run();
    assert_eq!(left.text(), "");
    sandbox.call("fx.echo", &["text=hi"]).success();
    assert_eq!(sandbox.daemon_status().unwrap()["manager"], json!(null));
}

#[test]
fn systemd_restarts_a_killed_daemon_and_lets_a_stopping_one_drain() {
    if !user::is_root() {
        return;
    }
    let login = Login::new();
    login.sandbox.run(&["daemon", "install"]).success();
    let killed = login.service_pid();
    let tree = process::tree(killed);
    process::signal(killed, Signal::Kill);
    tree.into_iter().for_each(process::wait_gone);
    wait_until("a restart", || login.sandbox.daemon_status().is_some());

    let finish = login.hold_call();
    login.systemctl(&["stop", "--no-block", "clarvisd.service"]);
    wait_until("the drain", || login.sandbox.daemon_status().unwrap()["state"] == "stopping");
    finish();
    wait_until("the service to end", || login.systemctl(&["is-active", "clarvisd"]) == "inactive");
}

#[test]
fn an_upgrade_goes_through_systemd_and_cuts_no_call() {
    if !user::is_root() {
        return;
    }
    let login = Login::new();
    login.sandbox.run(&["daemon", "install"]).success();
    let (old, finish) = (login.service_pid(), login.hold_call());
    let published = login.sandbox.path(HOME).join("run/clarvisd.state");
    let older =
        fs::read_to_string(&published).unwrap().replace("\nversion=", "\nversion=0.0.1\nwas=");
    fs::write(published, older).unwrap();

    assert_eq!(login.service_pid(), old);
    finish();
    process::wait_gone(old);
    assert_ne!(login.service_pid(), old);
}

#[test]
fn install_changes_nothing_without_systemd() {
    let sandbox = Sandbox::new();
    sandbox.run(&["daemon", "start"]).success();
    let pid = sandbox.daemon_pid();
    sandbox.run(&["daemon", "install"]).exits(1).stderr_has("no systemd user session");
    sandbox.run(&["daemon", "uninstall"]).success().stdout_has("nothing");
    assert!(!sandbox.path("home/.config").exists());
    assert_eq!(sandbox.daemon_pid(), pid);
}
