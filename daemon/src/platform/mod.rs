//! What differs between operating systems, apart from the endpoint and process trees.

#![allow(unsafe_code, reason = "platform code")]

#[cfg(target_os = "linux")]
pub mod memory;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;

use std::env;
use std::path::{Path, PathBuf};

/// Like the standard one, without the `\\?\` prefix that many Windows programs reject.
pub use clarvis_proto::endpoint::canonicalize;
pub use os::*;

use crate::env::Env;

/// What a service manager wants to hear.
#[derive(Clone, Copy)]
pub enum News {
    Ready,
    Alive,
    Stopping,
}

/// Finds a program as the caller's shell would. A name with a separator, like a relative `PATH`
/// entry, starts at `cwd`. Symlinks stay unresolved, since a virtual environment's `python` and
/// multi-call programs depend on the path they were started by.
pub fn find_program(name: &str, env: &Env, cwd: &Path) -> Option<PathBuf> {
    let executable_in = |directory: &Path| {
        let path = cwd.join(directory).join(name).components().collect();
        os::as_executable(path, env)
    };
    if name.contains(std::path::is_separator) {
        return executable_in(cwd);
    }
    // An empty entry is nearly always the slip of `PATH=$UNSET:...`, and would let a workspace
    // stand in for any program.
    env::split_paths(env.get("PATH")?)
        .filter(|directory| !directory.as_os_str().is_empty())
        .find_map(|directory| executable_in(&directory))
}

/// The path that this program was started by, if that is absolute. Package managers upgrade by
/// pointing a symlink elsewhere, and `executable` has its symlinks resolved.
pub fn invoked_as(executable: &Path) -> PathBuf {
    let invoked = env::args_os().next().map(PathBuf::from).filter(|path| path.is_absolute());
    invoked.unwrap_or_else(|| executable.to_owned())
}
