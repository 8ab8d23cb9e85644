//! The client stays light: everything that speaks MCP or HTTP lives in the daemon.
//!
//! Cargo builds a package's binaries for its integration tests, so this file is also what gives
//! the end-to-end suites their `clarvis`.

use std::collections::BTreeSet;
use std::process::Command;

const FORBIDDEN: &[&str] =
    &["clarvisd", "rmcp", "genai", "reqwest", "ureq", "isahc", "attohttpc", "curl", "rustls"];

#[test]
#[allow(clippy::disallowed_methods)]
fn the_client_depends_on_neither_the_daemon_nor_an_mcp_or_http_client() {
    let output = Command::new(env!("CARGO"))
        .args(["tree", "--offline", "--package", "clarvis", "--edges", "normal"])
        .args(["--prefix", "none", "--format", "{p}"])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let tree = String::from_utf8(output.stdout).unwrap();
    let crates: BTreeSet<_> = tree.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(crates.contains("clarvis-proto"), "not a dependency tree:\n{tree}");
    let found: Vec<_> = FORBIDDEN.iter().filter(|name| crates.contains(*name)).collect();
    assert!(found.is_empty(), "the client depends on {found:?}");
}
