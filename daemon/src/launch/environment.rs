//! The variables that a stdio server gets.
//!
//! The lists here hold upper-case names, in which `*` stands for any run of characters.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use wildmatch::WildMatch;

use super::expand::Expander;
use super::guard::Guard;
use super::program::program_name;
use crate::env::Env;
use crate::error::Result;
use crate::settings::{StdioEntry, Variables, credentials, read_env_file, read_text};
use crate::{net, platform};

/// Variables that differ between two terminals or two sessions of a host, and describe only
/// that session. They keep no sessions from sharing a process, so a shared process is not given them.
const TERMINAL_NOISE: &[&str] = &[
    "_",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "COLUMNS",
    "LINES",
    "PS1",
    "PS2",
    "PROMPT*",
    "RPROMPT",
    "COLORTERM",
    "COLORFGBG",
    "LS_COLORS",
    "TERM_*",
    "TERMINFO*",
    "TTY",
    "GPG_TTY",
    "WINDOWID",
    "STY",
    "WINDOW",
    "TMUX",
    "TMUX_PANE",
    "ZELLIJ*",
    "ITERM_*",
    "KITTY_PID",
    "KITTY_WINDOW_ID",
    "WEZTERM_PANE",
    "ALACRITTY_*",
    "GHOSTTY_*",
    "KONSOLE_*",
    "GNOME_TERMINAL_*",
    "VTE_VERSION",
    "TERMINATOR_*",
    "TILIX_ID",
    "WT_SESSION",
    "WT_PROFILE_ID",
    "WARP_*_ID",
    "SHELL_SESSION_ID",
    "SHELL_PID",
    "SECURITYSESSIONID",
    "XPC_*",
    "__CFBUNDLEIDENTIFIER",
    "XDG_SESSION_ID",
    "XDG_ACTIVATION_TOKEN",
    "DESKTOP_STARTUP_ID",
    "INVOCATION_ID",
    "JOURNAL_STREAM",
    "SYSTEMD_EXEC_PID",
    "MEMORY_PRESSURE_*",
    "SSH_TTY",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "STARSHIP_*",
    "ATUIN_SESSION",
    "ATUIN_HISTORY_ID",
    "MCFLY_*",
    "P9K_*",
    "_P9K_*",
    "POSH_*",
    "DIRENV_*",
    "__MISE_*",
    "FNM_MULTISHELL_PATH",
    "VSCODE_PID",
    "VSCODE_CWD",
    "VSCODE_NONCE",
    "VSCODE_INJECTION",
    "CURSOR_TRACE_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_MESSAGING_*",
    "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_PERSONS_COREDUMP_FILTER",
    "CLAUDE_PID",
    "CLAUDECODE",
    "AI_AGENT",
    "COREPACK_ENABLE_AUTO_PIN",
    "NODEFAULTCURRENTDIRECTORYINEXEPATH",
    "GEMINI_CLI",
    "GEMINI_CLI_NO_RELAUNCH",
    "COPILOT_CLI",
    "COPILOT_CLI_*",
    "CODEX_THREAD_ID",
    "COPILOT_AGENT_SESSION_ID",
    "COPILOT_LOADER_PID",
    "OPENCODE_PID",
    "OPENCODE_RUN_ID",
    "CLARVIS_SESSION",
];

/// Sockets of one login or window. They lead to credentials, so they decide who shares a process.
/// They do not change what a server lists.
const SESSION_SOCKETS: &[&str] = &[
    "SSH_AUTH_SOCK",
    "SSH_AGENT_PID",
    "DBUS_SESSION_BUS_ADDRESS",
    "VSCODE_GIT_*",
    "VSCODE_IPC_*",
    "KITTY_LISTEN_ON",
    "WEZTERM_UNIX_SOCKET",
    "WSL_INTEROP",
    "NVIM",
];

/// What any package runner gets: the telemetry settings, and what version managers need.
const ALL_RUNNERS: &[&str] = &[
    "DO_NOT_TRACK",
    "*_DO_NOT_TRACK",
    "*_TELEMETRY_DISABLED",
    "*DISABLE_TELEMETRY",
    "*NO_TELEMETRY",
    "*_TELEMETRY_OPTOUT",
    "*ANONYMIZED_TELEMETRY",
    "SCARF_*ANALYTICS",
    "XDG_CONFIG_*",
    "XDG_CACHE_HOME",
    "XDG_DATA_HOME",
    "NETRC",
    "VOLTA_HOME",
    "ASDF_*DIR",
    "ASDF_*_VERSION",
    "MISE_*_DIR",
    "MISE_*_VERSION",
    "NODENV_*",
    "PYENV_*",
];

