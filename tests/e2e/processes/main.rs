//! Stdio server processes: who owns them, what they inherit, and how they start and end.

#[cfg(unix)]
mod bystander;
mod cache;
mod changes;
mod edits;
mod environment;
mod failures;
#[cfg(unix)]
mod hardship;
#[path = "../bridge/host.rs"]
#[allow(dead_code, reason = "the bridge's own tests use the rest")]
mod host;
mod limits;
#[cfg(unix)]
mod orphans;
mod replacing;
mod roots;
mod sessions;
mod sharing;
#[cfg(unix)]
mod soak;
mod startup;

use std::path::{Path, PathBuf};

use clarvis_tests::Output;
use clarvis_tests::api::Session;
use serde_json::json;

/// The output of the fixture's `pid` tool.
#[track_caller]
fn pid(output: Output) -> u32 {
    output.text().parse().expect("a pid")
}

/// The process that serves `server` in this session.
async fn pid_in(session: &Session, server: &str) -> u32 {
    session.text(&format!("{server}.pid"), json!({})).await.parse().expect("a pid")
}

/// The regular files at any depth below `directory`.
fn files_in(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let found = paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] });
    found.filter(|path| path.is_file()).collect()
}
