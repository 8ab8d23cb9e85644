//! The frontends of Clarvis: the command line, print mode, the TUI and the bridge's stdio end.
//! They hold no MCP logic, and reach the daemon only through its gRPC API.

pub mod ask;
pub mod bridge;
pub mod browser;
pub mod cli;
pub mod clients;
pub mod connect;
pub mod content;
pub mod context;
pub mod escape;
pub mod failure;
pub mod follow;
pub mod form;
pub mod json;
pub mod output;
pub mod platform;
pub mod print;
pub mod review;
pub mod table;
pub mod tui;
pub mod words;
