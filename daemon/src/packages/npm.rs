//! What `npx` does, in separate steps: finding another copy, resolving, installing and starting.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::installer::{Plan, Site, Toolchain, config_file, direct_command, user_home};
use super::server_data;
use crate::digest::Hasher;
use crate::error::{Error, Kind, Result};
use crate::launch::lockfile::Resolution;
use crate::launch::{Command, PackageRequest, Stdio};
use crate::platform::{canonicalize, find_program_in};
use crate::work::blocking;

const PROJECT_NAME: &str = "clarvis-server";

/// The user's settings must not turn off the lockfile, or move the install elsewhere.
const COMMON_FLAGS: [&str; 8] = [
    "--package-lock=true",
    "--global=false",
    "--workspaces=false",
    "--bin-links=true",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--loglevel=error",
];

/// Files in which a project chooses its version of Node for a version manager's shim.
const VERSION_FILES: [&str; 3] = [".tool-versions", ".node-version", ".nvmrc"];

/// The directories in which the workspace's own packages may be used, nearest first.
fn project_directories(stdio: &Stdio) -> impl Iterator<Item = &Path> {
    stdio.command.cwd.ancestors().filter(|_| stdio.may_use_workspace)
}

fn is_project(directory: &&Path) -> bool {
    directory.join("package.json").is_file() || directory.join("node_modules").is_dir()
}

/// The `package.json` in the directory `package`. Blocks.
pub fn manifest(package: &Path) -> Option<Value> {
    serde_json::from_str(&config_file(&package.join("package.json"))?).ok()
}

/// The value of one of npm's settings in the environment, where their names ignore case.
fn variable<'a>(command: &'a Command, setting: &str) -> Option<&'a str> {
    let name = format!("npm_config_{setting}");
    let found = command.env.iter().find(|(known, _)| known.eq_ignore_ascii_case(&name));
    found.map(|(_, value)| value.as_str())
}

fn user_config(command: &Command) -> String {
    let named = variable(command, "userconfig").map(|path| command.cwd.join(path));
    config_file(&named.unwrap_or_else(|| user_home(command).join(".npmrc"))).unwrap_or_default()
}

fn node(command: &Command) -> Option<PathBuf> {
    canonicalize(&find_program_in("node", command.search_path(), &command.cwd)?).ok()
}

/// One of npm's settings that names a directory, if the user has set it.
fn directory_setting(command: &Command, setting: &str) -> Option<PathBuf> {
    let config = user_config(command);
    let in_config = config.lines().rev().find_map(|line| {
        let (name, value) = line.split_once('=')?;
        (name.trim() == setting).then(|| value.trim().trim_matches('"'))
    });
    let path = variable(command, setting).or(in_config)?;
    Some(match path.strip_prefix("~/").or(path.strip_prefix("${HOME}/")) {
        Some(below) => user_home(command).join(below),
        None => PathBuf::from(path),
    })
}

/// Where `npx` installs packages. Blocks.
pub fn npx_cache(command: &Command) -> PathBuf {
    let usual = || match command.variable("LOCALAPPDATA").filter(|_| cfg!(windows)) {
        Some(local) => Path::new(local).join("npm-cache"),
        None => user_home(command).join(".npm"),
    };
    let cache = directory_setting(command, "cache").filter(|cache| cache.is_absolute());
    cache.unwrap_or_else(usual).join("_npx")
}

/// The directory from which `npx` runs `request`, once it has installed it. Blocks.
pub fn npx_tree(command: &Command, request: &PackageRequest) -> PathBuf {
    npx_cache(command).join(server_data::name_prefix(request))
}

/// Where `npm install --global` puts programs, and where it puts packages.
fn global_directories(command: &Command) -> Option<(PathBuf, PathBuf)> {
    let prefix = match directory_setting(command, "prefix") {
        Some(prefix) => prefix,
        None if cfg!(windows) => Path::new(command.variable("APPDATA")?).join("npm"),
        None => node(command)?.parent()?.parent()?.to_owned(),
    };
    prefix.is_absolute().then(|| match cfg!(windows) {
        true => (prefix.clone(), prefix.join("node_modules")),
        false => (prefix.join("bin"), prefix.join("lib/node_modules")),
    })
}

