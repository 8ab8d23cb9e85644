//! Remote servers: the transports, credentials, OAuth and the store.

#[cfg(unix)]
mod commands;
mod cookies;
mod credentials;
mod network;
mod secrets;
mod services;
mod sessions;
mod transports;
// The browser of these is a shell script.
#[cfg(unix)]
mod oauth;

use clarvis_tests::Sandbox;
use clarvis_tests::remote::{Remote, Replies};
use serde_json::{Value, json};

const STATELESS: &[&str] = &["--protocol", "2026-07-28"];
const SESSIONS: &[&str] = &["--protocol", "2025-11-25"];

/// A sandbox whose server `r` is a new fixture, reached by the transport `kind`.
fn serve(kind: &str, switches: &[&str], replies: Replies, keys: Value) -> (Sandbox, Remote) {
    let (sandbox, remote) = (Sandbox::new(), Remote::start(switches, replies));
    sandbox.add_server("r", remote.entry(kind, keys));
    (sandbox, remote)
}

fn serve_http(switches: &[&str]) -> (Sandbox, Remote) {
    serve("http", switches, Replies::Json, json!({}))
}

#[track_caller]
fn assert_echoes(sandbox: &Sandbox) {
    assert_eq!(sandbox.call("r.echo", &["text=hi"]).text(), "hi");
}
