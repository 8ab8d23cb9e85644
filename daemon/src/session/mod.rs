//! One frontend's view of a workspace, and the one path that every call takes.

pub mod guard;

/// The services that every session shares.
pub struct Core;
