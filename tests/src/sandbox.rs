//! A scratch user with a daemon of its own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::process::{self, Signal};
use crate::wait::poll;
use crate::{Cmd, Journal, Output, binary};

/// How long the daemon gets to stop when a test ends, and then its processes to be gone.
const TEARDOWN: Duration = Duration::from_secs(40);

/// A scratch home and workspace. Programs run in the workspace and see only the variables set here.
///
/// Dropping it stops the daemon, and fails the test if a process outlives that or the daemon's log
/// shows a panic. An async test that holds gRPC streams needs the multi-thread runtime, since the
/// drop blocks.
pub struct Sandbox {
    root: PathBuf,
    env: BTreeMap<String, String>,
    binaries: Option<PathBuf>,
    _directory: TempDir,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self::new()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        // `TMPDIR` may be long, which would move the socket and wrap the rows of a snapshot.
        let parent = if cfg!(unix) { "/tmp".into() } else { std::env::temp_dir() };
        let directory =
            tempfile::Builder::new().prefix("clv").tempdir_in(parent).expect("a directory");
        // On macOS the temporary directory is behind a symlink. On Windows a canonical path has a
        // prefix that users never type.
        let path = directory.path();
        let root = if cfg!(windows) { path.to_owned() } else { path.canonicalize().unwrap() };
        for made in ["home", "tmp", "journals", "work/.git"] {
            fs::create_dir_all(root.join(made)).expect("a directory");
        }
        let mut sandbox =
            Self { root, env: BTreeMap::new(), binaries: None, _directory: directory };
        let (home, temp) = (sandbox.user_home(), sandbox.path("tmp"));
        sandbox.set_env("HOME", &home);
        if cfg!(windows) {
            for name in ["PATH", "PATHEXT", "SystemRoot", "ComSpec"] {
                sandbox.set_env(name, std::env::var_os(name).unwrap_or_default());
            }
            sandbox.set_env("USERPROFILE", &home);
            sandbox.set_env("APPDATA", home.join("AppData").join("Roaming"));
            sandbox.set_env("TEMP", &temp);
            sandbox.set_env("TMP", &temp);
        } else {
            sandbox.set_env("PATH", "/usr/local/bin:/usr/bin:/bin");
            sandbox.set_env("TMPDIR", &temp);
            // Without an address, D-Bus clients find the developer's own bus and keyring.
            let nowhere = format!("unix:path={}", sandbox.path("no-bus").display());
            sandbox.set_env("DBUS_SESSION_BUS_ADDRESS", nowhere);
        }
        sandbox
    }

    /// Takes `clarvis` and `clarvisd` from another directory, such as a copy to be upgraded.
    pub fn with_binaries(mut self, directory: &Path) -> Self {
        self.binaries = Some(directory.to_owned());
        self
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A path under the root, written with `/`.
    pub fn path(&self, relative: &str) -> PathBuf {
        relative.split('/').fold(self.root.clone(), |path, part| path.join(part))
    }

    /// `$HOME`.
    pub fn user_home(&self) -> PathBuf {
        self.path("home")
    }

    /// The Clarvis home, which does not exist at first.
    pub fn home(&self) -> PathBuf {
        self.path("home/.clarvis")
    }

    /// Where programs run: an empty repository.
    pub fn workspace(&self) -> PathBuf {
        self.path("work")
    }

    /// Makes a further empty repository.
    pub fn new_workspace(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name).join(".git")).expect("a directory");
        self.path(name)
    }

    /// Sets a variable for every later command and session.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.env.insert(name.to_owned(), value.as_ref().to_string_lossy().into_owned());
    }

    pub fn env(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    /// Saves a file as an editor does, by rename. A relative path starts at the workspace.
    pub fn write(&self, path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.workspace().join(path);
        fs::create_dir_all(path.parent().expect("a parent")).expect("a directory");
        let draft = self.path(&format!("draft-{}", fastrand::u64(..)));
        fs::write(&draft, contents).expect("a written file");
        fs::rename(&draft, &path).expect("a renamed file");
        path
    }

    /// Like `write`, for an executable.
    #[cfg(unix)]
    pub fn write_script(&self, path: impl AsRef<Path>, contents: &str) -> PathBuf {
        // A shell writes it: a descriptor open for writing in this process could leak into another
        // test's fork, and make the script fail with "text file busy".
        let path = self.write(path, "");
        let script = r#"rm "$0" && cat >"$0" && chmod +x "$0""#;
        self.command("/bin/sh").args(["-c", script]).arg(&path).stdin(contents).run().success();
        path
    }

    /// Replaces the user's settings file.
    pub fn user_settings(&self, settings: Value) -> PathBuf {
        self.write(self.home().join("settings.json"), format!("{settings:#}\n"))
    }

    /// Replaces the workspace's `.clarvis/settings.json`, which then awaits `approve`.
    pub fn project_settings(&self, settings: Value) -> PathBuf {
        self.write(Path::new(".clarvis").join("settings.json"), format!("{settings:#}\n"))
    }

    /// Changes the user's settings, which must be plain JSON.
    pub fn edit_user_settings(&self, edit: impl FnOnce(&mut Value)) {
        let mut settings = match fs::read(self.home().join("settings.json")) {
            Ok(bytes) => serde_json::from_slice(&bytes).expect("plain JSON settings"),
            Err(_) => json!({}),
        };
        edit(&mut settings);
        self.user_settings(settings);
    }

    /// Adds or replaces one server in the user's settings.
    pub fn add_server(&self, name: &str, entry: Value) {
        self.edit_user_settings(|settings| settings["mcpServers"][name] = entry);
    }

    /// An entry that runs the fixture server with these [switches](crate::fixture::Switches) and
    /// further `keys`, and records to `journal(name)`.
    pub fn fixture_entry(&self, name: &str, switches: &[&str], keys: Value) -> Value {
        let journal = self.journal(name);
        let recorded = ["--journal", journal.path().to_str().expect("a UTF-8 path")];
        let mut entry = keys;
        entry["command"] = json!(binary("fixture"));
        entry["args"] = json!([&recorded, switches].concat());
        entry
    }

    /// Adds a `fixture_entry` to the user's settings.
    pub fn add_fixture(&self, name: &str, switches: &[&str], keys: Value) -> Journal {
        self.add_server(name, self.fixture_entry(name, switches, keys));
        self.journal(name)
    }

    pub fn journal(&self, name: &str) -> Journal {
        let file: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
        Journal::at(self.path("journals").join(file))
    }

    /// Approves the workspace as it is now.
    #[track_caller]
    pub fn approve(&self) {
        let review = self.run(&["trust", "show", "--json"]).json();
        let fingerprint = review["fingerprint"].as_str().expect("a fingerprint");
        self.run(&["trust", "approve", fingerprint]).success();
    }

    /// Any program, with the sandbox's directory and variables.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Cmd {
        let command = Cmd::new(program).cwd(self.workspace());
        self.env.iter().fold(command, |command, (name, value)| command.env(name, value))
    }

    /// The path of `clarvis` or `clarvisd`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.binaries.as_ref().map_or_else(|| binary(name), |directory| directory.join(name))
    }

    pub fn clarvis(&self, arguments: &[&str]) -> Cmd {
        self.command(self.program("clarvis")).args(arguments)
    }

    /// Runs `clarvis` to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Output {
        self.clarvis(arguments).run()
    }

    /// Runs `clarvis mcp call`.
    #[track_caller]
    pub fn call(&self, tool: &str, arguments: &[&str]) -> Output {
        self.clarvis(&["mcp", "call", tool]).args(arguments).run()
    }

    /// One server's row of `mcp list --json`.
    #[track_caller]
    pub fn server(&self, name: &str) -> Value {
        let list = self.run(&["mcp", "list", "--json"]).json();
        let row = list.as_array().into_iter().flatten().find(|row| row["name"] == name);
        row.unwrap_or_else(|| panic!("no server `{name}` in {list:#}")).clone()
    }

    /// `daemon status --json`, or `None` when no daemon answers.
    pub fn daemon_status(&self) -> Option<Value> {
        let command = self.clarvis(&["daemon", "status", "--json"]).cwd(&self.root);
        let output = command.deadline(TEARDOWN).spawn().try_finish()?;
        serde_json::from_str(&output.stdout).ok().filter(|status: &Value| status["pid"].is_u64())
    }

    #[track_caller]
    pub fn daemon_pid(&self) -> u32 {
        pid_in(&self.daemon_status().expect("a running daemon"))
    }

    /// Stops the daemon and waits until it is gone.
    #[track_caller]
    pub fn stop_daemon(&self) {
        let pid = self.daemon_pid();
        self.run(&["daemon", "stop"]).success();
        process::wait_gone(pid);
    }

    /// Everything in the daemon's log directory.
    pub fn daemon_log(&self) -> String {
        let files = fs::read_dir(self.home().join("logs")).into_iter().flatten().flatten();
        let logs = files.filter_map(|file| fs::read(file.path()).ok());
        logs.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).collect()
    }

    /// Stops the daemon, then kills and describes whatever should have ended with it.
    fn tear_down(&self) -> Vec<String> {
        let mut started = Vec::new();
        if let Some(status) = self.daemon_status() {
            started = process::tree(pid_in(&status));
            let stop = self.clarvis(&["daemon", "stop"]).cwd(&self.root);
            stop.deadline(TEARDOWN).spawn().try_finish();
        }
        let mut left = Vec::new();
        let patience = if std::thread::panicking() { TEARDOWN / 8 } else { TEARDOWN };
        poll(patience, || {
            started.retain(|&pid| process::is_alive(pid));
            left = [started.clone(), process::working_in(&self.root)].concat();
            left.is_empty().then_some(())
        });
        let described = left.iter().map(|&pid| process::command_line(pid)).collect();
        for pid in left {
            process::signal(pid, Signal::Kill);
        }
        described
    }
}

fn pid_in(status: &Value) -> u32 {
    serde_json::from_value(status["pid"].clone()).expect("a pid")
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let left = self.tear_down();
        let log = self.daemon_log();
        if std::thread::panicking() {
            let tail = &log[log.floor_char_boundary(log.len().saturating_sub(3000))..];
            eprintln!("--- end of the daemon's log\n{tail}");
        } else {
            assert!(left.is_empty(), "processes outlived the daemon: {left:#?}");
            assert!(!log.contains("panicked at"), "the daemon panicked:\n{log}");
        }
    }
}
