//! A login at `oidc-provider`, an OpenID provider that knows nothing of MCP.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use clarvis_tests::installed;
use clarvis_tests::remote::{Remote, Replies, begin_login, json_response, visit};
use serde_json::json;

use crate::beside;
use crate::servers::start;

/// Follows redirects with a cookie jar, as a browser does.
const BROWSER: &str = "
import sys, urllib.request as web
print(web.build_opener(web.ProxyHandler({}), web.HTTPCookieProcessor()).open(sys.argv[1]).read())
";

#[test]
fn a_registration_a_login_two_refreshes_and_a_logout() {
    let (sandbox, remote) = (installed::sandbox(), Remote::start(&[], Replies::Json));
    let resource = remote.url("/mcp");
    let module = installed::path("npm-logins/node_modules/oidc-provider");
    let node = sandbox.command(installed::node()).args([beside("oidc_provider.cjs"), module]);
    let (provider, issuer) = start(node.arg(&resource));

    let metadata = json!({"resource": resource, "authorization_servers": [issuer], "scopes_supported": ["read"]});
    let expired = Arc::new(Mutex::new(HashSet::new()));
    let refused = expired.clone();
    remote.rule(move |seen| {
        if seen.path == "/.well-known/oauth-protected-resource/mcp" {
            return Some(json_response(200, &metadata));
        }
        let header = seen.header("authorization").unwrap_or("Bearer none");
        let check = format!("{issuer}/check?token={}", header.trim_start_matches("Bearer "));
        let is_good = tokio::task::block_in_place(|| visit(&check)).text == "true";
        (!is_good || refused.lock().unwrap().contains(header)).then(|| json_response(401, "{}"))
    });
    sandbox.add_server("r", remote.entry("http", json!({})));

    let (login, page) = begin_login(&sandbox, &["r"]);
    let browser = sandbox.command(installed::python()).args(["-c", BROWSER, &page]);
    browser.run().success().stdout_has("You are logged in");
    login.finish().success();

    // It gives a refresh token only after a consent prompt, and each one works once.
    for _ in 0..3 {
        assert_eq!(sandbox.call("r.echo", &["text=hi"]).text(), "hi");
        let call = remote.received("tools/call").pop().unwrap();
        expired.lock().unwrap().insert(call.header("authorization").unwrap().to_owned());
        sandbox.stop_daemon();
    }
    sandbox.run(&["mcp", "logout", "r"]).success().stdout_has("revoked");
    provider.wait_stdout("revoked");
    assert_eq!(provider.stdout().matches("refresh_token\n").count(), 2);
}
