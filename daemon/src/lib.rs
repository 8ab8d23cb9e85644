//! The Clarvis daemon. `docs/architecture.md` has the map and the invariants.

mod activity;
mod bridge;
mod digest;
mod doctor;
mod env;
mod error;
mod events;
mod frontend;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod home;
mod hosts;
mod launch;
pub mod lifecycle;
mod mcp;
mod net;
mod oauth;
mod packages;
mod platform;
mod plugins;
mod pool;
mod process;
mod provider;
mod registry;
mod rpc;
mod run;
mod sample;
mod secret;
mod session;
mod settings;
mod store;
mod tokens;
mod trust;
mod work;

use clarvis_proto::json;
