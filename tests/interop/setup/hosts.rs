//! How each real host is configured and run.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use clarvis_tests::model::{Api, Model, Reply, Request};
use clarvis_tests::{Cmd, Sandbox, installed};
use serde_json::{Map, Value, json};

use crate::isolation::SLOW;

const PROMPT: &str = "Use the tools.";

/// A server's name and its command line.
pub type Server = (&'static str, Vec<String>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    Claude,
    Codex,
    Copilot,
    Gemini,
    Opencode,
    Qwen,
}

impl Host {
    pub const ALL: [Self; 6] =
        [Self::Claude, Self::Codex, Self::Copilot, Self::Gemini, Self::Opencode, Self::Qwen];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn file(self, sandbox: &Sandbox) -> PathBuf {
        sandbox.user_home().join(match self {
            Self::Claude => ".claude.json",
            Self::Codex => ".codex/config.toml",
            Self::Copilot => ".copilot/mcp-config.json",
            Self::Gemini => ".gemini/settings.json",
            Self::Opencode => ".config/opencode/opencode.json",
            Self::Qwen => ".qwen/settings.json",
        })
    }

    /// Writes the host's personal file, as its own documentation describes it.
    pub fn configure(self, sandbox: &Sandbox, model: &ScriptedModel, servers: &[Server]) {
        let entry = |words: &[String]| {
            let (command, args) = (&words[0], &words[1..]);
            match self {
                Self::Opencode => json!({"type": "local", "command": words, "timeout": 120_000}),
                Self::Copilot => {
                    json!({"type": "local", "command": command, "args": args, "tools": ["*"]})
                }
                _ => json!({"command": command, "args": args}),
            }
        };
        let entries: Map<String, Value> =
            servers.iter().map(|(name, words)| (name.to_string(), entry(words))).collect();
        let url = model.model.base_url(Api::Chat);
        let settings = match self {
            Self::Claude | Self::Copilot => json!({"mcpServers": entries}),
            Self::Gemini => json!({
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": false},
                "mcpServers": entries,
            }),
            Self::Qwen => json!({
                "security": {"auth": {"selectedType": "openai"}},
                "privacy": {"usageStatisticsEnabled": false},
                "tools": {"toolSearch": {"enabled": false}},
                "mcpServers": entries,
            }),
            Self::Opencode => json!({
                "$schema": "https://opencode.ai/config.json",
                "provider": {"loopback": {
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": url, "apiKey": "any"},
                    "models": {"scripted": {}},
                }},
                "mcp": entries,
            }),
            Self::Codex => {
                let mut text = format!(
                    "model = \"scripted\"\nmodel_provider = \"loopback\"\n\
                     mcp_optional_startup_grace_ms = 0\n\n[model_providers.loopback]\n\
                     name = \"loopback\"\nbase_url = \"{url}\"\nwire_api = \"responses\"\n"
                );
                for (name, entry) in entries {
                    text += &format!(
                        "\n[mcp_servers.{name}]\ncommand = {}\nargs = {}\nstartup_timeout_sec = 120\n",
                        entry["command"], entry["args"]
                    );
                }
                sandbox.write(self.file(sandbox), text);
                return;
            }
        };
        sandbox.write(self.file(sandbox), format!("{settings:#}\n"));
    }

    /// A command that gives the host one prompt, and lets it use its servers without asking.
    pub fn command(self, sandbox: &Sandbox, model: &ScriptedModel) -> Cmd {
        let (origin, url) =
            (format!("http://{}", model.model.address()), model.model.base_url(Api::Chat));
        let processor = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        // Install scripts are not run, so a native program is taken from its own package.
        let program = |path: &str| {
            let path = format!("npm-hosts/node_modules/{}", path.replace("CPU", processor));
            sandbox.command(installed::path(&path))
        };
        let command = match self {
            Self::Claude => program("@anthropic-ai/claude-code-linux-CPU/claude")
                .args(["--model", "claude-sonnet-4-5"])
                .args(["-p", PROMPT, "--allowedTools", "mcp__probe,mcp__everything,mcp__added"])
                .env("ANTHROPIC_BASE_URL", origin)
                .env("ANTHROPIC_API_KEY", "any")
                .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")
                .env("ENABLE_TOOL_SEARCH", "false")
                .env("MCP_CONNECTION_NONBLOCKING", "0")
                .env("MCP_CONNECT_TIMEOUT_MS", "120000")
                .env("MCP_TIMEOUT", "120000"),
            Self::Codex => sandbox.command(installed::npm_program("codex")).args([
                "exec",
                "--skip-git-repo-check",
                PROMPT,
            ]),
            Self::Copilot => program("@github/copilot-linux-CPU/copilot")
                .args(["-p", PROMPT, "--allow-all-tools", "--disable-builtin-mcps"])
                .env("COPILOT_PROVIDER_BASE_URL", url)
                .env("COPILOT_MODEL", "scripted")
                .env("COPILOT_OFFLINE", "true"),
            Self::Gemini => program(".bin/gemini")
                .args(["--model", "gemini-2.5-pro", "--yolo", "-p", PROMPT])
                .env("GOOGLE_GEMINI_BASE_URL", origin)
                .env("GEMINI_API_KEY", "any")
                .env("GEMINI_CLI_TRUST_WORKSPACE", "true"),
            Self::Opencode => program("opencode-linux-CPU/bin/opencode")
                .args(["run", "--model", "loopback/scripted", "--title", "test", PROMPT])
                .env("OPENCODE_DISABLE_MODELS_FETCH", "1")
                .env("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
            Self::Qwen => program(".bin/qwen")
                .args(["--yolo", "-p", PROMPT])
                .env("OPENAI_BASE_URL", url)
                .env("OPENAI_API_KEY", "any")
                .env("OPENAI_MODEL", "scripted"),
        };
        command.stdin("").deadline(SLOW)
    }
}

/// A model that calls some tools one after the other, and then says that it is done.
pub struct ScriptedModel {
    model: Model,
    /// The end of each tool's name, and its arguments.
    calls: Arc<Mutex<Vec<(&'static str, Value)>>>,
}

impl ScriptedModel {
    pub fn start() -> Self {
        let calls = Arc::new(Mutex::new(Vec::<(&str, Value)>::new()));
        let script = calls.clone();
        let model = Model::answering(move |request| {
            match script.lock().unwrap().get(request.results().len()) {
                // A host also asks for titles and summaries, and offers no tools then.
                Some((tool, arguments)) if request.tool(tool).is_some() => {
                    Reply::call(tool, arguments.clone())
                }
                _ => Reply::text("Done."),
            }
        });
        Self { model: model.lenient(), calls }
    }

    /// Runs a host, and returns the request in which the model was given the last result.
    #[track_caller]
    pub fn run(&self, command: Cmd, calls: Vec<(&'static str, Value)>) -> Arc<Request> {
        let count = calls.len();
        *self.calls.lock().unwrap() = calls;
        let output = command.run().success();
        let requests = self.model.take_requests();
        let seen: Vec<_> = requests.iter().map(|at| (at.tool_names(), at.results())).collect();
        let last = requests.iter().find(|request| request.results().len() == count);
        last.unwrap_or_else(|| panic!("not every call was made: {seen:?}\n{}", output.stderr))
            .clone()
    }
}

/// The probe, with its journal in the sandbox.
pub fn probe(sandbox: &Sandbox, journal: &str) -> Vec<String> {
    let script = installed::source("tests/interop/setup/probe.py");
    let words = [installed::python(), script, sandbox.path(journal)];
    words.iter().map(|word| word.to_str().unwrap().to_owned()).collect()
}
