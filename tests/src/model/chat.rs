//! OpenAI's Chat Completions format.

use serde_json::{Value, json};

use super::reply::{Answer, halves};
use super::request::{content, list, result, text, user};
use super::rules::require;
use super::{Call, INPUT_TOKENS, Message, OUTPUT_TOKENS, Request, Tool, event};

pub fn read(request: &mut Request, messages: &[Value]) -> Result<(), String> {
    require(request.options["tools"] != json!([]), || "`tools` is empty".into())?;
    let tools = list(&request.options["tools"]).iter();
    request.tools = tools.map(|tool| Tool::read(&tool["function"], "parameters")).collect();
    for message in messages {
        let parts = &message["content"];
        let read = match text(&message["role"]).as_str() {
            "system" | "developer" => {
                request.system += &content(parts).0;
                continue;
            }
            "user" => user(parts),
            "assistant" => Message::Assistant {
                text: content(parts).0,
                calls: list(&message["tool_calls"]).iter().map(call).collect(),
                signatures: Vec::from_iter(message.get("reasoning_content").map(text)),
            },
            "tool" => {
                require(content(parts).1.is_empty(), || "an image in a tool message".into())?;
                result(&message["tool_call_id"], parts)
            }
            role => return Err(format!("unknown role {role}")),
        };
        request.messages.push(read);
    }
    Ok(())
}

fn call(call: &Value) -> Call {
    Call::new(&call["id"], &call["function"]["name"], text(&call["function"]["arguments"]))
}

/// The events up to the end of the text, and the rest.
pub fn stream(answer: &Answer) -> [String; 2] {
    let delta = |delta: Value| event(json!({"choices": [{"index": 0, "delta": delta}]}));
    let mut first = delta(json!({"role": "assistant"}));
    first.extend(answer.thought.iter().map(|thought| delta(json!({"reasoning_content": thought}))));
    first.extend(answer.words().map(|word| delta(json!({"content": word}))));
    let mut rest = String::new();
    for (index, call) in answer.calls.iter().enumerate() {
        let [start, end] = halves(&call.arguments);
        let function = json!({"name": call.name, "arguments": start});
        let opening =
            json!({"index": index, "id": call.id, "type": "function", "function": function});
        rest += &delta(json!({"tool_calls": [opening]}));
        rest += &delta(json!({"tool_calls": [{"index": index, "function": {"arguments": end}}]}));
    }
    let reason = if answer.calls.is_empty() { "stop" } else { "tool_calls" };
    rest += &event(json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}));
    let usage = json!({"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS});
    rest += &event(json!({"choices": [], "usage": usage}));
    [first, rest + "data: [DONE]\n\n"]
}
