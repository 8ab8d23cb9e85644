//! One model's embeddings of tool descriptions, kept on disk so that each is fetched once.
//!
//! The file is a header line and then records of equal length: the SHA-256 of a text, and its
//! vector as little-endian `f32`. The most recently used come first.

use std::path::PathBuf;

use lru::LruCache;
use sha2::{Digest, Sha256};

use crate::error::Result;
use crate::provider::Vector;
use crate::store::private;

const HEADER: &[u8] = b"clarvis embeddings 1\n";
const MAX_FILE_BYTES: usize = 128 << 20;
const KEY_BYTES: usize = 32;

pub struct VectorCache {
    path: PathBuf,
    dimensions: usize,
    vectors: LruCache<[u8; KEY_BYTES], Vector>,
}

fn key(text: &str) -> [u8; KEY_BYTES] {
    Sha256::digest(text).into()
}

impl VectorCache {
    /// A file that is missing or in another format gives an empty cache. Blocks.
    pub fn load(path: PathBuf, dimensions: usize) -> Self {
        let bytes = fs_err::read(&path).unwrap_or_default();
        let mut cache = Self { path, dimensions, vectors: LruCache::unbounded() };
        let records = bytes.strip_prefix(HEADER).unwrap_or_default();
        let records = records.chunks_exact(cache.record_bytes()).rev();
        for (key, numbers) in records.filter_map(|record| record.split_first_chunk()) {
            let numbers = numbers.as_chunks().0.iter().copied();
            cache.vectors.put(*key, numbers.map(f32::from_le_bytes).collect());
        }
        cache
    }

    fn record_bytes(&self) -> usize {
        KEY_BYTES + self.dimensions * size_of::<f32>()
    }

    /// Counts as a use.
    pub fn get(&mut self, text: &str) -> Option<Vector> {
        self.vectors.get(&key(text)).cloned()
    }

    /// Ignores a vector of another length.
    pub fn put(&mut self, text: &str, vector: Vector) {
        if vector.len() == self.dimensions {
            self.vectors.put(key(text), vector);
        }
    }

    /// Blocks.
    pub fn save(&self) -> Result<()> {
        let mut bytes = HEADER.to_vec();
        for (key, vector) in self.vectors.iter().take(MAX_FILE_BYTES / self.record_bytes()) {
            bytes.extend(key);
            bytes.extend(vector.iter().flat_map(|number| number.to_le_bytes()));
        }
        private::write_cache(&self.path, &bytes)
    }
}
