//! Stock gRPC clients over the socket, used as docs/api.md says.

use base64::prelude::*;
use clarvis_tests::{Sandbox, installed, process};
use serde_json::{Value, json};

use crate::support::script;

fn with_fixture() -> Sandbox {
    let sandbox = installed::sandbox();
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox
}

fn socket(sandbox: &Sandbox) -> String {
    sandbox.run(&["daemon", "start"]).success();
    sandbox.daemon_status().unwrap()["socket"].as_str().unwrap().to_owned()
}

#[test]
fn grpcurl_needs_only_reflection() {
    let sandbox = with_fixture();
    let target = format!("unix://{}", socket(&sandbox));
    let grpcurl = |request: Value, verb: &str| {
        let arguments = ["-plaintext", "-d", &request.to_string(), &target, verb];
        sandbox.command(installed::grpcurl()).args(arguments).run()
    };
    grpcurl(json!({}), "list").success().stdout_has("clarvis.v1.Mcp");
    grpcurl(json!({}), "grpc.health.v1.Health/Check").success().stdout_has("SERVING");

    let call = |tool: &str| {
        let session = json!({"options": {"cwd": sandbox.workspace()}});
        let text = json!([{"name": "text", "value": "hi"}]);
        grpcurl(
            json!({"session": session, "tool": tool, "text_arguments": text}),
            "clarvis.v1.Mcp/CallTool",
        )
    };
    let events = call("fx.echo").text();
    let last = serde_json::Deserializer::from_str(&events).into_iter::<Value>().last().unwrap();
    let result = BASE64_STANDARD.decode(last.unwrap()["result"]["json"].as_str().unwrap()).unwrap();
    assert_eq!(serde_json::from_slice::<Value>(&result).unwrap()["content"][0]["text"], "hi");
    call("fx.nothing").stderr_has("NotFound");
}

#[test]
fn grpcio_holds_a_session_answers_and_watches() {
    let sandbox = with_fixture();
    let client =
        script(&sandbox, installed::python(), "api.py").env("PYTHONDONTWRITEBYTECODE", "1");
    let seen = client.arg(socket(&sandbox)).arg(installed::source("proto")).run().success().json();
    let expected = json!({
        "before": "SERVER_STATE_DECLARED",
        "counts": ["1", "2"],
        "after": "SERVER_STATE_CONNECTED",
        "answer": {"name": "Ada"},
        "long": 8 << 20,
        "problem": ["NOT_FOUND", "PROBLEM_KIND_NOT_FOUND"],
    });
    assert_eq!(seen, expected);
    process::wait_gone(sandbox.journal("fx").starts()[0]);
}

#[test]
fn the_manuals_node_example_works() {
    let sandbox = with_fixture();
    let clarvis = sandbox.program("clarvis");
    let path = format!("{}:{}", clarvis.parent().unwrap().display(), sandbox.env()["PATH"]);
    let example = |tool: &str, arguments: Value| {
        let node = sandbox.command(installed::node()).env("PATH", &path);
        node.arg(installed::source("docs/examples/call.cjs")).args([tool, &arguments.to_string()])
    };
    let text = |output: clarvis_tests::Output| output.success().json()["content"][0]["text"].take();

    assert_eq!(text(example("fx.echo", json!({"text": "hi"})).run()), "hi");
    let progress = example("fx.progress", json!({"steps": 2, "ms": 50})).run();
    assert_eq!(text(progress.stderr_has("progress: 1")), "done");
    let asked = example("fx.ask", json!({})).stdin("{\"name\": \"Ada\"}\n").run();
    assert!(text(asked.stderr_has("What is your name?")).as_str().unwrap().contains("Ada"));
    let long = text(example("fx.text", json!({"bytes": 8 << 20})).run());
    assert_eq!(long.as_str().unwrap().len(), 8 << 20);
    example("fx.ecko", json!({})).run().exits(1).stderr_has("PROBLEM_KIND_NOT_FOUND");
}
