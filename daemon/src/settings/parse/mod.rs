//! Where settings come from, and what each file means.
//!
//! Nothing here decides whether a workspace's files may be acted on. `trust` does.

mod activity;
mod agent;
mod caller;
pub mod credentials;
pub mod document;
mod dotenv;
pub(super) mod entry;
pub(super) mod fields;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hook;
mod inputs;
mod pasted;
pub(super) mod permissions;
mod plugin;
mod profile;
mod provider;
mod reader;
#[cfg(test)]
mod schema;
mod scope;
mod server;
pub(super) mod source;
mod sources;
mod template;
pub(super) mod text;
mod workspace;

pub use activity::ActivityLimits;
pub use agent::{Agent, AgentFile};
pub use caller::Caller;
pub use credentials::PROVIDER_KEYS;
pub use document::{Member, Node, Spot, Value};
pub use dotenv::Variables;
pub use entry::{
    Entry, Format, Grant, KEYS as ENTRY_KEYS, OAuthEntry, Options, RemoteEntry, StdioEntry,
    Transport, TransportKind, UrlRole, runs_bridge,
};
pub use hook::{Hook, HookEvent, HookStatus, Matcher, OnFailure, WrittenHook};
pub use inputs::Inputs;
pub use pasted::paste_hint;
pub use permissions::{Action, Permissions, Rule};
pub use plugin::{Package, Plugin};
pub use profile::{Profile, may_match_server};
pub use provider::{Provider, ProviderKey, ProviderKind};
pub use reader::{Lockfile, Reader};
pub use scope::{Scope, Switch};
pub use server::{Definition, Server, read_env_file};
pub use source::{pasted_entry, server_members};
pub use sources::{Source, Sources};
pub use template::{PLUGIN_ROOT_VARIABLES, PROJECT_VARIABLES, Reference, Template};
pub use text::{MAX_FILE, Text, decode, lockfile_digest, read_text};
pub use workspace::{Found, Workspace};

/// Property tests try the same cases on every run.
#[cfg(test)]
pub fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
