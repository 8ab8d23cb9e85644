//! The MCP browser: servers, and their tools, prompts and resources. It never edits settings.

mod call;
mod catalog;
pub mod contents;
mod log;
mod pane;
mod resource;
pub mod search;
pub mod server;
pub mod servers;
