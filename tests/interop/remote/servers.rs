//! The official SDKs' servers, over streamable HTTP and SSE and behind a login.

use std::path::Path;

use clarvis_tests::remote::visit;
use clarvis_tests::{Cmd, Running, Sandbox, installed};
use serde_json::json;

use crate::beside;

/// Starts a server that prints its port, and returns its origin.
pub fn start(command: Cmd) -> (Running, String) {
    let mut server = command.spawn();
    loop {
        if let Some(port) = server.read_line().strip_prefix("port ") {
            return (server, format!("http://127.0.0.1:{port}"));
        }
    }
}

fn python_server(sandbox: &Sandbox, python: &Path, kind: &str) -> (Running, String) {
    start(sandbox.command(python).arg(beside("sdk_server.py")).arg(kind))
}

#[test]
fn the_python_sdk_over_http_and_sse() {
    for (python, newest) in
        [(installed::python(), "2026-07-28"), (installed::python_mcp1(), "2025-11-25")]
    {
        for (served, kind, path) in
            [("http", "http", "/mcp"), ("sse", "sse", "/sse"), ("sse", "http", "/sse")]
        {
            let sandbox = installed::sandbox();
            let (_server, origin) = python_server(&sandbox, &python, served);
            sandbox.add_server("py", json!({"type": kind, "url": format!("{origin}{path}")}));
            assert_eq!(sandbox.call("py.add", &["a=2", "b=3"]).stderr_has("halfway").text(), "5");
            sandbox.run(&["mcp", "prompt", "py.greet", "name=Ada"]).stdout_has("Hello, Ada");
            sandbox.run(&["mcp", "read", "py", "note://first"]).stdout_has("a note");
            if served == "http" {
                sandbox.run(&["mcp", "get", "py"]).stdout_has(newest);
            }
        }
    }
}

#[test]
fn server_everything_over_http_and_sse() {
    for (served, kind, path) in [("streamableHttp", "http", "/mcp"), ("sse", "sse", "/sse")] {
        let sandbox = installed::sandbox();
        let program = [beside("loopback.cjs"), installed::npm_program("mcp-server-everything")];
        let command = sandbox.command(installed::node()).arg("--require").args(program);
        let (_server, origin) = start(command.arg(served).env("PORT", "0"));
        sandbox.add_server("all", json!({"type": kind, "url": format!("{origin}{path}")}));
        assert_eq!(sandbox.call("all.echo", &["message=größe"]).text(), "Echo: größe");
        let slow = sandbox.call("all.trigger-long-running-operation", &["duration=1", "steps=2"]);
        slow.success().stderr_has("progress");
        sandbox.run(&["mcp", "prompt", "all.simple-prompt"]).success().stdout_has("simple prompt");
        sandbox.run(&["mcp", "resources", "all"]).success().stdout_has("demo://");
    }
}

#[test]
fn a_login_a_refresh_and_a_logout_at_the_python_sdks_authorization_server() {
    for python in [installed::python(), installed::python_mcp1()] {
        let sandbox = installed::sandbox();
        let (server, origin) = python_server(&sandbox, &python, "oauth");
        sandbox.add_server("py", json!({"type": "http", "url": format!("{origin}/mcp")}));
        sandbox.call("py.add", &["a=2", "b=3"]).exits(4);

        let mut login = sandbox.clarvis(&["mcp", "login", "py", "--no-browser"]).spawn();
        login.wait_stderr("Paste");
        let shown = login.stderr();
        let page = visit(shown.split_whitespace().find(|word| word.starts_with("http")).unwrap());
        login.send(page.location);
        login.finish().success();

        sandbox.call("py.expire", &[]).success();
        sandbox.stop_daemon();
        assert_eq!(sandbox.call("py.add", &["a=2", "b=3"]).text(), "5");
        server.wait_stdout("refreshed");
        sandbox.run(&["mcp", "logout", "py"]).success().stdout_has("revoked");
        server.wait_stdout("revoked");
    }
}
