//! What is known of the programs that start servers: which files each of them takes code from.

use std::path::Path;

/// How a program finds the code that it runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Tool {
    Python,
    Node,
    Java,
    Shell,
    /// Its first operand is a script.
    Interpreter,
    /// It runs a command that is among its arguments.
    Wrapper,
    /// Its command runs on another machine, or in a container.
    Elsewhere,
}

const NODE_PROJECT: &[&str] = &[
    "node_modules",
    "package.json",
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".pnpmfile.cjs",
    "pnpm-workspace.yaml",
    "bunfig.toml",
    "deno.json",
    "deno.jsonc",
    "tsconfig.json",
];
const PYTHON_PROJECT: &[&str] = &[
    "pyproject.toml",
    "uv.toml",
    ".venv",
    ".python-version",
    "Pipfile",
    "poetry.toml",
    "pdm.toml",
    "hatch.toml",
    "pixi.toml",
];

/// The kind of a program, and the files that it loads from its directory and those above.
pub fn known(name: &str) -> Option<(Tool, &'static [&'static str])> {
    // `python3.12` and `ruby3.1` are known without their versions.
    Some(match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "python" | "pythonw" | "pypy" | "py" => (Tool::Python, &[]),
        "node" | "nodejs" => (Tool::Node, &[]),
        "java" => (Tool::Java, &[]),
        "sh" | "bash" | "dash" | "zsh" | "ksh" | "fish" | "cmd" | "pwsh" | "powershell" => {
            (Tool::Shell, &[])
        }
        "ruby" | "perl" | "php" | "lua" | "julia" | "elixir" | "source" => (Tool::Interpreter, &[]),
        "rscript" => (Tool::Interpreter, &[".Rprofile", ".Renviron"]),
        "tsx" | "ts-node" => (Tool::Interpreter, &["tsconfig.json"]),
        "npx" => (Tool::Wrapper, &["node_modules", ".npmrc"]),
        "npm" | "pnpm" | "pnpx" | "yarn" | "corepack" | "deno" | "bun" | "bunx" => {
            (Tool::Wrapper, NODE_PROJECT)
        }
        "uv" | "poetry" | "pipenv" | "pdm" | "hatch" | "pixi" | "rye" => {
            (Tool::Wrapper, PYTHON_PROJECT)
        }
        "cargo" => {
            (Tool::Wrapper, &["Cargo.toml", ".cargo", "rust-toolchain", "rust-toolchain.toml"])
        }
        "go" => (Tool::Wrapper, &["go.mod", "go.work"]),
        "dotnet" | "dnx" => (
            Tool::Wrapper,
            &[
                "global.json",
                "dotnet-tools.json",
                ".config/dotnet-tools.json",
                "nuget.config",
                "NuGet.config",
                "NuGet.Config",
            ],
        ),
        "mvn" => (Tool::Wrapper, &["pom.xml", ".mvn"]),
        "gradle" => (
            Tool::Wrapper,
            &["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"],
        ),
        "bundle" => (Tool::Wrapper, &["Gemfile", "gems.rb", ".bundle"]),
        "mix" => (Tool::Wrapper, &["mix.exs"]),
        "make" => (Tool::Wrapper, &["Makefile", "makefile", "GNUmakefile"]),
        "just" => (Tool::Wrapper, &["justfile", "Justfile", ".justfile"]),
        "nix" | "nix-shell" => (Tool::Wrapper, &["flake.nix", "shell.nix", "default.nix"]),
        "mise" | "asdf" => (Tool::Wrapper, &["mise.toml", ".mise.toml", ".tool-versions"]),
        "dotenv" | "dotenvx" | "dotenv-cli" => (Tool::Wrapper, &[".env"]),
        "docker-compose" => (
            Tool::Wrapper,
            &["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml"],
        ),
        "uvx" | "pipx" | "conda" | "micromamba" | "env" | "exec" | "command" | "nice" | "nohup"
        | "timeout" | "stdbuf" | "setsid" | "sudo" | "time" => (Tool::Wrapper, &[]),
        "docker" | "podman" | "nerdctl" | "ssh" | "kubectl" => (Tool::Elsewhere, &[]),
        _ => return None,
    })
}

const CODE_EXTENSIONS: [&str; 27] = [
    "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "py", "pyc", "pyz", "sh", "rb", "pl",
    "php", "lua", "ps1", "bat", "cmd", "exe", "jar", "java", "dll", "so", "wasm", "go", "whl",
];
const CONFIG_EXTENSIONS: [&str; 6] = ["json", "yaml", "yml", "toml", "ini", "env"];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().and_then(|extension| extension.to_str());
    extension.is_some_and(|extension| extensions.contains(&&*extension.to_ascii_lowercase()))
}

pub fn is_code(path: &Path) -> bool {
    has_extension(path, &CODE_EXTENSIONS)
}

/// Whether a file of this name is likely to decide what a server does, and is not just its data.
pub fn is_code_or_config(path: &Path) -> bool {
    is_code(path) || has_extension(path, &CONFIG_EXTENSIONS)
}

/// Whether an option or variable of this name points at something to load, and not at data.
pub fn names_code(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "-");
    let parts = [
        "config",
        "require",
        "import",
        "loader",
        "preload",
        "plugin",
        "extension",
        "env-file",
        "envfile",
        "script",
        "executable",
        "init-page",
        "bash-env",
        "startup",
        "insert-libraries",
    ];
    name.starts_with("--") == name.starts_with('-') && parts.iter().any(|part| name.contains(part))
}
