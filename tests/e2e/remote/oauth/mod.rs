//! Logins against the fixture issuer, with the test as the person at the browser.

mod accounts;
mod clients;
mod guards;
mod keys;
mod login;
mod refresh;
mod store;

use std::fs;
use std::path::PathBuf;

use clarvis_tests::remote::{Issuer, Page, Remote, Replies, visit};
use clarvis_tests::{Output, Running, Sandbox, wait_for};
use serde_json::{Value, json};

use crate::{STATELESS, serve};

/// A sandbox whose server `r` demands a login.
struct Scene {
    sandbox: Sandbox,
    remote: Remote,
    issuer: Issuer,
    /// Notes each address that it is given.
    browser: PathBuf,
}

const ECHO: &[&str] = &["mcp", "call", "r.echo", "text=hi"];
const LOGIN: &[&str] = &["mcp", "login", "r"];

impl Scene {
    fn new() -> Self {
        Self::with("http", STATELESS, json!({}))
    }

    fn with(kind: &str, switches: &[&str], keys: Value) -> Self {
        let (mut sandbox, remote) = serve(kind, switches, Replies::Json, keys);
        sandbox.set_env("CLARVIS_LOG", "trace");
        sandbox.edit_user_settings(|settings| settings["credential_store"] = json!("file"));
        let script = "#!/bin/sh\nprintf '%s\\n' \"$@\" >>\"$0.tabs\"\n";
        let browser = sandbox.write_script(sandbox.path("browser"), script);
        Self { issuer: Issuer::protecting(&remote), sandbox, remote, browser }
    }

    fn configure(&self, oauth: Value) {
        self.sandbox.add_server("r", self.remote.entry("http", json!({"oauth": oauth})));
    }

    fn tabs(&self) -> Vec<String> {
        let tabs = fs::read_to_string(self.sandbox.path("browser.tabs")).unwrap_or_default();
        tabs.lines().map(str::to_owned).collect()
    }

    /// Starts a command that has a browser.
    fn start(&self, arguments: &[&str]) -> Running {
        self.sandbox.clarvis(arguments).env("BROWSER", &self.browser).spawn()
    }

    /// Starts a command, and waits for the tab that it opens.
    #[track_caller]
    fn open(&self, arguments: &[&str]) -> (Running, String) {
        let known = self.tabs().len();
        let running = self.start(arguments);
        running.wait_stderr("browser");
        (running, wait_for("a browser tab", || self.tabs().get(known).cloned()))
    }

    /// Runs a command, and approves the login that it asks for.
    #[track_caller]
    fn approving(&self, arguments: &[&str]) -> Output {
        let (running, tab) = self.open(arguments);
        approve(&tab);
        running.finish()
    }

    #[track_caller]
    fn logged_in() -> Self {
        let scene = Self::new();
        scene.approving(LOGIN).success();
        scene
    }

    fn store(&self) -> PathBuf {
        self.sandbox.home().join("state/mcp-oauth.json")
    }
}

/// No test may leave a code, a verifier, a token or a secret in the log.
impl Drop for Scene {
    fn drop(&mut self) {
        let log = self.sandbox.daemon_log();
        let mut secrets = self.issuer.ledger().issued.clone();
        secrets.extend(
            self.issuer.grants("authorization_code").iter().map(|it| it.field("code_verifier")),
        );
        let leaked = secrets.iter().find(|secret| log.contains(*secret));
        assert!(std::thread::panicking() || leaked.is_none(), "the log has {leaked:?}");
    }
}

/// Where the issuer sends the browser from this authorization page.
#[track_caller]
fn redirect_of(tab: &str) -> String {
    let page = visit(tab);
    assert_eq!(page.status, 303, "{page:?}");
    page.location
}

#[track_caller]
fn approve(tab: &str) -> Page {
    visit(&redirect_of(tab))
}
