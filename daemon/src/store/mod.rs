//! What the daemon keeps on disk.

pub mod private;
pub mod vault;
