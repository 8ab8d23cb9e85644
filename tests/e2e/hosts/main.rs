//! Importing and adopting other hosts' servers.

mod adopt;
mod codex;
mod doctor;
mod files;
mod import;
mod setup;
mod snippet;
mod support;
mod table;
mod undo;
#[cfg(unix)]
mod upgrade;
mod verify;
