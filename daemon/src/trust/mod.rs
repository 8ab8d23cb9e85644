//! Workspace trust: the fingerprint of what a workspace's files would run, the review that a person
//! sees, and the decision that they make.

pub mod approval;
pub mod items;
pub mod record;
mod review;
pub mod snapshot;

pub use items::{Change, Field, Item, ItemKind};
pub use review::{LOADER_VARIABLES, Review};

/// Whether a workspace's own files may be acted on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustState {
    /// The workspace declares nothing.
    Empty,
    /// Never reviewed, or changed since it was.
    Pending,
    Approved,
    Denied,
}
