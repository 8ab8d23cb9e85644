//! Client assertions of every algorithm, checked by PyJWT.

use clarvis_tests::installed;
use clarvis_tests::remote::{Issuer, Remote, Replies};
use serde_json::json;

const GENERATE: &str = r#"
import sys
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
key = {
    "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ES384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate,
}.get(sys.argv[1], lambda: rsa.generate_private_key(65537, 2048))()
print(key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption()).decode())
"#;

const VERIFY: &str = r#"
import sys, jwt
from cryptography.hazmat.primitives.serialization import load_pem_private_key
assertion, algorithm, issuer = sys.argv[1:]
key = load_pem_private_key(sys.stdin.buffer.read(), None).public_key()
print(jwt.decode(assertion, key, [algorithm], audience=issuer, issuer="robot")["sub"])
"#;

#[test]
fn every_algorithm_signs_what_pyjwt_accepts() {
    let inferred = ["ES256", "ES384", "RS256", "EdDSA"];
    let sandbox = installed::sandbox();
    let python = |script| sandbox.command(installed::python()).args(["-c", script]);
    for algorithm in inferred.into_iter().chain(["RS384", "RS512", "PS256", "PS384", "PS512"]) {
        let remote = Remote::start(&[], Replies::Json);
        let issuer = Issuer::protecting(&remote);
        // A request with an assertion has no `client_id`.
        issuer.ledger().clients.insert(String::new(), json!({}));
        let key = python(GENERATE).arg(algorithm).run().text();
        let as_windows_saves_it = format!("\u{feff}{}", key.replace('\n', "\r\n"));
        sandbox.clarvis(&["secret", "set", algorithm]).stdin(as_windows_saves_it).run().success();
        let reference = format!("${{secret:{algorithm}}}");
        let mut oauth =
            json!({"grant": "client_credentials", "client_id": "robot", "private_key": reference});
        if !inferred.contains(&algorithm) {
            oauth["signing_algorithm"] = json!(algorithm);
        }
        sandbox.add_server(algorithm, remote.entry("http", json!({"oauth": oauth})));
        sandbox.call(&format!("{algorithm}.echo"), &["text=hi"]).success();

        let assertion = issuer.seen_at("/token")[0].field("client_assertion");
        let verify = python(VERIFY).args([&assertion, algorithm, &issuer.url("")]);
        assert_eq!(verify.stdin(key).run().text(), "robot", "{algorithm}");
    }
}
