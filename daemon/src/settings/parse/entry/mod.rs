//! One server's entry.

mod keys;
mod parse;
mod remote;
mod text;

use std::path::Path;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use wildmatch::WildMatch;

pub(super) use self::keys::variable_name;
pub use self::keys::{Format, KEYS, Spots};
pub(super) use self::parse::peek_flags;
pub use self::remote::{OAuthEntry, RemoteEntry, UrlRole};
pub use self::text::runs_bridge;
use super::document::{Node, Spot};

const SHARED_IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// An entry in Clarvis's own spelling, with nothing expanded. It serializes as it would be written
/// in a settings file, without what is default. It may hold literal credentials.
#[derive(Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(description = "An MCP server."))]
pub struct Entry {
    #[serde(flatten)]
    pub transport: Transport,
    /// False keeps the entry and never starts it.
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub enabled: bool,
    /// A run fails before its first model request when this server cannot connect.
    #[serde(default, skip_serializing_if = "is_false")]
    pub required: bool,
    /// Adds the tools `list_resources` and `read_resource` when the server has resources.
    #[serde(default = "yes", skip_serializing_if = "is_true")]
    pub resources: bool,
    /// Offers the workspace as an MCP root.
    #[serde(default, skip_serializing_if = "is_false")]
    pub roots: bool,
    /// Only these tools are offered. `*` stands for any run of characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub enabled_tools: Option<Vec<String>>,
    /// These tools are hidden and refused. `*` stands for any run of characters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disabled_tools: Vec<String>,
    /// Seconds after which a start is given up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub startup_timeout_sec: Option<Seconds>,
    /// Seconds without progress after which a call is given up. 300 by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_timeout_sec: Option<Seconds>,
    /// Withholds a new or changed tool until `clarvis mcp accept`.
    #[serde(default, skip_serializing_if = "is_false")]
    pub review_changes: bool,
    /// Keeps arguments and results in the activity record, with secrets redacted.
    #[serde(default, skip_serializing_if = "is_false")]
    pub record_content: bool,
    /// Names for `${secret:NAME}`, each with a shell command that prints its value.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "super::schema::Strings"))]
    pub secret_commands: IndexMap<String, String>,
    /// False leaves `${...}` as it is written.
    #[serde(rename = "expandVariables", default = "yes", skip_serializing_if = "is_true")]
    pub expand_variables: bool,
}

#[derive(Clone, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(untagged)]
pub enum Transport {
    Stdio(StdioEntry),
    Remote(RemoteEntry),
}

/// A program that speaks MCP on its standard input and output.
#[derive(Clone, Default, PartialEq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StdioEntry {
    /// A name on the caller's `PATH`, or a path from the workspace root.
    pub command: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub args: Vec<String>,
    /// The working directory. The workspace root by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cwd: Option<String>,
    /// Variables to set. They win over `envFile` and `env_vars`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[cfg_attr(test, schemars(with = "super::schema::Strings"))]
    pub env: IndexMap<String, String>,
    /// Names of the caller's variables to pass on, if they are set. `*` stands for any run of
    /// characters.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_vars: Vec<String>,
    /// A file of `NAME=value` lines.
    #[serde(rename = "envFile", skip_serializing_if = "Option::is_none")]
    pub env_file: Option<String>,
    /// One process serves every session that would launch the same thing.
    #[serde(default, skip_serializing_if = "is_false")]
    pub shared: bool,
    /// One shared process serves every workspace. User scope only.
    #[serde(default, skip_serializing_if = "is_false")]
    pub all_workspaces: bool,
    /// The server gets the caller's whole environment.
    #[serde(default, skip_serializing_if = "is_false")]
    pub inherit_env: bool,
    /// False runs `npx` or `uvx` as written, instead of starting the package's program directly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub direct: Option<bool>,
    /// Helpers that the server detaches, such as a browser or a `tmux` server, may outlive it.
    #[serde(default, skip_serializing_if = "is_false")]
    pub keep_detached: bool,
    /// Globs of files. The server restarts when one of them changes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub watch: Vec<String>,
    /// Seconds after its last use at which the process stops. 600 by default, if it is shared.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_sec: Option<Seconds>,
}

