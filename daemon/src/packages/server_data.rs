//! Files that an npm server has saved inside its own package, as `server-memory` does by default.
//!
//! They are the user's data, so they are never pruned. As under `npx`, they belong to the package
//! as the entry spells it, and follow that from version to version. Every call here blocks.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha512};

use crate::error::Result;
use crate::launch::PackageRequest;
use crate::secret::random_id;
use crate::store::private;

/// How many of a package's files are looked at.
const MAX_FILES: usize = 20_000;
/// The directory in a tree that holds the files that a newer copy has replaced.
const REPLACED: &str = "replaced-data";
/// How many times a tree's replaced files are kept.
const KEEP_REPLACED: usize = 20;
/// The file in one of our trees that holds a [`Given`]. One that cannot be read counts as none.
const GIVEN: &str = "given-to-npx-v1.json";

/// What one of our trees last gave to npx's copy.
#[derive(Serialize, Deserialize)]
struct Given {
    npx_tree: PathBuf,
    npx_installed: SystemTime,
    files: Vec<PathBuf>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).and_then(|file| file.modified()).ok()
}

/// When the install in `tree` ended: npm writes this file last.
fn installed(tree: &Path) -> Option<SystemTime> {
    modified(&tree.join("node_modules/.package-lock.json"))
}

/// The files of `package` that are newer than its install, as paths from `tree`, with their times.
fn saved_files(tree: &Path, package: &str) -> Vec<(PathBuf, SystemTime)> {
    let own = Path::new("node_modules").join(package);
    let Some(installed) = tree.join(&own).is_dir().then(|| installed(tree)).flatten() else {
        return Vec::new();
    };
    let (mut pending, mut saved, mut seen) = (vec![own], Vec::new(), 0);
    while let Some(directory) = pending.pop().filter(|_| seen < MAX_FILES) {
        for entry in fs::read_dir(tree.join(&directory)).into_iter().flatten().flatten() {
            seen += 1;
            let (Ok(metadata), path) = (entry.metadata(), directory.join(entry.file_name())) else {
                continue;
            };
            match metadata.modified() {
                _ if metadata.is_dir() && entry.file_name() != "node_modules" => pending.push(path),
                Ok(time) if metadata.is_file() && time > installed => saved.push((path, time)),
                _ => {}
            }
        }
    }
    saved
}

fn paths_in(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// How the names of the installs for `request` begin. It is the whole name in npx's cache, where
/// npm's `libnpmexec` gives `pkg`, `pkg@latest` and `pkg@1.2.3` a directory each.
pub fn name_prefix(request: &PackageRequest) -> String {
    hex::encode(&Sha512::digest(request.requirement())[..8])
}

/// The installs in `directory`, which is npx's cache or our store, whose data belongs to `request`.
pub fn trees_of(directory: &Path, request: &PackageRequest) -> Vec<PathBuf> {
    let prefix = name_prefix(request);
    let is_its_own = |tree: &PathBuf| {
        tree.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix))
    };
    paths_in(directory).filter(is_its_own).collect()
}

/// Whether `package` has saved anything in one of the installs in `directory`.
pub fn is_among(directory: &Path, package: &str) -> bool {
    paths_in(directory).any(|tree| !saved_files(&tree, package).is_empty())
}

/// Whether the package that one of our trees was installed for has saved anything in it.
pub fn is_in(tree: &Path) -> bool {
    let project = fs::read(tree.join("package.json")).unwrap_or_default();
    let project: serde_json::Value = serde_json::from_slice(&project).unwrap_or_default();
    let mut packages = project["dependencies"].as_object().into_iter().flatten();
    packages.any(|(package, _)| !saved_files(tree, package).is_empty())
}

/// The file that `package` has saved last, in any of these installs.
pub fn newest_in(trees: &[PathBuf], package: &str) -> Option<PathBuf> {
    let files = trees.iter().flat_map(|tree| {
        saved_files(tree, package).into_iter().map(move |(path, time)| (time, tree.join(path)))
    });
    files.max().map(|(_, file)| file)
}

