//! The Clarvis daemon. `docs/architecture.md` has the map and the invariants.

mod bridge;
mod config;
mod doctor;
mod env;
mod error;
mod frontend;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod home;
mod hosts;
mod json;
pub mod lifecycle;
mod mcp;
mod net;
mod oauth;
mod platform;
mod plugins;
mod pool;
mod process;
mod rpc;
mod run;
mod sample;
mod secret;
mod session;
mod store;
mod trust;
mod work;
