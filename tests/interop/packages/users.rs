//! What every installation must do for ordinary users.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use clarvis_tests::process::{self, Signal};
use clarvis_tests::{Cmd, Output};
use tempfile::TempDir;

/// A directory that every user can enter.
pub fn open_directory() -> TempDir {
    let directory = tempfile::Builder::new().prefix("clarvis-pkg").tempdir_in("/tmp").unwrap();
    fs::set_permissions(directory.path(), Permissions::from_mode(0o755)).unwrap();
    directory
}

/// A user with no account, whose home others can enter, as on many systems.
struct User {
    uid: u32,
    home: TempDir,
    programs: PathBuf,
}

impl User {
    fn new(uid: u32, programs: &Path) -> Self {
        assert!(rustix::process::geteuid().is_root(), "acting as other users needs root");
        let home = open_directory();
        chown(home.path(), Some(uid), Some(uid)).unwrap();
        Self { uid, home, programs: programs.to_owned() }
    }

    fn command(&self, words: &[&str]) -> Cmd {
        let (uid, home) = (self.uid, self.home.path().display());
        Cmd::new("/usr/bin/setpriv")
            .args([format!("--reuid={uid}"), format!("--regid={uid}"), "--clear-groups".into()])
            .args(words)
            .cwd(self.home.path())
            .env("HOME", self.home.path())
            .env("PATH", format!("{}:/usr/bin:/bin", self.programs.display()))
            .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={home}/no-bus"))
    }

    fn run(&self, words: &[&str]) -> Output {
        self.command(words).run()
    }

    fn main_job(&self) -> Cmd {
        self.command(&["clarvis", "mcp", "call", "sample.explain_exit_code", "code=137"])
    }

    fn daemon(&self) -> serde_json::Value {
        self.run(&["clarvis", "daemon", "status", "--json"]).json()
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let Some(pid) = self.daemon()["pid"].as_u64() else { return };
        if self.run(&["clarvis", "daemon", "stop"]).code != Some(0) {
            process::signal(pid as u32, Signal::Kill);
        }
        process::wait_gone(pid as u32);
    }
}

fn everything_below(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| [everything_below(&path), vec![path]].concat()).collect()
}

/// `programs` is the directory that holds the installed `clarvis` and `clarvisd`.
pub fn check(programs: &Path) {
    let [first, second] = [61_001, 61_002].map(|uid| User::new(uid, programs));

    first.main_job().run().success().stdout_has("SIGKILL");
    let daemon = first.daemon();
    assert_eq!(daemon["executable"], programs.join("clarvisd").to_str().unwrap());
    assert_eq!(fs::metadata(format!("/proc/{}", daemon["pid"])).unwrap().uid(), first.uid);
    first.command(&["clarvis", "secret", "set", "KEY"]).stdin("first-user-key").run().success();
    first.run(&["clarvis", "mcp", "add", "--scope", "user", "own", "--", "cat"]).success();
    first.run(&["clarvis", "doctor"]).success().stdout_has("No problems found");

    let home = first.home.path().join(".clarvis");
    let socket = Path::new(daemon["socket"].as_str().unwrap());
    let files = everything_below(&home);
    assert!(files.contains(&home.join("state/secrets.json")), "{files:#?}");
    for path in files.iter().chain([&home]) {
        second.run(&["test", "-r", path.to_str().unwrap()]).exits(1);
    }
    second.main_job().env("CLARVIS_SOCKET", socket).run().exits(3).stderr_has("denied");
    second.main_job().env("CLARVIS_HOME", &home).run().exits(3).stderr_has("denied");

    // Even where the first user has opened the way by mistake, which `doctor` then reports.
    for path in [&home, &home.join("run"), socket] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    let refused = second.main_job().env("CLARVIS_SOCKET", socket).run();
    refused.exits(3).stderr_has("belongs to another user");
    first.run(&["clarvis", "doctor"]).exits(1).stdout_has("mode 777 lets other users open");

    // As `sudo clarvis` would leave it.
    chown(home.join("state/secrets.json"), Some(0), Some(0)).unwrap();
    first.run(&["clarvis", "doctor"]).exits(1).stdout_has("sudo chown -R 61001 ~/.clarvis");

    second.main_job().run().success().stdout_has("SIGKILL");
    assert_ne!(second.daemon()["pid"], daemon["pid"]);
    second.run(&["clarvis", "secret", "list"]).success().lacks("KEY");
    assert_eq!(first.daemon()["pid"], daemon["pid"]);
}
