//! Wire formats, keys, and what happens when a provider fails.

use std::time::Duration;

use clarvis_tests::Sandbox;
use clarvis_tests::model::{Api, INPUT_TOKENS, Model, OUTPUT_TOKENS, Reply};
use clarvis_tests::remote::Proxy;
use serde_json::json;

use crate::{assert_has, events, go, set, with_fixture, with_model};

#[test]
fn every_format_carries_calls_images_signatures_and_usage() {
    for api in Api::ALL {
        let calls = Reply::text("Let me see.")
            .thinking("two things to do")
            .and_call("add", json!({"a": 2, "b": 3}))
            .and_call("image", json!({}));
        let model = Model::script([calls, Reply::text("It is 5."), Reply::text("Still 5.")]);
        let (sandbox, _) = with_fixture(&model, api);
        let output = go(&sandbox, &["--format", "jsonl"]).success();
        let finished = &events(&output, "finished")[0];
        assert_eq!(finished["input_tokens"], 2 * INPUT_TOKENS, "{api:?}");
        assert_eq!(finished["output_tokens"], 2 * OUTPUT_TOKENS, "{api:?}");

        // The signature must also come back from the journal.
        sandbox.stop_daemon();
        assert_eq!(go(&sandbox, &["--continue"]).text(), "Still 5.");
        let requests = model.requests();
        for request in &requests[1..] {
            assert_eq!(
                (request.results()[0], request.images()),
                ("5", vec!["image/png"]),
                "{api:?}"
            );
            assert_eq!(request.tools, requests[0].tools);
            assert_eq!(request.system, requests[0].system);
        }
    }
}

#[test]
fn a_conversation_moves_between_providers_without_their_state() {
    let model = Model::answering(|request| match request.last_result() {
        Some(result) => Reply::text(result).thinking("done"),
        None => Reply::call("echo", json!({"text": request.api.kind()})).thinking("hm"),
    });
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    set(&sandbox, "providers", json!(Api::ALL.map(|api| model.provider(api.kind(), api))));
    for (index, api) in Api::ALL.iter().chain(&Api::ALL).enumerate() {
        let name = format!("{}/model", api.kind());
        let flags = ["--model", &name, "--continue"];
        assert_eq!(go(&sandbox, &flags[..if index == 0 { 2 } else { 3 }]).text(), api.kind());
    }
    assert_eq!(model.requests().last().unwrap().results().len(), 8);
}

#[test]
fn a_model_s_name_is_sent_as_it_was_written() {
    let model = Model::answering(|request| Reply::text(&*request.model));
    for api in [Api::Chat, Api::Responses, Api::Anthropic] {
        let sandbox = with_model(&model, api);
        for name in ["org/llama:8b", "qwen3-max", "a::b"] {
            assert_eq!(go(&sandbox, &["--model", &format!("scripted/{name}")]).text(), name);
        }
    }
}

