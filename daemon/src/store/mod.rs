//! What the daemon keeps on disk.

pub mod excerpt;
pub mod private;
pub mod vault;