/// The runners of one family, the variables that they get, and the exceptions to those.
const RUNNERS: [(&[&str], &[&str], &[&str]); 3] = [
    (
        &["npx", "npm", "pnpm", "pnpx", "yarn", "bun", "bunx"],
        &[
            "NPM_CONFIG_*",
            "NPM_TOKEN",
            "NODE_AUTH_TOKEN",
            "YARN_NPM_*",
            "YARN_REGISTRY",
            "COREPACK_NPM_*",
            "COREPACK_HOME",
            "BUN_CONFIG_*",
        ],
        // A host that npm started has these, and they describe the host's own start.
        &[
            "NPM_CONFIG_PACKAGE",
            "NPM_CONFIG_CALL",
            "NPM_CONFIG_YES",
            "NPM_CONFIG_LOCAL_PREFIX",
            "NPM_CONFIG_USER_AGENT",
        ],
    ),
    (
        &["uvx", "uv", "pipx"],
        &["UV_*", "PIP_*", "PIPX_*"],
        &["UV_PUBLISH_*", "UV_PROJECT*", "UV_WORKING_DIR*", "UV_ENV_FILE", "UV_RUN_*"],
    ),
    (
        &["docker", "podman", "nerdctl"],
        &[
            "DOCKER_HOST",
            "DOCKER_CONTEXT",
            "DOCKER_CONFIG",
            "DOCKER_CERT_PATH",
            "DOCKER_TLS_VERIFY",
            "CONTAINER_HOST",
            "CONTAINER_CONNECTION",
            "CONTAINERS_*",
            "CONTAINERD_*",
        ],
        &[],
    ),
];

const MAX_NPMRC: u64 = 1 << 20;

fn is_among(name: &str, patterns: &[&str]) -> bool {
    let name = name.to_ascii_uppercase();
    patterns.iter().any(|pattern| match pattern.contains('*') {
        true => WildMatch::new(pattern).matches(&name),
        false => *pattern == name,
    })
}

pub(super) fn is_terminal_noise(name: &str) -> bool {
    is_among(name, TERMINAL_NOISE)
}

pub(super) fn is_session_socket(name: &str) -> bool {
    is_among(name, SESSION_SOCKETS)
}

/// Whether a registry setting of this name, in a variable or a file, holds a login.
pub fn is_registry_credential(name: &str) -> bool {
    is_among(name, &["*AUTH*", "*TOKEN*", "*PASSWORD*", "*USERNAME*"])
}

/// What every child gets from its caller without asking.
fn baseline_env(caller: &Env) -> Vec<(String, String)> {
    let named = platform::BASELINE_VARIABLES.iter().chain(net::VARIABLES);
    let named = named.filter_map(|name| Some((*name, caller.get(name)?)));
    let locale = caller.iter().filter(|(name, _)| name.starts_with("LC_"));
    named.chain(locale).map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// Why a server has a variable.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    Baseline,
    /// Only its package runner needs it.
    Runner,
    /// From the caller, through `inherit_env` or a glob in `env_vars`.
    Inherited,
    /// The entry names it.
    Declared,
}

pub(super) struct Variable {
    pub name: String,
    pub value: String,
    pub origin: Origin,
}

/// Variables by name. Windows ignores the case of names, so there `Path` replaces `PATH`.
#[derive(Default)]
pub(super) struct Environment(BTreeMap<String, Variable>);

impl Environment {
    fn key(name: &str) -> String {
        if cfg!(windows) { name.to_uppercase() } else { name.to_owned() }
    }

    pub fn set(&mut self, name: &str, value: &str, origin: Origin) {
        let variable = Variable { name: name.to_owned(), value: value.to_owned(), origin };
        self.0.insert(Self::key(name), variable);
    }

