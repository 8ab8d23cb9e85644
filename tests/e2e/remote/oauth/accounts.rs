//! Which entries share a login, and the logins that Clarvis 0.1 stored.

use clarvis_tests::Sandbox;
use clarvis_tests::remote::{Remote, Replies, json_response};
use serde_json::json;

use super::{ECHO, Scene};
use crate::{STATELESS, assert_echoes};

/// The `Authorization` header with which this entry calls.
fn token_of(sandbox: &Sandbox, remote: &Remote, entry: &str) -> String {
    sandbox.call(&format!("{entry}.echo"), &["text=hi"]).success();
    remote.received("tools/call").pop().unwrap().header("authorization").unwrap().to_owned()
}

#[test]
fn entries_on_one_url_share_a_login_only_by_naming_an_account() {
    let scene = Scene::logged_in();
    let Scene { sandbox, remote, .. } = &scene;
    let first = token_of(sandbox, remote, "r");
    sandbox.add_server("home", remote.entry("http", json!({})));
    sandbox.run(&["mcp", "tools", "home"]).exits(4);
    scene.approving(&["mcp", "login", "home"]).success();
    assert_ne!(token_of(sandbox, remote, "home"), first);
    assert_eq!(token_of(sandbox, remote, "r"), first);

    sandbox.add_server("alias", remote.entry("http", json!({"oauth": {"account": "r"}})));
    assert_eq!(token_of(sandbox, remote, "alias"), first);
    sandbox.run(&["mcp", "logout", "home"]).success();
    assert_eq!(token_of(sandbox, remote, "r"), first);
    sandbox.run(&["mcp", "logout", "alias"]).success();
    sandbox.run(ECHO).exits(4);
}

/// Clarvis 0.1.0 wrote this file after a login to port 9871, for the owner `tester` and for all
/// workspaces.
const RELEASED: &str = include_str!("released-logins.json");

#[test]
fn a_login_from_the_first_release_goes_to_one_entry_and_can_be_refreshed() {
    let remote = Remote::start_at(9871, STATELESS, Replies::Json);
    let upgraded = || {
        let mut sandbox = Sandbox::new();
        sandbox.set_env("CLARVIS_OWNER", "tester");
        let entry = remote.entry("http", json!({"oauth": {"all_workspaces": true}}));
        let servers = json!({"r": entry, "second": entry});
        sandbox.user_settings(json!({"credential_store": "file", "mcpServers": servers}));
        sandbox.write(sandbox.home().join("state/mcp-oauth.json"), RELEASED);
        sandbox
    };
    let sandbox = upgraded();
    // Looking at an entry does not give it the login.
    sandbox.run(&["mcp", "get", "second"]).stdout_has("OAuth token");
    assert_eq!(token_of(&sandbox, &remote, "r"), "Bearer released-access");

    remote.rule(|seen| {
        (seen.header("authorization") != Some("Bearer renewed")).then(|| json_response(401, "{}"))
    });
    remote.once(
        |seen| seen.field("refresh_token") == "released-refresh",
        json_response(200, json!({"access_token": "renewed"})),
    );
    sandbox.stop_daemon();
    assert_echoes(&sandbox);
    sandbox.call("second.echo", &["text=hi"]).exits(4).stderr_has("mcp login second");

    let sandbox = upgraded();
    sandbox.run(&["mcp", "logout", "r"]).success().stdout_has("Logged out");
    sandbox.run(&["mcp", "get", "r"]).lacks("OAuth token");
}
