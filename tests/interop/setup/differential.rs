//! Each host runs two servers itself, and then through the bridge. What the servers, the host and
//! its model see must be the same, but for the differences that `docs/hosts.md` lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use clarvis_tests::{Sandbox, installed};
use serde_json::{Value, json};

use crate::hosts::{Host, ScriptedModel, probe};
use crate::isolation::{SLOW, isolated};

/// Variables to which a host gives a new value in every run.
const PER_RUN_VARIABLES: &[&str] = &[
    "CLAUDE_CODE_CHILD_NOTES_DIR",
    "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
    "CLAUDE_CODE_MESSAGING_SOCKET",
    "CLAUDE_CODE_MESSAGING_TOKEN",
    "CLAUDE_CODE_SESSION_ID",
    "COPILOT_AGENT_SESSION_ID",
    "OPENCODE_PID",
];

const SERVER_JOURNAL: &str = "journals/probe";
const BRIDGE_JOURNAL: &str = "journals/bridge";

/// Facts by name, such as `env PATH` or `result 2`.
type Observation = BTreeMap<String, Value>;

fn journal(sandbox: &Sandbox, name: &str, kind: &str) -> Vec<Value> {
    let text = fs::read_to_string(sandbox.path(name)).unwrap();
    let lines = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    lines.filter_map(|mut line| Some(line.get_mut(kind)?.take())).collect()
}

/// Ids of calls, sessions and progress are new in every run, so only their keys are compared.
/// No parameters are the same as empty ones.
fn without_ids(mut params: Value) -> Value {
    if params.is_null() {
        return json!({});
    }
    if let Some(meta) = params.get_mut("_meta").and_then(Value::as_object_mut) {
        meta.values_mut().for_each(|value| *value = json!("present"));
    }
    if let Some(token) = params.get_mut("progressToken") {
        *token = json!("present");
    }
    params
}

/// `sent_to_host` is the journal of the process that the host talks to.
fn observe(
    host: Host,
    sandbox: &Sandbox,
    model: &ScriptedModel,
    sent_to_host: &str,
) -> Observation {
    sandbox.write(sandbox.path(SERVER_JOURNAL), "");
    let folder = sandbox.write("packages/app/README", "").parent().unwrap().to_owned();
    let command = host.command(sandbox, model).cwd(&folder).env("PWD", &folder);
    let command = command.env("AWS_PROFILE", "work").env("SERVICE_TOKEN", "not-a-real-one");
    let calls = vec![
        ("say_back", json!({"text": "é \"quoted\"\n"})),
        ("fail_softly", json!({})),
        ("fail_hard", json!({})),
        ("send_notices", json!({})),
        ("ask_host", json!({})),
        ("echo", json!({"message": "hello"})),
        ("sum", json!({"a": 2, "b": 3})),
    ];
    let request = model.run(command, calls);

    let mut facts = Observation::new();
    let start = journal(sandbox, SERVER_JOURNAL, "start").pop().expect("the probe has started");
    facts.insert("directory".into(), start["cwd"].clone());
    for (name, value) in start["env"].as_object().unwrap() {
        // opencode sets this in the background, so it may or may not be there yet.
        if name == "npm_config_user_agent" {
            continue;
        }
        let is_new = PER_RUN_VARIABLES.contains(&name.as_str());
        let value = if is_new { "present" } else { value.as_str().unwrap() };
        // Codex puts a new temporary directory on `PATH` in every run.
        let parts = value.split(':').filter(|part| !part.contains("/codex-arg0"));
        facts.insert(format!("env {name}"), parts.collect());
    }
    for message in journal(sandbox, SERVER_JOURNAL, "received") {
        let params = without_ids(message["params"].clone());
        match message["method"].as_str().unwrap_or_default() {
            "tools/call" => facts.insert(format!("server got call {}", params["name"]), params),
            // Clarvis fetches every list when a server starts, and answers pings itself.
            method if method.ends_with("/list") || method == "ping" => None,
            // A host may first try a newer revision, which Clarvis need not repeat.
            "server/discover" => None,
            // opencode cancels each request after its answer, when Clarvis has nothing to cancel.
            "notifications/cancelled" => None,
            "" => facts.insert("server got answer".into(), message["result"].clone()),
            method => facts.insert(format!("server got {method}"), params),
        };
    }
    for message in journal(sandbox, sent_to_host, "sent") {
        let (result, error) = (&message["result"], &message["error"]);
        if let Some(method) = message["method"].as_str() {
            facts.insert(format!("host got {method}"), without_ids(message["params"].clone()));
        } else if result["serverInfo"].is_object() {
            facts.insert("host got handshake".into(), result.clone());
        } else if let Some(text) = result["content"][0]["text"].as_str() {
            facts.insert(format!("host got result {text}"), result.clone());
        } else if error["code"] == -32011 {
            facts.insert("host got error".into(), error.clone());
        } else if result["tools"].is_array() {
            facts.insert("host got tools".into(), result.clone());
        }
    }
    for tool in &request.tools {
        let name = format!("{} {}", tool.namespace.as_deref().unwrap_or_default(), tool.name);
        if name.contains("probe") || name.contains("everything") {
            facts.insert(format!("model got tool{name}"), json!([tool.description, tool.schema]));
        }
    }
    for (index, result) in request.results().into_iter().enumerate() {
        // Codex tells the model how long each call took.
        let lines = result.lines().filter(|line| !line.starts_with("Wall time"));
        facts.insert(format!("model got result {index}"), lines.collect());
    }
    facts
}

