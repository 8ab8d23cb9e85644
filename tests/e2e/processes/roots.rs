//! Roots never widen access by surprise.

use std::path::{Path, PathBuf};

use clarvis_tests::{Cmd, Sandbox};
use serde_json::json;
use url::Url;

/// The directories that a call of the `roots` tool learns.
fn roots(call: Cmd) -> Vec<PathBuf> {
    let text = call.run().text();
    if text == "not offered" {
        return Vec::new();
    }
    let uris: Vec<String> = serde_json::from_str(&text).unwrap();
    uris.iter().map(|uri| Url::parse(uri).unwrap().to_file_path().unwrap()).collect()
}

#[test]
fn no_root_is_offered_unless_the_entry_asks() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &["--protocol", "2025-06-18"], json!({}));
    assert_eq!(sandbox.call("fx.roots", &[]).text(), "not offered");
    sandbox.call("fx.request", &["method=roots/list"]).lacks("file:");
}

#[test]
fn the_root_is_the_callers_workspace_and_never_a_union() {
    for revision in ["2024-11-05", "2025-11-25", "2026-07-28"] {
        let sandbox = Sandbox::new();
        sandbox.add_fixture(
            "fx",
            &["--protocol", revision],
            json!({"roots": true, "shared": true}),
        );
        let call = || sandbox.clarvis(&["mcp", "call", "fx.roots"]);
        let other = sandbox.new_workspace("b #1 é 50%");
        std::fs::create_dir(other.join("sub")).unwrap();
        assert_eq!(roots(call()), [sandbox.workspace()]);
        assert_eq!(roots(call().cwd(other.join("sub"))), [other]);
        assert_eq!(roots(call()), [sandbox.workspace()]);
    }
}

#[test]
fn home_the_filesystem_root_and_a_fallback_are_never_offered() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"roots": true}));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.roots"]);
    let (home, unmarked) = (sandbox.user_home(), sandbox.path("tmp"));
    std::fs::create_dir(home.join(".git")).unwrap();
    let top: &Path = home.ancestors().last().unwrap();

    for refused in [
        call().cwd(&home),
        call().arg("--workspace").arg(&home),
        call().arg("--workspace").arg(top),
        call().cwd(&unmarked),
    ] {
        assert_eq!(roots(refused), [] as [PathBuf; 0]);
    }
    assert_eq!(roots(call().arg("--workspace").arg(&unmarked)), [unmarked]);
}

#[test]
fn a_shared_process_does_not_lend_its_root_to_a_caller_that_has_none() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"roots": true, "shared": true}));
    let call = || sandbox.clarvis(&["mcp", "call", "fx.roots"]);
    assert_eq!(roots(call()), [sandbox.workspace()]);
    sandbox.add_fixture("fx", &[], json!({"roots": false, "shared": true}));
    assert_eq!(roots(call()), [] as [PathBuf; 0]);
}
