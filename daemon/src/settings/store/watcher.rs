//! Hearing from the OS when a settings file may have changed.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::platform::canonicalize;

/// Watches single directories and never a tree. Editors save by renaming, which shows only in the
/// directory; and a path that does not exist yet shows in its parent.
pub struct Watcher {
    os: RecommendedWatcher,
    directories: HashSet<PathBuf>,
    interest: Arc<Mutex<Interest>>,
}

#[derive(Default)]
struct Interest {
    paths: HashSet<PathBuf>,
    /// Directories in which every name matters.
    listed: HashSet<PathBuf>,
}

impl Interest {
    fn covers(&self, event: &Event) -> bool {
        event.need_rescan()
            || event.paths.iter().any(|path| {
                self.paths.contains(path)
                    || path.parent().is_some_and(|parent| self.listed.contains(parent))
            })
    }
}

impl Watcher {
    /// Starts a thread, which ends when the watcher is dropped.
    pub fn new(stirred: Arc<Notify>) -> notify::Result<Self> {
        let interest = Arc::new(Mutex::new(Interest::default()));
        let shared = interest.clone();
        let handler = move |event: notify::Result<Event>| {
            if event.is_ok_and(|event| shared.lock().covers(&event)) {
                stirred.notify_one();
            }
        };
        let os = RecommendedWatcher::new(
            handler,
            Config::default().with_event_kinds(EventKindMask::CORE),
        )?;
        Ok(Self { os, directories: HashSet::new(), interest })
    }

    /// Replaces what is watched. Blocks.
    pub fn follow(&mut self, paths: HashSet<PathBuf>) {
        // A file that is a link, as dotfile managers make them, changes where it really is.
        let targets: Vec<PathBuf> =
            paths.iter().filter_map(|path| canonicalize(path).ok()).collect();
        let mut paths: HashSet<PathBuf> = paths.into_iter().chain(targets).collect();
        let listed: HashSet<PathBuf> = paths.iter().filter(|path| path.is_dir()).cloned().collect();
        let parents = paths.iter().filter_map(|path| Some(path.parent()?.to_owned()));
        let directories: HashSet<PathBuf> = parents.chain(listed.iter().cloned()).collect();
        paths.extend(directories.iter().cloned());
        *self.interest.lock() = Interest { paths, listed };

        for directory in self.directories.difference(&directories) {
            // It fails for a directory that is gone, whose watch went with it.
            let _ = self.os.unwatch(directory);
        }
        // Also the known ones, since another directory may have taken the place of one.
        for directory in &directories {
            if let Err(error) = self.os.watch(directory, RecursiveMode::NonRecursive) {
                tracing::warn!(%error, "edits in {} are seen only at the next request", directory.display());
            }
        }
        self.directories = directories;
    }
}
