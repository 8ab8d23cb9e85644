//! The SDKs' own clients use `server-everything` through the endpoint, with sampling and a task.

use std::path::PathBuf;
use std::time::Duration;

use clarvis_tests::installed;
use serde_json::{Value, json};

use crate::{Endpoint, beside};

/// Each script prints what it saw as JSON.
fn drive(interpreter: PathBuf, script: &str, revision: &str) -> Value {
    let sandbox = installed::sandbox();
    let program = installed::npm_program("mcp-server-everything");
    sandbox.add_server("everything", json!({"command": program, "startup_timeout_sec": 120}));
    let endpoint = Endpoint::start(&sandbox, "everything");
    let client =
        sandbox.command(interpreter).arg(beside(script)).args([&endpoint.url, &endpoint.token]);
    let seen = client.deadline(Duration::from_secs(180)).run().success().json();
    assert_eq!(
        (&seen["protocol"], &seen["echo"]),
        (&json!(revision), &json!("Echo: hi")),
        "{seen}"
    );
    assert!(seen["sampled"].as_str().unwrap().contains("from the model"), "{seen}");
    seen
}

#[test]
fn python_2_uses_the_stateless_revision() {
    drive(installed::python(), "client.py", "2026-07-28");
}

#[test]
fn python_1_uses_a_session() {
    drive(installed::python_mcp1(), "client.py", "2025-11-25");
}

#[test]
fn typescript_uses_a_session_and_runs_a_task() {
    let seen = drive(installed::node(), "client.cjs", "2025-11-25");
    let steps = seen["task"].as_array().unwrap();
    assert_eq!(
        (steps.first(), steps.last()),
        (Some(&json!("taskCreated")), Some(&json!("result")))
    );
}
