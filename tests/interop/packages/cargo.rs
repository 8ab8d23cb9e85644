//! `cargo install --git` and `cargo package`, on a repository made of the checkout's files.

use std::path::{Path, PathBuf};
use std::{env, fs};

use clarvis_tests::{Cmd, binary, installed};
use tempfile::TempDir;

use crate::{tool, users};

/// One commit with every file that is not ignored.
struct Repository(TempDir);

impl Repository {
    fn new() -> Self {
        let directory = tempfile::Builder::new().prefix("clarvis-source").tempdir().unwrap();
        let git = || tool("git").cwd(directory.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
        git().args(["init", "--quiet"]).run().success();
        git().arg("--work-tree").arg(installed::source("")).args(["add", "--all"]).run().success();
        let author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        git().args(author).args(["commit", "--quiet", "--message", "Test"]).run().success();
        git().args(["reset", "--quiet", "--hard"]).run().success();
        Self(directory)
    }
}

impl Drop for Repository {
    /// Cargo keeps its copies of a repository under the repository's name, which is random here.
    fn drop(&mut self) {
        let usual = || env::home_dir().unwrap().join(".cargo");
        let copies = env::var_os("CARGO_HOME").map_or_else(usual, PathBuf::from).join("git");
        let name = format!("{}-", self.0.path().file_name().unwrap().display());
        let kept = ["db", "checkouts"].map(|kind| fs::read_dir(copies.join(kind)));
        for copy in kept.into_iter().flatten().flatten().flatten() {
            if copy.file_name().to_string_lossy().starts_with(&name) {
                fs::remove_dir_all(copy.path()).unwrap();
            }
        }
    }
}

/// Shares compiled dependencies with the build under test, and leaves its programs as they are.
fn cargo(scratch: &Path) -> Cmd {
    let clarvis = binary("clarvis");
    tool(env!("CARGO"))
        .cwd(scratch)
        .env("CARGO_BUILD_BUILD_DIR", clarvis.ancestors().nth(2).unwrap())
        .env("CARGO_TARGET_DIR", scratch.join("target"))
}

#[test]
fn an_install_from_git_serves_ordinary_users() {
    let (repository, root) = (Repository::new(), users::open_directory());
    let url = format!("file://{}", repository.0.path().display());
    cargo(root.path())
        .args(["install", "--locked", "--git", &url, "clarvis", "clarvisd", "--debug", "--root"])
        .arg(root.path())
        .run()
        .success();
    drop(repository);
    fs::remove_dir_all(root.path().join("target")).unwrap();
    users::check(&root.path().join("bin"));
}

/// Cargo builds each crate from its packaged files alone.
#[test]
fn the_crates_can_be_packaged() {
    let repository = Repository::new();
    let source = repository.0.path();
    cargo(source).args(["package", "--workspace", "--locked"]).run().success();
    for name in ["clarvis", "clarvisd", "clarvis-proto"] {
        let name = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let file = source.join(format!("target/package/{name}.crate"));
        let licence = tool("tar").arg("-xOzf").arg(file).arg(format!("{name}/LICENSE")).run();
        licence.success().stdout_has("MIT License");
    }
}
