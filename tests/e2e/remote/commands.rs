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

#[test]
fn a_projects_helper_gets_none_of_the_users_own_credentials() {
    let (mut sandbox, remote) = (Sandbox::new(), Remote::start(STATELESS, Replies::Json));
    sandbox.set_env("OPENAI_API_KEY", "the-users-own");
    let line = r#"printf '{"X-Key": "[%s]"}' "$OPENAI_API_KEY""#;
    let entry = remote.entry("http", json!({"headersHelper": line}));
    sandbox.project_settings(json!({"mcpServers": {"r": entry}}));
    sandbox.approve();
    assert_echoes(&sandbox);
    assert_eq!(remote.received("tools/call")[0].header("x-key"), Some("[]"));
}

#[test]
fn a_stdio_server_gets_the_secret_at_its_start_and_cannot_log_it() {
    let sandbox = Sandbox::new();
    let keys = json!({"secret_commands": {"KEY": NEXT_TOKEN}, "env": {"TOKEN": "${secret:KEY}"}});
    sandbox.add_fixture("s", &[], keys);
    sandbox.run(&["mcp", "list"]).success();
    assert_eq!(runs(&sandbox), 0);
    let in_session = |tool, argument| sandbox.call(tool, &[argument, "--session", "kept"]);
    assert_eq!(in_session("s.env", "name=TOKEN").text(), "printed-token-1");
    in_session("s.log", "text=using printed-token-1").success();
    clarvis_tests::wait_until("the log line", || {
        let log = sandbox.run(&["mcp", "logs", "s", "--session", "kept"]);
        log.lacks("printed-token-1").stdout.contains("using [redacted]")
    });
}
