//! A sandbox whose commands run as an ordinary user. Making one takes root.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use clarvis_tests::{Cmd, Sandbox, binary};

/// Ids that no account has.
pub const ALICE: u32 = 61_001;
pub const BOB: u32 = 61_002;

/// Says so, past the capture of test output, when this test cannot run.
pub fn is_root() -> bool {
    let is_root = rustix::process::geteuid().is_root();
    if !is_root {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        assert!(std::env::var_os("CI").is_none(), "{test} needs root");
        let _ = writeln!(io::stderr(), "NOT RUN, since it needs root: {test}");
    }
    is_root
}

/// Installs the programs in `directory` of the sandbox, where any user can run them, and gives the
/// sandbox to `uid`.
pub fn install(sandbox: &Sandbox, directory: &str, uid: u32) {
    fs::create_dir_all(sandbox.path(directory)).unwrap();
    fs::create_dir_all(sandbox.home()).unwrap();
    let programs = ["clarvis", "clarvisd", "fixture"].map(binary);
    sandbox.command("cp").args(programs).arg(sandbox.path(directory)).run().success();
    sandbox.command("chown").args(["-R", &uid.to_string()]).arg(sandbox.root()).run().success();
    sandbox.command("chmod").arg("755").arg(sandbox.root()).run().success();
}

/// The words that run the rest of a command line as `uid`.
pub fn switch_to(uid: u32) -> [String; 4] {
    ["setpriv".into(), format!("--reuid={uid}"), format!("--regid={uid}"), "--clear-groups".into()]
}

pub fn command(sandbox: &Sandbox, uid: u32, program: impl AsRef<Path>) -> Cmd {
    sandbox.command("env").args(switch_to(uid)).arg(program.as_ref())
}

/// Makes the sandbox's own `clarvis` commands run `words` and then their arguments.
pub fn route(sandbox: Sandbox, words: &[String]) -> Sandbox {
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    let directory = sandbox.path("route");
    sandbox.write_script(directory.join("clarvis"), &format!("#!/bin/sh\nexec {line} \"$@\"\n"));
    sandbox.with_binaries(&directory)
}
