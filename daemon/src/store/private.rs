//! Atomic writes of files that only their owner may read. Every call here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clarvis_proto::endpoint::{create_private_dir, private_options, restrict_to_user};

use crate::error::{Error, Kind, Result};
use crate::platform;

const DRAFT_PREFIX: &str = ".clarvis-";

/// Where Linux, too, gives up on a chain of symlinks.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
enum Durability {
    Synced,
    Unsynced,
}

enum Access {
    Owner,
    Like(fs::Metadata),
}

/// Replaces `path` whole. After a failure or a crash it holds the old bytes or the new ones.
pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    publish(path, bytes, Access::Owner, Durability::Synced).map_err(failed(path))
}

/// Like [`write`], for a file that may be lost or empty after a power cut.
pub fn write_cache(path: &Path, bytes: &[u8]) -> Result<()> {
    publish(path, bytes, Access::Owner, Durability::Unsynced).map_err(failed(path))
}

/// Like [`write_cache`], and does not bring back a directory that has been deleted.
pub fn update_cache(path: &Path, bytes: &[u8]) -> Result<()> {
    swap_in(path, bytes, Access::Owner, Durability::Unsynced).map_err(failed(path))
}

/// Like [`write`], for a file of the user's own: a symlink stays one, and the mode and owner are
/// kept. A new file is private.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let target = follow_links(path).map_err(failed(path))?;
    let access = match fs::metadata(&target) {
        // A rename would succeed, and overrule whoever protected the file.
        Ok(old) if old.permissions().readonly() => {
            let error = io::Error::other("the file is read-only");
            return Err(failed(&target)(error).hint("make it writable, or edit it by hand"));
        }
        Ok(old) => Access::Like(old),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Access::Owner,
        Err(error) => return Err(failed(&target)(error)),
    };
    publish(&target, bytes, access, Durability::Synced).map_err(failed(&target))
}

/// Opens a journal for appending, and creates it if need be.
pub fn append(path: &Path) -> Result<File> {
    let open = || {
        create_private_dir(parent(path))?;
        let file = private_options().append(true).create(true).open(path)?;
        restrict_to_user(path)?;
        Ok(file)
    };
    open().map_err(failed(path))
}

/// Removes the drafts that a killed daemon left in `directory`, since they may hold tokens. Nothing
/// may be writing there.
pub fn remove_drafts(directory: &Path) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT_PREFIX) {
            let _ = fs::remove_file(entry.path());
        }
    }
}

fn publish(path: &Path, bytes: &[u8], access: Access, durability: Durability) -> io::Result<()> {
    create_private_dir(parent(path))?;
    swap_in(path, bytes, access, durability)
}

fn swap_in(path: &Path, bytes: &[u8], access: Access, durability: Durability) -> io::Result<()> {
    let directory = parent(path);
    let mut temporary = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempfile_in(directory)?;
    match access {
        Access::Owner => restrict_to_user(temporary.path())?,
        Access::Like(old) => {
            platform::copy_owner(&old, temporary.as_file());
            temporary.as_file().set_permissions(old.permissions())?;
        }
    }
    temporary.as_file_mut().write_all(bytes)?;
    if durability == Durability::Synced {
        temporary.as_file().sync_all()?;
    }
    temporary.persist(path)?;
    if durability == Durability::Synced {
        platform::sync_directory(directory)?;
    }
    Ok(())
}

/// Unlike `canonicalize`, this also follows a link whose target does not exist yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = parent(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links form a loop"))
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn failed(path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Kind::Failed.error(format!("cannot write {}: {error}", path.display()))
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    fn mode(path: &Path) -> u32 {
        fs::metadata(path).unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_new_file_and_its_parents_are_private() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("a/b/file");
        write(&file, b"one").unwrap();
        assert_eq!((mode(&file), mode(&scratch.path().join("a"))), (0o600, 0o700));
        assert_eq!(fs::read_dir(parent(&file)).unwrap().count(), 1);
    }

    #[test]
    fn replacing_keeps_the_link_and_the_mode() {
        let scratch = tempfile::tempdir().unwrap();
        let (link, real) = (scratch.path().join("link"), scratch.path().join("real"));
        symlink("real", &link).unwrap();
        replace(&link, b"one").unwrap();
        fs::set_permissions(&real, Permissions::from_mode(0o664)).unwrap();
        replace(&link, b"two").unwrap();
        assert!(link.is_symlink());
        assert_eq!((fs::read(&real).unwrap(), mode(&real)), (b"two".to_vec(), 0o664));

        fs::set_permissions(&real, Permissions::from_mode(0o444)).unwrap();
        assert!(replace(&link, b"three").unwrap_err().message.contains("read-only"));
        assert_eq!(fs::read(&real).unwrap(), b"two");
    }
}
