//! What must change in a message when the host's revision is not the server's.

use serde_json::{Value, json};

use super::exchange::Exchange;
use crate::error::{Cause, Error};
use crate::json::{Json, Members};
use crate::mcp::input;
use crate::mcp::wire::{self, Reply};

/// "Resource not found", which the stateless era replaced with "invalid params".
const RESOURCE_NOT_FOUND: i64 = -32002;
const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// What the stateless era requires of a result, and an older server leaves out.
pub fn required_members(method: &str, reply: &Reply) -> Members {
    let is_cacheable = (method.ends_with("/list")
        || matches!(method, "resources/read" | "server/discover"))
        && !input::is_required(reply);
    let mut added = Members::default();
    let mut require = |name: &str, value: Json| {
        if reply.members.get(name).is_none() {
            added.set(name, value);
        }
    };
    require("resultType", Json::of("complete"));
    if is_cacheable {
        require("ttlMs", Json::of(&0));
        require("cacheScope", Json::of("private"));
    }
    added
}

/// Gives a server's error a form that the host can act on.
pub fn error_for(exchange: &Exchange, error: Error) -> Error {
    match (wire::error_code(&error), error.cause()) {
        (Some(RESOURCE_NOT_FOUND), Some(Cause::Rpc(object))) if exchange.is_stateless() => {
            let object = object.members().unwrap_or_default();
            let object = object.with("code", Json::of(&wire::INVALID_PARAMS)).to_json();
            error.caused_by(Cause::Rpc(object))
        }
        // The stateless era has no such error, and a host without URL mode would not show the page.
        (Some(wire::URL_ELICITATION_REQUIRED), _)
            if exchange.is_stateless() || !exchange.elicitation().url =>
        {
            Error { cause: None, ..input::with_addresses(error) }
        }
        _ => error,
    }
}

/// A stateless host gets log messages only from the level that its request asks for.
pub fn reaches_stateless_host(method: &str, params: &Members, log_level: Option<&Json>) -> bool {
    let rank = |level: Option<&Json>| {
        let level = level?.text()?;
        LOG_LEVELS.iter().position(|known| *known == level)
    };
    match method {
        "notifications/message" => rank(log_level)
            .is_some_and(|least| rank(params.get("level")).is_none_or(|it| it >= least)),
        "notifications/elicitation/complete" | "notifications/tasks/status" => false,
        _ => true,
    }
}

pub fn is_for_object(schema: &Json) -> bool {
    schema.get("type").is_some_and(|kind| kind.as_str() == r#""object""#)
}

/// Before the stateless era, structured content is an object. The TypeScript SDK puts any other
/// under `result` for an older host, and so do we. This is the schema for that.
pub fn wrapped_output_schema(schema: &Json) -> Option<Json> {
    let mut inner: Value = schema.parse().ok()?;
    move_references(&mut inner);
    let mut outer = json!({ "type": "object", "required": ["result"] });
    if let Some(dialect) = inner.get("$schema") {
        outer["$schema"] = dialect.clone();
    }
    outer["properties"] = json!({ "result": inner });
    Some(Json::of(&outer))
}

/// Makes a schema's references to its own parts hold at its new place.
fn move_references(schema: &mut Value) {
    if let Value::Array(schemas) = schema {
        return schemas.iter_mut().for_each(move_references);
    }
    // Below an `$id`, references are relative to that.
    let has_own_base = schema["$id"].as_str().is_some_and(|id| !id.starts_with('#'));
    for (keyword, value) in schema.as_object_mut().filter(|_| !has_own_base).into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("$ref" | "$dynamicRef", Value::String(to)) if to == "#" || to.starts_with("#/") => {
                to.insert_str(1, "/properties/result");
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            (
                "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions",
                Value::Object(by_name),
            ) => by_name.values_mut().for_each(move_references),
            (_, value) => move_references(value),
        }
    }
}

/// The result that fits [`wrapped_output_schema`]. A result with no text also gains its value as text.
pub fn wrapped_result(result: Members, structured: Json) -> Reply {
    let mut content = result.get("content").and_then(Json::elements).unwrap_or_default();
    let has_text = content.iter().any(|block| block.borrowed().text_of("type") == "text");
    if !has_text && !structured.is_object() {
        content.push(wire::text_block(structured.as_str()));
    }
    let wrapped = Members::default().with("result", structured).to_json();
    result.with("content", Json::array(&content)).with("structuredContent", wrapped).into()
}
