//! Tool search: its speed, its recall and what it costs in tokens.
//!
//! `recall` runs only when `CLARVIS_SEARCH_SETS` names a folder of tool-retrieval sets, which are
//! not part of this repository. Each set is a folder with two files of JSON lines:
//!
//! - `corpus.jsonl`: `{"id", "server", "name", "description", "inputSchema"}`
//! - `queries.jsonl`: `{"query", "expected"}`, where `expected` is a list of groups of ids, and any
//!   id in a group satisfies it
//!
//! Both `recall` and `search` need `tests/interop/runs/setup`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clarvis_tests::model::real::{Ollama, count_tokens};
use clarvis_tests::{Sandbox, binary, installed};
use serde_json::{Value, json};

use super::let_settings_age;
use crate::host::Host;
use crate::measure::{median, timed};
use crate::report::{Figure, Report};

pub const CASES: &[(&str, super::Case)] = &[("search", speed), ("recall", recall)];

const ENCODING: &str = "o200k_base";

/// The recall at 5 that is wanted of a set: by keywords, and with all-MiniLM-L6-v2.
const TARGETS: [(&str, [f64; 2]); 2] = [("mcpproxy", [0.75, 0.90]), ("toole", [0.62, 0.79])];

/// Adds a fixture server with these tools. A script holds them, as they are too long for settings.
fn add_server(sandbox: &Sandbox, name: &str, tools: &[Value]) {
    let mut words = vec![binary("fixture").display().to_string()];
    words.extend(["--protocol", "2025-11-25"].map(String::from));
    words.extend(tools.iter().flat_map(|tool| ["--tool-json".to_owned(), tool.to_string()]));
    let line = shlex::try_join(words.iter().map(String::as_str)).unwrap();
    let script = sandbox.write(sandbox.path(&format!("{name}.sh")), format!("exec {line}\n"));
    sandbox.add_server(name, json!({"command": "sh", "args": [script], "shared": true}));
}

fn start_host(sandbox: &Sandbox) -> Host {
    sandbox.clarvis(&["mcp", "tools"]).deadline(Duration::from_secs(300)).run().success();
    Host::connect(sandbox.clarvis(&["mcp", "serve", "--search"]))
}

/// The text of the search tool's reply.
fn search(host: &mut Host, query: &str) -> String {
    let call = json!({"name": "search_tools", "arguments": {"query": query}});
    host.request("tools/call", call)["content"][0]["text"].as_str().unwrap().to_owned()
}

/// Made-up words, a few of them common and most rare, as in real text.
fn words(random: &mut fastrand::Rng, count: usize) -> Vec<String> {
    (0..count).map(|_| format!("word{}", 5000f64.powf(random.f64()) as u32)).collect()
}

fn speed(report: &mut Report) {
    let (sandbox, mut random) = (installed::sandbox(), fastrand::Rng::with_seed(1));
    for server in 0..20 {
        let tools = Vec::from_iter((0..500).map(|number| {
            let arguments =
                words(&mut random, 4).into_iter().map(|name| (name, json!({"type": "string"})));
            json!({
                "inputSchema": {"type": "object", "properties": Value::from_iter(arguments)},
                "name": format!("{}_{number}", words(&mut random, 2).join("_")),
                "description": words(&mut random, 30).join(" "),
            })
        }));
        add_server(&sandbox, &format!("server{server}"), &tools);
    }
    let mut host = start_host(&sandbox);
    let_settings_age();
    let mut one_search = || {
        let query = words(&mut random, 6).join(" ");
        timed(|| assert!(search(&mut host, &query).contains("inputSchema")))
    };
    println!("The first search, which builds the index, took {:.0?}", one_search());
    let work = "Search of 10,000 tools, through the bridge";
    report.limit(work, median(201, one_search), Duration::from_millis(5));

    let listed = host.request("tools/list", json!({}))["tools"].to_string();
    let fixed = Figure::Count(count_tokens(&sandbox, ENCODING, &[listed])[0]);
    report.limit("Tokens of --search's tools, for 20 servers", fixed, Figure::Count(440));
}