/// Puts the probe's tap between the host and the bridge of the server `probe`.
fn tap_bridge(host: Host, sandbox: &Sandbox) {
    let clarvis = sandbox.program("clarvis").to_str().unwrap().to_owned();
    let words = probe(sandbox, BRIDGE_JOURNAL);
    let script = format!(
        "#!{}\nimport runpy, sys\nsys.argv[1:1] = {}\nrunpy.run_path({})\n",
        words[0],
        json!([words[2], clarvis]),
        json!(words[1]),
    );
    let tap = sandbox.write_script(sandbox.path("tap"), &script);
    let text = fs::read_to_string(host.file(sandbox)).unwrap();
    sandbox.write(host.file(sandbox), text.replacen(&clarvis, tap.to_str().unwrap(), 1));
}

fn compare(host: Host) {
    let (sandbox, model) = (installed::sandbox(), ScriptedModel::start());
    let everything = installed::npm_program("mcp-server-everything").to_str().unwrap().to_owned();
    let servers = [("probe", probe(&sandbox, SERVER_JOURNAL)), ("everything", vec![everything])];
    host.configure(&sandbox, &model, &servers);
    let direct = observe(host, &sandbox, &model, SERVER_JOURNAL);
    let sum = &direct["model got result 6"];
    assert!(sum.to_string().contains("is 5"), "{sum}");

    let adopt = sandbox.clarvis(&["mcp", "adopt", &host.name(), "--json"]).deadline(SLOW);
    let adopted = adopt.run().success().lacks("warning:").json();
    let outcomes = adopted["servers"].as_array().unwrap().iter().map(|row| &row["outcome"]);
    assert_eq!(Vec::from_iter(outcomes), ["adopted", "adopted"]);
    tap_bridge(host, &sandbox);
    let bridged = observe(host, &sandbox, &model, BRIDGE_JOURNAL);

    let names: BTreeSet<&String> = direct.keys().chain(bridged.keys()).collect();
    let show = |fact: Option<&Value>| fact.map_or("nothing".to_owned(), Value::to_string);
    let differences =
        names.into_iter().filter(|name| direct.get(*name) != bridged.get(*name)).map(|name| {
            format!(
                "{name}\n  direct:  {}\n  bridged: {}",
                show(direct.get(name)),
                show(bridged.get(name))
            )
        });
    let differences = differences.collect::<Vec<_>>().join("\n");
    assert!(differences.is_empty(), "{host:?} differs behind Clarvis:\n{differences}");
}

#[test]
fn claude_code() {
    isolated(|| compare(Host::Claude));
}

#[test]
fn codex() {
    isolated(|| compare(Host::Codex));
}

#[test]
fn copilot() {
    isolated(|| compare(Host::Copilot));
}

#[test]
fn gemini() {
    isolated(|| compare(Host::Gemini));
}

#[test]
fn opencode() {
    isolated(|| compare(Host::Opencode));
}
