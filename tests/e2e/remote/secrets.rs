//! `clarvis secret` and `${secret:NAME}`.

use std::fs;

use clarvis_tests::remote::Replies;
use clarvis_tests::{Output, Sandbox};
use serde_json::json;

use crate::{STATELESS, assert_echoes, serve};

fn set(sandbox: &Sandbox, name: &str, value: impl Into<Vec<u8>>) -> Output {
    sandbox.clarvis(&["secret", "set", name]).stdin(value).run()
}

#[test]
fn a_secret_is_stored_used_listed_and_removed() {
    let keys = json!({"headers": {"X-Key": "${secret:KEY}"}});
    let (sandbox, remote) = serve("http", STATELESS, Replies::Json, keys);
    sandbox.call("r.echo", &["text=hi"]).exits(2).stderr_has("clarvis secret set KEY");
    for typed in ["first-value", "first-value \n\n", "\u{feff}first-value\r\n"] {
        set(&sandbox, "KEY", typed).success().lacks("first-value");
        sandbox.stop_daemon();
        assert_echoes(&sandbox);
        assert_eq!(
            remote.received("tools/call").pop().unwrap().header("x-key"),
            Some("first-value")
        );
    }
    assert_eq!(sandbox.run(&["secret", "list"]).text(), "KEY");
    assert_eq!(sandbox.run(&["secret", "list", "--json"]).json(), json!([{"name": "KEY"}]));
    sandbox.run(&["secret", "remove", "KEX"]).exits(2).stderr_has("did you mean `KEY`");
    sandbox.run(&["secret", "remove", "KEY"]).success();
    sandbox.call("r.echo", &["text=hi"]).exits(2);
}

#[test]
fn bad_input_is_refused_without_being_repeated() {
    let sandbox = Sandbox::new();
    sandbox.run(&["secret", "set", "KEY", "the-value"]).exits(2).lacks("the-value");
    sandbox.run(&["secret", "set", "KEY=the-value"]).exits(2).lacks("the-value");
    set(&sandbox, "a}b", "x").exits(2).stderr_has("not a name");
    set(&sandbox, "KEY", "\n").exits(2).stderr_has("empty");
    set(&sandbox, "KEY", b"\xff\xfea\0").exits(2).stderr_has("UTF-8");
    set(&sandbox, "KEY", "x".repeat(10 << 20)).stderr_has("64 KiB");
    assert_eq!(sandbox.run(&["secret", "list"]).text(), "");
}

#[test]
fn a_store_of_another_format_or_version_is_never_overwritten() {
    let sandbox = Sandbox::new();
    let newer = r#"{"format":"clarvis-credentials","version":2,"records":{}}"#;
    for contents in [newer, r#"{"servers":{}}"#, r#"{"format":"clarv"#] {
        let path = sandbox.write(sandbox.home().join("state/secrets.json"), contents);
        set(&sandbox, "KEY", "value")
            .exits(2)
            .stderr_has("secrets.json")
            .stderr_has("move it aside");
        assert_eq!(fs::read_to_string(&path).unwrap(), contents);
        fs::remove_file(path).unwrap();
        set(&sandbox, "KEY", "value").success();
    }
}

// Elsewhere there is always a keyring.
#[cfg(target_os = "linux")]
#[test]
fn without_a_keyring_the_file_is_private_or_by_choice_not_written() {
    use std::os::unix::fs::PermissionsExt;

    let sandbox = Sandbox::new();
    let path = sandbox.home().join("state/secrets.json");
    sandbox.user_settings(json!({"credential_store": "keyring"}));
    set(&sandbox, "KEY", "value").exits(4).stderr_has("no OS keyring");
    assert!(!path.exists());
    sandbox.user_settings(json!({}));
    set(&sandbox, "KEY", "value").success();
    assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn nothing_is_saved_while_the_settings_that_choose_the_store_do_not_parse() {
    let sandbox = Sandbox::new();
    sandbox.write(sandbox.home().join("settings.json"), r#"{"credential_store": "keyring" oops"#);
    set(&sandbox, "a", "the-value").exits(2).stderr_has("settings.json");
    assert!(!sandbox.home().join("state/secrets.json").exists());
}
