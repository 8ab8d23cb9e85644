//! Settings: where they come from, what they mean, and how they are edited and watched.
//!
//! Nothing here decides whether a workspace's files may be acted on. `trust` does.

mod agent;
pub mod credentials;
mod document;
mod dotenv;
pub mod edit;
mod entry;
mod fields;
mod files;
mod hook;
mod permissions;
mod plugin;
mod provider;
#[cfg(test)]
mod schema;
mod scope;
mod server;
mod source;
mod sources;
mod template;
mod watch;
mod workspace;

pub use agent::Agent;
pub(crate) use agent::AgentFile;
pub use credentials::PROVIDER_KEYS;
pub use document::{Member, Node, SYNTAX, Spot, Value};
pub(crate) use dotenv::Variables;
pub use entry::KEYS as ENTRY_KEYS;
pub use entry::{
    Entry, Format, Grant, Needs, OAuthEntry, Options, RemoteEntry, Seconds, StdioEntry, Transport,
    TransportKind,
};
pub(crate) use entry::{UrlRole, points_back};
pub(crate) use files::{Inputs, Reader, whole};
pub use files::{MAX_FILE, Text, read_text};
pub use hook::{Hook, HookEvent, HookStanding, OnFailure};
pub(crate) use hook::{Matcher, WrittenHook};
pub use permissions::{Permissions, Rule};
pub(crate) use plugin::Package;
pub use plugin::Plugin;
pub use provider::{Provider, ProviderKey, ProviderKind};
pub use scope::{Scope, Switch};
pub(crate) use server::{Definition, Server, read_env_file};
pub use source::{pasted_entry, server_members};
pub use sources::{Source, Sources};
pub(crate) use template::{PLUGIN_ROOT_VARIABLES, Reference, Template};
pub(crate) use watch::Watcher;
pub use workspace::{Caller, Found, Workspace};

/// Property tests try the same cases on every run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
