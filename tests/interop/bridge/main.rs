//! The HTTP endpoint under the official conformance suite, and under both official SDKs' clients.

mod clients;
mod conformance;

use std::path::PathBuf;

use clarvis_tests::{Running, Sandbox, installed};
use serde_json::Value;

fn beside(name: &str) -> PathBuf {
    installed::source(&format!("tests/interop/bridge/{name}"))
}

struct Endpoint {
    _command: Running,
    url: String,
    token: String,
}

impl Endpoint {
    fn start(sandbox: &Sandbox, server: &str) -> Self {
        let created = sandbox.run(&["token", "create", "interop", "--json"]).success().json();
        let mut command =
            sandbox.clarvis(&["mcp", "serve", server, "--http", "0", "--json"]).spawn();
        let listening: Value = serde_json::from_str(&command.read_line()).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        Self { _command: command, url: text(&listening["url"]), token: text(&created["token"]) }
    }
}
