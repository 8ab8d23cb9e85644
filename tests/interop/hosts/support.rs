//! Running third-party hosts where they can reach nothing but this test.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use clarvis_tests::{Cmd, Sandbox, installed};

/// Some hosts are large programs, and several start at once.
pub const SLOW: Duration = Duration::from_secs(300);
const INSIDE: &str = "CLARVIS_TEST_ISOLATED";

/// Runs the calling test again in a network namespace that has only loopback, since hosts contact
/// their makers by default. Needs user namespaces.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        return test();
    }
    let name = thread::current().name().expect("a test's thread has its name").to_owned();
    Cmd::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", &name, "--nocapture"])
        .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
        .env("CLARVIS_TEST_CACHE", installed::cache())
        .env(INSIDE, "1")
        .deadline(SLOW * 2)
        .run()
        .success()
        .stdout_has("1 passed");
}

/// A script beside this file, ready to be given its arguments.
pub fn script(sandbox: &Sandbox, interpreter: PathBuf, name: &str) -> Cmd {
    let script = installed::source(&format!("tests/interop/hosts/{name}"));
    sandbox.command(interpreter).arg(script).deadline(SLOW)
}

/// The SDK clients. Each takes a JSON plan, and prints what it saw as JSON.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Client {
    Python2,
    Python1,
    TypeScript,
}

impl Client {
    /// `calls` is a list of `[tool, arguments]`, made through `clarvis mcp serve` with `arguments`.
    pub fn command(self, sandbox: &Sandbox, arguments: &[&str], calls: serde_json::Value) -> Cmd {
        let root = url::Url::from_file_path(sandbox.workspace()).unwrap();
        let plan = serde_json::json!({
            "command": sandbox.program("clarvis"),
            "args": ([&["mcp", "serve"], arguments].concat()),
            "root": root.as_str(),
            "calls": calls,
        });
        match self {
            Self::Python2 => script(sandbox, installed::python(), "client.py"),
            Self::Python1 => script(sandbox, installed::python_mcp1(), "client.py"),
            Self::TypeScript => script(sandbox, installed::node(), "client.cjs"),
        }
        .arg(plan.to_string())
    }
}
