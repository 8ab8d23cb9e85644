//! What differs between operating systems, apart from the endpoint and process trees.

#![allow(unsafe_code, reason = "platform code")]

mod limits;
#[cfg(target_os = "linux")]
pub mod memory;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(target_os = "linux")]
pub mod tree_mark;

use std::env;
use std::path::{Path, PathBuf};

/// Like the standard one, without the `\\?\` prefix that many Windows programs reject.
pub use clarvis_proto::endpoint::canonicalize;
pub use limits::{Bounds, Limits};
#[cfg(unix)]
pub use limits::{ChildLimits, raise_descriptor_limit};
pub use os::*;

use crate::env::Env;

/// What the daemon tells a service manager.
#[derive(Clone, Copy)]
pub enum ServiceState {
    Ready,
    Alive,
    Stopping,
}

/// Finds a program as the caller's shell would. A name with a separator, like a relative `PATH`
/// entry, starts at `cwd`. Symlinks stay unresolved, since a virtual environment's `python` and
/// multi-call programs depend on the path they were started by. Blocks.
pub fn find_program(name: &str, env: &Env, cwd: &Path) -> Option<PathBuf> {
    // An empty entry is nearly always the slip of `PATH=$UNSET:...`, and would let a workspace
    // stand in for any program.
    let directories = env::split_paths(env.get("PATH").unwrap_or_default())
        .filter(|directory| !directory.as_os_str().is_empty())
        .map(|directory| cwd.join(directory));
    find_program_in(name, directories, cwd)
}

/// Like [`find_program`], in the given directories.
pub fn find_program_in(
    name: &str,
    directories: impl IntoIterator<Item = PathBuf>,
    cwd: &Path,
) -> Option<PathBuf> {
    let search = env::join_paths(directories).ok().filter(|search| !search.is_empty());
    let found = which::which_in_all(name, search, cwd).ok()?.find(|path| os::can_start(path));
    found.map(|path| path.components().collect())
}

/// The account's name, or its number if it has none. `USER` is no guide: hosts strip it, and
/// logins are stored under this name.
pub fn user_name() -> String {
    whoami::username().unwrap_or_else(|_| os::unnamed_user())
}

/// The path that this program was started by, if that is absolute. Package managers upgrade by
/// pointing a symlink elsewhere, and `executable` has its symlinks resolved.
pub fn invoked_as(executable: &Path) -> PathBuf {
    let invoked = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    invoked.unwrap_or_else(|| executable.to_owned())
}
