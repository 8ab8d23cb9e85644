//! Properties of settings files, in each host's dialect.

use std::path::Path;
use std::sync::Arc;

use crate::home::Home;
use crate::settings::LaunchStatus;
use crate::settings::merge;
use crate::settings::{Found, Reader, Scope, Workspace};
use crate::trust::Review;
use crate::trust::snapshot::Snapshot;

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
    let workspace = Workspace::at(nowhere.join("work"), Found::Marker);
    for file in FILES {
        let mut reader = Reader::default();
        reader.assume(&nowhere.join(file), Some(text));
        let snapshot = Arc::new(Snapshot::read(&home, &workspace, &mut reader, None));
        let settings = merge::settings(&snapshot);
        drop(Review::of(&snapshot, settings.trust));
        if file.starts_with("work") {
            let mut approved = settings
                .servers
                .values()
                .filter(|one| matches!(one.status, LaunchStatus::Approved(_)));
            assert!(approved.all(|server| server.scope == Scope::Builtin));
            assert!(settings.hooks.is_empty() && settings.permissions.allow.is_empty());
            assert!(settings.broken.is_none() && settings.providers.is_empty());
        }
    }
}
