//! The hosts that Clarvis knows. To add one, add a row here, a value to `Host` in `hosts.proto`
//! and a sample to `tests/e2e/hosts/table.rs`.

use super::dialects;
use super::host::{
    CommandKeys, Environment, Forwarding, Host, Place, Redirect, References, Syntax, TimeoutUnit,
};
use crate::settings::Format;

/// What most hosts have in common.
const USUAL: Host = Host {
    name: "",
    title: "",
    files: &[],
    project_files: &[],
    program: None,
    needs_own_file: false,
    signature: None,
    client_names: &[],
    syntax: Syntax::Json,
    container: &["mcpServers"],
    reads_any_layout: false,
    has_project_entries: false,
    disabled_list: &[],
    format: Format::Claude,
    adapt: dialects::unchanged,
    references: References::None,
    untyped_url: "http",
    timeout_unit: TimeoutUnit::Milliseconds,
    redirect: Redirect::None,
    environment: Environment::Whole,
    forwarding: Forwarding::NotNeeded,
    command_keys: CommandKeys { kind: None, command: "command", args: Some("args"), env: "env" },
    new_entry: "{}",
};

const TYPED: CommandKeys = CommandKeys { kind: Some("stdio"), ..USUAL.command_keys };

const GEMINI: Host = Host {
    name: "gemini",
    title: "Gemini CLI",
    files: &[
        Place::Variable("GEMINI_CLI_HOME", ".gemini/settings.json"),
        Place::Home(".gemini/settings.json"),
    ],
    project_files: &[".gemini/settings.json"],
    program: Some("gemini"),
    signature: Some(r#""httpUrl"\s*:"#),
    disabled_list: &["mcp", "excluded"],
    adapt: dialects::gemini,
    references: References::Shell,
    redirect: Redirect::Fixed("http://localhost:7777/oauth/callback"),
    // It withholds variables that look like credentials, unless an entry names them.
    forwarding: Forwarding::Reference("${NAME}"),
    ..USUAL
};

const OPENCODE: Host = Host {
    name: "opencode",
    title: "opencode",
    files: &[Place::Config("opencode/opencode.json"), Place::Config("opencode/opencode.jsonc")],
    project_files: &["opencode.json", "opencode.jsonc"],
    program: Some("opencode"),
    signature: Some(r#""mcp"\s*:"#),
    container: &["mcp"],
    adapt: dialects::opencode,
    references: References::BareEnv,
    redirect: Redirect::Fixed("http://127.0.0.1:19876/mcp/oauth/callback"),
    command_keys: CommandKeys {
        kind: Some("local"),
        command: "command",
        args: None,
        env: "environment",
    },
    ..USUAL
};

const CLINE: Host = Host {
    name: "cline",
    title: "Cline",
    files: &[
        Place::Home(".cline/data/settings/cline_mcp_settings.json"),
        Place::Application(
            "Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ),
    ],
    signature: Some(r#""transportType"\s*:"#),
    adapt: dialects::cline,
    references: References::EnvPrefix,
    untyped_url: "sse",
    timeout_unit: TimeoutUnit::Seconds,
    environment: Environment::Baseline,
    forwarding: Forwarding::Reference("${env:NAME}"),
    command_keys: TYPED,
    ..USUAL
};

/// When a file's content fits several hosts, the first of them is taken.
pub static HOSTS: [Host; 20] = [
    Host {
        name: "claude",
        title: "Claude Code",
        files: &[Place::Variable("CLAUDE_CONFIG_DIR", ".claude.json"), Place::Home(".claude.json")],
        project_files: &[".mcp.json"],
        program: Some("claude"),
        signature: Some(r#""projects"\s*:"#),
        client_names: &["claude-code"],
        reads_any_layout: true,
        has_project_entries: true,
        adapt: dialects::claude,
        references: References::LikeClarvis,
        forwarding: Forwarding::ReferenceWithDefault,
        command_keys: TYPED,
        ..USUAL
    },
    Host {
        name: "claude-desktop",
        title: "Claude Desktop",
        files: &[
            Place::Package(
                "Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
            ),
            Place::Application("Claude/claude_desktop_config.json"),
        ],
        reads_any_layout: true,
        adapt: dialects::without_roots,
        environment: Environment::Baseline,
        forwarding: Forwarding::Impossible,
        ..USUAL
    },
    Host {
        name: "cursor",
        title: "Cursor",
        files: &[Place::Home(".cursor/mcp.json")],
        project_files: &[".cursor/mcp.json"],
        client_names: &["cursor-vscode"],
        reads_any_layout: true,
        format: Format::Cursor,
        references: References::LikeClarvis,
        forwarding: Forwarding::Reference("${env:NAME}"),
        command_keys: TYPED,
        ..USUAL
    },
    Host {
        name: "vscode",
        title: "VS Code",
        files: &[
            Place::Variable("VSCODE_PORTABLE", "user-data/User/mcp.json"),
            Place::Variable("VSCODE_APPDATA", "Code/User/mcp.json"),
            Place::Application("Code/User/mcp.json"),
        ],
        project_files: &[".vscode/mcp.json"],
        signature: Some(r#""servers"\s*:"#),
        client_names: &["Visual Studio Code"],
        container: &["servers"],
        reads_any_layout: true,
        format: Format::VsCode,
        references: References::LikeClarvis,
        forwarding: Forwarding::Reference("${env:NAME}"),
        command_keys: TYPED,
        ..USUAL
    },
    Host {
        name: "codex",
        title: "Codex",
        files: &[Place::Variable("CODEX_HOME", "config.toml"), Place::Home(".codex/config.toml")],
        project_files: &[".codex/config.toml"],
        program: Some("codex"),
        signature: Some(""),
        syntax: Syntax::Toml,
        container: &["mcp_servers"],
        format: Format::Codex,
        adapt: dialects::codex,
        redirect: Redirect::PerServer,
        environment: Environment::Baseline,
        forwarding: Forwarding::NameList,
        ..USUAL
    },
    GEMINI,
    Host {
        name: "qwen",
        title: "Qwen Code",
        files: &[Place::Variable("QWEN_HOME", "settings.json"), Place::Home(".qwen/settings.json")],
        project_files: &[".qwen/settings.json"],
        program: Some("qwen"),
        untyped_url: "sse",
        ..GEMINI
    },
    OPENCODE,
    Host {
        name: "copilot",
        title: "Copilot CLI",
        files: &[
            Place::Variable("COPILOT_HOME", "mcp-config.json"),
            Place::Home(".copilot/mcp-config.json"),
        ],
        project_files: &[".mcp.json"],
        signature: Some(r#""type"\s*:\s*"local""#),
        client_names: &["copilot-cli"],
        adapt: dialects::copilot,
        references: References::Shell,
        forwarding: Forwarding::Reference("${NAME}"),
        command_keys: CommandKeys { kind: Some("local"), ..USUAL.command_keys },
        new_entry: r#"{"tools": ["*"]}"#,
        ..USUAL
    },
    Host {
        name: "zed",
        title: "Zed",
        files: &[Place::Windows("Zed/settings.json"), Place::Config("zed/settings.json")],
        project_files: &[".zed/settings.json"],
        signature: Some(r#""context_servers"\s*:"#),
        container: &["context_servers"],
        adapt: dialects::zed,
        timeout_unit: TimeoutUnit::Seconds,
        ..USUAL
    },
    Host {
        name: "windsurf",
        title: "Windsurf",
        files: &[Place::Home(".codeium/windsurf/mcp_config.json")],
        signature: Some(r#""serverUrl"\s*:"#),
        references: References::EnvPrefix,
        forwarding: Forwarding::Reference("${env:NAME}"),
        ..USUAL
    },
    CLINE,
    Host {
        name: "roo",
        title: "Roo Code",
        files: &[Place::Application(
            "Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
        )],
        project_files: &[".roo/mcp.json"],
        signature: Some(r#""alwaysAllow"\s*:"#),
        ..CLINE
    },
    Host {
        name: "kilo",
        title: "Kilo Code",
        files: &[Place::Config("kilo/kilo.jsonc"), Place::Config("kilo/kilo.json")],
        project_files: &["kilo.jsonc", "kilo.json"],
        program: Some("kilo"),
        ..OPENCODE
    },
    Host {
        name: "goose",
        title: "Goose",
        files: &[
            Place::Windows("Block/goose/config/config.yaml"),
            Place::Config("goose/config.yaml"),
        ],
        needs_own_file: true,
        signature: Some(r"(?m)^extensions\s*:"),
        syntax: Syntax::YamlMap,
        container: &["extensions"],
        adapt: dialects::goose,
        timeout_unit: TimeoutUnit::Seconds,
        command_keys: CommandKeys { command: "cmd", env: "envs", ..TYPED },
        new_entry: r#"{"name": "", "enabled": true, "description": "", "timeout": 300}"#,
        ..USUAL
    },
    Host {
        name: "continue",
        title: "Continue",
        files: &[
            Place::Variable("CONTINUE_GLOBAL_DIR", "config.yaml"),
            Place::Home(".continue/config.yaml"),
        ],
        needs_own_file: true,
        signature: Some(""),
        syntax: Syntax::YamlList,
        adapt: dialects::continue_dev,
        references: References::Secrets,
        environment: Environment::Baseline,
        forwarding: Forwarding::Impossible,
        new_entry: r#"{"name": ""}"#,
        ..USUAL
    },
    Host {
        name: "kiro",
        title: "Kiro",
        files: &[Place::Home(".kiro/settings/mcp.json")],
        project_files: &[".kiro/settings/mcp.json"],
        references: References::Braces,
        forwarding: Forwarding::Reference("${NAME}"),
        ..USUAL
    },
    Host {
        name: "amp",
        title: "Amp",
        files: &[Place::Config("amp/settings.json"), Place::Config("amp/settings.jsonc")],
        project_files: &[".amp/settings.json"],
        signature: Some(r#""amp\.mcpServers"\s*:"#),
        container: &["amp.mcpServers"],
        references: References::Braces,
        forwarding: Forwarding::Reference("${NAME}"),
        ..USUAL
    },
    Host {
        name: "junie",
        title: "Junie",
        files: &[Place::Home(".junie/mcp/mcp.json")],
        project_files: &[".junie/mcp/mcp.json"],
        ..USUAL
    },
    Host {
        name: "lmstudio",
        title: "LM Studio",
        files: &[Place::Home(".lmstudio/mcp.json")],
        adapt: dialects::without_roots,
        environment: Environment::Baseline,
        forwarding: Forwarding::Impossible,
        ..USUAL
    },
];
