//! The official SDKs' clients on the bridge.

use clarvis_tests::{Sandbox, installed};
use serde_json::{Value, json};

use crate::support::{Client, isolated};

fn drive(sandbox: &Sandbox, client: Client, arguments: &[&str], calls: Value) -> Value {
    client.command(sandbox, arguments, calls).run().success().json()
}

fn texts(seen: &Value) -> Vec<&str> {
    let results = seen["results"].as_array().unwrap().iter();
    results.map(|result| result["content"][0]["text"].as_str().unwrap()).collect()
}

fn names<'a>(seen: &'a Value, list: &str) -> Vec<&'a str> {
    seen[list].as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

/// The client meets a server of each era, so questions cross between the eras in both directions.
fn one_server_is_transparent(client: Client, revision: &str) {
    for era in ["2025-06-18", "2026-07-28"] {
        let sandbox = installed::sandbox();
        let switches = ["--protocol", era, "--instructions", "Be brief."];
        sandbox.add_fixture("fx", &switches, json!({"roots": true}));
        let calls = json!([
            ["echo", {"text": "héllo"}],
            ["ask", {}],
            ["roots", {}],
            // The TypeScript SDK drops reports that it reads together with the result.
            ["progress", {"steps": 3, "ms": 500}],
            ["fail", {}],
        ]);
        let seen = drive(&sandbox, client, &["fx"], calls);

        // A host of the `initialize` era agrees on a revision as it would with the server itself.
        let agreed = if revision == "2026-07-28" { revision } else { revision.min(era) };
        assert_eq!(seen["protocol"], agreed);
        assert_eq!(seen["instructions"], "Be brief.");
        let echo = seen["tools"].as_array().unwrap().iter().find(|tool| tool["name"] == "echo");
        assert_eq!(echo.unwrap()["annotations"]["readOnlyHint"], true);
        assert_eq!(echo.unwrap()["_meta"]["ui"]["resourceUri"], "ui://fixture/app");
        assert!(!names(&seen, "prompts").is_empty() && !names(&seen, "resources").is_empty());

        let [echoed, answer, roots, done, failed] = texts(&seen)[..] else { panic!("{seen}") };
        assert_eq!([echoed, done, failed], ["héllo", "done", "it failed"]);
        assert_eq!(seen["questions"], json!(["What is your name?"]), "{era}");
        assert_eq!(answer.parse::<Value>().unwrap()["content"], json!({"name": "Ada"}));
        let workspace = url::Url::from_file_path(sandbox.workspace()).unwrap();
        assert_eq!(roots, json!([workspace.as_str()]).to_string());
        assert_eq!(seen["progress"][0], 1);
        assert_eq!(seen["results"][4]["isError"], true);
    }
}

#[test]
fn python_2_speaks_the_stateless_revision() {
    isolated(|| one_server_is_transparent(Client::Python2, "2026-07-28"));
}

#[test]
fn python_1_speaks_the_handshake_revision() {
    isolated(|| one_server_is_transparent(Client::Python1, "2025-11-25"));
}

#[test]
fn typescript_speaks_the_handshake_revision() {
    isolated(|| one_server_is_transparent(Client::TypeScript, "2025-11-25"));
}

#[test]
fn every_client_uses_real_servers_beside_a_broken_one() {
    isolated(|| {
        let sandbox = installed::sandbox();
        let program = installed::npm_program;
        sandbox.add_server("all", json!({"command": program("mcp-server-everything")}));
        let files = json!({"command": program("mcp-server-filesystem"), "args": ["."]});
        sandbox.add_server("files", files);
        // A loaded machine may start them more slowly than the bridge's first list waits.
        sandbox.run(&["mcp", "list", "--check"]).success();
        sandbox.add_fixture("broken", &["--crash"], json!({}));
        let note = sandbox.write("note.txt", "on disk");

        for client in [Client::Python2, Client::Python1, Client::TypeScript] {
            let calls = json!([["all__echo", {"message": "hi"}], ["files__read_text_file", {"path": note}]]);
            let seen = drive(&sandbox, client, &[], calls);
            assert_eq!(texts(&seen), ["Echo: hi", "on disk"], "{client:?}");
        }
    });
}

#[test]
fn a_result_over_ten_mebibytes_costs_typescript_only_that_call() {
    isolated(|| {
        let sandbox = installed::sandbox();
        sandbox.add_fixture("fx", &[], json!({}));
        let calls = json!([["text", {"bytes": 12 << 20}], ["echo", {"text": "still here"}]]);
        let seen = drive(&sandbox, Client::TypeScript, &["fx"], calls);
        assert_eq!(seen["savedTextLength"], 12 << 20);
        assert_eq!(texts(&seen)[1], "still here");
    });
}
