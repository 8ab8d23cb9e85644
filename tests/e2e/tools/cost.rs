//! `clarvis mcp cost`. The interop suite checks its estimates against real tokenizers.

use clarvis_tests::{Sandbox, wait_for};
use serde_json::{Value, json};

use crate::{listed, set, strings};

fn cost(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    sandbox.run(&[&["mcp", "cost", "--json"], arguments].concat()).json()
}

#[test]
fn the_most_costly_come_first_and_hidden_tools_cost_nothing() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("a", &["--tool", "one", "--instructions", "Be brief."], json!({}));
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox.add_fixture("broken", &["--crash"], json!({}));
    set(&sandbox, "profiles", json!({"small": {"tools": ["fx.echo", "fx.arguments", "fx.add"]}}));
    set(&sandbox, "permissions", json!({"deny": ["fx.add"]}));
    let output = sandbox.run(&["mcp", "cost"]).success().stderr_has("broken");
    output
        .stdout_has("  fx.echo")
        .stdout_has("(instructions)")
        .stdout_has("tokens in every request");

    let all = cost(&sandbox, &[]);
    assert_eq!(strings(&all["servers"], "name"), ["fx", "a"]);
    let tokens = |item: &Value| item["tokens"].as_u64().unwrap();
    let [fx, a] = [&all["servers"][0], &all["servers"][1]];
    assert_eq!(tokens(&all), tokens(fx) + tokens(a));
    assert_eq!((tokens(a), &a["instruction_tokens"]), (tokens(&a["tools"][0]) + 3, &json!(3)));
    assert_eq!(cost(&sandbox, &["a"])["servers"], json!([a]));

    let small = cost(&sandbox, &["--profile", "small"]);
    assert_eq!(strings(&small["servers"], "name"), ["fx"]);
    assert_eq!(strings(&small["servers"][0]["tools"], "id"), ["fx.arguments", "fx.echo"]);
}

#[test]
fn the_suggested_profile_has_the_tools_that_were_used() {
    let sandbox = Sandbox::new();
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox.run(&["mcp", "cost"]).success().stdout_has("no call of these tools yet");
    for tool in ["fx.pid", "fx.count", "fx.count"] {
        sandbox.call(tool, &[]).success();
    }
    let report = wait_for("three calls", || {
        Some(cost(&sandbox, &[])).filter(|report| report["servers"][0]["calls"] == 3)
    });
    let text = sandbox.run(&["mcp", "cost"]).text();
    let printed: Value = serde_json::from_str(&text[text.find('{').unwrap()..]).unwrap();
    assert_eq!(printed["profiles"]["used"], report["profile"]);
    set(&sandbox, "profiles", printed["profiles"].clone());
    assert_eq!(listed(&sandbox, &["--profile", "used"]), ["fx.pid", "fx.count"]);
    assert_eq!(cost(&sandbox, &["--profile", "used"])["tokens"], report["profile_tokens"]);

    set(&sandbox, "activity", json!({"enabled": false}));
    assert!(cost(&sandbox, &[])["servers"][0]["calls"].is_null());
}
