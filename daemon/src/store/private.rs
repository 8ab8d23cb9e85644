//! Atomic writes of files that only their owner may read. Every call here blocks.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use clarvis_proto::endpoint::{create_private_dir, private_options, restrict_to_user};
use tempfile::NamedTempFile;

use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::platform;
use crate::secret::random_id;

/// A draft is a file or folder that is being written, and will be renamed into place.
const DRAFT_PREFIX: &str = ".clarvis-draft-";

/// What drafts' names have started with in any version.
const ALL_DRAFT_PREFIXES: [&str; 2] = [".clarvis-", ".staging-"];

/// What the names of this process's drafts start with. Any other draft has been abandoned.
static OWN_DRAFT_PREFIX: LazyLock<String> =
    LazyLock::new(|| format!("{DRAFT_PREFIX}{}-", random_id()));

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
///
/// Another program may save the file too. So `is_unchanged` is asked at the last moment whether it
/// still holds what the new bytes were made from. If not, nothing is written and the result is false.
pub fn replace_if(
    path: &Path,
    bytes: &[u8],
    is_unchanged: impl FnOnce() -> Result<bool>,
) -> Result<bool> {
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
    // This directory may be outside the Clarvis home, where nothing else looks for drafts.
    remove_abandoned(parent(&target), &[DRAFT_PREFIX]);
    create_private_dir(parent(&target)).map_err(failed(&target))?;
    let draft = draft(&target, bytes, access, Durability::Synced).map_err(failed(&target))?;
    let compared = version_of(&target);
    if !is_unchanged()? || !put_in_place(draft, &target, compared).map_err(failed(&target))? {
        return Ok(false);
    }
    platform::sync_directory(parent(&target)).map_err(failed(&target))?;
    Ok(true)
}

/// What tells one save of a file from the next, and stays the same when the file is renamed.
type FileVersion = (u64, u64, Option<SystemTime>);

fn version_of(path: &Path) -> Option<FileVersion> {
    let file = fs::metadata(path).ok()?;
    Some((platform::change_mark(&file).0, file.len(), file.modified().ok()))
}

/// Renames `draft` to `target`, unless that is no longer the version that was `compared`.
fn put_in_place(
    draft: NamedTempFile,
    target: &Path,
    compared: Option<FileVersion>,
) -> io::Result<bool> {
    if version_of(target) != compared {
        return Ok(false);
    }
    if compared.is_none() {
        return match draft.persist_noclobber(target) {
            Err(failure) if failure.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            // The file system has no way to refuse, so a plain rename has to do.
            Err(failure) => Ok(failure.file.persist(target).map(|_| true)?),
            Ok(_) => Ok(true),
        };
    }
    // An exchange keeps the displaced file, which shows whether a save came just before it.
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    {
        use rustix::fs::{CWD, RenameFlags, renameat_with};
        let exchange = || renameat_with(CWD, draft.path(), CWD, target, RenameFlags::EXCHANGE);
        let ours = version_of(draft.path());
        if exchange().is_ok() {
            let was_unchanged = version_of(draft.path()) == compared;
            if !was_unchanged && version_of(target) == ours {
                exchange()?;
            }
            return Ok(was_unchanged);
        }
    }
    draft.persist(target)?;
    Ok(true)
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

/// Deletes a file, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match fs_err::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
        _ => Ok(()),
    }
}

/// A hidden folder in `directory`, from which a rename can put things in place. Dropping it deletes it.
pub fn draft_folder(directory: &Path) -> Result<tempfile::TempDir> {
    create_private_dir(directory)?;
    Ok(tempfile::Builder::new().prefix(&*OWN_DRAFT_PREFIX).tempdir_in(directory)?)
}

/// Removes the drafts that a killed daemon left in `directory`, which must be one of Clarvis's own.
/// They may hold tokens. This daemon's drafts stay, so it may be writing there meanwhile.
pub fn remove_drafts(directory: &Path) {
    remove_abandoned(directory, &ALL_DRAFT_PREFIXES);
}

/// [`remove_drafts`] for the whole Clarvis home.
pub fn remove_drafts_in_home(home: &Home) {
    let folders_in = |directory: &Path| {
        let entries = fs::read_dir(directory).into_iter().flatten().flatten();
        let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        folders.map(|entry| entry.path()).collect::<Vec<_>>()
    };
    remove_drafts(home.root());
    for folder in [folders_in(home.root()), folders_in(&home.state())].concat() {
        remove_drafts(&folder);
    }
    if let Ok(settings) = follow_links(&home.root().join("settings.json")) {
        remove_abandoned(parent(&settings), &[DRAFT_PREFIX]);
    }
}

fn remove_abandoned(directory: &Path, prefixes: &[&str]) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if prefixes.iter().any(|prefix| name.starts_with(prefix))
            && !name.starts_with(&*OWN_DRAFT_PREFIX)
        {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
    }
}

fn publish(path: &Path, bytes: &[u8], access: Access, durability: Durability) -> io::Result<()> {
    create_private_dir(parent(path))?;
    swap_in(path, bytes, access, durability)
}

fn swap_in(path: &Path, bytes: &[u8], access: Access, durability: Durability) -> io::Result<()> {
    draft(path, bytes, access, durability)?.persist(path)?;
    if durability == Durability::Synced {
        platform::sync_directory(parent(path))?;
    }
    Ok(())
}

/// A finished file beside `path`. Dropping it deletes it.
fn draft(
    path: &Path,
    bytes: &[u8],
    access: Access,
    durability: Durability,
) -> io::Result<NamedTempFile> {
    let mut temporary =
        tempfile::Builder::new().prefix(&*OWN_DRAFT_PREFIX).tempfile_in(parent(path))?;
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
    Ok(temporary)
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

    fn replace(path: &Path, bytes: &[u8]) -> Result<bool> {
        replace_if(path, bytes, || Ok(true))
    }

    #[test]
    fn a_save_just_after_the_comparison_is_not_overwritten() {
        let scratch = tempfile::tempdir().unwrap();
        let file = scratch.path().join("file");
        for theirs in ["their new file", "their edit"] {
            let save = || Ok(fs::write(&file, theirs).is_ok());
            assert_eq!(replace_if(&file, b"ours", save), Ok(false));
            assert_eq!(fs::read_to_string(&file).unwrap(), theirs);
        }
        assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 1);
    }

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
    fn only_abandoned_drafts_are_removed() {
        let scratch = tempfile::tempdir().unwrap();
        let own = draft_folder(scratch.path()).unwrap();
        let [abandoned, users] =
            [".clarvis-draft-old", ".clarvis-backup"].map(|name| scratch.path().join(name));
        [&abandoned, &users].into_iter().for_each(|file| fs::write(file, "").unwrap());
        replace(&scratch.path().join("file"), b"one").unwrap();
        assert_eq!((abandoned.exists(), users.exists()), (false, true));
        remove_drafts(scratch.path());
        assert!(own.path().exists());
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
