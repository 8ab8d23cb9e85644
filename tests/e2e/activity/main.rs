//! The activity record and traces.

mod records;
mod storage;
mod trace;

use clarvis_tests::{Running, Sandbox};
use serde_json::{Value, json};

fn with_fixture(keys: Value) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], keys);
    sandbox
}

fn set(sandbox: &Sandbox, key: &str, value: Value) {
    sandbox.edit_user_settings(|settings| settings[key] = value);
}

/// The records that `clarvis activity` lists with these flags.
fn listed(sandbox: &Sandbox, flags: &[&str]) -> Vec<Value> {
    let list = sandbox.clarvis(&["activity", "--json"]).args(flags).run().success().json();
    list.as_array().unwrap().clone()
}

/// Each recorded tool call, as its tool and its outcome.
fn calls(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let calls =
        listed(sandbox, flags).into_iter().filter(|record| record["method"] == "tools/call");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    calls.map(|call| format!("{} {}", text(&call["tool"]), text(&call["outcome"]))).collect()
}

/// A bridge to `fx` whose host has introduced itself as `name`.
fn host(sandbox: &Sandbox, name: &str) -> Running {
    let mut bridge = sandbox.clarvis(&["mcp", "serve", "fx"]).spawn();
    let client = json!({"name": name, "version": "1"});
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client});
    bridge.send(json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}));
    bridge.read_line();
    bridge.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
    bridge
}
