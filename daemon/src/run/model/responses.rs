//! The `input` of OpenAI's Responses API. genai's own leaves out a message's `phase`, which tells
//! the model's remarks between calls from its final answer.

use genai::chat::{ChatMessage, ChatRole, ContentPart};
use serde_json::{Value, json};

fn assistant_message(text: Value) -> Value {
    let content = json!([{"type": "output_text", "text": text}]);
    json!({"type": "message", "role": "assistant", "content": content})
}

fn user_content(part: ContentPart) -> Option<Value> {
    match part {
        ContentPart::Text(text) => Some(json!({"type": "input_text", "text": text})),
        ContentPart::Binary(image) => {
            Some(json!({"type": "input_image", "detail": "auto", "image_url": image.into_url()}))
        }
        _ => None,
    }
}

/// A part of an assistant's message or a tool's.
fn item(part: ContentPart) -> Option<Value> {
    Some(match part {
        ContentPart::Text(text) => assistant_message(text.into()),
        ContentPart::Custom(mut block) if block.data["type"] == "message" => {
            let mut message = assistant_message(block.data["text"].take());
            if let Some(phase) = block.data.get("phase").filter(|phase| phase.is_string()) {
                message["phase"] = phase.clone();
            }
            message
        }
        ContentPart::ThoughtSignature(encrypted) => {
            json!({"type": "reasoning", "encrypted_content": encrypted, "summary": []})
        }
        ContentPart::ToolCall(call) => json!({
            "type": "function_call",
            "call_id": call.call_id,
            "name": call.fn_name,
            "arguments": call.fn_arguments.to_string(),
        }),
        ContentPart::ToolResponse(result) => json!({
            "type": "function_call_output",
            "call_id": result.call_id,
            "output": result.content,
        }),
        _ => return None,
    })
}

pub fn input(messages: Vec<ChatMessage>) -> Value {
    let mut items = Vec::new();
    for ChatMessage { role, content, .. } in messages {
        if role != ChatRole::User {
            items.extend(content.into_iter().filter_map(item));
        } else if content.is_text_only() {
            items.push(json!({"role": "user", "content": content.into_joined_texts()}));
        } else {
            let parts = Value::from_iter(content.into_iter().filter_map(user_content));
            items.push(json!({"role": "user", "content": parts}));
        }
    }
    items.into()
}
