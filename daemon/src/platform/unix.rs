//! Linux, macOS and the BSDs.

use std::ffi::CStr;
use std::fs::{File, Metadata, OpenOptions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::{io, mem, ptr};

use rustix::fs::Access;
use rustix::process::geteuid;

use crate::env::Env;

/// What a child gets from its caller without asking, besides `LC_*` and the network variables.
pub const BASELINE_VARIABLES: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "TMP",
    "TEMP",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "__CF_USER_TEXT_ENCODING",
];

pub(super) fn as_executable(path: PathBuf, _env: &Env) -> Option<PathBuf> {
    (path.is_file() && rustix::fs::access(&path, Access::EXEC_OK).is_ok()).then_some(path)
}

/// The directory of settings that an administrator writes.
pub fn system_settings() -> PathBuf {
    if cfg!(target_os = "macos") { "/Library/Application Support" } else { "/etc" }.into()
}

/// The account's name, or its number if it has none. `USER` is no guide: hosts strip it, and
/// logins are stored under this name.
pub fn user_name() -> String {
    let uid = geteuid().as_raw();
    let mut strings = [0; 16 << 10];
    let mut found = ptr::null_mut();
    // SAFETY: `passwd` is plain data, and the buffer outlives the name that points into it.
    unsafe {
        let mut entry: libc::passwd = mem::zeroed();
        libc::getpwuid_r(uid, &mut entry, strings.as_mut_ptr(), strings.len(), &mut found);
        if found.is_null() {
            return uid.to_string();
        }
        CStr::from_ptr(entry.pw_name).to_string_lossy().into_owned()
    }
}

/// Options that create a file for its owner only.
pub fn private_options() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

/// Gives `file` the owner and group of the one it replaces, as far as this user may.
pub fn copy_owner(old: &Metadata, file: &File) {
    let _ = fchown(file, None, Some(old.gid()));
    let _ = fchown(file, Some(old.uid()), None);
}

/// Makes a rename in `directory` survive a power cut.
pub fn sync_directory(directory: &Path) -> io::Result<()> {
    match File::open(directory)?.sync_all() {
        // Some network and FUSE file systems cannot sync a directory.
        Err(error) if matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENOTSUP)) => Ok(()),
        result => result,
    }
}

/// Hands freed heap back to the OS. Only glibc needs to be asked.
pub fn release_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
