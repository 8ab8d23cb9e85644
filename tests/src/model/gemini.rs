//! Google's `streamGenerateContent` format.

use serde_json::{Value, json};

use super::reply::{Answer, signature};
use super::request::{content, list, result, text, user};
use super::rules::require;
use super::{Api, Call, INPUT_TOKENS, Message, OUTPUT_TOKENS, Request, Tool, event};

pub fn model_in(path: &str) -> Option<&str> {
    path.strip_prefix("/v1beta/models/")?.strip_suffix(":streamGenerateContent")
}

/// Each client chooses its own name for a function's output.
fn output(response: &Value) -> &Value {
    ["content", "output", "error"]
        .iter()
        .find_map(|name| response.get(name))
        .unwrap_or(&Value::Null)
}

pub fn read(request: &mut Request, contents: &[Value]) -> Result<(), String> {
    request.system = content(&request.options["systemInstruction"]["parts"]).0;
    let tools = list(&request.options["tools"]).iter();
    let declarations = tools.flat_map(|tool| list(&tool["functionDeclarations"]));
    request.tools = declarations.map(|tool| Tool::read(tool, "parametersJsonSchema")).collect();
    let mut called = Vec::new();
    for turn in contents {
        let parts = list(&turn["parts"]);
        require(!parts.is_empty(), || "a turn has no parts".into())?;
        let of = |kind: &'static str| parts.iter().filter_map(move |part| part.get(kind));
        let answered = Vec::from_iter(of("functionResponse").map(|response| &response["name"]));
        require(answered == called, || format!("{answered:?} does not answer {called:?}"))?;
        called = of("functionCall").map(|call| &call["name"]).collect();
        match text(&turn["role"]).as_str() {
            "user" if answered.is_empty() => request.messages.push(user(&turn["parts"])),
            "user" => {
                let results = of("functionResponse");
                request.messages.extend(results.map(|r| result(&r["id"], output(&r["response"]))));
            }
            "model" => {
                let follows = matches!(request.messages.last(), Some(Message::Assistant { .. }));
                require(!follows || called.is_empty(), || "a call follows a model turn".into())?;
                let call = |c: &Value| Call::new(&c["id"], &c["name"], c["args"].to_string());
                // In a turn with calls, the signature counts only on the first of them.
                let first_call = parts.iter().find(|part| part.get("functionCall").is_some());
                let signed = first_call.or(parts.last()).and_then(|p| p.get("thoughtSignature"));
                request.messages.push(Message::Assistant {
                    text: content(&turn["parts"]).0,
                    calls: of("functionCall").map(call).collect(),
                    signatures: Vec::from_iter(signed.map(text)),
                });
            }
            role => return Err(format!("unknown role {role}")),
        }
    }
    Ok(())
}

/// The events up to the end of the text, and the rest.
pub fn stream(answer: &Answer) -> [String; 2] {
    let chunk =
        |parts: Value| json!({"candidates": [{"content": {"role": "model", "parts": parts}}]});
    let first = answer.words().map(|word| event(chunk(json!([{"text": word}])))).collect();
    let mut parts = Vec::from_iter(answer.calls.iter().map(|call| {
        let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
        json!({"functionCall": {"id": call.id, "name": call.name, "args": arguments}})
    }));
    if parts.is_empty() {
        parts.push(json!({"text": ""}));
    }
    if let Some(thought) = &answer.thought {
        parts[0]["thoughtSignature"] = json!(signature(Api::Gemini, thought));
    }
    let mut last = chunk(json!(parts));
    last["candidates"][0]["finishReason"] = json!("STOP");
    last["usageMetadata"] =
        json!({"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS});
    [first, event(last)]
}
