//! What particular services need beyond their wire format. The replies follow each one's docs.

use clarvis_proto::v1::ListModelsRequest;
use clarvis_proto::v1::runs_client::RunsClient;
use clarvis_tests::model::{Api, Model, Reply};
use serde_json::{Value, json};

use crate::{go, with_fixture, with_model};

/// A Chat Completions stream with these deltas.
fn deltas(deltas: impl IntoIterator<Item = Value>) -> Reply {
    let chunks = deltas.into_iter().map(|delta| json!({"choices": [{"index": 0, "delta": delta}]}));
    Reply::events(chunks.chain([json!("[DONE]")]))
}

/// A Responses stream with these output items.
fn items(items: &[Value]) -> Reply {
    let mut events = Vec::new();
    for (index, item) in items.iter().enumerate() {
        if let Some(text) = item["content"][0]["text"].as_str() {
            events.push(json!({"type": "response.output_text.delta", "delta": text}));
        }
        events.push(
            json!({"type": "response.output_item.done", "output_index": index, "item": item}),
        );
    }
    let response = json!({"id": "r", "status": "completed", "model": "m", "output": items});
    events.push(json!({"type": "response.completed", "response": response}));
    Reply::events(events)
}

fn assistant_messages(model: &Model) -> Vec<Value> {
    let messages = model.requests().last().unwrap().raw_messages.clone();
    messages.into_iter().filter(|message| message["role"] == "assistant").collect()
}

#[test]
fn openrouter_gets_its_reasoning_details_back_and_a_cache_mark_for_claude() {
    let piece = |text: &str, signature: Value| {
        let detail =
            json!({"type": "reasoning.text", "index": 0, "text": text, "signature": signature});
        json!({"reasoning": text, "reasoning_details": [detail]})
    };
    let encrypted = json!({"type": "reasoning.encrypted", "index": 1, "data": "AAAA"});
    let call = json!({"index": 0, "id": "c1", "function": {"name": "count", "arguments": "{}"}});
    let first = deltas([
        piece("Let me ", Value::Null),
        piece("count.", json!("signed")),
        json!({"reasoning_details": [encrypted], "tool_calls": [call]}),
    ]);
    let model = Model::script([first, Reply::text("1"), Reply::text("again"), Reply::text("ok")]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    go(&sandbox, &["--model", "scripted/anthropic/claude-sonnet-4.5"]).success();
    sandbox.stop_daemon();
    go(&sandbox, &["--continue"]).success();
    let whole = json!({"type": "reasoning.text", "index": 0, "text": "Let me count.", "signature": "signed"});
    assert_eq!(assistant_messages(&model)[0]["reasoning_details"], json!([whole, encrypted]));
    assert_eq!(model.requests()[0].options["cache_control"], json!({"type": "ephemeral"}));

    go(&sandbox, &["--continue", "--model", "scripted/openai/gpt-5.6"]).success();
    assert!(assistant_messages(&model)[0].get("reasoning_details").is_none());
    assert!(model.requests()[3].options.get("cache_control").is_none());
}

#[test]
fn a_gateway_s_error_shows_its_cause_and_is_not_retried() {
    let raw = json!({"error": {"message": "max_tokens is too large"}}).to_string();
    let error = json!({"error": {"code": 400, "message": "Provider returned error", "metadata": {"raw": raw}}});
    for reply in [Reply::body(400, error.clone()), Reply::events([error])] {
        let model = Model::script([reply]);
        let output = go(&with_model(&model, Api::Chat), &[]);
        output.exits(1).stderr_has("Provider returned error: max_tokens is too large");
    }
}

#[test]
fn the_reasoning_of_every_reply_to_a_prompt_with_calls_goes_back() {
    let model = Model::script([
        Reply::text("hello").thinking("no calls"),
        Reply::call("count", json!({})).thinking("first"),
        Reply::text("1").thinking("second"),
        Reply::text("ok"),
        Reply::status(400, "The `reasoning_content` in the thinking mode must be passed back"),
        Reply::text("ok"),
    ]);
    let (sandbox, _) = with_fixture(&model, Api::Chat);
    let sent = || {
        Value::from_iter(assistant_messages(&model).iter().map(|m| m["reasoning_content"].clone()))
    };
    go(&sandbox, &[]).success();
    go(&sandbox, &["--continue"]).success();
    go(&sandbox, &["--continue"]).success();
    assert_eq!(sent(), json!([null, "first", "second"]));
    // A provider that asks for more gets it all, and nothing is taken away.
    go(&sandbox, &["--continue"]).success();
    assert_eq!(sent(), json!(["no calls", "first", "second", ""]));
}

#[test]
fn a_prompt_that_gemini_blocks_fails_at_once_and_is_not_sent_again() {
    let blocked = json!({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}});
    let model = Model::script([Reply::events([blocked]), Reply::text("ok")]);
    let sandbox = with_model(&model, Api::Gemini);
    go(&sandbox, &[]).exits(1).stderr_has("blocked the prompt: PROHIBITED_CONTENT");
    sandbox.run(&["-p", "other", "--continue"]).success();
    assert_eq!(model.requests()[1].prompts(), ["other"]);
}

