//! Finding servers in an MCP registry, and turning a `server.json` into an entry.
//!
//! Everything that a registry says is a stranger's text. Nothing here runs or saves it.

mod client;
mod document;
mod inputs;
mod listening;
mod package;
mod plan;
#[cfg(test)]
mod tests;

pub use self::client::Registry;
pub use self::document::Listing;
pub use self::inputs::PlanInput;
pub use self::plan::{Plan, PlanRequest};
