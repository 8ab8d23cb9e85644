//! The endpoint as a Unix socket.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::Places;

/// `sun_path` holds 104 bytes on macOS and 108 on Linux, with its terminator.
const MAX_SOCKET_PATH: usize = if cfg!(target_os = "linux") { 107 } else { 103 };

pub fn default_socket(places: &Places) -> PathBuf {
    let in_home = places.run().join("clarvisd.sock");
    if in_home.as_os_str().len() <= MAX_SOCKET_PATH {
        return in_home;
    }
    format!("/tmp/clarvis-{}/{}.sock", geteuid().as_raw(), places.digest()).into()
}

/// Creates `path` and its missing parents, each for this user only.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Closes an existing file or directory to other users.
pub fn restrict_to_user(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 }))
}
