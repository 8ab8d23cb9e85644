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
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hook;
mod inputs;
mod permissions;
mod plugin;
mod provider;
mod reader;
#[cfg(test)]
mod schema;
mod scope;
mod server;
mod source;
mod sources;
mod template;
mod text;
mod watch;
mod workspace;

pub use agent::{Agent, AgentFile};
pub use credentials::PROVIDER_KEYS;
pub use document::{Member, Node, Spot, Value};
pub use dotenv::Variables;
pub use entry::{
    Entry, Format, Grant, KEYS as ENTRY_KEYS, OAuthEntry, Options, RemoteEntry, StdioEntry,
    Transport, TransportKind, UrlRole, points_back,
};
pub use hook::{Hook, HookEvent, HookStanding, Matcher, OnFailure, WrittenHook};
pub use inputs::Inputs;
pub use permissions::{Permissions, Rule};
pub use plugin::{Package, Plugin};
pub use provider::{Provider, ProviderKey, ProviderKind};
pub use reader::Reader;
pub use scope::{Scope, Switch};
pub use server::{Definition, Server, read_env_file};
pub use source::{pasted_entry, server_members};
pub use sources::{Source, Sources};
pub use template::{PLUGIN_ROOT_VARIABLES, PROJECT_VARIABLES, Reference, Template};
pub use text::{MAX_FILE, Text, read_text};
pub use watch::Watcher;
pub use workspace::{Caller, Found, Workspace};

/// Property tests try the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