#[test]
fn the_usual_variables_work_with_no_settings() {
    let model = Model::answering(|request| Reply::text(request.key().unwrap_or("no key")));
    let (sandbox, origin) = (Sandbox::new(), format!("http://{}", model.address()));
    for (name, url_variable, url, key_variable) in [
        ("openai/m", "OPENAI_BASE_URL", model.base_url(Api::Responses), "OPENAI_API_KEY"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", origin.clone(), "ANTHROPIC_API_KEY"),
        ("google/m", "GOOGLE_GEMINI_BASE_URL", origin.clone(), "GEMINI_API_KEY"),
    ] {
        let command = || sandbox.clarvis(&["-p", "hi", "--model", name]).env(url_variable, &url);
        assert_eq!(command().env(key_variable, "first\n").run().text(), "first");
        assert_eq!(command().env(key_variable, "second").run().text(), "second");
        command().run().exits(2).stderr_has(key_variable);
    }
    let ollama = sandbox.clarvis(&["-p", "hi", "--model", "ollama/m"]);
    assert_eq!(ollama.env("OLLAMA_HOST", model.address().to_string()).run().text(), "no key");
}

#[test]
fn the_daemon_s_own_keys_are_never_used() {
    let model = Model::answering(|request| Reply::text(request.key().unwrap_or("no key")));
    let sandbox = with_model(&model, Api::Responses);
    let daemon = sandbox.command(sandbox.program("clarvisd"));
    let daemon = daemon.env("OPENAI_API_KEY", "the-daemon's").env("KEY", "the-daemon's").spawn();
    clarvis_tests::wait_until("the daemon", || sandbox.daemon_status().is_some());
    let with_usual_key = sandbox.clarvis(&["-p", "hi"]).env("OPENAI_API_KEY", "for-openai-only");
    assert_eq!(with_usual_key.run().text(), "no key");
    sandbox.edit_user_settings(|settings| settings["providers"][0]["api_key_env"] = json!("KEY"));
    go(&sandbox, &[]).exits(2).stderr_has("variable KEY is not set").stderr_has("settings.json:");
    assert_eq!(sandbox.clarvis(&["-p", "hi"]).env("KEY", "mine").run().text(), "mine");
    sandbox.run(&["daemon", "stop"]).success();
    daemon.finish();
}

#[test]
fn a_key_may_be_a_stored_secret_and_is_never_shown() {
    let model = Model::answering(|request| {
        Reply::status(401, &format!("Incorrect API key: {}", request.key().unwrap()))
    });
    let sandbox = with_model(&model, Api::Chat);
    sandbox.edit_user_settings(|settings| {
        settings["providers"][0]["api_key"] = json!("${secret:KEY}")
    });
    go(&sandbox, &[]).exits(2).stderr_has("clarvis secret set KEY");
    sandbox.clarvis(&["secret", "set", "KEY"]).stdin("sk-very-secret").run().success();
    go(&sandbox, &[]).exits(1).stderr_has("401").stderr_has("secret KEY").lacks("very-secret");
    let [request] = &model.requests()[..] else { panic!("a 401 must not be retried") };
    assert_eq!(request.key(), Some("sk-very-secret"));
    assert!(!sandbox.daemon_log().contains("very-secret"));
}

#[test]
fn a_missing_or_mistyped_model_says_what_to_do() {
    let sandbox = Sandbox::new();
    go(&sandbox, &[]).exits(2).stderr_has("--model").stderr_has("default_model");
    go(&sandbox, &["--model", "llama3"]).exits(2).stderr_has("PROVIDER/MODEL");
    go(&sandbox, &["--model", "ollama"]).exits(2).stderr_has("`ollama/MODEL`");
    go(&sandbox, &["--model", "antropic/x"]).exits(2).stderr_has("did you mean `anthropic`");
    assert_eq!(sandbox.run(&["conversations", "--json"]).json(), json!([]));
}

#[test]
fn rate_limits_and_server_errors_are_retried_when_the_provider_says() {
    for api in Api::ALL {
        let limited = Reply::status(429, "slow down").header("retry-after", "1");
        let overloaded = Reply::status(529, "overloaded").header("retry-after", "0");
        let model = Model::script([limited, overloaded, Reply::text("").cut(), Reply::text("ok")]);
        let output =
            go(&with_model(&model, api), &[]).stderr_has("slow down; trying again in 1.0 s");
        assert_eq!(output.text(), "ok");
        let requests = model.requests();
        assert!(requests[1].received - requests[0].received >= Duration::from_secs(1));
    }
}

#[test]
fn retries_are_bounded() {
    let model = Model::answering(|_| Reply::status(503, "down").header("retry-after", "0"));
    go(&with_model(&model, Api::Chat), &[]).exits(1).stderr_has("answered 503: down");
    assert_eq!(model.requests().len(), 5);

    let model = Model::script([Reply::status(429, "tomorrow").header("retry-after", "86400")]);
    go(&with_model(&model, Api::Chat), &[]).exits(1).stderr_has("wait 86400 s");
}

#[test]
fn an_answer_that_is_cut_off_fails_and_is_not_repeated() {
    for api in Api::ALL {
        let model = Model::script([Reply::text("Half of").and_call("count", json!({})).cut()]);
        let (sandbox, journal) = with_fixture(&model, api);
        assert_eq!(go(&sandbox, &[]).exits(3).stderr_has("cut off").stdout, "Half of\n");
        assert!(journal.calls("count").is_empty());
    }
}

#[test]
fn a_provider_that_is_not_running_is_named() {
    let model = Model::script([]);
    let sandbox = with_model(&model, Api::Chat);
    let address = format!("127.0.0.1:{}", clarvis_tests::remote::free_port());
    let url = format!("http://{address}/v1");
    sandbox.edit_user_settings(|settings| settings["providers"][0]["base_url"] = json!(url));
    go(&sandbox, &[]).exits(3).stderr_has("cannot reach provider `scripted`").stderr_has(&address);
}

#[test]
fn model_requests_honour_the_caller_s_proxy_and_ca() {
    let (model, proxy) = (Model::answering(|_| Reply::text("ok")), Proxy::start());
    let sandbox = with_model(&model, Api::Chat);
    let direct = sandbox.clarvis(&["-p", "hi"]).env("HTTP_PROXY", &proxy.url);
    assert_eq!(direct.env("NO_PROXY", "127.0.0.1").run().text(), "ok");
    assert!(proxy.ports().is_empty());

    let url = Proxy::secure(&model.base_url(Api::Chat));
    sandbox.edit_user_settings(|settings| settings["providers"][0]["base_url"] = json!(url));
    let proxied = || sandbox.clarvis(&["-p", "hi"]).env("HTTPS_PROXY", &proxy.url);
    assert_has(&proxied().run().exits(3).stderr, "SSL_CERT_FILE");
    let authority = sandbox.write("ca.pem", &proxy.authority);
    assert_eq!(proxied().env("SSL_CERT_FILE", authority).run().text(), "ok");
}
