//! Copies parts of a request into HTTP headers, as the stateless revision requires.

use std::borrow::Cow;
use std::cell::LazyCell;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use crate::error::{Kind, Result};
use crate::json::{Json, Members};
use crate::mcp::transport::Outgoing;

const ANNOTATION: &str = "x-mcp-header";
const MAX_DEPTH: usize = 64;
const MAX_SAFE_INTEGER: f64 = ((1_u64 << 53) - 1) as f64;

pub fn add_headers(message: &Outgoing<'_>, headers: &mut HeaderMap) -> Result<()> {
    for (name, value) in [("mcp-method", message.method), ("mcp-name", message.name)] {
        if let Some(value) = value {
            headers.insert(name, encode(value));
        }
    }
    let Some((tool, arguments)) = message.tool else { return Ok(()) };
    let arguments = LazyCell::new(|| arguments.members().unwrap_or_default());
    for Parameter { header, path } in parameters(tool).map_err(|why| Kind::Failed.error(why))? {
        let Some(outer) = arguments.get(&path[0]).cloned() else { continue };
        let value = path[1..].iter().try_fold(outer, |object, name| object.get(name));
        let Some(value) = value.filter(|value| value.as_str() != "null") else { continue };
        let text = primitive(&value).ok_or_else(|| {
            Kind::InvalidArgument
                .error(format!("argument `{}` cannot travel in an HTTP header", path.join(".")))
                .hint("give a string, a boolean, or an integer whose size is below 2^53")
        })?;
        headers.insert(header, encode(&text));
    }
    Ok(())
}

/// The headers of a request, with the copied parts changed to those of a `ping`.
pub fn for_ping(headers: &HeaderMap) -> HeaderMap {
    let mut headers = headers.clone();
    headers.remove("mcp-name");
    if let Some(method) = headers.get_mut("mcp-method") {
        *method = HeaderValue::from_static("ping");
    }
    headers
}

fn primitive(value: &Json) -> Option<Cow<'_, str>> {
    if let text @ ("true" | "false") = value.as_str() {
        return Some(text.into());
    }
    value.text().or_else(|| {
        let number = value.parse::<f64>().ok()?;
        (number.abs() <= MAX_SAFE_INTEGER).then(|| number.to_string().into())
    })
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte))
        && text.trim() == text
        && !(text.starts_with("=?base64?") && text.ends_with("?="));
    let text =
        if is_plain { text.to_owned() } else { format!("=?base64?{}?=", STANDARD.encode(text)) };
    HeaderValue::try_from(text).expect("the text is visible ASCII")
}

/// An argument that a tool wants in a header too.
pub struct Parameter {
    header: HeaderName,
    path: Vec<String>,
}

/// The annotated parameters of a tool, or why its annotations are invalid.
pub fn parameters(tool: &Json) -> Result<Vec<Parameter>, String> {
    let mut found = Vec::new();
    if is_annotated(tool)
        && let Some(schema) = tool.get("inputSchema")
    {
        walk(&schema, Some(&[]), 0, &mut found)
            .map_err(|why| format!("its schema has an `{ANNOTATION}` that {why}"))?;
    }
    Ok(found)
}

fn is_annotated(json: &Json) -> bool {
    json.as_str().contains(ANNOTATION)
}

/// `path` is set while only `properties` lead from the root to `schema`.
fn walk(
    schema: &Json,
    path: Option<&[String]>,
    depth: usize,
    found: &mut Vec<Parameter>,
) -> Result<(), &'static str> {
    if !is_annotated(schema) {
        return Ok(());
    }
    if depth > MAX_DEPTH {
        return Err("is nested too deeply");
    }
    let Some(members) = schema.members() else {
        let mut schemas = schema.elements().into_iter().flatten();
        return schemas.try_for_each(|schema| walk(&schema, None, depth + 1, found));
    };
    for (keyword, value) in members.iter() {
        match &*keyword {
            ANNOTATION => found.push(parameter(&members, value, path, found)?),
            "const" | "default" | "enum" | "examples" => {}
            "properties" | "patternProperties" | "dependentSchemas" | "$defs" | "definitions" => {
                for (name, schema) in value.members().unwrap_or_default().iter() {
                    let path = path.filter(|_| keyword == "properties");
                    let path = path.map(|path| [path, &[name.into_owned()]].concat());
                    walk(schema, path.as_deref(), depth + 1, found)?;
                }
            }
            _ => walk(value, None, depth + 1, found)?,
        }
    }
    Ok(())
}

