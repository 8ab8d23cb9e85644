//! One connection to one MCP server: negotiation, requests and transports.

pub mod catalog;
pub mod connection;
mod dispatcher;
pub mod framing;
mod freshness;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
pub mod input;
mod lists;
pub mod log;
pub mod offer;
mod pending;
pub mod questions;
pub mod remote;
mod request;
mod roots;
mod server_messages;
pub mod stdio;
mod subscriptions;
pub mod tasks;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod transport;
pub mod wire;

pub use request::{Request, is_repeatable};
