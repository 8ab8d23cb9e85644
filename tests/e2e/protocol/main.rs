//! MCP over stdio in every revision, and the gRPC API around it.

mod api;
mod calls;
mod elicitation;
mod framing;
mod limits;
mod lists;
mod names;
mod negotiation;
mod revisions;

use clarvis_tests::Sandbox;

/// The last revision with a handshake, and the first without.
const ERAS: [&str; 2] = ["2025-11-25", "2026-07-28"];

/// One field of every row of `mcp tools --json`, sorted.
#[track_caller]
fn listed(sandbox: &Sandbox, field: &str) -> Vec<String> {
    let rows = sandbox.run(&["mcp", "tools", "--json"]).success().json();
    let values = rows.as_array().unwrap().iter().map(|row| row[field].as_str().unwrap().to_owned());
    let mut values: Vec<_> = values.collect();
    values.sort();
    values
}

fn offers(sandbox: &Sandbox, tool: &str) -> bool {
    listed(sandbox, "id").iter().any(|id| id == tool)
}
