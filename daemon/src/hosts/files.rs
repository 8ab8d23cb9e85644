//! Where the hosts' files are, and whose a file is. Most calls here block.

use std::path::{Path, PathBuf};

use regex::Regex;

use super::document::{Document, MAX_HOST_FILE};
use super::host::{Host, Place, Syntax};
use super::table::HOSTS;
use crate::env::Env;
use crate::error::Result;
use crate::home::Home;
use crate::platform::{canonicalize, find_program};
use crate::settings::read_text;

/// A file, and the host whose rules it follows.
#[derive(Clone)]
pub struct HostFile {
    pub host: &'static Host,
    pub path: PathBuf,
}

impl HostFile {
    /// The file with the user's own servers. It need not exist.
    pub fn personal(home: &Home, env: &Env, host: &'static Host) -> Self {
        let user = user_home(home, env);
        let mut paths = Vec::new();
        for place in host.files {
            let Some(path) = place.resolve(env, &user) else { continue };
            paths.push(path);
            if matches!(place, Place::Variable(..) | Place::Windows(_)) {
                break;
            }
        }
        let has_servers = |path: &&PathBuf| {
            let text = read_text(path, MAX_HOST_FILE).ok().flatten();
            text.is_some_and(|text| text.text.contains(&format!("\"{}\"", host.container[0])))
        };
        let existing: Vec<&PathBuf> = paths.iter().filter(|path| path.is_file()).collect();
        let path = match existing[..] {
            [] => paths.iter().find(|path| path.parent().is_some_and(Path::is_dir)),
            [only] => Some(only),
            [first, ..] => existing.iter().copied().find(has_servers).or(Some(first)),
        };
        Self { host, path: path.unwrap_or(&paths[0]).clone() }
    }

    /// Tells the host from the file's name and content.
    pub fn recognise(path: &Path) -> Result<Self> {
        Ok(Document::recognise(path)?.file)
    }

    /// The personal files of the hosts that are installed.
    pub fn installed(home: &Home, env: &Env) -> Vec<Self> {
        let user = user_home(home, env);
        let is_installed = |file: &Self| {
            let has_folder = file.path.parent().is_some_and(|dir| dir != user && dir.is_dir());
            let has_program =
                || file.host.program.is_some_and(|name| find_program(name, env, &user).is_some());
            file.path.is_file() || !file.host.needs_own_file && (has_folder || has_program())
        };
        HOSTS.iter().map(|host| Self::personal(home, env, host)).filter(is_installed).collect()
    }

    /// Whether this is a file that a project shares with everyone who works on it.
    pub fn is_shared_by_project(&self, home: &Home, env: &Env) -> bool {
        let mut names = HOSTS.iter().flat_map(|host| host.project_files);
        let real = |path: &Path| canonicalize(path).unwrap_or_else(|_| path.to_owned());
        let is_personal = |host| real(&Self::personal(home, env, host).path) == real(&self.path);
        names.any(|name| self.path.ends_with(name)) && !HOSTS.iter().any(is_personal)
    }
}

/// The hosts that may have written a file, the likeliest first. It is never empty.
pub(super) fn possible_hosts(path: &Path, text: &str) -> Vec<&'static Host> {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let has_syntax = |host: &&Host| match extension.to_str() {
        Some("toml") => host.syntax == Syntax::Toml,
        Some("yaml" | "yml") => matches!(host.syntax, Syntax::YamlMap | Syntax::YamlList),
        _ => host.syntax == Syntax::Json,
    };
    let has_name = |host: &&Host| {
        let personal = host.files.iter().map(Place::recognisable_end);
        personal.flatten().chain(host.project_files.iter().copied()).any(|end| path.ends_with(end))
    };
    let has_signature = |host: &&Host| {
        host.signature.is_some_and(|pattern| {
            Regex::new(pattern).expect("the table has valid patterns").is_match(text)
        })
    };
    let hosts = || HOSTS.iter().filter(has_syntax);
    // Cursor's is the JSON format that asks the least.
    let last = hosts().filter(|host| host.name == "cursor");
    hosts().filter(has_name).chain(hosts().filter(has_signature)).chain(last).collect()
}

impl Place {
    fn resolve(&self, env: &Env, user: &Path) -> Option<PathBuf> {
        let config = || directory(env, "XDG_CONFIG_HOME").unwrap_or_else(|| user.join(".config"));
        let roaming = || directory(env, "APPDATA").unwrap_or_else(|| user.join("AppData/Roaming"));
        let (base, below) = match *self {
            Self::Home(below) => (user.to_owned(), below),
            Self::Application(below) | Self::Windows(below) if cfg!(windows) => (roaming(), below),
            Self::Windows(_) => return None,
            Self::Application(below) if cfg!(target_os = "macos") => {
                (user.join("Library/Application Support"), below)
            }
            Self::Application(below) | Self::Config(below) => (config(), below),
            Self::Package(below) => {
                (directory(env, "LOCALAPPDATA").filter(|base| base.join(below).is_file())?, below)
            }
            Self::Variable(name, below) => (directory(env, name)?, below),
        };
        Some(base.join(below).components().collect())
    }

    /// The end of the path, where that tells this host's file from other hosts'.
    fn recognisable_end(&self) -> Option<&'static str> {
        let (Self::Home(path) | Self::Config(path) | Self::Application(path) | Self::Windows(path)) =
            *self
        else {
            return None;
        };
        let name = path.rsplit('/').next()?;
        let is_common = ["mcp.", "settings.", "config."].iter().any(|stem| name.starts_with(stem));
        Some(if is_common { path } else { name })
    }
}

fn directory(env: &Env, variable: &str) -> Option<PathBuf> {
    env.get(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// The caller's home directory, which need not be the one that the daemon started with.
pub(super) fn user_home(home: &Home, env: &Env) -> PathBuf {
    let variable = if cfg!(windows) { "USERPROFILE" } else { "HOME" };
    directory(env, variable).unwrap_or_else(|| home.user_home().to_owned())
}
