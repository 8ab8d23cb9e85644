//! The one ranker, on each frontend.

use std::sync::{Arc, Mutex};

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, Model, Reply};
use serde_json::{Value, json};

use crate::host::Host;
use crate::{listed, set, strings, use_model};

fn tool(name: &str, description: &str, argument: &str) -> Value {
    let schema = json!({"type": "object", "properties": {argument: {"type": "string"}}});
    json!({"name": name, "description": description, "inputSchema": schema})
}

fn add_tools(sandbox: &Sandbox, server: &str, tools: impl IntoIterator<Item = Value>) {
    let switches = tools.into_iter().flat_map(|tool| ["--tool-json".to_owned(), tool.to_string()]);
    let switches = Vec::from_iter(switches);
    sandbox.add_fixture(server, &Vec::from_iter(switches.iter().map(String::as_str)), json!({}));
}

fn with_tools() -> Sandbox {
    let sandbox = Sandbox::new();
    let tools = [
        tool("createPullRequest", "Opens a review on GitHub", "branch"),
        tool("list_issues", "Lists the issues of a repository", "milestone"),
        tool("close_issue", "Closes an issue", "number"),
        tool("take_screenshot", "Captures the page", "selector"),
        tool("tianqi", "查询指定城市的天气预报", "city"),
        tool("gupiao", "查询股票的实时价格", "code"),
    ];
    add_tools(&sandbox, "fx", tools);
    sandbox
}

#[test]
fn stems_names_arguments_and_chinese_all_match() {
    let sandbox = with_tools();
    for (query, best) in [
        ("closing issues", "close_issue"),
        ("pull requests", "createPullRequest"),
        ("github", "createPullRequest"),
        ("by milestone", "list_issues"),
        ("screen", "take_screenshot"),
        ("明天北京天气怎么样", "tianqi"),
        ("查询股票", "gupiao"),
    ] {
        assert_eq!(listed(&sandbox, &["--search", query])[0], format!("fx.{best}"), "{query}");
    }
    assert_eq!(listed(&sandbox, &["--search", "the unicorn"]), [""; 0]);
}

#[test]
fn the_cli_the_bridge_and_a_run_rank_alike() {
    let (sandbox, query) = (with_tools(), "list the issues on a page");
    sandbox.add_fixture("many", &["--tools", "200"], json!({}));
    let model = Model::script([
        Reply::call("clarvis_search_tools", json!({"query": query})),
        Reply::text("ok"),
    ]);
    use_model(&sandbox, &model);
    let ranked = listed(&sandbox, &["--search", query]);
    assert_eq!((ranked.len(), &*ranked[0]), (3, "fx.list_issues"));
    let found = Host::start(&sandbox, &["--search"]).search(query);
    assert_eq!(strings(&found["tools"], "name"), ranked);
    sandbox.run(&["-p", "go"]).success();
    let loaded = model.requests()[1].tools[1..].to_vec();
    assert_eq!(Vec::from_iter(loaded.iter().map(|tool| format!("fx.{}", tool.name))), ranked);
}

#[test]
fn resource_tools_do_not_crowd_the_results() {
    let sandbox = Sandbox::new();
    for server in ["a", "b", "c", "d"] {
        add_tools(&sandbox, server, [tool("noop", "Does nothing", "x")]);
    }
    add_tools(
        &sandbox,
        "k8s",
        [tool("get_pods", "Lists pods and other resources of a cluster", "x")],
    );
    assert_eq!(listed(&sandbox, &["--search", "list"]), ["k8s.get_pods"]);
    assert!(
        listed(&sandbox, &["--search", "list resources"])[..3].contains(&"k8s.get_pods".into())
    );
    assert_eq!(listed(&sandbox, &["--search", "read a resource of c"])[0], "c.read_resource");
}

