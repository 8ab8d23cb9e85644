//! `clarvis mcp serve`, driven as a host drives it: line by line, or over HTTP.

mod calls;
mod changes;
mod endpoint;
mod host;
mod lists;
mod profiles;
#[cfg(unix)]
mod puppet;
mod questions;
#[cfg(unix)]
mod relay;
mod restart;
#[cfg(unix)]
mod revisions;
#[cfg(unix)]
mod trouble;
mod web;
mod workspace;