/// Whether `npx` would look no further than the project for the package `name`. Blocks.
pub fn project_has_copy(stdio: &Stdio, name: &str) -> bool {
    project_directories(stdio).any(|directory| {
        let modules = directory.join("node_modules");
        modules.join(name).exists()
            || modules.join(".bin").join(name).exists()
            || manifest(directory)
                .is_some_and(|own| own["name"] == name || !own["bin"][name].is_null())
    })
}

/// How to start the package if `npx` would prefer the project's copy or a global one. Blocks.
pub fn other_copy(stdio: &Stdio, request: &PackageRequest) -> Option<Plan> {
    let name = &request.name;
    if project_has_copy(stdio, name) {
        return Some(Plan::AsWritten);
    }
    let (programs, modules) =
        global_directories(&stdio.command).filter(|_| request.bin.is_none())?;
    let global = manifest(&modules.join(name));
    if request.constraint.is_empty() {
        // A bare name is first tried as the name of a program.
        let find = |bin: &str| find_program_in(bin, [programs.clone()], &programs);
        let by_name = find(name).filter(|_| !name.contains('/'));
        let program = by_name.or_else(|| find(&default_bin(name, &global?)?))?;
        let mut command = direct_command(stdio, request, program);
        command.prepend_to_path([programs].into_iter().chain(project_bins(stdio)));
        return Some(Plan::Global(command));
    }
    // For a tag or an exact version, the global copy is used only if it is that version anyway.
    let is_range = !request.is_exact() && !request.constraint[1..].starts_with(char::is_alphabetic);
    (global.is_some() && is_range).then_some(Plan::AsWritten)
}

/// Blocks.
pub fn toolchain(stdio: &Stdio) -> Result<Toolchain> {
    let command = &stdio.command;
    let beside = command.program.parent().map(Path::to_owned);
    let npm = find_program_in("npm", beside.into_iter().chain(command.search_path()), &command.cwd);
    let (Some(program), Some(node)) = (npm, node(command)) else {
        let error = Kind::Unreachable.error("`npm` or `node` was not found on PATH");
        return Err(error.hint("install Node.js"));
    };
    let metadata = fs_err::metadata(&node)?;
    let mut runtime = Hasher::default();
    runtime.path(&node).add(metadata.len().to_le_bytes());

    let mut files = Vec::new();
    // The settings are those of the nearest project, or of the monorepo that it is a member of.
    let projects = || project_directories(stdio).filter(is_project);
    let is_monorepo =
        |directory: &&Path| manifest(directory).is_some_and(|m| !m["workspaces"].is_null());
    let project =
        projects().find(is_monorepo).or(projects().next()).or(project_directories(stdio).next());
    let project = project.filter(|directory| *directory != user_home(command));
    files.extend(
        project.and_then(|root| config_file(&root.join(".npmrc"))).map(|text| (".npmrc", text)),
    );
    let mut settings: Vec<String> = (files.iter().map(|(_, text)| text))
        .chain([&user_config(command)])
        .flat_map(|text| text.lines().map(str::to_owned))
        .collect();
    settings.extend(command.env.iter().filter_map(|(name, value)| {
        let setting = name.to_ascii_lowercase().strip_prefix("npm_config_")?.to_owned();
        let decides = ["registry", "tag", "before", "release", "scripts", "omit", "peer"];
        decides.iter().any(|part| setting.contains(part)).then(|| format!("{setting}={value}"))
    }));

    let is_shim = program.parent().is_some_and(|directory| directory.ends_with("shims"));
    for name in VERSION_FILES.into_iter().filter(|_| is_shim) {
        if let Some(text) = project_directories(stdio).find_map(|dir| config_file(&dir.join(name)))
        {
            runtime.add(name).add(&text);
            files.push((name, text));
        }
    }
    Ok(Toolchain { program, runtime: runtime.finish(), settings, files })
}

