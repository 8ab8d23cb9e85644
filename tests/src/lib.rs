//! What the end-to-end tests, the interop suite and the benchmark share.
//!
//! Tests run the real binaries, so build them first: `cargo test --workspace` does, and a run of
//! one target needs `cargo build --workspace`.

pub mod api;
mod binaries;
mod command;
pub mod fixture;
pub mod installed;
mod journal;
pub mod model;
pub mod process;
pub mod remote;
mod sandbox;
pub mod terminal;
mod wait;

pub use binaries::binary;
pub use command::{Cmd, Output, Running};
pub use journal::Journal;
pub use sandbox::Sandbox;
pub use wait::{DEADLINE, wait_for, wait_until, within};
