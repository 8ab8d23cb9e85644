//! Digests of values that are made of several parts.

use sha2::Digest;

/// SHA-256 over parts that cannot run into each other.
#[derive(Default)]
pub struct Hasher(sha2::Sha256);

impl Hasher {
    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        self.0.update((part.as_ref().len() as u64).to_le_bytes());
        self.0.update(part);
        self
    }

    pub fn path(&mut self, path: &std::path::Path) -> &mut Self {
        self.add(path.as_os_str().as_encoded_bytes())
    }

    pub fn count(&mut self, count: usize) -> &mut Self {
        self.add((count as u64).to_le_bytes())
    }

    pub fn finish(&mut self) -> [u8; 32] {
        self.0.finalize_reset().into()
    }
}
