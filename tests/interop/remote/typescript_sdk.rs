//! The official TypeScript SDKs, against the copies of real services at which Clarvis logs in.

use std::fs;

use clarvis_tests::installed;
use clarvis_tests::remote::services::SERVICES;
use serde_json::json;

use crate::beside;

/// The table in the manual says which keys Clarvis needs at each service, and what each SDK does
/// there with only a client and headers. `tests/e2e/remote/services.rs` logs in with those keys.
#[test]
fn the_manual_compares_clarvis_with_both_sdks_truly() {
    let manual = fs::read_to_string(installed::source("docs/logins.md")).unwrap();
    let sandbox = installed::sandbox();
    let sdks = [
        installed::path("npm/node_modules/@modelcontextprotocol/sdk/dist/cjs/client/auth.js"),
        installed::path("npm-logins/node_modules/@modelcontextprotocol/client/dist/index.cjs"),
    ];
    let mut missing = Vec::new();
    for service in SERVICES {
        let outcomes = sdks.each_ref().map(|sdk| {
            let copy = service.start();
            let client = match service.keys.contains(&"client_id") {
                true => copy.client.clone(),
                false => json!({"callback_url": copy.client["callback_url"]}),
            };
            let arguments = [copy.remote.url("/mcp"), client.to_string(), copy.headers.to_string()];
            let node = sandbox.command(installed::node()).arg(beside("sdk_login.cjs")).arg(sdk);
            let outcome = node.args(arguments).run().text();
            eprintln!("{}: {outcome}", service.name);
            if outcome == "logged in" { "yes" } else { "no" }
        });
        let keys = Vec::from_iter(service.keys.iter().map(|key| format!("`{key}`"))).join(", ");
        let keys = if keys.is_empty() { "none" } else { &keys };
        let row = format!("| {} | {keys} | {} |", service.name, outcomes.join(" | "));
        missing.extend((!manual.contains(&row)).then_some(row));
    }
    assert!(missing.is_empty(), "docs/logins.md lacks:\n{}", missing.join("\n"));
}