impl StdioEntry {
    pub fn is_shared(&self) -> bool {
        self.shared || self.all_workspaces
    }
}

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
pub struct Seconds(#[cfg_attr(test, schemars(with = "f64", range(min = 0)))] pub Duration);

impl Serialize for Seconds {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.subsec_nanos() {
            0 => serializer.serialize_u64(self.0.as_secs()),
            _ => serializer.serialize_f64(self.0.as_secs_f64()),
        }
    }
}

#[cfg(test)]
fn yes() -> bool {
    true
}

fn is_true(flag: &bool) -> bool {
    *flag
}

fn is_false(flag: &bool) -> bool {
    !flag
}

impl Entry {
    /// An entry with every other setting at its default.
    pub fn new(transport: Transport) -> Self {
        Self {
            transport,
            enabled: true,
            required: false,
            resources: true,
            roots: false,
            enabled_tools: None,
            disabled_tools: Vec::new(),
            startup_timeout_sec: None,
            tool_timeout_sec: None,
            review_changes: false,
            record_content: false,
            secret_commands: IndexMap::new(),
            expand_variables: true,
        }
    }

    pub fn kind(&self) -> TransportKind {
        match &self.transport {
            Transport::Stdio(_) => TransportKind::Stdio,
            Transport::Remote(remote) => remote.kind,
        }
    }

    pub fn stdio(&self) -> Option<&StdioEntry> {
        match &self.transport {
            Transport::Stdio(stdio) => Some(stdio),
            Transport::Remote(_) => None,
        }
    }

    pub fn options(&self) -> Options {
        let defaults = Options::default();
        let idle_timeout = self.stdio().and_then(|stdio| stdio.idle_timeout_sec);
        let shared = self.stdio().is_some_and(StdioEntry::is_shared);
        Options {
            shared,
            idle_timeout: idle_timeout
                .map(|seconds| seconds.0)
                .or(shared.then_some(SHARED_IDLE_TIMEOUT)),
            resources: self.resources,
            roots: self.roots,
            required: self.required,
            startup_timeout: self.startup_timeout_sec.map(|seconds| seconds.0),
            tool_timeout: self.tool_timeout_sec.map_or(defaults.tool_timeout, |seconds| seconds.0),
            has_tool_timeout: self.tool_timeout_sec.is_some(),
            enabled_tools: self.enabled_tools.clone(),
            disabled_tools: self.disabled_tools.clone(),
            review_changes: self.review_changes,
            record_content: self.record_content,
            watch: self.stdio().map(|stdio| stdio.watch.clone()).unwrap_or_default(),
        }
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("an entry has only string keys")
    }

    /// The entry as `SettingsStore::add_servers` takes it.
    pub fn to_node(&self) -> Node {
        Node::from_json(&self.to_json(), &Spot::of(Path::new("")))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    #[cfg_attr(test, schemars(skip))]
    Stdio,
    Http,
    Sse,
    Ws,
}

impl TransportKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
            Self::Ws => "ws",
        }
    }
}

/// How an OAuth token is obtained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(rename_all = "snake_case")]
pub enum Grant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

/// The settings of an entry that do not decide what is launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub shared: bool,
    /// `None` for a private server that lasts as long as its session.
    pub idle_timeout: Option<Duration>,
    pub resources: bool,
    pub roots: bool,
    pub required: bool,
    pub startup_timeout: Option<Duration>,
    pub tool_timeout: Duration,
    /// `tool_timeout` is the entry's own, and not the default.
    pub has_tool_timeout: bool,
    pub review_changes: bool,
    pub record_content: bool,
    pub watch: Vec<String>,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            shared: false,
            idle_timeout: None,
            resources: true,
            roots: false,
            required: false,
            startup_timeout: None,
            tool_timeout: Duration::from_secs(300),
            has_tool_timeout: false,
            review_changes: false,
            record_content: false,
            watch: Vec::new(),
            enabled_tools: None,
            disabled_tools: Vec::new(),
        }
    }
}

impl Options {
    /// Whether the filters let the server's `tool` through.
    pub fn offers(&self, tool: &str) -> bool {
        let matches = |name: &String| {
            name == tool || name.contains('*') && WildMatch::new(name).matches(tool)
        };
        let names = |list: &[String]| list.iter().any(matches);
        self.enabled_tools.as_deref().is_none_or(names) && !names(&self.disabled_tools)
    }
}
