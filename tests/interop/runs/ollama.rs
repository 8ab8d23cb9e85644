//! Ollama drops the start of a long prompt unless it is asked not to.

use clarvis_tests::model::real::Ollama;
use clarvis_tests::{Output, Sandbox};
use serde_json::{Value, json};

use crate::RUN_TIMEOUT;

fn start(variables: &[(&str, &str)]) -> (Sandbox, Ollama) {
    let mut sandbox = Sandbox::new();
    let ollama = Ollama::start(&sandbox, variables);
    sandbox.set_env("OLLAMA_HOST", &ollama.address);
    (sandbox, ollama)
}

fn run(sandbox: &Sandbox, model: &str, prompt: &str, more: &[&str]) -> Output {
    let command = sandbox.clarvis(&["--json", "--model", model, "-p", prompt]).args(more);
    command.deadline(RUN_TIMEOUT).run()
}

fn events(output: &Output, kind: &str) -> Vec<Value> {
    let all = output.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    all.filter(|event| event["type"] == kind).collect()
}

#[test]
fn a_tool_call_completes_and_a_long_prompt_arrives_whole_or_not_at_all() {
    // Reading 4,096 tokens takes minutes on a small machine, so the default is made smaller.
    let (sandbox, ollama) = start(&[("OLLAMA_CONTEXT_LENGTH", "512")]);
    ollama.create(&sandbox, "smollm", include_str!("Modelfile"));
    let journal = sandbox.add_fixture("fx", &[], json!({"enabled_tools": ["add"]}));
    let ask = |model: &str, prompt: &str| run(&sandbox, model, prompt, &["--allow", "fx.add"]);

    // The model is not loaded yet, so the first request meets the default and is refused.
    let prompt = "word ".repeat(600) + "\nAdd 20 and 22.";
    let output = ask("ollama/smollm", &prompt).success().stderr_has("asking Ollama for a context");
    assert!(events(&output, "usage")[0]["input_tokens"].as_u64().unwrap() > 600);

    let output = ask("ollama/smollm", "Add 20 and 22.").success().lacks("asking Ollama");
    let answer =
        String::from_iter(events(&output, "text").iter().map(|e| e["text"].as_str().unwrap()));
    assert!(answer.contains("42"), "{}", output.stdout);
    assert_eq!(
        journal.calls("add").pop().unwrap()["params"]["arguments"],
        json!({"a": 20, "b": 22})
    );

    let too_long = ask("ollama/smollm", &"word ".repeat(10_750));
    too_long.exits(1).stderr_has("does not fit in 8192 tokens").stderr_has("shorten the prompt");
    assert!(!ollama.log().contains("truncating"));

    // Under another name, it is known by its first answer, which is then not used.
    let url = format!("http://{}/v1", ollama.address);
    let mut provider = json!({"name": "local", "kind": "openai-compatible", "base_url": url});
    sandbox.edit_user_settings(|settings| settings["providers"] = json!([provider]));
    let too_long = ask("local/smollm", &"word ".repeat(10_750));
    assert_eq!(events(&too_long, "text"), [Value::Null; 0]);
    too_long.exits(1).stderr_has("does not fit in 8192 tokens");

    (provider["kind"], provider["max_context_tokens"]) = (json!("anthropic"), json!(600));
    sandbox.edit_user_settings(|settings| settings["providers"] = json!([provider]));
    ask("local/smollm", &prompt).exits(1).stderr_has("600 tokens").stderr_has("max_context_tokens");
    ask("ollama/missing", "hi").exits(1).stderr_has("not found");
}

#[test]
fn a_real_embedding_model_finds_a_tool_that_shares_no_word_with_the_query() {
    let (sandbox, ollama) = start(&[]);
    ollama.create(&sandbox, "minilm", "");
    sandbox.add_fixture("fx", &[], json!({}));
    sandbox.edit_user_settings(|settings| {
        settings["search"] = json!({"embedding_model": "ollama/minilm"});
    });
    let search = || sandbox.clarvis(&["mcp", "tools", "--json", "--search", "a picture"]);
    // On a busy machine, a search may give up on a model that is still loading.
    let found = (0..10)
        .map(|_| search().deadline(RUN_TIMEOUT).run())
        .find(|output| output.stderr.is_empty());
    assert_eq!(found.expect("a search without a warning").json()[0]["id"], "fx.image");
}
