//! The signed JWT with which a client proves who it is (`private_key_jwt`, RFC 7523).

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::json;

use crate::error::{Kind, Result};
use crate::secret::{ExposeSecret, Secret, random_id};

pub const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

const LIFE_SECONDS: u64 = 300;

/// Tried in this order when the entry names no algorithm. A key suits only one of them.
const DEFAULT_ALGORITHMS: [&str; 4] = ["ES256", "ES384", "RS256", "EdDSA"];

pub fn sign(
    pem: &Secret,
    algorithm: Option<&str>,
    client_id: &str,
    issuer: &str,
    now: u64,
) -> Result<String> {
    let claims = json!({
        "iss": client_id,
        "sub": client_id,
        "aud": issuer,
        "iat": now,
        "exp": now + LIFE_SECONDS,
        "jti": random_id(),
    });
    let pem = pem.expose_secret().as_bytes();
    let sign_with = |name: &&str| {
        let algorithm: Algorithm = name.parse().ok()?;
        let key = match algorithm {
            Algorithm::ES256 | Algorithm::ES384 => EncodingKey::from_ec_pem(pem),
            Algorithm::EdDSA => EncodingKey::from_ed_pem(pem),
            _ => EncodingKey::from_rsa_pem(pem),
        };
        jsonwebtoken::encode(&Header::new(algorithm), &claims, &key.ok()?).ok()
    };
    let candidates = algorithm.map_or(DEFAULT_ALGORITHMS.to_vec(), |algorithm| vec![algorithm]);
    candidates.iter().find_map(sign_with).ok_or_else(|| {
        Kind::InvalidSettings
            .error(format!("`oauth.private_key` cannot sign with {}", candidates.join(" or ")))
            .hint("give an unencrypted PKCS #8 key in PEM, as `openssl pkey -in KEY` prints it")
    })
}
