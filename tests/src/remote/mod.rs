//! Servers on loopback for the network side of Clarvis: MCP, an OAuth issuer and a proxy.
//!
//! They run in the test's process, on a runtime of their own, and stop when they are dropped.

mod issuer;
mod mcp;
mod proxy;
pub mod services;
mod web;

use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};

pub use self::issuer::{Issuer, Ledger};
pub use self::mcp::{Remote, Replies};
pub use self::proxy::Proxy;
pub use self::web::{Page, Seen, Web, json_response, visit};
use crate::{Running, Sandbox, wait_for};

/// Starts `mcp login` with these arguments. Returns the command, which waits, and its page.
pub fn begin_login(sandbox: &Sandbox, arguments: &[&str]) -> (Running, String) {
    let login = sandbox.clarvis(&["mcp", "login", "--no-browser"]).args(arguments).spawn();
    let page = wait_for("the login page", || {
        let shown = login.stdout() + &login.stderr();
        shown.split_whitespace().find(|word| word.contains("code_challenge")).map(String::from)
    });
    (login, page)
}

/// The whole of such a login.
pub fn log_in(sandbox: &Sandbox, arguments: &[&str]) {
    let (login, page) = begin_login(sandbox, arguments);
    visit(&visit(&page).location);
    login.finish().success();
}

/// A port for the daemon to bind later. It lies below those that the OS gives to other listeners.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let base = 10_000 + (std::process::id() % 500) as u16 * 32;
    let ports = std::iter::repeat_with(|| base + NEXT.fetch_add(1, Ordering::Relaxed));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).expect("a port")
}
