//! Servers on loopback for the network side of Clarvis: MCP, an OAuth issuer and a proxy.
//!
//! They run in the test's process, on a runtime of their own, and stop when they are dropped.

mod issuer;
mod mcp;
mod proxy;
mod web;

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
