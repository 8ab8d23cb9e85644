//! What Clarvis has to know about a host. The values are in `table`.

use super::table::HOSTS;
use crate::error::Result;
use crate::settings::{Format, Member};

/// Another program that uses MCP servers, such as an editor or a coding agent.
pub struct Host {
    /// As on the command line.
    pub name: &'static str,
    pub title: &'static str,

    /// Where its personal file may be, in order of preference.
    pub(super) files: &'static [Place],
    /// The files that it reads in a project, from the project's root.
    pub(super) project_files: &'static [&'static str],
    /// A program on `PATH` that shows it to be installed before it has written any file.
    pub(super) program: Option<&'static str>,
    /// It would not work with a file that holds only servers, so Clarvis never creates one.
    pub(super) needs_own_file: bool,
    /// A regular expression that recognises a file of its format under another name.
    pub(super) signature: Option<&'static str>,
    /// How the name in its `clientInfo` begins.
    pub(super) client_names: &'static [&'static str],

    pub(super) syntax: Syntax,
    /// The keys that lead from the top of the file to its entries.
    pub(super) container: &'static [&'static str],
    /// Entries are also looked for wherever a settings file of Clarvis's may have them.
    pub(super) reads_any_layout: bool,
    /// Its personal file has entries for single projects, which override the project's own.
    pub(super) has_project_entries: bool,
    /// The keys that lead to a list of the names that are turned off.
    pub(super) disabled_list: &'static [&'static str],

    /// The format in which an entry is parsed, after `adapt`.
    pub(super) format: Format,
    /// Rewrites the keys that only this host has. Fails on one that Clarvis cannot honour.
    pub(super) adapt: fn(&mut Vec<Member>) -> Result<()>,
    pub(super) references: References,
    /// The transport of an entry that has a `url` and no `type`.
    pub(super) untyped_url: &'static str,
    pub(super) timeout_unit: TimeoutUnit,
    pub(super) redirect: Redirect,
    pub(super) environment: Environment,

    pub(super) forwarding: Forwarding,
    pub(super) command_keys: CommandKeys,
    /// The other keys of an entry that Clarvis adds, as JSON. `name` is given the server's name.
    pub(super) new_entry: &'static str,
}

/// A path below some directory.
pub(super) enum Place {
    Home(&'static str),
    /// `$XDG_CONFIG_HOME` or `~/.config`, on every system.
    Config(&'static str),
    /// Where Electron applications keep their settings.
    Application(&'static str),
    /// `%APPDATA%`. On Windows it rules out the places after it.
    Windows(&'static str),
    /// `%LOCALAPPDATA%`, if the file exists: Windows shows a packaged app its own copy.
    Package(&'static str),
    /// The directory that a variable names. When that is set, it rules out the places after it.
    Variable(&'static str, &'static str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Syntax {
    /// With comments and trailing commas.
    Json,
    Toml,
    /// YAML in which each entry is under its name.
    YamlMap,
    /// YAML in which the entries are a list, and each has a `name`.
    YamlList,
}

/// How an entry's strings refer to variables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum References {
    None,
    /// In forms that Clarvis's settings have too.
    LikeClarvis,
    /// `$NAME`, `${NAME}` and `${NAME:-default}`.
    Shell,
    /// `${NAME}`.
    Braces,
    /// `${env:NAME}` and `${workspaceFolder}`.
    EnvPrefix,
    /// `{env:NAME}`, which is empty when the variable is not set.
    BareEnv,
    /// `${{ secrets.NAME }}`, from a store of the host's own.
    Secrets,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum TimeoutUnit {
    Milliseconds,
    Seconds,
}

/// The OAuth redirect that the host uses when an entry names a client and no redirect.
#[derive(Clone, Copy)]
pub(super) enum Redirect {
    /// It has none, or the entry parser knows it.
    None,
    Fixed(&'static str),
    /// Codex's: an address from the top of its file, with a path that depends on the server.
    PerServer,
}

/// What a server gets of the host's own environment.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Environment {
    Whole,
    Baseline,
}

/// How an entry asks the host to pass one of its variables to the bridge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Forwarding {
    NotNeeded,
    /// By this reference in `env`, with the variable's name in place of `NAME`.
    Reference(&'static str),
    /// By `${NAME}`, or by `${NAME:-}` for an optional one, since the host warns of an unset one.
    ReferenceWithDefault,
    /// By its name in `env_vars`.
    NameList,
    Impossible,
}

/// How an entry spells a command.
#[derive(Clone, Copy)]
pub(super) struct CommandKeys {
    /// The value of `type`.
    pub kind: Option<&'static str>,
    pub command: &'static str,
    /// `None` when `command` is a list of the program and its arguments.
    pub args: Option<&'static str>,
    pub env: &'static str,
}

impl Host {
    pub fn named(name: &str) -> Option<&'static Self> {
        HOSTS.iter().find(|host| host.name == name)
    }
}

/// The project files from which a host starts servers itself, by the name in its `clientInfo`.
pub fn project_files_read_by(client_name: &str) -> &'static [&'static str] {
    let is_client =
        |host: &&Host| host.client_names.iter().any(|start| client_name.starts_with(start));
    HOSTS.iter().find(is_client).map_or(&[], |host| host.project_files)
}