/// Gives `tree` the newest copy of each file that `package` has saved in the installs `sources`.
/// A file that came with the package is never replaced. One that was saved in `tree` is set aside,
/// since it may hold something that the newer copy lacks.
pub fn bring_into(tree: &Path, package: &str, sources: &[PathBuf]) -> io::Result<()> {
    let others = sources.iter().filter(|other| *other != tree);
    let mut found: Vec<_> = others
        .flat_map(|other| {
            let files = saved_files(other, package).into_iter();
            files.map(move |(path, time)| (time, other.join(&path), path))
        })
        .collect();
    found.sort();
    let (installed, mut done) = (installed(tree), std::collections::HashSet::new());
    let aside = new_aside(tree);
    for (time, source, path) in found.into_iter().rev() {
        let target = tree.join(&path);
        let own = modified(&target);
        let is_wanted = own.is_none_or(|own| Some(own) > installed && own < time);
        if !done.insert(path.clone()) || !is_wanted {
            continue;
        }
        if own.is_some() {
            // A running server may be about to save it, so it is not replaced without need.
            if has_same_bytes(&source, &target).unwrap_or(false) {
                continue;
            }
            copy(&target, &aside.join(path))?;
        }
        // Dated just after the install or the original, so that it counts as saved here and is
        // outdated by any later save of the original.
        let after = installed.map_or(time, |at| time.max(at + Duration::from_millis(1)));
        // Half a copy would count as the newest, so it is made outside the package.
        let draft = tree.join(format!("draft-{}", random_id()));
        match copy(&source, &draft) {
            // A running server's temporary file, which it has renamed since.
            Err(error) if error.kind() == io::ErrorKind::NotFound && !source.exists() => continue,
            copied => copied?,
        }
        fs::File::options().write(true).open(&draft)?.set_modified(after)?;
        fs_err::create_dir_all(target.parent().unwrap_or(tree))?;
        fs_err::rename(draft, target)?;
    }
    let mut replaced: Vec<_> = paths_in(&tree.join(REPLACED)).collect();
    replaced.sort();
    replaced.iter().rev().skip(KEEP_REPLACED).try_for_each(fs_err::remove_dir_all)
}

/// Brings what `package` has saved in our trees `sources` into npx's copy, and records that.
pub fn give_to_npx(npx_tree: &Path, package: &str, sources: &[PathBuf]) -> Result<()> {
    sources.iter().try_for_each(|tree| follow_deletions(tree))?;
    // Listed first, so that a file that is saved during the copying does not count as given.
    let lists: Vec<_> = sources.iter().map(|tree| saved_files(tree, package)).collect();
    bring_into(npx_tree, package, sources)?;
    let Some(npx_installed) = installed(npx_tree) else { return Ok(()) };
    for (tree, files) in sources.iter().zip(lists).filter(|(_, files)| !files.is_empty()) {
        let files = files.into_iter().map(|(path, _)| path).collect();
        let given = Given { npx_tree: npx_tree.to_owned(), npx_installed, files };
        private::write_cache(
            &tree.join(GIVEN),
            &serde_json::to_vec(&given).map_err(io::Error::from)?,
        )?;
    }
    Ok(())
}

/// Sets aside each file that `tree` gave to npx's copy and that was deleted there after its last
/// save here. Clearing npx's cache, or a new install in it, deletes nothing here.
pub fn follow_deletions(tree: &Path) -> io::Result<()> {
    let given = fs::read(tree.join(GIVEN)).unwrap_or_default();
    let Ok(given) = serde_json::from_slice::<Given>(&given) else { return Ok(()) };
    if installed(&given.npx_tree) != Some(given.npx_installed) {
        return Ok(());
    }
    let aside = new_aside(tree);
    for path in given.files {
        let (ours, theirs) = (tree.join(&path), given.npx_tree.join(&path));
        // A deletion dates the directory that held the file.
        let deleted = || theirs.ancestors().find_map(modified);
        if !theirs.try_exists()? && modified(&ours).is_some_and(|saved| Some(saved) <= deleted()) {
            let target = aside.join(path);
            fs_err::create_dir_all(target.parent().unwrap_or(tree))?;
            match fs_err::rename(ours, target) {
                // Another start has just done the same.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                moved => moved?,
            }
        }
    }
    Ok(())
}

/// Files of different sizes are not read.
fn has_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    Ok(fs::metadata(one)?.len() == fs::metadata(other)?.len() && fs::read(one)? == fs::read(other)?)
}

fn new_aside(tree: &Path) -> PathBuf {
    tree.join(REPLACED).join(jiff::Timestamp::now().as_millisecond().to_string())
}

fn copy(source: &Path, target: &Path) -> io::Result<()> {
    target.parent().map_or(Ok(()), fs_err::create_dir_all)?;
    fs_err::copy(source, target).map(drop)
}
