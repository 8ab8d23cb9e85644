//! The gate between what settings files say and what the daemon acts on.
//!
//! A server can only be started from a [`Launch`], and only this module can make one. The files
//! are read once into a snapshot, and the review, the fingerprint and the launch all come from it.

mod decision;
mod edit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
mod items;
mod launch;
mod merge;
mod resolve;
mod review;
mod save;
mod snapshot;
#[cfg(test)]
mod tests;
mod view;
mod watch;

pub use gate::Gate;
pub use items::{Change, Field, Item, ItemKind};
pub use launch::{Launch, OAuthSettings, Remote, Stdio, Target};
pub use resolve::Cleared;
pub use review::Review;
pub use save::Edited;
pub use view::{Declared, Standing, TrustState, View};
pub use watch::Watch;

/// SHA-256 over parts that cannot run into each other.
#[derive(Default)]
struct Hasher(sha2::Sha256);

impl Hasher {
    fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        use sha2::Digest;
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    fn path(&mut self, path: &std::path::Path) -> &mut Self {
        self.add(path.as_os_str().as_encoded_bytes())
    }

    fn count(&mut self, count: usize) -> &mut Self {
        self.add((count as u64).to_le_bytes())
    }

    fn finish(&mut self) -> [u8; 32] {
        use sha2::Digest;
        self.0.finalize_reset().into()
    }
}
