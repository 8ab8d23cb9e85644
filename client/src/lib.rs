//! The frontends of Clarvis: the command line, print mode, the TUI and the bridge's stdio end.
//! They hold no MCP logic, and reach the daemon only through its gRPC API.

mod ask;
mod bridge;
mod browser;
pub mod cli;
mod clients;
mod connect;
mod content;
mod context;
mod escape;
mod failure;
mod follow;
mod form;
mod output;
mod platform;
mod print;
mod review;
mod schema;
mod table;
mod tui;
mod words;

use clarvis_proto::json;
