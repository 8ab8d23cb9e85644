//! Importing and adopting other hosts' servers.

mod adopt;
mod codex;
mod files;
mod import;
mod snippet;
mod support;
mod undo;
