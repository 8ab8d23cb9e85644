//! The limits on messages and catalogs, just under and over.

use clarvis_proto::MAX_MCP_MESSAGE;
use clarvis_proto::v1::ProblemKind;
use clarvis_tests::{Sandbox, process};
use serde_json::json;

/// More than the JSON-RPC envelope around a payload takes.
const ENVELOPE: usize = 1024;

#[test]
fn a_result_of_64_mib_passes_and_a_larger_one_names_the_limit() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let under = MAX_MCP_MESSAGE - ENVELOPE;
    assert_eq!(sandbox.call("fx.text", &[&format!("bytes={under}")]).text().len(), under);
    sandbox.call("fx.text", &[&format!("bytes={MAX_MCP_MESSAGE}")]).exits(3).stderr_has("64 MiB");
    assert_eq!(sandbox.call("fx.echo", &["text=fine"]).text(), "fine");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_oversized_result_fails_no_other_call() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    let (one, other) = (sandbox.session().await, sandbox.session().await);
    let mut bystander = other.start("fx.wait", json!({"file": "go", "text": "unharmed"})).await;
    journal.wait_call("wait", 1);
    let refused = one.call("fx.text", json!({"bytes": MAX_MCP_MESSAGE})).await.unwrap_err();
    assert_eq!(refused.kind(), ProblemKind::LimitExceeded, "{refused:?}");
    sandbox.write("go", "");
    assert_eq!(bystander.text().await, "unharmed");
}

#[test]
fn arguments_over_64_mib_are_refused_before_they_are_sent() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    for length in [MAX_MCP_MESSAGE, MAX_MCP_MESSAGE + (8 << 20)] {
        let arguments = format!(r#"{{"padding":"{}"}}"#, "x".repeat(length));
        let call = sandbox.clarvis(&["mcp", "call", "fx.count", "--args", "-"]).stdin(arguments);
        let refused = call.run().stderr_has("64 MiB");
        assert!(matches!(refused.code, Some(2 | 3)), "{refused}");
    }
    assert!(journal.calls("count").is_empty());
}

#[test]
fn a_line_that_never_ends_names_the_limit_in_bounded_memory() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({"shared": true}));
    sandbox.call("fx.pid", &[]).success();
    let daemon = sandbox.daemon_pid();
    let before = process::memory(daemon);

    let mut client = sandbox.clarvis(&["mcp", "call", "fx.endless"]).spawn();
    clarvis_tests::wait_until("the refusal", || {
        let grown = process::memory(daemon).saturating_sub(before);
        assert!(grown < 3 * MAX_MCP_MESSAGE as u64, "the daemon grew by {grown} bytes");
        !client.is_running()
    });
    client.finish().exits(3).stderr_has("64 MiB");
    process::wait_gone(journal.starts()[0]);
    assert_eq!(sandbox.call("fx.echo", &["text=fine"]).text(), "fine");
}

/// Lists a server just under a limit beside one just over it.
fn catalog_limit(under: &[&str], tools: usize, over: &[&str], named: &str) {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("under", &[under, &["--only-tools"]].concat(), json!({}));
    sandbox.add_fixture("over", &[over, &["--only-tools"]].concat(), json!({}));
    let refused = sandbox.run(&["mcp", "tools", "over"]).exits(3);
    assert!(refused.stderr.replace(',', "").contains(named), "{refused}");
    assert_eq!(crate::listed(&sandbox, "id").len(), tools);
}

#[test]
fn a_catalog_has_at_most_10000_entries() {
    catalog_limit(&["--tools", "10000"], 10_000, &["--tools", "10001"], "10000");
}

#[test]
fn a_catalog_has_at_most_1000_pages() {
    let pages = |count| ["--tools", "1", "--pages", count];
    catalog_limit(&pages("1000"), 1, &pages("1001"), "1000");
}

#[test]
fn a_catalog_has_at_most_32_mib() {
    let each = |count| ["--tools", count, "--description-bytes", "1048000", "--page-size", "8"];
    catalog_limit(&each("32"), 32, &each("33"), "32 MiB");
}
