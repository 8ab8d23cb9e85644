//! The request and the streamed answer of Ollama's `/api/chat`.

use genai::chat::{
    self, BinarySource, ChatMessage, ChatRequest, ChatStreamEvent, ContentPart, MessageContent,
    StreamChunk, StreamEnd,
};
use http::HeaderMap;
use serde_json::{Value, json};

use crate::provider::Access;
use crate::run::model::Failure;
use crate::session::toolbox::tokens;

/// A guess, since it depends on the model.
const IMAGE_TOKENS: usize = 1000;

/// One message, or one for each result in it.
fn write_message(ChatMessage { role, content, .. }: ChatMessage, messages: &mut Vec<Value>) {
    let (mut texts, mut images, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    let mut message = json!({"role": role.to_string().to_lowercase()});
    for part in content {
        match part {
            ContentPart::Text(text) => texts.push(text),
            ContentPart::ReasoningContent(text) => message["thinking"] = text.into(),
            ContentPart::Binary(chat::Binary { source: BinarySource::Base64(data), .. }) => {
                images.push(json!(data));
            }
            ContentPart::ToolCall(call) => calls.push(json!({
                "id": call.call_id,
                "function": {"name": call.fn_name, "arguments": call.fn_arguments},
            })),
            ContentPart::ToolResponse(result) => messages.push(json!({
                "role": "tool",
                "tool_call_id": result.call_id,
                "tool_name": result.fn_name,
                "content": result.content,
            })),
            _ => {}
        }
    }
    if role != chat::ChatRole::Tool {
        message["content"] = texts.join("\n\n").into();
        for (name, items) in [("images", images), ("tool_calls", calls)] {
            if !items.is_empty() {
                message[name] = items.into();
            }
        }
        messages.push(message);
    }
}

/// The body of a chat request, and an estimate of its prompt's tokens.
pub fn write_body(model: &str, request: ChatRequest) -> (Value, usize) {
    let mut messages = vec![json!({"role": "system", "content": request.system})];
    request.messages.into_iter().for_each(|message| write_message(message, &mut messages));
    let tools = Value::from_iter(request.tools.into_iter().flatten().map(|tool| {
        let function =
            json!({"name": tool.name.to_string(), "description": tool.description, "parameters": tool.schema});
        json!({"type": "function", "function": function})
    }));
    let cost = |message: &Value| {
        let texts = ["content", "thinking", "tool_calls"].map(|member| message[member].to_string());
        let images = message["images"].as_array().map_or(0, Vec::len);
        texts.iter().map(|text| tokens::estimate(text)).sum::<usize>() + images * IMAGE_TOKENS
    };
    let estimate = messages.iter().map(cost).sum::<usize>() + tokens::estimate(&tools.to_string());
    let mut body = json!({"model": model, "stream": true, "truncate": false, "shift": false});
    (body["messages"], body["tools"]) = (messages.into(), tools);
    (body, estimate)
}

/// What has arrived of an answer, apart from its text.
#[derive(Default)]
pub struct Received {
    thinking: String,
    calls: Vec<ContentPart>,
}

impl Received {
    /// The events in one line of the answer.
    pub fn read(&mut self, access: &Access, line: &str) -> Result<Vec<ChatStreamEvent>, Failure> {
        let chunk: Value = serde_json::from_str(line).map_err(|_| access.unreadable_answer())?;
        if chunk.get("error").is_some() {
            return Err(Failure::refusal(access, None, line, &HeaderMap::new()));
        }
        let (message, mut events) = (&chunk["message"], Vec::new());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let piece = |member: &str| {
            let content = text(&message[member]);
            (!content.is_empty()).then_some(StreamChunk { content })
        };
        self.thinking += &text(&message["thinking"]);
        events.extend(piece("thinking").map(ChatStreamEvent::ReasoningChunk));
        events.extend(piece("content").map(ChatStreamEvent::Chunk));
        for call in message["tool_calls"].as_array().into_iter().flatten() {
            self.calls.push(ContentPart::ToolCall(chat::ToolCall {
                call_id: text(&call["id"]),
                fn_name: text(&call["function"]["name"]),
                fn_arguments: call["function"]["arguments"].clone(),
                thought_signatures: None,
            }));
        }
        if chunk["done"] == true {
            let tokens = |member: &str| chunk[member].as_i64()?.try_into().ok();
            let Self { thinking, calls } = std::mem::take(self);
            events.push(ChatStreamEvent::End(StreamEnd {
                captured_usage: Some(chat::Usage {
                    prompt_tokens: tokens("prompt_eval_count"),
                    completion_tokens: tokens("eval_count"),
                    ..chat::Usage::default()
                }),
                captured_stop_reason: Some(text(&chunk["done_reason"]).into()),
                captured_content: Some(MessageContent::from_parts(calls)),
                captured_reasoning_content: Some(thinking).filter(|text| !text.is_empty()),
                ..StreamEnd::default()
            }));
        }
        Ok(events)
    }
}
