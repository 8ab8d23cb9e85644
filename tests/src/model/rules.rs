//! The rules that can be checked once a request is in its common shape. Those on a format's own
//! structure are in that format's module.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::reply::signature;
use super::{Api, Message, Request, Tool};

/// The thought, if any, of each answer that called a tool, by the id of its first call.
pub(super) type Issued = HashMap<String, Option<String>>;

pub(super) fn require(kept: bool, rule: impl FnOnce() -> String) -> Result<(), String> {
    if kept { Ok(()) } else { Err(rule()) }
}

fn spelled(name: &str, punctuation: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

pub(super) fn check(request: &Request, issued: &Issued) -> Result<(), String> {
    let api = request.api;
    require(!request.model.is_empty(), || "no model is named".into())?;
    require(request.tools.len() <= 128, || "more than 128 tools".into())?;
    let mut names = HashSet::new();
    for tool in &request.tools {
        require(names.insert((&tool.namespace, &tool.name)), || format!("{} repeats", tool.name))?;
        check_name(api, &tool.name)?;
        check_tool(api, tool).map_err(|rule| format!("the schema of {}: {rule}", tool.name))?;
    }
    for image in request.images() {
        let known = ["image/png", "image/jpeg", "image/webp"].contains(&image)
            || (image == "image/gif" && api != Api::Gemini);
        require(known, || format!("unsupported media type {image}"))?;
    }
    check_order(request, issued)
}

fn check_name(api: Api, name: &str) -> Result<(), String> {
    let valid = match api {
        Api::Gemini => {
            spelled(name, "_-.:", 64) && name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        }
        _ => spelled(name, "_-", 64),
    };
    require(valid, || format!("invalid tool name {name:?}"))
}

fn check_tool(api: Api, tool: &Tool) -> Result<(), String> {
    let schema = &tool.schema;
    require(schema["type"] == "object", || "the root is not of type object".into())?;
    for keyword in ["oneOf", "anyOf", "allOf", "enum", "not"] {
        require(schema.get(keyword).is_none(), || format!("{keyword} at the root"))?;
    }
    let properties = schema["properties"].as_object().ok_or("the root has no properties")?;
    for name in properties.keys() {
        let valid = api != Api::Anthropic || spelled(name, "_.-", 64);
        require(valid, || format!("invalid property name {name:?}"))?;
    }
    check_schema(schema)
}

/// The providers differ in which of these they refuse, and compatible servers refuse the most.
fn check_schema(schema: &Value) -> Result<(), String> {
    let types = ["object", "array", "string", "number", "integer", "boolean", "null"];
    let kind = &schema["type"];
    let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    let known = kind.is_null() || kinds.iter().all(|kind| types.iter().any(|known| kind == known));
    require(known, || format!("unknown type {kind}"))?;
    require(schema.get("$ref").is_none(), || "$ref is not resolved".into())?;
    let array = kinds.iter().any(|kind| kind == "array");
    require(!array || schema["items"].is_object(), || "an array has no items".into())?;
    require(schema.get("required").is_none_or(Value::is_array), || "invalid required".into())?;
    let properties = schema["properties"].as_object().into_iter().flat_map(|map| map.values());
    let branches =
        ["oneOf", "anyOf", "allOf"].map(|keyword| super::request::list(&schema[keyword]));
    let single = ["items", "additionalProperties"].map(|keyword| schema.get(keyword));
    let inner = properties.chain(branches.into_iter().flatten());
    inner.chain(single.into_iter().flatten()).try_for_each(check_schema)
}

fn check_order(request: &Request, issued: &Issued) -> Result<(), String> {
    let (api, messages) = (request.api, &request.messages);
    let opens = matches!(messages.first(), Some(Message::User { .. }));
    require(opens, || "the first message is not the user's".into())?;
    let closes = !matches!(messages.last(), Some(Message::Assistant { .. }));
    require(closes, || "the last message is the assistant's".into())?;
    let (mut open, mut ids) = (Vec::<&String>::new(), HashSet::new());
    for message in messages {
        if let Message::Result(result) = message {
            // Gemini pairs them by position.
            let position = open.iter().position(|id| **id == result.id);
            let position = position.filter(|position| api != Api::Gemini || *position == 0);
            open.remove(position.ok_or(format!("result {} follows no such call", result.id))?);
            continue;
        }
        require(open.is_empty(), || format!("no result follows {open:?}"))?;
        let Message::Assistant { text, calls, signatures } = message else { continue };
        require(!text.trim().is_empty() || !calls.is_empty(), || "an empty message".into())?;
        for call in calls {
            check_name(api, &call.name)?;
            require(spelled(&call.id, "_-", 40), || format!("invalid id {:?}", call.id))?;
            require(ids.insert(&call.id), || format!("id {} repeats", call.id))?;
            let arguments = serde_json::from_str::<Value>(&call.arguments);
            require(arguments.is_ok_and(|a| a.is_object()), || "arguments are no object".into())?;
            open.push(&call.id);
        }
        let own = signatures.iter().all(|signed| signed.starts_with(&signature(api, "")));
        require(own, || format!("another provider's signature in {signatures:?}"))?;
        if let Some(Some(thought)) = calls.first().and_then(|call| issued.get(&call.id)) {
            let returned = *signatures == [signature(api, thought)];
            require(returned, || format!("the signature of {thought:?} was not sent back"))?;
        }
    }
    require(open.is_empty(), || format!("no result follows {open:?}"))
}
