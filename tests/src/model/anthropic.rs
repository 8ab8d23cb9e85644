//! Anthropic's Messages format.

use serde_json::{Value, json};

use super::reply::{Answer, halves, signature};
use super::request::{content, list, result, text, user};
use super::rules::require;
use super::{Api, Call, INPUT_TOKENS, Message, OUTPUT_TOKENS, Request, Tool, event};

pub fn read(request: &mut Request, messages: &[Value]) -> Result<(), String> {
    let options = &request.options;
    require(request.headers.contains_key("anthropic-version"), || "no version header".into())?;
    require(options["max_tokens"].is_u64(), || "no max_tokens".into())?;
    request.system = content(&options["system"]).0;
    let tools = list(&options["tools"]);
    request.tools = tools.iter().map(|tool| Tool::read(tool, "input_schema")).collect();
    let blocks = messages.iter().flat_map(|message| list(&message["content"]));
    let blocks = blocks.chain(tools).chain(list(&options["system"]));
    let marks = blocks.filter(|block| block.get("cache_control").is_some()).count();
    require(marks <= 4, || "more than 4 blocks with cache_control".into())?;
    for message in messages {
        let blocks = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            blocks => list(blocks).to_vec(),
        };
        let blank = |block: &Value| block["text"].as_str().is_some_and(|t| t.trim().is_empty());
        require(!blocks.is_empty() && !blocks.iter().any(blank), || "empty content".into())?;
        let of = |kind: &'static str| blocks.iter().filter(move |block| block["type"] == kind);
        let leads = |kind| blocks[..of(kind).count()].iter().all(|block| block["type"] == kind);
        match text(&message["role"]).as_str() {
            "user" => {
                require(leads("tool_result"), || "tool_result blocks must come first".into())?;
                let results = of("tool_result");
                request.messages.extend(results.map(|r| result(&r["tool_use_id"], &r["content"])));
                let rest = &blocks[of("tool_result").count()..];
                request.messages.extend((!rest.is_empty()).then(|| user(&json!(rest))));
            }
            "assistant" => {
                require(leads("thinking"), || "thinking blocks must come first".into())?;
                let intact = of("thinking").all(|block| {
                    block["signature"] == signature(Api::Anthropic, &text(&block["thinking"]))
                });
                require(intact, || "a thinking block was modified".into())?;
                let call = |c: &Value| Call::new(&c["id"], &c["name"], c["input"].to_string());
                request.messages.push(Message::Assistant {
                    text: content(&message["content"]).0,
                    calls: of("tool_use").map(call).collect(),
                    signatures: of("thinking").map(|block| text(&block["signature"])).collect(),
                });
            }
            role => return Err(format!("unknown role {role}")),
        }
    }
    Ok(())
}

/// The events up to the end of the text, and the rest.
pub fn stream(answer: &Answer) -> [String; 2] {
    let mut next = 0;
    let mut block = |start: Value, deltas: Vec<Value>| {
        let index = next;
        next += 1;
        let delta = |delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        [json!({"type": "content_block_start", "index": index, "content_block": start})]
            .into_iter()
            .chain(deltas.into_iter().map(delta))
            .chain([json!({"type": "content_block_stop", "index": index})])
            .map(event)
            .collect::<String>()
    };
    let usage = json!({"input_tokens": INPUT_TOKENS, "output_tokens": 0});
    let message = json!({"id": "msg_1", "role": "assistant", "content": [], "usage": usage});
    let mut first = event(json!({"type": "message_start", "message": message}));
    if let Some(thought) = &answer.thought {
        let deltas = vec![
            json!({"type": "thinking_delta", "thinking": thought}),
            json!({"type": "signature_delta", "signature": signature(Api::Anthropic, thought)}),
        ];
        first += &block(json!({"type": "thinking", "thinking": ""}), deltas);
    }
    if !answer.text.is_empty() {
        let deltas = answer.words().map(|word| json!({"type": "text_delta", "text": word}));
        first += &block(json!({"type": "text", "text": ""}), deltas.collect());
    }
    let mut rest = String::new();
    for call in &answer.calls {
        let start = json!({"type": "tool_use", "id": call.id, "name": call.name, "input": {}});
        let delta = |half| json!({"type": "input_json_delta", "partial_json": half});
        rest += &block(start, halves(&call.arguments).map(delta).into());
    }
    let reason = if answer.calls.is_empty() { "end_turn" } else { "tool_use" };
    let usage = json!({"output_tokens": OUTPUT_TOKENS});
    rest +=
        &event(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}));
    [first, rest + &event(json!({"type": "message_stop"}))]
}
