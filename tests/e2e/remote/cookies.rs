//! Cookies, with which a load balancer keeps a session on one node.

use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use clarvis_tests::remote::Replies;
use serde_json::json;

use crate::{SESSIONS, assert_echoes, serve};

#[test]
fn a_cookie_goes_back_on_its_own_connection_only() {
    let keys = json!({"headers": {"Cookie": "own=1"}});
    let (sandbox, remote) = serve("http", SESSIONS, Replies::Json, keys);
    let headers = [(header::LOCATION, "/mcp"), (header::SET_COOKIE, "node=b; Path=/; HttpOnly")];
    let mut answer = (StatusCode::TEMPORARY_REDIRECT, headers).into_response();
    answer.headers_mut().append(header::SET_COOKIE, "other=1; Domain=else.test".parse().unwrap());
    remote.once(|seen| seen.is("initialize"), answer);
    assert_echoes(&sandbox);
    assert_echoes(&sandbox);
    let calls = remote.received("tools/call");
    assert_eq!([0, 1].map(|n| calls[n].header("cookie").unwrap()), ["own=1; node=b", "own=1"]);
}
