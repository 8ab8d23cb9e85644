//! Seals one record with ChaCha20-Poly1305.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use sha2::{Digest, Sha256};

use crate::secret::random;

pub(super) struct Key {
    /// Tells this key from another, and reveals nothing about it.
    pub id: String,
    cipher: LessSafeKey,
}

impl Key {
    /// A new key, as the text that the keyring holds. Some keyrings take nothing but text.
    pub fn generate() -> String {
        hex::encode(random::<32>())
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let bytes = hex::decode(text).ok()?;
        let cipher = LessSafeKey::new(UnboundKey::new(&CHACHA20_POLY1305, &bytes).ok()?);
        Some(Self { id: hex::encode(&Sha256::digest(&bytes)[..8]), cipher })
    }

    /// The record's name is authenticated too, so a value cannot be moved to another name.
    pub fn seal(&self, name: &str, value: &[u8]) -> String {
        let nonce = random::<NONCE_LEN>();
        let mut sealed = value.to_vec();
        self.cipher
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(name),
                &mut sealed,
            )
            .expect("a record is far smaller than the cipher's limit");
        STANDARD.encode([&nonce[..], &sealed].concat())
    }

    pub fn open(&self, name: &str, sealed: &str) -> Option<Vec<u8>> {
        let mut bytes = STANDARD.decode(sealed).ok()?;
        let (nonce, rest) = bytes.split_first_chunk_mut::<NONCE_LEN>()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        Some(self.cipher.open_in_place(nonce, Aad::from(name), rest).ok()?.to_vec())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_opens_only_with_its_key_and_name() {
        let [key, other] = [(); 2].map(|()| Key::from_text(&Key::generate()).unwrap());
        let sealed = key.seal("a", b"value");
        assert_eq!(key.open("a", &sealed).unwrap(), b"value");
        assert_ne!(key.seal("a", b"value"), sealed);
        assert_eq!(key.open("b", &sealed), None);
        assert_eq!(other.open("a", &sealed), None);
        assert_eq!(key.open("a", &sealed[..8]), None);
    }
}
