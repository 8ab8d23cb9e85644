//! OpenAI's Responses format.

use serde_json::{Value, json};

use super::reply::{Answer, halves, signature};
use super::request::{content, list, result, text, user};
use super::{Api, Call, INPUT_TOKENS, Message, OUTPUT_TOKENS, Request, Tool, event};

fn functions(tools: &Value, namespace: Option<&str>) -> Vec<Tool> {
    let read = |tool: &Value| match tool["type"].as_str() {
        Some("function") => {
            vec![Tool { namespace: namespace.map(Into::into), ..Tool::read(tool, "parameters") }]
        }
        Some("namespace") => functions(&tool["tools"], tool["name"].as_str()),
        _ => Vec::new(),
    };
    list(tools).iter().flat_map(read).collect()
}

pub fn read(request: &mut Request, items: &[Value]) -> Result<(), String> {
    request.system = text(&request.options["instructions"]);
    request.tools = functions(&request.options["tools"], None);
    let messages = &mut request.messages;
    for item in items {
        match (item["type"].as_str().unwrap_or("message"), item["role"].as_str()) {
            ("message", Some("system" | "developer")) => {
                request.system += &content(&item["content"]).0;
            }
            ("message", Some("user")) => messages.push(user(&item["content"])),
            ("function_call_output", _) => messages.push(result(&item["call_id"], &item["output"])),
            (kind @ ("message" | "reasoning" | "function_call"), _) => {
                // One turn of the assistant's is a run of items.
                if !matches!(messages.last(), Some(Message::Assistant { .. })) {
                    let (text, calls, signatures) = Default::default();
                    messages.push(Message::Assistant { text, calls, signatures });
                }
                let Some(Message::Assistant { text: said, calls, signatures }) =
                    messages.last_mut()
                else {
                    unreachable!("it was just pushed");
                };
                match kind {
                    "message" => *said += &content(&item["content"]).0,
                    "reasoning" => signatures.push(text(&item["encrypted_content"])),
                    _ => {
                        let arguments = text(&item["arguments"]);
                        calls.push(Call::new(&item["call_id"], &item["name"], arguments));
                    }
                }
            }
            (kind, _) => return Err(format!("unknown item type {kind}")),
        }
    }
    Ok(())
}

/// The events up to the end of the text, and the rest.
pub fn stream(answer: &Answer) -> [String; 2] {
    let step = |step: &str, index: usize, item: &Value| {
        let kind = format!("response.output_item.{step}");
        event(json!({"type": kind, "output_index": index, "item": item}))
    };
    let delta = |kind: &str, index: usize, delta: &str| {
        let kind = format!("response.{kind}.delta");
        event(json!({"type": kind, "output_index": index, "content_index": 0, "delta": delta}))
    };
    let mut first = event(json!({"type": "response.created", "response": {"id": "resp_1"}}));
    let (mut rest, mut output) = (String::new(), Vec::new());
    if let Some(thought) = &answer.thought {
        let signed = signature(Api::Responses, thought);
        let item =
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signed});
        first += &(step("added", 0, &item) + &step("done", 0, &item));
        output.push(item);
    }
    if !answer.text.is_empty() {
        let index = output.len();
        let mut item =
            json!({"type": "message", "id": "msg_1", "role": "assistant", "content": []});
        first += &step("added", index, &item);
        first.extend(answer.words().map(|word| delta("output_text", index, word)));
        item["content"] = json!([{"type": "output_text", "text": answer.text}]);
        rest += &step("done", index, &item);
        output.push(item);
    }
    for call in &answer.calls {
        let index = output.len();
        let mut item = json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": ""});
        if let Some(namespace) = &call.namespace {
            item["namespace"] = json!(namespace);
        }
        rest += &step("added", index, &item);
        rest.extend(
            halves(&call.arguments).map(|half| delta("function_call_arguments", index, half)),
        );
        item["arguments"] = json!(call.arguments);
        rest += &step("done", index, &item);
        output.push(item);
    }
    let usage = json!({
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    });
    let response = json!({
        "id": "resp_1", "status": "completed", "model": "model", "output": output, "usage": usage,
    });
    [first, rest + &event(json!({"type": "response.completed", "response": response}))]
}