fn json_lines(path: &Path) -> Vec<Value> {
    let text = fs::read_to_string(path).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Adds a set's tools, and returns the set's id for each identity.
fn add_corpus(sandbox: &Sandbox, set: &Path) -> HashMap<String, Value> {
    let (mut servers, mut ids) = (BTreeMap::<String, Vec<Value>>::new(), HashMap::new());
    for tool in json_lines(&set.join("corpus.jsonl")) {
        let [server, name] = ["server", "name"].map(|key| tool[key].as_str().unwrap());
        ids.insert(format!("{server}.{name}"), tool["id"].clone());
        let schema = tool.get("inputSchema").cloned().unwrap_or(json!({"type": "object"}));
        let tool = json!({"name": name, "description": tool["description"], "inputSchema": schema});
        servers.entry(server.to_owned()).or_default().push(tool);
    }
    servers.iter().for_each(|(name, tools)| add_server(sandbox, name, tools));
    ids
}

/// The share of a query's groups that have a tool in the reply.
fn share_found(query: &Value, reply: &str, ids: &HashMap<String, Value>) -> f64 {
    let reply: Value = serde_json::from_str(reply).unwrap();
    let tools = reply["tools"].as_array().unwrap().iter().take(5);
    let found = Vec::from_iter(tools.filter_map(|tool| ids.get(tool["name"].as_str()?)));
    let groups = query["expected"].as_array().unwrap();
    let is_hit = |group: &&Value| group.as_array().unwrap().iter().any(|id| found.contains(&id));
    groups.iter().filter(is_hit).count() as f64 / groups.len() as f64
}

fn measure_set(report: &mut Report, set: &Path) {
    let name = set.file_name().unwrap().to_string_lossy();
    let mut sandbox = installed::sandbox();
    let ollama = Ollama::start(&sandbox, &[]);
    ollama.create(&sandbox, "minilm", "PARAMETER num_thread 1");
    sandbox.set_env("OLLAMA_HOST", &ollama.address);
    let (ids, queries) = (add_corpus(&sandbox, set), json_lines(&set.join("queries.jsonl")));
    let targets = TARGETS.iter().find(|(known, _)| *known == name).map_or([0.0; 2], |set| set.1);

    for (model, target) in [None, Some("ollama/minilm")].into_iter().zip(targets) {
        if let Some(model) = model {
            sandbox.edit_user_settings(|settings| {
                settings["search"] = json!({"embedding_model": model})
            });
            let first = || sandbox.run(&["mcp", "tools", "--search", "anything"]).stderr;
            assert!((0..10).any(|_| first().is_empty()), "{}", first());
        }
        let mut host = start_host(&sandbox);
        let ask = |query: &Value| search(&mut host, query["query"].as_str().unwrap());
        let replies = Vec::from_iter(queries.iter().map(ask));
        let shares =
            queries.iter().zip(&replies).map(|(query, reply)| share_found(query, reply, &ids));
        let recall = shares.sum::<f64>() / queries.len() as f64;
        let how = if model.is_some() { "with all-MiniLM-L6-v2" } else { "by keywords" };
        report.limit(
            &format!("Recall@5 on {name}, {how}"),
            Figure::Share(recall),
            Figure::Share(target),
        );
        if model.is_none() {
            let mut tokens = count_tokens(&sandbox, ENCODING, &replies);
            tokens.sort();
            let work = format!("Tokens of the median search reply on {name}");
            report.limit(&work, Figure::Count(tokens[tokens.len() / 2]), Figure::Count(1000));
        }
    }
}

fn recall(report: &mut Report) {
    let Some(folder) = std::env::var_os("CLARVIS_SEARCH_SETS") else {
        return println!(
            "Not measured: set CLARVIS_SEARCH_SETS to a folder of tool-retrieval sets"
        );
    };
    let entries = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let mut sets: Vec<PathBuf> = entries.filter(|set| set.join("corpus.jsonl").exists()).collect();
    assert!(!sets.is_empty(), "no folder in {folder:?} has a corpus.jsonl");
    sets.sort();
    sets.iter().for_each(|set| measure_set(report, set));
}