fn parameter(
    schema: &Members,
    annotation: &Json,
    path: Option<&[String]>,
    found: &[Parameter],
) -> Result<Parameter, &'static str> {
    const MAX_PARAMETERS: usize = 100;
    let path = path.filter(|path| !path.is_empty()).ok_or("is not on a plain property")?;
    let name = annotation.text().filter(|name| !name.is_empty());
    let header = name.and_then(|name| HeaderName::try_from(format!("mcp-param-{name}")).ok());
    let header = header.ok_or("is not a header name")?;
    if found.iter().any(|other| other.header == header) {
        return Err("repeats another");
    }
    if found.len() == MAX_PARAMETERS {
        return Err("passes the limit of 100");
    }
    let declared = schema.get("type").cloned().unwrap_or(Json::EMPTY_OBJECT);
    let mut types = declared.elements().unwrap_or_else(|| vec![declared]);
    types.retain(|name| name.as_str() != r#""null""#);
    let is_primitive =
        |name: &Json| matches!(name.text().as_deref(), Some("string" | "integer" | "boolean"));
    if types.is_empty() || !types.iter().all(is_primitive) {
        return Err("is not on a string, an integer or a boolean");
    }
    Ok(Parameter { header, path: path.to_vec() })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn tool(properties: Value) -> Json {
        Json::of(&json!({ "inputSchema": { "properties": properties } }))
    }

    #[test]
    fn only_plain_primitive_properties_may_be_annotated() {
        let good = json!({ "type": "string", "x-mcp-header": "A" });
        let invalid = [
            json!({ "a": { "type": "number", "x-mcp-header": "A" } }),
            json!({ "a": { "x-mcp-header": "A" } }),
            json!({ "a": { "type": "string", "x-mcp-header": "" } }),
            json!({ "a": { "type": "string", "x-mcp-header": "A\r\nB" } }),
            json!({ "a": good, "b": { "type": "string", "x-mcp-header": "a" } }),
            json!({ "a": { "items": good } }),
            json!({ "a": { "anyOf": [{ "properties": { "b": good } }] } }),
        ];
        for properties in invalid {
            assert!(parameters(&tool(properties.clone())).is_err(), "{properties}");
        }
        let data = json!({ "x-mcp-header": { "type": "object", "default": good } });
        assert!(parameters(&tool(data)).unwrap().is_empty());
    }

    #[test]
    fn values_are_read_at_their_paths() {
        let of = |kind, name| json!({ "type": [kind, "null"], "x-mcp-header": name });
        let tool = tool(json!({
            "a": { "properties": { "b": of("integer", "B") } },
            "c": of("boolean", "C"),
            "d": of("string", "D"),
        }));
        let mirrored = |arguments: &'static str| {
            let (arguments, mut headers) = (Json::new(arguments).unwrap(), HeaderMap::new());
            let message = Outgoing { tool: Some((&tool, &arguments)), ..Outgoing::default() };
            add_headers(&message, &mut headers).map(|()| format!("{headers:?}"))
        };
        assert_eq!(
            mirrored(r#"{"a":{"b":4.2e1},"c":false,"d":null}"#).unwrap(),
            r#"{"mcp-param-b": "42", "mcp-param-c": "false"}"#
        );
        assert!(mirrored(r#"{"a":{"b":9007199254740993}}"#).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_server_decodes_the_same_text(text in r"(=\?base64\?)?(?s:.){0,6}(\?=)?") {
            let value = encode(&text);
            let value = value.to_str().unwrap().trim();
            let inner = value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?="));
            let decoded = inner.map_or(value.into(), |inner| STANDARD.decode(inner).unwrap());
            prop_assert_eq!(decoded, text.as_bytes());
        }
    }
}
