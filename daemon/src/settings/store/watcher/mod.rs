//! Hearing from the OS when one of a workspace's settings files may have changed.
//!
//! Single directories are watched, and never a tree. Editors save by renaming, which shows only in
//! the directory, and a path that does not exist yet shows in its parent.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(any(test, not(target_os = "linux")))]
mod portable;

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

#[cfg(target_os = "linux")]
pub use self::inotify::Watcher;
#[cfg(not(target_os = "linux"))]
pub use self::portable::Watcher;
use crate::platform::canonicalize;
use crate::settings::Inputs;

/// The names in one directory whose changes matter.
#[derive(Default)]
struct Names {
    all: bool,
    listed: HashSet<OsString>,
}

impl Names {
    fn contains(&self, name: &OsStr) -> bool {
        self.all || self.listed.contains(name)
    }
}

/// The directories in which changes to `inputs` show, with symbolic links resolved. Blocks.
fn directories(inputs: &Inputs) -> HashMap<PathBuf, Names> {
    let mut directories: HashMap<PathBuf, Names> = HashMap::new();
    for path in inputs.paths() {
        // A file that is a link, as dotfile managers make them, changes where it really is.
        let target = canonicalize(path).ok();
        for path in [path].into_iter().chain(target.as_deref()) {
            if let Some((parent, name)) = path.parent().zip(path.file_name()) {
                let parent = canonicalize(parent).unwrap_or_else(|_| parent.to_owned());
                directories.entry(parent).or_default().listed.insert(name.to_owned());
            }
        }
        if let Some(directory) = target.filter(|target| inputs.lists(path) && target.is_dir()) {
            directories.entry(directory).or_default().all = true;
        }
    }
    directories
}
