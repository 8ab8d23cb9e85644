//! `cargo install --git` and `cargo package`, on a repository made of the checkout's files.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{env, fs};

use clarvis_tests::{Cmd, binary, installed};
use tempfile::TempDir;

use crate::{tool, users};

/// One commit with every file that is not ignored.
fn repository() -> TempDir {
    let directory = tempfile::Builder::new().prefix("clarvis-test-source").tempdir().unwrap();
    let git = || tool("git").cwd(directory.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    git().args(["init", "--quiet"]).run().success();
    git().arg("--work-tree").arg(installed::source("")).args(["add", "--all"]).run().success();
    let author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
    git().args(author).args(["commit", "--quiet", "--message", "Test"]).run().success();
    git().args(["reset", "--quiet", "--hard"]).run().success();
    directory
}

/// Runs cargo in a scratch directory. It shares the compiled dependencies of the build under test,
/// except those that it builds with other features, and leaves that build's programs alone.
struct Cargo {
    scratch: TempDir,
    earlier_copies: Vec<PathBuf>,
    /// One at a time, so that neither removes a copy that the other is using.
    _turn: MutexGuard<'static, ()>,
}

impl Cargo {
    fn new() -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        // Cargo knows the crates that it packages by their build directory and version, so with
        // the same directory it would verify against the `clarvis-proto` of an earlier run.
        let scratch = tempfile::tempdir().unwrap();
        symlink(binary("clarvis").parent().unwrap(), scratch.path().join("debug")).unwrap();
        Self { scratch, earlier_copies: copies(), _turn: turn }
    }

    fn command(&self) -> Cmd {
        tool("cargo")
            .env("CARGO_BUILD_BUILD_DIR", self.scratch.path())
            .env("CARGO_TARGET_DIR", self.target())
            // A packaged crate does not have the workspace's profile.
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
    }

    fn target(&self) -> PathBuf {
        self.scratch.path().join("target")
    }
}

impl Drop for Cargo {
    fn drop(&mut self) {
        for copy in copies().iter().filter(|copy| !self.earlier_copies.contains(copy)) {
            fs::remove_dir_all(copy).unwrap();
        }
    }
}

/// What cargo keeps of Clarvis: copies in its home, and its records of builds. It never looks for
/// changes in those copies, so a record that stayed would pass an old build off as a later one.
fn copies() -> Vec<PathBuf> {
    let usual = || env::home_dir().unwrap().join(".cargo");
    let home = env::var_os("CARGO_HOME").map_or_else(usual, PathBuf::from);
    let places = ["git/db", "git/checkouts", "registry/src"].map(|place| home.join(place));
    let places = places.into_iter().chain([binary("clarvis").with_file_name(".fingerprint")]);
    let is_ours = |copy: &fs::DirEntry| {
        let name = copy.file_name().to_string_lossy().into_owned();
        // A registry on disk has no host to name it by.
        let proto = copy.path().join(concat!("clarvis-proto-", env!("CARGO_PKG_VERSION")));
        name.starts_with("clarvis") || name.starts_with('-') && proto.exists()
    };
    let kept = places.flat_map(fs::read_dir).flatten().flatten();
    kept.filter(is_ours).map(|copy| copy.path()).collect()
}

#[test]
fn an_install_from_git_serves_ordinary_users() {
    let (cargo, repository, root) = (Cargo::new(), repository(), users::open_directory());
    let url = format!("file://{}", repository.path().display());
    let install = ["install", "--locked", "--git", &url, "clarvis", "clarvisd", "--debug"];
    cargo.command().cwd(root.path()).args(install).args(["--quiet", "--root", "."]).run().success();
    users::check(&root.path().join("bin"));
}

/// Cargo builds each crate from its packaged files alone.
#[test]
fn the_crates_can_be_packaged() {
    let (cargo, repository) = (Cargo::new(), repository());
    let package = ["package", "--workspace", "--locked", "--quiet"];
    cargo.command().cwd(repository.path()).args(package).run().success();
    for name in ["clarvis", "clarvisd", "clarvis-proto"] {
        let name = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let file = cargo.target().join(format!("package/{name}.crate"));
        let licence = tool("tar").arg("-xOzf").arg(file).arg(format!("{name}/LICENSE")).run();
        licence.success().stdout_has("MIT License");
    }
}
