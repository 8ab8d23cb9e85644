//! The daemon's life as its users see it. These tests also run on Windows, apart from the modules
//! that need signals or Unix sockets.

mod autostart;
mod commands;
#[cfg(unix)]
mod detachment;
#[cfg(unix)]
mod recovery;
mod sample;
#[cfg(unix)]
mod socket;
mod stop;
mod upgrade;
#[cfg(windows)]
mod windows;

use std::path::PathBuf;

use clarvis_tests::{Journal, Running, Sandbox, wait_until};
use serde_json::json;

/// A call that runs until it is released.
struct HeldCall {
    client: Running,
    gate: PathBuf,
    journal: Journal,
}

impl HeldCall {
    fn start(sandbox: &Sandbox) -> Self {
        let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
        let gate = sandbox.path("gate");
        let file = format!("file={}", gate.display());
        let client = sandbox.clarvis(&["mcp", "call", "fx.wait", &file, "text=finished"]).spawn();
        journal.wait_call("wait", 1);
        Self { client, gate, journal }
    }

    /// Releases the call, which must succeed.
    #[track_caller]
    fn finish(self) {
        std::fs::write(&self.gate, "").unwrap();
        assert_eq!(self.client.finish().text(), "finished");
    }
}

#[track_caller]
fn wait_state(sandbox: &Sandbox, state: &str) {
    wait_until(state, || sandbox.daemon_status().is_some_and(|status| status["state"] == state));
}

/// Starts the daemon and returns its pid.
#[track_caller]
fn start(sandbox: &Sandbox) -> u32 {
    let status = sandbox.run(&["daemon", "start", "--json"]).success().json();
    serde_json::from_value(status["pid"].clone()).unwrap()
}

fn daemons_started(sandbox: &Sandbox) -> usize {
    sandbox.daemon_log().matches("is listening on").count()
}
