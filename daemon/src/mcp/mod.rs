//! One connection to one MCP server: negotiation, requests and transports.

pub mod remote;
pub mod transport;
