//! One connection to one MCP server: negotiation, requests and transports.

pub mod catalog;
pub mod connection;
pub mod framing;
mod freshness;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod lists;
pub mod log;
pub mod offer;
mod peer;
pub mod questions;
pub mod remote;
mod request;
pub mod stdio;
mod subscriptions;
pub mod trace;
pub mod transport;
pub mod wire;

pub use request::Request;
