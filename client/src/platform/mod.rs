//! What differs between operating systems.

#![allow(unsafe_code, reason = "platform code")]

pub mod job;
pub mod limits;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
pub mod pipe;
pub mod service;
pub mod stdio;

use std::ffi::OsStr;
use std::process::Command;

pub use os::*;

#[expect(clippy::disallowed_methods, reason = "this is the module that spawns")]
pub fn command(program: impl AsRef<OsStr>) -> Command {
    Command::new(program)
}
