//! Clarvis as people get it: installed outside the checkout, and run by ordinary users.
//!
//! These tests need root, to act as two users. The users are bare numbers and everything is
//! installed under a scratch directory, so the machine is left as it was.
#![cfg(target_os = "linux")]

mod built;
mod cargo;
mod users;

use std::env;
use std::path::Path;
use std::time::Duration;

use clarvis_tests::Cmd;

/// A build tool, with this process's environment and time to compile.
fn tool(program: impl AsRef<Path>) -> Cmd {
    let command = Cmd::new(program.as_ref()).deadline(Duration::from_secs(40 * 60));
    // Cargo sets the others for this test, and they would look like changes to build scripts.
    let is_for_the_test =
        |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|start| name.starts_with(start));
    let inherited = env::vars().filter(|(name, _)| !is_for_the_test(name));
    inherited.fold(command, |command, (name, value)| command.env(name, value))
}