    fn set_if_absent(&mut self, name: &str, value: &str, origin: Origin) {
        if self.get(name).is_none() {
            self.set(name, value, origin);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        self.0.get(&Self::key(name))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Variable> {
        self.0.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Variable> {
        self.0.values_mut()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Variable) -> bool) {
        self.0.retain(|_, variable| keep(variable));
    }

    pub fn pairs(&self) -> Vec<(String, String)> {
        self.iter().map(|variable| (variable.name.clone(), variable.value.clone())).collect()
    }

    /// Adds the caller's registry and telemetry settings, if `words` run a package runner, also
    /// through a shell. Returns whether they do. Blocks.
    pub fn add_runner_settings<'a>(
        &mut self,
        words: impl Iterator<Item = &'a str>,
        caller: &Env,
        user_home: &Path,
    ) -> bool {
        let programs: Vec<_> = words.flat_map(str::split_whitespace).map(program_name).collect();
        let mut is_runner = false;
        for (runners, wanted, unwanted) in RUNNERS {
            if !programs.iter().any(|program| runners.contains(&program.as_str())) {
                continue;
            }
            is_runner = true;
            // A login in `.npmrc` is often written as `${SOME_TOKEN}`.
            let npmrc = runners.contains(&"npx").then(|| {
                read_text(&user_home.join(".npmrc"), MAX_NPMRC).ok().flatten().map(|file| file.text)
            });
            let is_in_npmrc = |name: &str| {
                let mut texts = npmrc.iter().flatten();
                texts.any(|text| {
                    text.split("${").skip(1).any(|rest| {
                        rest.strip_prefix(name).is_some_and(|end| end.starts_with(['}', '?']))
                    })
                })
            };
            for (name, value) in caller.iter() {
                if is_among(name, wanted) && !is_among(name, unwanted)
                    || is_among(name, ALL_RUNNERS)
                    || is_in_npmrc(name)
                {
                    self.set_if_absent(name, value, Origin::Runner);
                }
            }
        }
        is_runner
    }
}

impl Expander<'_> {
    /// The baseline, `inherit_env`, `env_vars`, `envFile` and `env`, of which later ones win.
    pub(super) fn environment(
        &mut self,
        entry: &StdioEntry,
        guard: Option<&Guard>,
    ) -> Result<Environment> {
        let mut env = Environment::default();
        for (name, value) in baseline_env(&self.caller.env) {
            env.set(&name, &value, Origin::Baseline);
        }
        // A host gives the bridge the variables that it would have given the server. A shared
        // process also serves other frontends, so there the entry decides.
        let inherits_all = entry.inherit_env || self.caller.adopted && !entry.is_shared();
        let (globs, names): (Vec<_>, Vec<_>) =
            entry.env_vars.iter().partition(|name| name.contains('*'));
        let globs: Vec<_> =
            globs.iter().map(|glob| WildMatch::new(&Environment::key(glob))).collect();
        for (name, value) in self.caller.env.iter() {
            if inherits_all || globs.iter().any(|glob| glob.matches(&Environment::key(name))) {
                env.set_if_absent(name, value, Origin::Inherited);
            }
        }
        for name in names {
            if let Some(value) = self.variable(name) {
                env.set(name, &value, Origin::Declared);
            }
        }
        let file = self.env_file(entry, guard)?;
        for (name, value) in file.iter().flat_map(|variables| variables.iter()) {
            env.set(name, &self.hide(value), Origin::Declared);
        }
        for (name, value) in &entry.env {
            env.set(name, &self.text(&format!("env.{name}"), value)?, Origin::Declared);
        }
        Ok(env)
    }

    /// Teaches the redactor the credentials among the variables that the entry does not name. The
    /// others, such as a language or a directory, would only garble a log.
    pub(super) fn hide_inherited_credentials(&mut self, env: &Environment) {
        for Variable { name, value, origin } in env.iter() {
            if *origin != Origin::Declared && !["PWD", "OLDPWD"].contains(&name.as_str()) {
                self.hidden.extend(credentials::literals(name, value).into_iter().map(Into::into));
            }
        }
    }

    fn env_file(
        &mut self,
        entry: &StdioEntry,
        guard: Option<&Guard>,
    ) -> Result<Option<Arc<Variables>>> {
        let definition = &*self.facts.definition;
        let Some(written) = &entry.env_file else { return Ok(None) };
        let text = self.path_text("envFile", written)?;
        if let Some(guard) = guard {
            guard.check_env_file(&text, definition.folders.base())?;
        }
        if let Some(read) = &definition.env_file {
            return read.clone().map(Some);
        }
        let path = definition.folders.path(text);
        let root = &definition.folders.workspace;
        let real = platform::canonicalize(&path).unwrap_or_else(|_| path.clone());
        if self.facts.is_from_project && (real.starts_with(root) || path.starts_with(root)) {
            let error = self.error(
                "envFile",
                "`envFile` reaches into the workspace through a variable, so no approval covers it",
            );
            return Err(
                error.hint("write its path from the workspace root, or with ${workspaceFolder}")
            );
        }
        read_env_file(&path, definition.spots.get("envFile")).map(Some)
    }
}
