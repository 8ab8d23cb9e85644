//! Real third-party programs that `tests/interop/runs/setup` installs: Ollama and a tokenizer.

use std::time::Duration;

use serde_json::json;

use crate::process::{self, Signal};
use crate::{Running, Sandbox, installed, wait_for};

/// An Ollama server on loopback, whose models are in the sandbox.
pub struct Ollama {
    server: Running,
    /// For `OLLAMA_HOST`.
    pub address: String,
}

impl Ollama {
    pub fn start(sandbox: &Sandbox, variables: &[(&str, &str)]) -> Self {
        let mut command = sandbox.command(installed::path("ollama/bin/ollama")).arg("serve");
        for (name, value) in
            [("OLLAMA_HOST", "127.0.0.1:0"), ("OLLAMA_NO_CLOUD", "1")].iter().chain(variables)
        {
            command = command.env(name, value);
        }
        let server = command.spawn();
        let address = wait_for("Ollama to listen", || {
            Some(server.stderr().split_once("Listening on ")?.1.split_once(' ')?.0.to_owned())
        });
        Self { server, address }
    }

    /// Adds the installed model of this name. `settings` are the lines of a Modelfile.
    pub fn create(&self, sandbox: &Sandbox, name: &str, settings: &str) {
        let weights = installed::path(&format!("{name}/model.gguf"));
        let file = sandbox.write("Modelfile", format!("FROM {}\n{settings}", weights.display()));
        let command = sandbox.command(installed::path("ollama/bin/ollama"));
        let command = command.args(["create", name, "--file"]).arg(file);
        command
            .env("OLLAMA_HOST", &self.address)
            .deadline(Duration::from_secs(300))
            .run()
            .success();
    }

    pub fn log(&self) -> String {
        self.server.stderr()
    }
}

impl Drop for Ollama {
    /// Each loaded model has a process of its own, which would outlive a killed server.
    fn drop(&mut self) {
        for pid in process::tree(self.server.pid()) {
            process::signal(pid, Signal::Kill);
        }
    }
}

/// The tokens of each text in one of OpenAI's encodings, such as `o200k_base`.
pub fn count_tokens(sandbox: &Sandbox, encoding: &str, texts: &[String]) -> Vec<u64> {
    let script = installed::source("tests/interop/runs/count_tokens.cjs");
    let command = sandbox.command(installed::node()).arg(script).arg(encoding);
    let command = command.env("NODE_PATH", installed::path("tiktoken/node_modules"));
    serde_json::from_value(command.stdin(json!(texts).to_string()).run().json()).unwrap()
}
