//! Configured headers go to the configured origin, and to no output.

use axum::response::{IntoResponse, Redirect};
use clarvis_tests::remote::{Issuer, Remote, Replies, json_response, log_in};
use serde_json::json;

use crate::{SESSIONS, STATELESS, assert_echoes, serve, serve_http};

#[test]
fn every_request_carries_the_callers_credentials() {
    for kind in ["http", "sse", "ws"] {
        let keys = json!({
            "headers": {"X-Plain": "plain"},
            "bearer_token_env_var": "TOKEN",
            "env_http_headers": {"X-Key": "KEY"},
        });
        let (mut sandbox, remote) = serve(kind, SESSIONS, Replies::Json, keys);
        sandbox.set_env("TOKEN", "the-token");
        sandbox.set_env("KEY", "the-key");
        assert_echoes(&sandbox);
        for seen in remote.seen() {
            let sent = ["authorization", "x-key", "x-plain"].map(|name| seen.header(name));
            assert_eq!(sent, ["Bearer the-token", "the-key", "plain"].map(Some), "{seen:?}");
        }
        let detail = sandbox.run(&["mcp", "get", "r"]);
        detail.stdout_has("configured Authorization header").lacks("the-token");
    }
}

#[test]
fn a_password_in_the_url_is_sent_as_basic_authentication() {
    let (sandbox, remote) = serve_http(STATELESS);
    let url = remote.url("/mcp").replace("://", "://me:p%40ss@");
    sandbox.add_server("r", json!({"type": "http", "url": url}));
    assert_echoes(&sandbox);
    assert_eq!(remote.seen()[0].header("authorization"), Some("Basic bWU6cEBzcw=="));
}

#[test]
fn a_redirect_is_followed_within_the_origin_only() {
    let (sandbox, remote) = serve_http(STATELESS);
    let other = Remote::start(STATELESS, Replies::Json);
    let elsewhere = other.url("/mcp");
    remote.rule(move |seen| match seen.path.as_str() {
        "/near" => Some(Redirect::temporary("/mcp").into_response()),
        "/far" => Some(Redirect::temporary(&elsewhere).into_response()),
        "/round" => Some(Redirect::temporary("/round").into_response()),
        _ => None,
    });
    let entry = |path| json!({"type": "http", "url": remote.url(path), "headers": {"X-Key": "k"}});
    sandbox.add_server("r", entry("/near"));
    assert_echoes(&sandbox);
    assert_eq!(remote.seen_at("/mcp")[0].header("x-key"), Some("k"));

    sandbox.add_server("r", entry("/far"));
    sandbox.call("r.echo", &["text=hi"]).exits(3).stderr_has("another origin");
    assert!(other.seen().is_empty());
    sandbox.add_server("r", entry("/round"));
    sandbox.call("r.echo", &["text=hi"]).exits(3).stderr_has("redirects more than");
}

#[test]
fn an_sse_endpoint_on_another_origin_is_refused() {
    let (sandbox, remote) = serve("sse", SESSIONS, Replies::Json, json!({}));
    let other = Remote::start(SESSIONS, Replies::Json);
    let event = format!("event: endpoint\ndata: {}\n\n", other.url("/messages"));
    remote.rule(move |_| {
        Some(([("content-type", "text/event-stream")], event.clone()).into_response())
    });
    sandbox.call("r.echo", &["text=hi"]).exits(3).stderr_has("another origin");
    assert!(other.seen().is_empty());
}

#[test]
fn a_secret_in_the_url_or_an_echoed_header_is_never_shown() {
    let (mut sandbox, remote) = serve_http(STATELESS);
    sandbox.set_env("KEY", "very-secret-key");
    sandbox.set_env("CLARVIS_LOG", "trace");
    remote.rule(|seen| {
        Some(json_response(403, format!("{} {:?}", seen.query, seen.header("x-key"))))
    });
    let url = remote.url("/mcp?key=${KEY}");
    sandbox.add_server("r", json!({"type": "http", "url": url, "headers": {"X-Key": "${KEY}"}}));
    sandbox.call("r.echo", &["text=hi"]).exits(4).stderr_has("403").lacks("very-secret");

    // This server speaks no TLS.
    sandbox.add_server("r", json!({"type": "http", "url": url.replace("http:", "https:")}));
    sandbox.call("r.echo", &["text=hi"]).exits(3).stderr_has("cannot connect").lacks("very-secret");
    sandbox.run(&["mcp", "logs", "r"]).lacks("very-secret");
    assert!(!sandbox.daemon_log().contains("very-secret"));
}

#[test]
fn a_websocket_asks_for_a_header_and_never_for_a_login() {
    let (sandbox, remote) = serve("ws", SESSIONS, Replies::Json, json!({}));
    remote.rule(|_| Some(json_response(401, "")));
    sandbox.call("r.echo", &["text=hi"]).exits(4).stderr_has("`headers`");
    sandbox.run(&["mcp", "login", "r"]).exits(2).stderr_has("no OAuth login");
}

#[test]
fn a_refused_credential_gets_a_hint_that_fits_its_source() {
    let helper = json!({"headersHelper": r#"echo '{"Authorization": "Bearer stale"}'"#});
    let (sandbox, remote) = serve("http", STATELESS, Replies::Json, helper);
    let _issuer = Issuer::protecting(&remote);
    let call = sandbox.call("r.echo", &["text=hi"]);
    call.exits(4).stderr_has("check what that command prints").lacks("stale");
    let trial = sandbox.run(&["mcp", "try", &remote.url("/mcp")]);
    trial.exits(4).stderr_has("pass a credential with `--header`");
}

#[test]
fn removing_a_server_says_that_its_credentials_stay() {
    let (sandbox, remote) = serve_http(STATELESS);
    let _issuer = Issuer::protecting(&remote);
    log_in(&sandbox, &["r"]);
    sandbox.run(&["mcp", "remove", "r"]).success().stderr_has("Its login is kept");
    sandbox.add_server("r", remote.entry("http", json!({})));
    assert_echoes(&sandbox);
    sandbox.run(&["mcp", "logout", "r"]).success();
    sandbox.clarvis(&["secret", "set", "KEY"]).stdin("a value").run().success();
    sandbox.add_server("r", remote.entry("http", json!({"headers": {"X-Key": "${secret:KEY}"}})));
    sandbox.run(&["mcp", "remove", "r"]).success().lacks("login").stderr_has("secret remove KEY");
}
