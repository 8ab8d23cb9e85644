//! The suite's server scenarios. Its own example server is not in its package, so `scenarios.cjs`
//! has the tools, prompts and resources that the scenarios ask for.

use std::time::Duration;

use clarvis_tests::installed;
use serde_json::json;

use crate::{Endpoint, beside};

fn meets_requirements(revision: &str, scored: usize) {
    let sandbox = installed::sandbox();
    let entry =
        json!({"command": installed::node(), "args": [beside("scenarios.cjs")], "roots": true});
    sandbox.add_server("scenarios", entry);
    let endpoint = Endpoint::start(&sandbox, "scenarios");
    let proxy = sandbox.command(installed::node()).arg(beside("authorize.cjs"));
    let mut proxy = proxy.args([&endpoint.url, &endpoint.token]).spawn();
    let report = sandbox
        .command(installed::node())
        .arg(installed::npm_program("conformance"))
        .args(["server", "--url", proxy.read_line().trim(), "--requirements", revision])
        .env("NO_COLOR", "1")
        .deadline(Duration::from_secs(300))
        .run()
        .success();
    let lines = |mark| report.stdout.lines().filter(|line| line.starts_with(mark)).count();
    // A scenario that is not scored is listed a second time, indented.
    assert_eq!(lines("✓") - lines("  ✓"), scored, "{report}");
}

#[test]
fn requirements_of_2025_11_25() {
    meets_requirements("2025-11-25", 30);
}

#[test]
fn requirements_of_2026_07_28() {
    meets_requirements("2026-07-28", 37);
}
