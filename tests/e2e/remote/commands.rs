//! Credentials that a command prints.

use std::fs;
use std::sync::{Arc, Mutex};

use clarvis_tests::Sandbox;
use clarvis_tests::remote::{Remote, Replies, json_response};
use futures::future::join_all;
use serde_json::{Value, json};

use crate::{SESSIONS, STATELESS, assert_echoes, serve};

/// Prints `printed-token-N` on its Nth run.
const NEXT_TOKEN: &str = r#"echo >>"$HOME/runs"; echo "printed-token-$(($(wc -l <"$HOME/runs")))""#;

fn runs(sandbox: &Sandbox) -> usize {
    fs::read_to_string(sandbox.user_home().join("runs")).unwrap_or_default().lines().count()
}

fn both_forms() -> [Value; 2] {
    let helper = format!(r#"printf '{{"X-Key": "%s"}}' "$({NEXT_TOKEN})""#);
    [
        json!({"headersHelper": helper, "headers": {"x-key": "replaced"}}),
        json!({"secret_commands": {"KEY": NEXT_TOKEN}, "headers": {"X-Key": "${secret:KEY}"}}),
    ]
}

/// Has the server accept only the key in the returned cell.
fn demand_key(remote: &Remote) -> Arc<Mutex<&'static str>> {
    let key = Arc::new(Mutex::new("printed-token-1"));
    let wanted = key.clone();
    remote.rule(move |seen| {
        (seen.header("x-key") != Some(*wanted.lock().unwrap())).then(|| json_response(401, "{}"))
    });
    key
}

#[tokio::test(flavor = "multi_thread")]
async fn a_command_runs_once_per_connection_and_once_more_after_a_401() {
    for keys in both_forms() {
        let (mut sandbox, remote) = serve("http", STATELESS, Replies::Json, keys);
        sandbox.set_env("CLARVIS_LOG", "trace");
        let key = demand_key(&remote);
        sandbox.run(&["mcp", "list"]).success();
        sandbox.run(&["mcp", "get", "r"]).success();
        assert_eq!(runs(&sandbox), 0);

        let session = sandbox.session().await;
        let calls = || join_all((0..10).map(|_| session.text("r.echo", json!({"text": "hi"}))));
        assert_eq!(calls().await, ["hi"; 10]);
        assert_eq!(runs(&sandbox), 1);
        *key.lock().unwrap() = "printed-token-2";
        assert_eq!(calls().await, ["hi"; 10]);
        assert_eq!(runs(&sandbox), 2);

        let echoed = session.call("r.error", json!({"text": "bad printed-token-2"})).await;
        assert!(echoed.unwrap_err().message.contains("bad [redacted]"));
        *key.lock().unwrap() = "none that it prints";
        session.call("r.echo", json!({"text": "hi"})).await.unwrap_err();
        let search = sandbox.command("grep").args(["-rlE", "printed-token-[0-9]"]);
        assert_eq!(search.arg(sandbox.home()).run().stdout, "");
    }
}

#[test]
fn every_transport_sends_what_the_command_prints() {
    for kind in ["sse", "ws"] {
        for keys in both_forms() {
            let (sandbox, remote) = serve(kind, SESSIONS, Replies::Json, keys);
            *demand_key(&remote).lock().unwrap() = "printed-token-2";
            assert_echoes(&sandbox);
        }
    }
}

#[test]
fn a_failing_command_is_named_and_its_output_is_not_shown() {
    for (line, code, problem) in [
        ("echo $LEAK; echo $LEAK >&2; exit 7", 4, "exited with code 7"),
        ("echo $LEAK", 2, "no JSON object"),
        (r#"printf '{"A": "%s\\n"}' $LEAK"#, 2, "no JSON object"),
        ("true", 4, "printed nothing"),
        ("yes $LEAK", 4, "more than the limit"),
    ] {
        let (sandbox, remote) =
            serve("http", STATELESS, Replies::Json, json!({"headersHelper": line}));
        let failed = sandbox.clarvis(&["mcp", "tools", "r"]).env("LEAK", "half-a-token").run();
        failed.exits(code).stderr_has("`headersHelper`").stderr_has(problem).lacks("half-a-token");
        assert!(remote.seen().is_empty());
    }
}

#[test]
fn a_helper_has_its_callers_environment_and_a_users_helper_starts_at_home() {
    let line =
        r#"printf '{"X-Key": "%s %s %s"}' "$WHO" "$CLAUDE_CODE_MCP_SERVER_NAME" "$(pwd -P)""#;
    let (sandbox, remote) = serve("http", STATELESS, Replies::Json, json!({"headersHelper": line}));
    let home = sandbox.user_home().canonicalize().unwrap();
    for who in ["ada", "bob"] {
        sandbox.clarvis(&["mcp", "call", "r.echo", "text=hi"]).env("WHO", who).run().success();
        let call = remote.received("tools/call").pop().unwrap();
        assert_eq!(call.header("x-key").unwrap(), format!("{who} r {}", home.display()));
    }
}

#[test]
fn a_projects_command_is_shown_and_waits_for_approval() {
    for keys in both_forms() {
        let (sandbox, remote) = (Sandbox::new(), Remote::start(STATELESS, Replies::Json));
        sandbox.project_settings(json!({"mcpServers": {"r": remote.entry("http", keys)}}));
        assert_ne!(sandbox.call("r.echo", &["text=hi"]).code, Some(0));
        sandbox.run(&["trust", "show"]).stdout_has("printed-token-$((");
        assert_eq!(runs(&sandbox), 0);
        sandbox.approve();
        assert_echoes(&sandbox);
    }
}
