//! A home on a really full, and on a really read-only, file system. Needs user namespaces.

use clarvis_tests::{Output, Sandbox};
use serde_json::json;

/// Runs a script in a mount namespace of its own, where `$0` is `clarvis`, and stops its daemon.
fn with_own_mounts(sandbox: &Sandbox, script: &str) -> Output {
    let script = format!(r#"trap '"$0" daemon stop >&2' EXIT; set -e; home=~/.clarvis; {script}"#);
    let shell =
        sandbox.command("unshare").args(["--map-root-user", "--mount", "sh", "-c", &script]);
    shell.arg(sandbox.program("clarvis")).run()
}

#[test]
fn a_full_disk_stops_no_call_and_tears_no_file() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let script = r#"
        cp "$home/settings.json" saved
        mount -t tmpfs -o size=64k,mode=700 tmpfs "$home"
        cp saved "$home/settings.json"
        cat /dev/zero >"$home/filler" 2>/dev/null || true
        "$0" mcp call fx.echo text=called
        "$0" mcp add --scope user new -- sh || echo refused
        cmp saved "$home/settings.json"
        rm "$home/filler"
        "$0" mcp add --scope user new -- sh >&2
    "#;
    let output = with_own_mounts(&sandbox, script).stderr_has("No space left");
    assert_eq!(output.text(), "called\nrefused");
}

#[test]
fn a_read_only_home_is_named_when_the_daemon_cannot_start() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let script = r#"
        mount --bind -o ro "$HOME" "$HOME"
        "$0" mcp call fx.echo text=called || echo "exit $?"
    "#;
    let output = with_own_mounts(&sandbox, script).stderr_has("Read-only file system");
    assert_eq!(output.stderr_has(".clarvis").text(), "exit 3");
}

#[test]
fn a_home_that_turns_read_only_stops_edits_and_no_call() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    let script = r#"
        "$0" mcp list >&2
        mount --bind -o ro "$HOME" "$HOME"
        "$0" mcp call fx.echo text=called
        "$0" mcp add --scope user new -- sh || echo refused
    "#;
    let output =
        with_own_mounts(&sandbox, script).stderr_has("settings.json: Read-only file system");
    assert_eq!(output.text(), "called\nrefused");
}
