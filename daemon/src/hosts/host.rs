//! The hosts that Clarvis knows, and where each keeps its user's servers.

use std::path::{Path, PathBuf};

use crate::env::Env;
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::settings::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Host {
    Claude,
    ClaudeDesktop,
    Cursor,
    VsCode,
    Codex,
}

const DESKTOP_FILE: &str = "claude_desktop_config.json";

impl Host {
    /// As on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::ClaudeDesktop => "claude-desktop",
            Self::Cursor => "cursor",
            Self::VsCode => "vscode",
            Self::Codex => "codex",
        }
    }

    pub(super) fn format(self) -> Format {
        match self {
            Self::Claude | Self::ClaudeDesktop => Format::Claude,
            Self::Cursor => Format::Cursor,
            Self::VsCode => Format::VsCode,
            Self::Codex => Format::Codex,
        }
    }

    /// The key that holds its entries.
    pub(super) fn container(self) -> &'static str {
        match self {
            Self::Claude | Self::ClaudeDesktop | Self::Cursor => "mcpServers",
            Self::VsCode => "servers",
            Self::Codex => "mcp_servers",
        }
    }

    /// Whose file this is, by its name. Cursor's is the JSON format that asks the least.
    fn owning(path: &Path) -> Self {
        let is = |name: &str| path.ends_with(name);
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml")) {
            Self::Codex
        } else if is(DESKTOP_FILE) {
            Self::ClaudeDesktop
        } else if is(".claude.json") || is(".mcp.json") {
            Self::Claude
        } else if is(".vscode/mcp.json") || is("User/mcp.json") || is("User/settings.json") {
            Self::VsCode
        } else {
            Self::Cursor
        }
    }

    fn personal_file(self, home: &Home, env: &Env) -> PathBuf {
        let user = user_home(home, env);
        let moved = |name| directory(env, name);
        match self {
            Self::Claude => moved("CLAUDE_CONFIG_DIR").unwrap_or(user).join(".claude.json"),
            Self::Cursor => user.join(".cursor").join("mcp.json"),
            Self::Codex => moved("CODEX_HOME").unwrap_or(user.join(".codex")).join("config.toml"),
            Self::VsCode => {
                let portable = moved("VSCODE_PORTABLE").map(|root| root.join("user-data"));
                let data = moved("VSCODE_APPDATA").unwrap_or_else(|| application_data(env, &user));
                portable.unwrap_or(data.join("Code")).join("User").join("mcp.json")
            }
            Self::ClaudeDesktop => {
                let file = |data: PathBuf| data.join("Claude").join(DESKTOP_FILE);
                // Windows shows a packaged app its own copy of the file, once there is one.
                let package = ["Packages", "Claude_pzs8sxrjxfjjc", "LocalCache", "Roaming"];
                let packaged = moved("LOCALAPPDATA")
                    .map(|local| file(local.join(PathBuf::from_iter(package))))
                    .filter(|file| file.is_file());
                packaged.unwrap_or_else(|| file(application_data(env, &user)))
            }
        }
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

/// Where Electron applications keep their settings.
fn application_data(env: &Env, user: &Path) -> PathBuf {
    if cfg!(windows) {
        directory(env, "APPDATA").unwrap_or_else(|| user.join("AppData").join("Roaming"))
    } else if cfg!(target_os = "macos") {
        user.join("Library").join("Application Support")
    } else {
        directory(env, "XDG_CONFIG_HOME").unwrap_or_else(|| user.join(".config"))
    }
}

/// A file, and the host whose rules it follows.
#[derive(Clone)]
pub struct HostFile {
    pub host: Host,
    pub path: PathBuf,
}

impl HostFile {
    /// Either of `host` and `path` is enough to tell the other.
    pub fn find(home: &Home, env: &Env, host: Option<Host>, path: Option<PathBuf>) -> Result<Self> {
        match (host, path) {
            (_, Some(path)) if !path.is_absolute() => {
                Err(Kind::InvalidArgument.error("the path of a host's file must be absolute"))
            }
            (host, Some(path)) => Ok(Self { host: host.unwrap_or(Host::owning(&path)), path }),
            (Some(host), None) => Ok(Self { host, path: host.personal_file(home, env) }),
            (None, None) => Err(Kind::InvalidArgument.error("the request names no host or file")),
        }
    }
}