#[test]
fn a_reply_stays_compact_and_an_exact_name_gives_the_whole_definition() {
    let (sandbox, long) = (Sandbox::new(), "Updates a page. ".repeat(100));
    add_tools(&sandbox, "fx", (0..8).map(|n| tool(&format!("update_{n}"), &long, "page")));
    let mut host = Host::start(&sandbox, &["--search"]);
    let found = host.search("update a page");
    let tools = found["tools"].as_array().unwrap();
    assert!(tools.len() == 5 && found.to_string().len() < 4000, "{found}");
    assert!(tools[0]["inputSchema"].is_object() && tools[4]["inputSchema"].is_null());
    let whole = host.search(tools[4]["name"].as_str().unwrap());
    let expected = tool(tools[4]["name"].as_str().unwrap(), long.trim(), "page");
    assert_eq!(whole["tools"], json!([expected]));
}

#[test]
fn an_ask_rule_holds_behind_call_tool() {
    let sandbox = Sandbox::new();
    let journal = sandbox.add_fixture("fx", &[], json!({}));
    set(&sandbox, "permissions", json!({"ask": ["fx.count"]}));
    let count = json!({"name": "fx.count"});
    let refusal = Host::start(&sandbox, &["--search"]).error("call_tool", count.clone());
    assert!(refusal.contains("ask rule `fx.count`"), "{refusal}");
    let mut host = Host::with_capabilities(&sandbox, &["--search"], json!({"elicitation": {}}));
    host.error("call_tool", count);
    assert!(matches!(&host.questions[..], [question] if question.contains("fx.count")));
    assert!(journal.calls("count").is_empty());
}

/// Serves embeddings in which pictures are near each other, and returns the texts it is asked for.
fn serve_embeddings(model: &Model) -> Arc<Mutex<Vec<String>>> {
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = asked.clone();
    model.serve_other(move |uri, body| {
        let vector = |text: &Value| {
            let text = text.as_str().unwrap();
            log.lock().unwrap().push(text.to_owned());
            let is_picture = text.contains("screenshot") || text.contains("photo");
            json!([f32::from(u8::from(is_picture)), 0.5])
        };
        match uri.path() {
            "/v1/embeddings" => {
                let texts = body["input"].as_array().unwrap().iter().enumerate().rev();
                let data =
                    texts.map(|(index, text)| json!({"index": index, "embedding": vector(text)}));
                Some(json!({"data": Value::from_iter(data)}))
            }
            "/v1beta/models/small:batchEmbedContents" => {
                let texts = body["requests"].as_array().unwrap().iter();
                let data =
                    texts.map(|r| json!({"values": vector(&r["content"]["parts"][0]["text"])}));
                Some(json!({"embeddings": Value::from_iter(data)}))
            }
            _ => None,
        }
    });
    asked
}

#[test]
fn an_embedding_model_adds_meaning_and_each_tool_is_embedded_once() {
    for api in [Api::Chat, Api::Gemini] {
        let (sandbox, model) = (with_tools(), Model::script([]));
        let asked = serve_embeddings(&model);
        set(&sandbox, "providers", json!([model.provider("local", api)]));
        assert_eq!(listed(&sandbox, &["--search", "photo"]), [""; 0]);
        set(&sandbox, "search", json!({"embedding_model": "local/small"}));
        assert_eq!(listed(&sandbox, &["--search", "photo"])[0], "fx.take_screenshot");
        asked.lock().unwrap().clear();

        sandbox.stop_daemon();
        add_tools(&sandbox, "new", [tool("ping", "Pings", "x")]);
        assert_eq!(listed(&sandbox, &["--search", "photo"])[0], "fx.take_screenshot");
        assert_eq!(*asked.lock().unwrap(), ["photo", "ping: Pings"]);
    }
}

#[test]
fn a_failing_embedding_model_leaves_keywords_and_a_warning() {
    let (sandbox, model) = (with_tools(), Model::script([]));
    use_model(&sandbox, &model);
    for (name, cause) in [("scripted/small", "answered 404"), ("nobody/small", "no provider")] {
        set(&sandbox, "search", json!({"embedding_model": name}));
        let output = sandbox.run(&["mcp", "tools", "--search", "milestone"]).success();
        output.stdout_has("fx.list_issues").stderr_has("by keywords alone").stderr_has(cause);
    }
}
