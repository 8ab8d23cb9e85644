//! `clarvis mcp serve`, driven line by line as a host drives it.

mod calls;
mod changes;
mod host;
mod lists;
mod questions;
mod restart;
mod workspace;
