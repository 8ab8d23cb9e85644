//! Settings: where they come from, what they mean, and how they are edited and watched.
//!
//! Nothing here decides whether a workspace's files may be acted on. `trust` does.

mod agent;
mod credentials;
mod entry;
mod hook;
mod permissions;
mod plugin;
mod provider;
mod scope;
mod workspace;

pub use agent::Agent;
pub use credentials::PROVIDER_KEYS;
pub use entry::{Grant, Options, TransportKind};
pub use hook::{Hook, HookEvent, HookStanding, OnFailure};
pub use permissions::{Permissions, Rule};
pub use plugin::Plugin;
pub use provider::{Provider, ProviderKey, ProviderKind};
pub use scope::{Scope, Switch};
pub use workspace::{Caller, Found, Workspace};
