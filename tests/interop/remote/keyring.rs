//! A real gnome-keyring, on a bus of the test's own.

use std::fs;

use clarvis_tests::remote::{Issuer, Remote, Replies};
use clarvis_tests::{Output, Running, Sandbox, wait_until};
use serde_json::json;

const SECRET: &str = "robot-secret-value";

/// The fields are dropped in this order.
struct Desktop {
    keyring: Option<Running>,
    _bus: Running,
    sandbox: Sandbox,
    issuer: Issuer,
    _remote: Remote,
}

impl Desktop {
    /// A session bus that starts no service by itself, and a server `r` that needs a stored secret
    /// and then a stored token.
    fn new() -> Self {
        let mut sandbox = Sandbox::new();
        let address = format!("unix:path={}", sandbox.path("bus").display());
        let config = format!(
            r#"<busconfig><type>session</type><listen>{address}</listen><policy context="default">
            <allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
            </policy></busconfig>"#
        );
        let config = sandbox.write(sandbox.path("bus.conf"), config);
        let bus = sandbox.command("dbus-daemon").args(["--print-address", "--config-file"]);
        let mut bus = bus.arg(config).spawn();
        bus.read_line();
        sandbox.set_env("DBUS_SESSION_BUS_ADDRESS", address);
        sandbox.set_env("XDG_RUNTIME_DIR", sandbox.path("tmp"));

        let remote = Remote::start(&[], Replies::Json);
        let issuer = Issuer::protecting(&remote);
        issuer.ledger().clients.insert("robot".into(), json!({"client_secret": SECRET}));
        issuer.ledger().padding = 16 << 10;
        let oauth = json!({"grant": "client_credentials", "client_id": "robot", "client_secret": "${secret:ROBOT}"});
        sandbox.add_server("r", remote.entry("http", json!({"oauth": oauth})));
        Self { keyring: None, _bus: bus, sandbox, issuer, _remote: remote }
    }

    fn wait_for_service(&self, present: bool) {
        wait_until("the keyring's name on the bus", || {
            let ask =
                self.sandbox.command("dbus-send").args(["--session", "--print-reply"]).args([
                    "--dest=org.freedesktop.DBus",
                    "/",
                    "org.freedesktop.DBus.NameHasOwner",
                    "string:org.freedesktop.secrets",
                ]);
            ask.run().stdout.contains(&format!("boolean {present}"))
        });
    }

    fn stop_keyring(&mut self) {
        self.keyring = None;
        self.wait_for_service(false);
    }

    /// With a password it unlocks or creates the login keyring.
    fn start_keyring(&mut self, password: Option<&str>) {
        self.stop_keyring();
        let command = self.sandbox.command("gnome-keyring-daemon");
        let command = command.args(["--foreground", "--components=secrets"]);
        let mut keyring = command.args(password.map(|_| "--unlock")).spawn();
        password.into_iter().for_each(|password| keyring.send(password));
        keyring.close_stdin();
        self.keyring = Some(keyring);
        self.wait_for_service(true);
    }

    fn set(&self, name: &str) -> Output {
        self.sandbox.clarvis(&["secret", "set", name]).stdin(SECRET).run()
    }

    fn echo(&self) -> Output {
        self.sandbox.call("r.echo", &["text=hi"])
    }

    fn files(&self) -> String {
        let read = |name| fs::read_to_string(self.sandbox.home().join("state").join(name));
        ["secrets.json", "mcp-oauth.json"].into_iter().flat_map(read).collect()
    }

    fn sealed() -> Self {
        let mut desktop = Self::new();
        desktop.start_keyring(Some("password"));
        desktop.set("ROBOT").success();
        desktop.echo().success();
        desktop.sandbox.stop_daemon();
        desktop
    }
}

#[test]
fn an_unlocked_keyring_seals_secrets_and_tokens() {
    let mut desktop = Desktop::sealed();
    assert!(!desktop.files().contains(SECRET) && !desktop.files().contains("access-"));
    desktop.start_keyring(Some("password"));
    desktop.echo().success();
    assert_eq!(desktop.issuer.seen_at("/token").len(), 1);
}

#[test]
fn a_locked_or_absent_keyring_is_reported_and_the_store_is_left_alone() {
    let mut desktop = Desktop::sealed();
    let before = desktop.files();
    desktop.start_keyring(None);
    desktop.echo().exits(4).stderr_has("keyring is locked");
    desktop.set("OTHER").exits(4).stderr_has("keyring is locked");
    assert_eq!(desktop.sandbox.run(&["secret", "list"]).text(), "ROBOT");
    desktop.stop_keyring();
    desktop.echo().exits(4).stderr_has("keyring cannot be reached");
    desktop.set("OTHER").exits(4);
    assert_eq!(desktop.files(), before);

    // The same daemon tries again.
    desktop.start_keyring(Some("password"));
    desktop.echo().success();
}

#[test]
fn with_no_usable_keyring_the_files_are_plain_until_there_is_one() {
    let mut desktop = Desktop::new();
    desktop.set("ROBOT").success();
    // As on a headless machine: the service runs, and has no keyring to store in.
    desktop.start_keyring(None);
    desktop.set("SECOND").success();
    assert!(desktop.files().contains(SECRET));
    desktop.start_keyring(Some("password"));
    desktop.set("THIRD").success();
    assert!(!desktop.files().contains(SECRET));
    desktop.echo().success();
}

#[test]
fn a_lost_key_is_reported_and_the_store_is_left_alone() {
    let mut desktop = Desktop::sealed();
    let before = desktop.files();
    desktop.stop_keyring();
    fs::remove_dir_all(desktop.sandbox.user_home().join(".local/share/keyrings")).unwrap();
    desktop.start_keyring(Some("another"));
    desktop.set("OTHER").exits(4).stderr_has("no longer holds").stderr_has("move it aside");
    assert_eq!(desktop.files(), before);
}

#[test]
fn choosing_files_unseals_at_the_next_save() {
    let desktop = Desktop::sealed();
    desktop.sandbox.edit_user_settings(|settings| settings["credential_store"] = json!("file"));
    desktop.set("OTHER").success();
    assert_eq!(desktop.files().matches(SECRET).count(), 2);
}
