//! `clarvis mcp search`.

use clarvis_tests::remote::json_response;
use serde_json::json;

use crate::{listed, with_registry};

#[test]
fn every_page_is_read_and_the_best_names_come_first() {
    let about = |text: &str| json!({"description": text, "remotes": [{"type": "sse", "url": "https://example.com"}]});
    let (sandbox, web) = with_registry(vec![
        listed("com.weather/maps", "1.0.0", about("Radar")),
        listed("com.example/old-weather", "1.0.0", json!({"status": "deprecated"})),
        listed("com.example/weather-spam", "1.0.0", json!({"status": "deleted"})),
        listed("com.example/weather-broken", "1.0.0", json!({"packages": 1})),
        listed("com.example/weather", "2.0.0", about("Forecasts\u{1b}[2J and radar")),
        listed("com.example/weather", "1.0.0", about("")),
        listed("com.example/radar", "1.0.0", about("For the weather")),
    ]);
    let names = |words: &[&str]| {
        let found =
            sandbox.clarvis(&["mcp", "search", "--json"]).args(words).run().success().json();
        let name = |server: &serde_json::Value| server["name"].as_str().unwrap().to_owned();
        found.as_array().unwrap().iter().map(name).collect::<Vec<_>>()
    };
    assert_eq!(
        names(&["Weather"]),
        ["com.example/weather", "com.weather/maps", "com.example/old-weather"]
    );
    assert_eq!(web.seen().len(), 3);
    assert_eq!(
        names(&["weather", "radar"]),
        ["com.example/radar", "com.example/weather", "com.weather/maps"]
    );

    let shown = sandbox.run(&["mcp", "search", "weather", "--limit", "1"]);
    shown.stdout_has("2.0.0").lacks("\u{1b}").lacks("maps").stderr_has("More servers may match");
    sandbox.run(&["mcp", "search", "nothing"]).success().stderr_has("No server in");
}

#[test]
fn a_registrys_failures_are_named() {
    let (sandbox, web) = with_registry(Vec::new());
    let search = || sandbox.run(&["mcp", "search", "x"]);
    web.rule(|_| Some(json_response(500, json!({"error": "database is down"}))));
    search().exits(1).stderr_has("answered 500").stderr_has("database is down");
    web.rule(|_| Some(json_response(200, "<html>")));
    search().exits(1).stderr_has("did not answer with a list of servers");
    web.rule(|_| {
        Some(json_response(200, json!({"servers": [], "metadata": {"nextCursor": "same"}})))
    });
    search().success().stderr_has("More servers may match");
    web.rule(|_| Some(json_response(200, " ".repeat(9 << 20))));
    search().stderr_has("limit of 8 MiB");
}

#[test]
fn a_project_cannot_choose_the_registry() {
    let (sandbox, web) = with_registry(Vec::new());
    sandbox
        .project_settings(json!({"registry": web.url("/theirs"), "permissions": {"ask": ["*"]}}));
    sandbox.approve();
    sandbox.run(&["mcp", "search", "x"]).success();
    assert_eq!(web.seen()[0].path, "/v0.1/servers");

    sandbox.user_settings(json!({"registry": "not a URL"}));
    sandbox.run(&["mcp", "search", "x"]).exits(2).stderr_has("`registry` must be an HTTPS URL");
}
