//! Finding this workspace's programs, and refusing those that are older than their source.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use crate::installed::source;

/// The build directory of the running program.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut directory = std::env::current_exe().expect("the path of this program");
    directory.pop();
    if directory.ends_with("deps") {
        directory.pop();
    }
    directory
});

/// A source file that was edited after its program was built. Cargo does not rebuild the programs
/// for a single test target, so a test would otherwise pass or fail on old code.
static EDITED_SOURCE: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    ["clarvis", "clarvisd"].into_iter().find_map(|name| {
        let built = modified(&path_of(name))?;
        let sources = [name, "clarvis_proto"].into_iter().flat_map(library_sources);
        sources.into_iter().find(|file| modified(file).is_some_and(|edited| edited > built))
    })
});

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|file| file.modified()).ok()
}

fn path_of(name: &str) -> PathBuf {
    DIRECTORY.join(format!("{name}{}", std::env::consts::EXE_SUFFIX))
}

/// The files that the compiler read for a library, by the `.d` files that it left beside it.
fn library_sources(library: &str) -> Vec<PathBuf> {
    let prefix = format!("{library}-");
    let files = fs::read_dir(DIRECTORY.join("deps")).into_iter().flatten().flatten();
    let notes = files.map(|file| file.path()).filter(|path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(&prefix) && name.ends_with(".d")
    });
    // The others are of unit tests and of checks, which read more files.
    let notes = notes.flat_map(fs::read_to_string).filter(|note| note.contains(".rlib:"));
    let listed = |note: String| {
        let names = note.lines().filter_map(|line| line.strip_suffix(':'));
        names.filter(|name| Path::new(name).is_relative()).map(source).collect::<Vec<_>>()
    };
    notes.flat_map(listed).collect()
}

/// A binary of this workspace: `clarvis`, `clarvisd` or `fixture`.
pub fn binary(name: &str) -> PathBuf {
    let path = path_of(name);
    assert!(path.is_file(), "{} is missing: run `cargo build --workspace`", path.display());
    if let Some(edited) = &*EDITED_SOURCE {
        panic!("{} is newer than the programs: run `cargo build --workspace`", edited.display());
    }
    path
}
