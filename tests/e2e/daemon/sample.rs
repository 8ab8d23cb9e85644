//! The built-in server, through the daemon and spoken to directly.

use clarvis_tests::Sandbox;
use serde_json::{Value, json};

#[test]
fn it_has_a_tool_a_resource_and_a_prompt() {
    let sandbox = Sandbox::new();
    sandbox.call("sample.explain_exit_code", &["code=137"]).success().stdout_has("SIGKILL");
    sandbox.call("sample.explain_exit_code", &["code=many"]).exits(2).stderr_has("code");
    sandbox.run(&["mcp", "read", "sample", "sample://exit-codes"]).success().stdout_has("127");
    let prompt = ["mcp", "prompt", "sample.diagnose_exit", "code=139", "command=make"];
    sandbox.run(&prompt).success().stdout_has("`make`").stdout_has("SIGSEGV");
    assert_eq!(sandbox.daemon_status().unwrap()["processes"][0]["shared"], true);
}

#[test]
fn it_speaks_both_eras_of_the_protocol() {
    let sandbox = Sandbox::new();
    let client = json!({"name": "test", "version": "1"});
    let old = json!({"protocolVersion": "2024-11-05", "capabilities": {}, "clientInfo": client});
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": client,
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let eras = [
        ("initialize", old, json!({}), "2024-11-05"),
        ("server/discover", json!({"_meta": meta}), meta, "2026-07-28"),
    ];
    for (opening, params, meta, version) in eras {
        let mut server = sandbox.command(sandbox.program("clarvisd")).arg("sample").spawn();
        server.send(json!({"jsonrpc": "2.0", "id": 1, "method": opening, "params": params}));
        assert!(server.read_line().contains(version));
        if opening == "initialize" {
            server.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        }
        let call = json!({"name": "explain_exit_code", "arguments": {"code": 143}, "_meta": meta});
        server.send(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}));
        let reply: Value = serde_json::from_str(&server.read_line()).unwrap();
        assert!(reply["result"]["content"][0]["text"].to_string().contains("SIGTERM"), "{reply}");
        server.finish().success();
    }
}
