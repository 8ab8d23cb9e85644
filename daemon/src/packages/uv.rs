//! What `uvx` does, in separate steps: finding another copy, resolving, installing and starting.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::installer::{Installer, Site, Toolchain, config_file, direct_command, user_home};
use crate::digest::Hasher;
use crate::error::{Kind, Result};
use crate::launch::lockfile::Resolution;
use crate::launch::{Command, PackageRequest, Stdio};
use crate::platform::{canonicalize, find_program_in};

/// The virtual environment's directory in a tree, and its programs' directory in that.
const ENVIRONMENT: &str = "env";
const PROGRAMS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

/// A package's name as indexes compare it.
fn normalized(name: &str) -> String {
    let parts = name.split(['-', '_', '.']).filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("-").to_ascii_lowercase()
}

/// One of uv's own directories. `fallback` is below the user's home.
fn uv_directory(command: &Command, variable: &str, fallback: &str) -> PathBuf {
    let named = command.variable(if cfg!(windows) { "APPDATA" } else { variable });
    named.map_or_else(|| user_home(command).join(fallback), PathBuf::from).join("uv")
}

fn python(command: &Command) -> Option<PathBuf> {
    // `uvx` passes over virtual environments.
    let is_system = |directory: &PathBuf| !directory.with_file_name("pyvenv.cfg").exists();
    let directories: Vec<_> = command.search_path().into_iter().filter(is_system).collect();
    let find = |name| find_program_in(name, directories.iter().cloned(), &command.cwd);
    find("python3").or_else(|| find("python"))
}

/// Whether `uvx` would use a tool that the user has installed, or a Python that the project has
/// chosen through a version manager's shim. Blocks.
pub fn has_other_copy(stdio: &Stdio, request: &PackageRequest) -> bool {
    let command = &stdio.command;
    let default = uv_directory(command, "XDG_DATA_HOME", ".local/share");
    let default = default.join(if cfg!(windows) { "data/tools" } else { "tools" });
    let tools = command.variable("UV_TOOL_DIR").map_or(default, PathBuf::from);
    let is_shim =
        python(command).is_some_and(|path| path.parent().is_some_and(|d| d.ends_with("shims")));
    let has_version_file = |directory: &Path| {
        [".python-version", ".tool-versions"].iter().any(|name| directory.join(name).exists())
    };
    let mut below_home = command.cwd.ancestors().take_while(|dir| *dir != user_home(command));
    tools.join(normalized(&request.name)).is_dir()
        || is_shim && stdio.may_use_workspace && below_home.any(has_version_file)
}

/// Blocks.
pub fn toolchain(stdio: &Stdio, request: &PackageRequest) -> Result<Toolchain> {
    let command = &stdio.command;
    let beside = command.program.parent().map(Path::to_owned);
    let program =
        find_program_in("uv", beside.into_iter().chain(command.search_path()), &command.cwd);
    let program = program.ok_or_else(|| Kind::Unreachable.error("`uv` was not found on PATH"))?;
    let config = uv_directory(command, "XDG_CONFIG_HOME", ".config");

    let mut runtime = Hasher::default();
    runtime.path(&python(command).and_then(|path| canonicalize(&path).ok()).unwrap_or_default());
    runtime.add(request.python.as_deref().unwrap_or_default());
    runtime.add(config_file(&config.join(".python-version")).unwrap_or_default());
    let named = command.variable("UV_CONFIG_FILE").map(PathBuf::from);
    let text = config_file(&named.unwrap_or(config.join("uv.toml"))).unwrap_or_default();
    let mut settings: Vec<_> = text.lines().map(str::to_owned).collect();
    for (name, value) in command.env.iter().filter(|(name, _)| name.starts_with("UV_")) {
        let decides = ["INDEX", "LINKS", "NEWER", "PRERELEASE", "RESOLUTION", "BUILD", "BINARY"];
        if name.contains("PYTHON") {
            runtime.add(name).add(value);
        } else if decides.iter().any(|part| name.contains(part)) {
            settings.push(format!("{name}={value}"));
        }
    }
    // `uvx` reads no project's settings. This empty file stops uv from looking further up for any.
    let files = vec![("uv.toml", String::new())];
    Ok(Toolchain { program, runtime: runtime.finish(), settings, files })
}

async fn create_environment(site: &Site<'_>) -> Result<()> {
    let python = site.installer.request.python.iter().flat_map(|version| ["--python", version]);
    let args: Vec<_> =
        ["venv", "--quiet", "--no-project", ENVIRONMENT].into_iter().chain(python).collect();
    site.run(&args).await
}

/// A `portable` resolution lists the dependencies of every platform, each with its condition.
pub async fn resolve(site: &Site<'_>, portable: bool) -> Result<Resolution> {
    let request = &site.installer.request;
    create_environment(site).await?;
    let wanted = [vec![request.requirement()], request.with.clone()].concat();
    site.write("requirements.in", wanted.join("\n")).await?;
    let mut args = vec![
        "pip",
        "compile",
        "--quiet",
        "--python",
        "./env",
        "--generate-hashes",
        "--no-annotate",
        "--refresh-package",
        &request.name,
        "--output-file",
        "requirements.txt",
        "requirements.in",
    ];
    args.extend(portable.then_some("--universal"));
    site.run(&args).await.map_err(|error| match portable {
        true => error.hint(
            "a Python lock holds for every platform, so the index needs the packages of all of them",
        ),
        false => error,
    })?;
    let name = normalized(&request.name);
    site.read("requirements.txt", move |text| {
        // Comments and options could name the index, with its password.
        let lines: Vec<_> =
            text.lines().filter(|line| !line.is_empty() && !line.starts_with(['#', '-'])).collect();
        let version = lines.iter().rev().find_map(|line| {
            let (found, rest) = line.split_once("==")?;
            rest.split_whitespace().next().filter(|_| found.split('[').next() == Some(&name))
        });
        let version =
            version.ok_or_else(|| Kind::Failed.error(format!("uv did not resolve {name}")))?;
        Ok(Resolution { version: version.to_owned(), tree: json!(lines).to_string() })
    })
    .await
}

pub async fn install(site: &Site<'_>, resolution: &Resolution) -> Result<()> {
    let lines: Vec<String> = serde_json::from_str(&resolution.tree).map_err(|_| {
        Kind::InvalidSettings.error("the locked tree is not a list of requirements")
    })?;
    create_environment(site).await?;
    site.write("requirements.txt", lines.join("\n")).await?;
    site.run(&[
        "pip",
        "sync",
        "--quiet",
        "--python",
        "./env",
        "--require-hashes",
        "--compile-bytecode",
        "requirements.txt",
    ])
    .await
}

/// The environment's Python is a link, which breaks when that version is uninstalled.
pub fn is_intact(tree: &Path) -> bool {
    find_program_in("python", [tree.join(ENVIRONMENT).join(PROGRAMS)], tree).is_some()
}

pub fn server_command(installer: &Installer, tree: &Path) -> Option<Command> {
    let programs = tree.join(ENVIRONMENT).join(PROGRAMS);
    let program = find_program_in(installer.request.bin.as_ref()?, [programs.clone()], tree)?;
    let mut command = direct_command(installer.stdio(), &installer.request, program);
    command.prepend_to_path([programs]);
    command.set_variable("UV", installer.program().to_string_lossy());
    Some(command)
}
