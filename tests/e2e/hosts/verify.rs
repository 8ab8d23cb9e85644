//! `clarvis mcp adopt` switches a host only to servers that answer.

use clarvis_tests::Sandbox;
use serde_json::json;

use crate::support::*;

#[test]
fn a_server_that_does_not_answer_is_left_to_its_host_until_it_is_corrected() {
    let sandbox = Sandbox::new();
    let good = sandbox.fixture_entry("good", &[], json!({}));
    let bad = json!({"command": "no-such-program", "env": {"TOKEN": TOKEN}});
    configure(&sandbox, "cursor", json!({"good": good, "bad": bad}));
    let adopt = || sandbox.run(&["mcp", "adopt", "cursor", "--json"]).success();
    let output = adopt().stderr_has("no-such-program").stderr_has("--no-verify");
    assert_eq!(outcomes(&output.json()), "good=adopted bad=skipped");
    assert_eq!(sandbox.journal("good").starts().len(), 1);
    assert_eq!(entry(&sandbox, "cursor", "bad"), bad);
    assert_eq!(imported(&sandbox, "bad"), json!(null));
    sandbox.run(&["secret", "list"]).success().lacks("bad.TOKEN");

    let corrected = sandbox.fixture_entry("bad", &[], json!({}));
    let entries = json!({"good": entry(&sandbox, "cursor", "good"), "bad": corrected});
    configure(&sandbox, "cursor", entries);
    assert_eq!(outcomes(&adopt().json()), "good=bridged bad=adopted");
}

#[test]
fn an_import_a_preview_and_no_verify_start_nothing() {
    let sandbox = Sandbox::new();
    configure(&sandbox, "cursor", json!({"fx": sandbox.fixture_entry("fx", &[], json!({}))}));
    sandbox.run(&["mcp", "adopt", "cursor", "--dry-run"]).success();
    sandbox.run(&["setup", "--dry-run"]).success();
    sandbox.run(&["mcp", "import", "cursor"]).success();
    sandbox.run(&["mcp", "adopt", "cursor", "--no-verify"]).success().stdout_has("adopted");
    assert!(sandbox.journal("fx").starts().is_empty());
}

#[cfg(unix)]
#[test]
fn adopting_inside_an_unapproved_clone_runs_none_of_its_code() {
    let sandbox = Sandbox::new();
    let marker = sandbox.path("ran");
    sandbox.write_script("serve", &format!("#!/bin/sh\ntouch '{}'\n", marker.display()));
    configure(&sandbox, "cursor", json!({"fx": {"command": "./serve"}}));
    sandbox.run(&["mcp", "adopt", "cursor"]).success().stdout_has("skipped");
    assert!(!marker.exists());
}

#[cfg(unix)]
#[test]
fn a_remote_server_is_switched_once_its_login_has_worked() {
    use clarvis_tests::remote::{Issuer, Remote, Replies, visit};
    use clarvis_tests::terminal::Terminal;

    let sandbox = Sandbox::new();
    sandbox.user_settings(json!({"credential_store": "file"}));
    let remote = Remote::start(&[], Replies::Json);
    let _issuer = Issuer::protecting(&remote);
    let own = remote.entry("http", json!({}));
    configure(&sandbox, "cursor", json!({"docs": own}));
    sandbox.run(&["mcp", "adopt", "cursor"]).success().stderr_has("clarvis mcp login docs");
    assert_eq!(entry(&sandbox, "cursor", "docs"), own);

    let script = "#!/bin/sh\nprintf %s \"$1\" >\"$0.new\" && mv \"$0.new\" \"$0.tab\"\n";
    let browser = sandbox.write_script(sandbox.path("browser"), script);
    let adopt = sandbox.clarvis(&["mcp", "adopt", "cursor"]).env("BROWSER", browser);
    let mut terminal = Terminal::start(adopt);
    terminal.wait("Log in now?").enter("y");
    let tab = || std::fs::read_to_string(sandbox.path("browser.tab")).ok();
    visit(&visit(&clarvis_tests::wait_for("the login page", tab)).location);
    assert_eq!(terminal.finish(), 0);
    let bridge = start(&sandbox, &entry(&sandbox, "cursor", "docs"), &[]);
    assert_eq!(call(bridge, "echo", json!({"text": "in"})), "in");
}
