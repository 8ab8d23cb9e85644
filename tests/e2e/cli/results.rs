//! How results are printed.

use std::io::Read;
use std::process::Stdio;

use base64::Engine;
use clarvis_tests::fixture::PNG;
use clarvis_tests::terminal::desk;
use serde_json::json;

use crate::{session, with_fixture};

#[test]
fn text_goes_to_stdout_and_errors_to_stderr() {
    let commands = [
        "mcp call fx.echo text=hi",
        "mcp call fx.structured bytes=1",
        "mcp call fx.fail 'text=no such table'",
        "mcp call fx.error",
        "mcp call fx.progress steps=1",
        "mcp call fx.ask",
        "mcp prompt fx.greet name=Ada",
        "mcp prompt fx.greet",
        "mcp read fx fixture://missing",
    ];
    session("results", &with_fixture(), &commands);
}

#[test]
fn odd_results_arrive_value_for_value() {
    let sandbox = desk::sandbox();
    sandbox.add_server("fx", json!({"command": "fixture", "args": ["--protocol", "2025-06-18"]}));
    let odd = r#"{"type":"chart","n":123456789012345678901234567890,"e":1e999,"s":"\ud800"}"#;
    let blocks = r#"{"type":"text","text":"a\ud800\u001b[1m\n"},{"type":"resource_link","uri":"x://y"},{"type":"resource","resource":{"uri":"x://z","text":"inner"}}"#;
    let result = format!(r#"{{"\udc00":1,"content":[{blocks},{odd},7],"structuredContent":{{}}}}"#);
    let argument = format!("result={result}");
    assert_eq!(sandbox.call("fx.raw", &[&argument, "--json"]).text(), result);
    let printed = sandbox.call("fx.raw", &[&argument]).text();
    assert_eq!(printed, format!("a\u{fffd}\x1b[1m\nx://y\ninner\n{odd}\n7"));
}

#[test]
fn an_error_result_is_data_in_json() {
    assert_eq!(with_fixture().call("fx.fail", &["--json"]).exits(1).json()["isError"], true);
}

#[test]
fn binary_blocks_become_files() {
    let sandbox = with_fixture();
    let png = base64::engine::general_purpose::STANDARD.decode(PNG).unwrap();
    for output in
        [sandbox.call("fx.image", &[]), sandbox.run(&["mcp", "read", "fx", "fixture://pixel"])]
    {
        let path = output.stderr_has("image/png").text();
        assert!(path.ends_with(".png"), "{path}");
        assert_eq!(std::fs::read(path).unwrap(), png);
    }
}

#[test]
fn a_text_resource_is_redirected_exactly() {
    assert_eq!(
        with_fixture().run(&["mcp", "read", "fx", "fixture://note"]).stdout,
        "A short note."
    );
}

#[test]
fn large_results_arrive_whole() {
    let sandbox = with_fixture();
    assert_eq!(sandbox.call("fx.text", &["bytes=8388608"]).text().len(), 8 << 20);
    let rows = sandbox.call("fx.structured", &["bytes=8388608"]).text();
    assert!(rows.len() >= 8 << 20 && rows.starts_with(r#"{"rows":[{"#) && rows.ends_with("}]}"));
}

#[test]
fn a_reader_that_leaves_ends_the_command_quietly() {
    let sandbox = with_fixture();
    for flags in [&[][..], &["--json"]] {
        let command = sandbox.clarvis(&["mcp", "call", "fx.text", "bytes=4000000"]).args(flags);
        let mut child = command
            .into_std()
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), &*String::from_utf8_lossy(&output.stderr)),
            (Some(0), "")
        );
    }
}
