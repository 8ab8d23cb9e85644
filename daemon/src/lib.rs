//! The Clarvis daemon. `docs/architecture.md` has the map and the invariants.

pub mod bridge;
pub mod config;
pub mod doctor;
pub mod env;
pub mod error;
pub mod frontend;
pub mod home;
pub mod hosts;
pub mod json;
pub mod lifecycle;
pub mod mcp;
pub mod net;
pub mod oauth;
pub mod platform;
pub mod pool;
pub mod process;
pub mod rpc;
pub mod run;
pub mod sample;
pub mod secret;
pub mod session;
pub mod store;
pub mod trust;
pub mod work;
