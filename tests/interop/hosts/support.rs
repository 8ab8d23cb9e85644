//! The third-party clients that the tests run.

#[path = "../setup/isolation.rs"]
mod isolation;

use std::path::PathBuf;

use clarvis_tests::{Cmd, Sandbox, installed};

pub use self::isolation::{SLOW, isolated};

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
