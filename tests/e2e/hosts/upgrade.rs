//! Entries and undo records that version 0.1 wrote. The files in `released` are its own, with
//! `/opt` for the directory of the programs.

use std::path::PathBuf;

use clarvis_tests::{Sandbox, binary, installed};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::*;

fn released(sandbox: &Sandbox, name: &str) -> String {
    read(&installed::source(&format!("tests/e2e/hosts/released/{name}")))
        .replace("/opt/clarvis", sandbox.program("clarvis").to_str().unwrap())
        .replace("/opt/fixture", binary("fixture").to_str().unwrap())
}

/// Returns the sandbox, the host's file and the record.
fn adopted_by_release(host: &str) -> (Sandbox, PathBuf, PathBuf) {
    let sandbox = Sandbox::new();
    let path = sandbox.write(file(&sandbox, host), released(&sandbox, &format!("{host}.adopted")));
    sandbox.write(sandbox.home().join("settings.json"), released(&sandbox, "settings.json"));
    let digest = Sha256::digest(path.to_str().unwrap());
    let id: String = digest[..6].iter().map(|byte| format!("{byte:02x}")).collect();
    let record = sandbox.home().join(format!("state/hosts/{host}-{id}/undo.json"));
    let record = sandbox.write(record, released(&sandbox, &format!("{host}.record")));
    (sandbox, path, record)
}

#[test]
fn an_old_adoption_is_undone_with_or_without_an_upgrade() {
    for (host, upgrades) in [("cursor", false), ("cursor", true), ("codex", false), ("codex", true)]
    {
        let (sandbox, path, _) = adopted_by_release(host);
        if upgrades {
            assert!(outcomes(&report(&sandbox, &["adopt", host])).ends_with("=adopted"));
        }
        sandbox.run(&["mcp", "adopt", host, "--undo"]).success().lacks("warning");
        assert_eq!(read(&path), released(&sandbox, &format!("{host}.before")));
    }
}

#[test]
fn doctor_says_that_an_upgrade_is_due_and_adopting_again_makes_it() {
    for has_record in [true, false] {
        let (sandbox, _, record) = adopted_by_release("cursor");
        if !has_record {
            std::fs::remove_file(record).unwrap();
        }
        sandbox.run(&["doctor"]).stdout_has("`clarvis mcp adopt cursor` upgrades them");
        sandbox.run(&["mcp", "adopt", "cursor"]).success().stdout_has("adopted");
        sandbox.run(&["doctor"]).lacks("upgrades them");

        let upgraded = entry(&sandbox, "cursor", "fx");
        assert_eq!(
            (&upgraded["args"], &upgraded["autoApprove"]),
            (&serving("fx"), &json!(["echo"]))
        );
        assert_eq!(imported(&sandbox, "fx")["inherit_env"], true);
        let bridge = start(&sandbox, &upgraded, &[("REGION", "north")]).env("AWS_PROFILE", "work");
        assert_eq!(call(bridge, "env", json!({"name": "AWS_PROFILE"})), "work");
    }
}
