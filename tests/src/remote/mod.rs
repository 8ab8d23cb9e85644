//! Servers on loopback for the network side of Clarvis: MCP, an OAuth issuer and a proxy.
//!
//! They run in the test's process, on a runtime of their own, and stop when they are dropped.

mod issuer;
mod mcp;
mod proxy;
mod web;

pub use self::issuer::{Issuer, Ledger};
pub use self::mcp::{Remote, Replies};
pub use self::proxy::Proxy;
pub use self::web::{Page, Seen, Web, json_response, visit};
