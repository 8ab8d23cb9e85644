//! `npx` and `uvx` entries, with the real npm and uv and a registry that each test fills itself.

mod data;
mod direct;
mod locks;
mod publisher;
mod registry;

use std::fs;
use std::path::PathBuf;

use clarvis_tests::Sandbox;
use serde_json::Value;

/// Makes a test for each runner out of each function that takes one.
#[macro_export]
macro_rules! for_both_runners {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn npx() {
                super::$name($crate::publisher::Runner::Npx);
            }

            #[test]
            fn uvx() {
                super::$name($crate::publisher::Runner::Uvx);
            }
        }
    )+};
}

/// Starts the server `demo`, and returns what it says about itself.
#[track_caller]
fn about(sandbox: &Sandbox) -> Value {
    sandbox.call("demo.about", &[]).success().json()
}

/// What the store has in `trees` or in `selections`.
fn stored(sandbox: &Sandbox, kind: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.home().join("packages").join(kind)).into_iter().flatten();
    let paths = entries.map(|entry| entry.unwrap().path());
    paths.filter(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.')).collect()
}