#[test]
fn openai_gets_each_message_s_phase_back_and_the_effort_in_the_name() {
    let message = |phase: &str, text: &str| {
        let content = json!([{"type": "output_text", "text": text}]);
        json!({"type": "message", "role": "assistant", "content": content, "phase": phase})
    };
    let said = [message("commentary", "Looking. "), message("final_answer", "Done.")];
    let model = Model::script([items(&said), Reply::text("ok"), Reply::text("ok")]);
    let sandbox = with_model(&model, Api::Responses);
    assert_eq!(go(&sandbox, &["--model", "scripted/gpt-5.4-high"]).text(), "Looking. Done.");
    sandbox.stop_daemon();
    go(&sandbox, &["--continue"]).success();
    assert_eq!(assistant_messages(&model), said);
    go(&sandbox, &["--model", "scripted/gpt-5.1-codex-max"]).success();
    let asked = Vec::from_iter(
        model
            .requests()
            .iter()
            .map(|request| (request.model.clone(), request.options["reasoning"].clone())),
    );
    assert_eq!(asked[0], ("gpt-5.4".into(), json!({"effort": "high"})));
    assert_eq!(asked[2], ("gpt-5.1-codex-max".into(), Value::Null));
}

#[test]
fn a_refusal_is_shown_and_fails_the_run() {
    let content = json!([{"type": "refusal", "refusal": "I cannot help."}]);
    for (api, reply) in [
        (
            Api::Responses,
            items(&[json!({"type": "message", "role": "assistant", "content": content})]),
        ),
        (Api::Chat, deltas([json!({"refusal": "I cannot "}), json!({"refusal": "help."})])),
    ] {
        let model = Model::script([reply]);
        go(&with_model(&model, api), &[]).exits(1).stderr_has("refused: I cannot help.");
    }
}

#[test]
fn a_compatible_server_gets_no_cache_option_whatever_the_model_s_name() {
    let model = Model::script([Reply::text("ok")]);
    go(&with_model(&model, Api::Chat), &["--model", "scripted/gpt-5.6"]).success();
    let options = model.requests()[0].options.to_string();
    assert!(!options.contains("cache"), "{options}");
}

#[test]
fn ollama_behind_a_gateway_draws_a_notice_when_the_prompt_may_not_fit() {
    let chunk =
        json!({"system_fingerprint": "fp_ollama", "choices": [{"delta": {"content": "ok"}}]});
    let model = Model::answering(move |_| Reply::events([chunk.clone(), json!("[DONE]")]));
    let sandbox = with_model(&model, Api::Chat);
    go(&sandbox, &[]).success().lacks("drops the start");
    sandbox.run(&["-p", &"word ".repeat(5000)]).success().stderr_has("drops the start");
}

#[tokio::test]
async fn every_page_of_a_model_list_is_read() {
    for api in Api::ALL {
        let model = Model::script([]);
        model.serve_other(move |uri, _| {
            Some(match (api, uri.query()) {
                (Api::Gemini, None) => {
                    json!({"models": [{"name": "models/b"}], "nextPageToken": "t"})
                }
                (Api::Gemini, Some("pageToken=t")) => json!({"models": [{"name": "models/a"}]}),
                (_, None) => json!({"data": [{"id": "b"}], "has_more": true, "last_id": "b"}),
                (Api::Anthropic, Some("after_id=b"))
                | (Api::Chat | Api::Responses, Some("after=b")) => {
                    json!({"data": [{"id": "a"}], "has_more": false})
                }
                _ => return None,
            })
        });
        let sandbox = with_model(&model, api);
        let session = sandbox.session().await;
        let request =
            ListModelsRequest { session: session.reference(), provider: "scripted".into() };
        let listed = RunsClient::new(session.channel.clone()).list_models(request).await.unwrap();
        assert_eq!(listed.into_inner().models, ["scripted/a", "scripted/b"], "{api:?}");
    }
}
