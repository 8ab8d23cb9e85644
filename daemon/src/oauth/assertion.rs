//! The signed JWT with which a client proves who it is (`private_key_jwt`, RFC 7523).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use ring::rand::SystemRandom;
use ring::signature::{self, EcdsaKeyPair, Ed25519KeyPair, RsaEncoding, RsaKeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use serde_json::{Value, json};

use super::record::now;
use crate::error::{Kind, Result};
use crate::secret::{ExposeSecret, Secret, random_id};

pub const TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

const LIFE_SECONDS: u64 = 300;

/// Tried in this order when the entry names no algorithm. A key suits only one of them.
const DEFAULTS: [&str; 4] = ["ES256", "ES384", "RS256", "EdDSA"];

pub fn sign(
    pem: &Secret,
    algorithm: Option<&str>,
    client_id: &str,
    issuer: &str,
) -> Result<String> {
    let encode = |part: Value| URL_SAFE_NO_PAD.encode(part.to_string());
    let claims = encode(json!({
        "iss": client_id,
        "sub": client_id,
        "aud": issuer,
        "iat": now(),
        "exp": now() + LIFE_SECONDS,
        "jti": random_id(),
    }));
    let key = PrivateKeyDer::from_pem_slice(pem.expose_secret().as_bytes()).ok();
    let candidates = algorithm.map_or(DEFAULTS.to_vec(), |algorithm| vec![algorithm]);
    let signed = candidates.iter().find_map(|algorithm| {
        let text = format!("{}.{claims}", encode(json!({ "alg": algorithm, "typ": "JWT" })));
        let signature = signature(key.as_ref()?, algorithm, text.as_bytes())?;
        Some(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature)))
    });
    signed.ok_or_else(|| {
        Kind::InvalidSettings
            .error(format!("`oauth.private_key` cannot sign with {}", candidates.join(" or ")))
            .hint("give an unencrypted PKCS #8 key in PEM, as `openssl pkey -in KEY` prints it")
    })
}

/// `None` when the key does not suit the algorithm.
fn signature(key: &PrivateKeyDer<'_>, algorithm: &str, text: &[u8]) -> Option<Vec<u8>> {
    let (der, random) = (key.secret_der(), SystemRandom::new());
    let ecdsa = |curve| {
        let pair = EcdsaKeyPair::from_pkcs8(curve, der, &random).ok()?;
        Some(pair.sign(&random, text).ok()?.as_ref().to_vec())
    };
    let rsa = |padding: &'static dyn RsaEncoding| {
        let pair = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der)).ok()?;
        let mut signature = vec![0; pair.public().modulus_len()];
        pair.sign(padding, &random, text, &mut signature).ok().map(|()| signature)
    };
    match algorithm {
        "ES256" => ecdsa(&signature::ECDSA_P256_SHA256_FIXED_SIGNING),
        "ES384" => ecdsa(&signature::ECDSA_P384_SHA384_FIXED_SIGNING),
        "RS256" => rsa(&signature::RSA_PKCS1_SHA256),
        "RS384" => rsa(&signature::RSA_PKCS1_SHA384),
        "RS512" => rsa(&signature::RSA_PKCS1_SHA512),
        "PS256" => rsa(&signature::RSA_PSS_SHA256),
        "PS384" => rsa(&signature::RSA_PSS_SHA384),
        "PS512" => rsa(&signature::RSA_PSS_SHA512),
        "EdDSA" => {
            let pair = Ed25519KeyPair::from_pkcs8_maybe_unchecked(der).ok()?;
            Some(pair.sign(text).as_ref().to_vec())
        }
        _ => None,
    }
}
