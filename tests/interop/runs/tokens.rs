//! `mcp cost` beside real tokenizers, on the definitions of two reference servers.

use clarvis_tests::installed;
use clarvis_tests::model::real::count_tokens;
use serde_json::json;

#[test]
fn the_estimate_is_near_the_count_of_real_tokenizers() {
    let sandbox = installed::sandbox();
    for (name, arguments) in [("everything", json!([])), ("filesystem", json!(["."]))] {
        let command = installed::npm_program(&format!("mcp-server-{name}"));
        sandbox.add_server(name, json!({"command": command, "args": arguments}));
    }
    let tools = sandbox.run(&["mcp", "tools", "--json"]).json();
    let report = sandbox.run(&["mcp", "cost", "--json"]).json();
    let (mut estimates, mut definitions) = (Vec::new(), Vec::new());
    for cost in
        report["servers"].as_array().unwrap().iter().flat_map(|s| s["tools"].as_array().unwrap())
    {
        let listed =
            tools.as_array().unwrap().iter().find(|tool| tool["id"] == cost["id"]).unwrap();
        let [name, description, schema] =
            ["name", "description", "inputSchema"].map(|key| &listed["tool"][key]);
        definitions.push(
            json!({"name": name, "description": description, "inputSchema": schema}).to_string(),
        );
        estimates.push(cost["tokens"].as_f64().unwrap());
    }
    assert!(estimates.len() > 20);
    for encoding in ["o200k_base", "cl100k_base"] {
        let counts = count_tokens(&sandbox, encoding, &definitions);
        let total = estimates.iter().sum::<f64>() / counts.iter().sum::<u64>() as f64;
        let ratios = estimates.iter().zip(counts).map(|(estimate, count)| estimate / count as f64);
        let worst = ratios.map(|ratio| (ratio - 1.0).abs()).fold(0.0, f64::max);
        println!(
            "{encoding}, {} tools: {total:.3} in all, {worst:.3} off at worst",
            estimates.len()
        );
        assert!((0.9..1.1).contains(&total) && worst < 0.25);
    }
}