/// With `must_have_hashes`, a dependency that cannot be verified is an error.
pub async fn resolve(site: &Site<'_>, must_have_hashes: bool) -> Result<Resolution> {
    let request = &site.installer.request;
    site.write("package.json", json!({"name": PROJECT_NAME}).to_string()).await?;
    let requirement = request.requirement();
    let flags = [
        "install",
        "--package-lock-only",
        "--lockfile-version=3",
        "--save",
        "--save-exact",
        "--ignore-scripts",
        "--prefer-online",
        // Each machine then fetches from its own registry, and the hashes still hold.
        "--omit-lockfile-registry-resolved",
    ];
    site.run(&[&flags[..], &COMMON_FLAGS, &[&requirement]].concat()).await?;
    let name = request.name.clone();
    site.read("package-lock.json", move |text| {
        let tree = parse(&text)?;
        if must_have_hashes {
            require_hashes(&tree)?;
        }
        let version = tree["packages"][format!("node_modules/{name}")]["version"].as_str();
        let version =
            version.ok_or_else(|| Kind::Failed.error(format!("npm did not resolve {name}")))?;
        Ok(Resolution { version: version.to_owned(), tree: tree.to_string() })
    })
    .await
}

fn parse(text: &str) -> Result<Value> {
    let invalid =
        |error| -> Error { Kind::Failed.error(format!("npm's lockfile is invalid: {error}")) };
    serde_json::from_str(text).map_err(invalid)
}

fn require_hashes(tree: &Value) -> Result<()> {
    let mut packages = tree["packages"].as_object().into_iter().flatten();
    let is_unverified = |(path, package): &(&String, &Value)| {
        let source = package["resolved"].as_str().unwrap_or_default();
        let is_commit = source.starts_with("git") && source.contains('#');
        !path.is_empty()
            && !package["integrity"].is_string()
            && package["inBundle"] != true
            && !is_commit
    };
    match packages.find(is_unverified) {
        Some((path, _)) => Err(Kind::Failed.error(format!("`{path}` has no hash to check it by"))),
        None => Ok(()),
    }
}

pub async fn install(site: &Site<'_>, resolution: &Resolution) -> Result<()> {
    let (text, is_locked) = (resolution.tree.clone(), site.installer.stdio().lock.is_some());
    let project = blocking(move || {
        let tree = parse(&text)?;
        if is_locked {
            require_hashes(&tree)?;
        }
        Ok(json!({"name": PROJECT_NAME, "dependencies": tree["packages"][""]["dependencies"]}))
    });
    site.write("package.json", project.await?.to_string()).await?;
    site.write("package-lock.json", resolution.tree.clone()).await?;
    // npm's cached list of versions may be older than the resolution.
    site.run(&[&["ci", "--prefer-online"][..], &COMMON_FLAGS].concat()).await
}

pub fn is_intact(tree: &Path, request: &PackageRequest) -> bool {
    tree.join("node_modules").join(&request.name).is_dir()
}

/// The program that `npx` picks: the only one, or else the one that is named like the package.
fn default_bin(name: &str, manifest: &Value) -> Option<String> {
    let unscoped = name.rsplit('/').next()?;
    let Some(bins) = manifest["bin"].as_object() else { return Some(unscoped.to_owned()) };
    let (first, target) = bins.iter().next()?;
    let chosen = match bins.values().all(|other| other == target) {
        true => first.rsplit('/').next()?,
        false => unscoped,
    };
    Some(chosen.to_owned())
}

fn project_bins(stdio: &Stdio) -> impl Iterator<Item = PathBuf> {
    let bins = project_directories(stdio).map(|directory| directory.join("node_modules/.bin"));
    bins.filter(|directory| directory.is_dir())
}

pub fn server_command(stdio: &Stdio, request: &PackageRequest, tree: &Path) -> Option<Command> {
    let modules = tree.join("node_modules");
    let bin = request.bin.clone();
    let bin =
        bin.or_else(|| default_bin(&request.name, &manifest(&modules.join(&request.name))?))?;
    let bins = modules.join(".bin");
    let mut command = direct_command(stdio, request, find_program_in(&bin, [bins.clone()], tree)?);
    command.prepend_to_path([bins].into_iter().chain(project_bins(stdio)));
    // Node 22 and later keep compiled code here from one start to the next.
    if command.variable("NODE_COMPILE_CACHE").is_none() {
        command.set_variable("NODE_COMPILE_CACHE", tree.join("compile-cache").to_string_lossy());
    }
    Some(command)
}
