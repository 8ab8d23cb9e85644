//! The proxy and the CA bundle are the caller's.

use clarvis_tests::remote::{Issuer, Proxy, Replies};
use serde_json::json;

use crate::{SESSIONS, STATELESS, assert_echoes, serve, serve_http};

#[test]
fn every_transport_uses_the_proxy_and_the_private_ca() {
    for kind in ["http", "sse", "ws"] {
        let (mut sandbox, remote) = serve(kind, SESSIONS, Replies::Json, json!({}));
        let (proxy, mut entry) = (Proxy::start(), remote.entry(kind, json!({})));
        entry["url"] = json!(Proxy::secure(entry["url"].as_str().unwrap()));
        sandbox.add_server("r", entry);
        sandbox.set_env("HTTPS_PROXY", &proxy.url);
        let authority = sandbox.write("ca.pem", &proxy.authority);
        let echo = || sandbox.clarvis(&["mcp", "call", "r.echo", "text=hi"]);

        assert_eq!(echo().env("SSL_CERT_FILE", &authority).run().text(), "hi");
        // The daemon was started with that CA, and this caller does not have it.
        echo().run().exits(3).stderr_has("certificate").stderr_has("SSL_CERT_FILE");
        assert_eq!(echo().env("NODE_EXTRA_CA_CERTS", &authority).run().text(), "hi");
    }
}

#[test]
fn oauth_requests_use_the_proxy_and_the_private_ca() {
    let (mut sandbox, remote) = serve_http(STATELESS);
    let (proxy, issuer) = (Proxy::start(), Issuer::protecting(&remote));
    let behind = |value: &serde_json::Value| Proxy::secure(&value.to_string()).parse().unwrap();
    let mut ledger = issuer.ledger();
    (ledger.metadata, ledger.resource) = (behind(&ledger.metadata), behind(&ledger.resource));
    ledger.clients.insert("robot".into(), json!({"client_secret": "robot-secret"}));
    drop(ledger);
    let oauth = json!({"grant": "client_credentials", "client_id": "robot", "client_secret": "robot-secret"});
    sandbox.add_server("r", behind(&remote.entry("http", json!({"oauth": oauth}))));
    sandbox.set_env("https_proxy", &proxy.url);
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", &proxy.authority));
    assert_echoes(&sandbox);
    assert!(proxy.ports().contains(&issuer.port));
}

#[test]
fn loopback_and_no_proxy_are_exceptions() {
    let (mut sandbox, remote) = serve_http(STATELESS);
    let proxy = Proxy::start();
    sandbox.set_env("HTTP_PROXY", &proxy.url);
    assert_echoes(&sandbox);
    assert!(proxy.ports().is_empty());
    // The same server, by an address that does not count as loopback.
    let url = format!("http://[::ffff:127.0.0.1]:{}/mcp", remote.port);
    sandbox.add_server("r", json!({"type": "http", "url": url}));
    for exceptions in ["example.test, ::ffff:7f00:1", "::ffff:7f00:0/104", "*"] {
        sandbox.set_env("NO_PROXY", exceptions);
        assert_echoes(&sandbox);
        assert!(proxy.ports().is_empty(), "{exceptions}");
    }
    sandbox.set_env("NO_PROXY", "example.test");
    assert_echoes(&sandbox);
    assert!(proxy.ports().contains(&remote.port));
}

#[test]
fn a_bad_bundle_names_its_variable_and_a_mended_one_works() {
    let (mut sandbox, _remote) = serve_http(STATELESS);
    sandbox.set_env("SSL_CERT_FILE", sandbox.write("ca.pem", "not a certificate"));
    sandbox.call("r.echo", &["text=hi"]).exits(2).stderr_has("SSL_CERT_FILE").stderr_has("ca.pem");
    let from_windows = format!("\u{feff}{}", Proxy::start().authority.replace('\n', "\r\n"));
    sandbox.write("ca.pem", from_windows);
    assert_echoes(&sandbox);
}
