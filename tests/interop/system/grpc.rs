//! Stock gRPC clients connect with no special options.

use clarvis_tests::{Sandbox, installed};
use serde_json::json;

fn running() -> (Sandbox, String) {
    let sandbox = installed::sandbox();
    let status = sandbox.run(&["daemon", "start", "--json"]).success().json();
    (sandbox, format!("unix://{}", status["socket"].as_str().unwrap()))
}

#[test]
fn grpcurl_finds_the_api_by_reflection_and_calls_a_tool() {
    let (sandbox, target) = running();
    let grpcurl = || sandbox.command(installed::grpcurl()).arg("-plaintext");
    grpcurl().args([&target, "list"]).run().success().stdout_has("clarvis.v1.Daemon");
    grpcurl().args([&target, "grpc.health.v1.Health/Check"]).run().success().stdout_has("SERVING");
    let call = json!({
        "session": {"options": {"cwd": sandbox.workspace()}},
        "tool": "sample.explain_exit_code",
        "text_arguments": [{"name": "code", "value": "137"}],
    });
    let call = ["-d", &call.to_string(), &target, "clarvis.v1.Mcp/CallTool"];
    grpcurl().args(call).run().success().stdout_has("\"result\"");
}

#[test]
fn grpcio_connects_although_it_sends_the_path_as_the_authority() {
    let (sandbox, target) = running();
    let client = installed::source("tests/interop/system/grpc_client.py");
    let python = sandbox.command(installed::python()).arg(client).arg(target);
    python.arg(installed::source("proto")).run().success().stdout_has("SIGKILL");
}

#[test]
fn grpc_js_calls_a_tool() {
    let (sandbox, target) = running();
    let client = installed::source("tests/interop/system/grpc_client.cjs");
    let node = sandbox.command(installed::node()).arg(client).arg(target);
    node.arg(installed::source("proto")).run().success().stdout_has("SIGKILL");
}
