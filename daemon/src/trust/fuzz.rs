//! Properties of settings files, in each host's dialect.

use std::path::Path;

use super::snapshot::Snapshot;
use super::{Review, Standing, merge};
use crate::config::{Found, Reader, Scope, Workspace};
use crate::home::Home;

const FILES: [&str; 5] = [
    "home/.clarvis/settings.json",
    "work/.clarvis/settings.json",
    "work/.mcp.json",
    "work/.cursor/mcp.json",
    "work/.vscode/mcp.json",
];

/// Whatever a project's file says, nothing of it counts before an approval.
pub fn settings(text: &str) {
    let nowhere = std::path::absolute(Path::new("/nonexistent")).expect("a path");
    let home = Home::scratch(&nowhere.join("home"));
    let workspace = Workspace { root: nowhere.join("work"), found: Found::Marker };
    for file in FILES {
        let mut reader = Reader::default();
        reader.assume(&nowhere.join(file), Some(text));
        let snapshot = Snapshot::read(&home, &workspace, &mut reader, None, None);
        let view = merge::view(&snapshot);
        drop(Review::of(&snapshot, view.trust));
        if file.starts_with("work") {
            let mut cleared =
                view.servers.values().filter(|one| matches!(one.standing, Standing::Cleared(_)));
            assert!(cleared.all(|server| server.scope == Scope::Builtin));
            assert!(view.hooks.is_empty() && view.permissions.allow.is_empty());
            assert!(view.broken.is_none() && view.providers.is_empty());
        }
    }
}
