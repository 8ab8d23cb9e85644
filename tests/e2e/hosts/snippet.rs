//! `clarvis mcp snippet`.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn the_snippet_serves_every_server_and_is_never_imported() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("MY_KEY", TOKEN);
    sandbox.add_fixture("fx", &[], json!({"env": {"KEY": "${MY_KEY}"}}));
    sandbox.add_fixture("plain", &[], json!({}));
    for host in JSON_HOSTS {
        let output = sandbox.run(&["mcp", "snippet", host]).success().lacks(TOKEN);
        let entry = &output.json()[container(host)]["clarvis"];
        let bridge = start(&sandbox, entry, &[("MY_KEY", "forwarded")]);
        match host {
            "claude-desktop" => assert_eq!(call(bridge, "plain__echo", json!({"text": "a"})), "a"),
            _ => assert_eq!(call(bridge, "fx__env", json!({"name": "KEY"})), "forwarded"),
        }
        sandbox.write(file(&sandbox, host), &output.stdout);
        assert_eq!(outcomes(&report(&sandbox, &["adopt", host])), "clarvis=bridged");
        assert_eq!(read(&file(&sandbox, host)), output.stdout);
    }
}

#[cfg(unix)]
#[test]
fn codex_gets_toml_with_the_home_and_the_proxy() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("CLARVIS_HOME", sandbox.path("elsewhere"));
    sandbox.set_env("HTTPS_PROXY", "http://127.0.0.1:9");
    let expected = format!(
        "[mcp_servers.clarvis]\ncommand = {}\nargs = [\"mcp\", \"serve\", \"--search\"]\n\
         env_vars = [\"HTTPS_PROXY\"]\nenv = {{ CLARVIS_HOME = {} }}",
        json!(sandbox.program("clarvis")),
        json!(sandbox.path("elsewhere")),
    );
    let output = sandbox.run(&["mcp", "snippet", "codex", "--search"]).stderr_has("config.toml");
    assert_eq!(output.text(), expected);
}

#[test]
fn a_profile_narrows_the_snippet() {
    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"profiles": {"review": {"tools": ["fx.echo"]}}}));
    let snippet = |profile| sandbox.run(&["mcp", "snippet", "cursor", "--profile", profile]);
    let arguments = &snippet("review").success().json()["mcpServers"]["clarvis"]["args"];
    assert_eq!(arguments, &json!(["mcp", "serve", "--profile", "review"]));
    snippet("reviw").exits(2).stderr_has("did you mean `review`?");
}
