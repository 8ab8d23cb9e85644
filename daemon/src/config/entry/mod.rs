//! One server's entry.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TransportKind {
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
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Grant {
    #[default]
    AuthorizationCode,
    ClientCredentials,
}

/// The settings of an entry that do not decide what is launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub shared: bool,
    pub idle_timeout: Duration,
    pub resources: bool,
    pub roots: bool,
    pub required: bool,
    pub startup_timeout: Option<Duration>,
    pub tool_timeout: Duration,
    pub enabled_tools: Option<Vec<String>>,
    pub disabled_tools: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            shared: false,
            idle_timeout: Duration::from_secs(600),
            resources: true,
            roots: false,
            required: false,
            startup_timeout: None,
            tool_timeout: Duration::from_secs(300),
            enabled_tools: None,
            disabled_tools: Vec::new(),
        }
    }
}

impl Options {
    /// Whether the filters let the server's `tool` through.
    pub fn offers(&self, tool: &str) -> bool {
        let names = |list: &[String]| list.iter().any(|name| name == tool);
        self.enabled_tools.as_deref().is_none_or(names) && !names(&self.disabled_tools)
    }
}
