//! What a server is started with, and what is left when it has stopped.

#[cfg(unix)]
mod clones;
mod entries;
mod environment;
#[cfg(target_os = "linux")]
mod leftovers;
#[cfg(unix)]
mod limits;
