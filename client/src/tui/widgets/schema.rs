//! A JSON Schema, for people.

use clarvis_proto::json::schema;
use ratatui::text::{Line, Span};
use serde_json::Value;

use super::{text, theme};
use crate::json::JsonRef;

/// Ends the walk through a schema that refers to itself. The JSON view has the rest.
const DEEPEST: usize = 4;
const MOST_LINES: usize = 400;

const LIMITS: &[(&str, &str)] = &[
    ("format", "format"),
    ("minimum", "at least"),
    ("exclusiveMinimum", "above"),
    ("maximum", "at most"),
    ("exclusiveMaximum", "below"),
    ("minLength", "shortest"),
    ("maxLength", "longest"),
    ("minItems", "fewest"),
    ("maxItems", "most"),
    ("pattern", "matches"),
    ("default", "default"),
];

/// Each property with its type, limits and description, and below it those of a nested object.
pub fn lines(schema: JsonRef<'_>) -> Vec<Line<'static>> {
    let root = serde_json::from_str(schema.as_str()).unwrap_or_default();
    let mut out = Vec::new();
    properties(&root, &root, 1, &mut out);
    out
}

fn properties(root: &Value, parent: &Value, depth: usize, out: &mut Vec<Line<'static>>) {
    let own = schema::alternatives(root, [parent]);
    let items = schema::alternatives(root, own.iter().filter_map(|one| one.get("items")));
    let indent = "  ".repeat(depth);
    for object in own.into_iter().chain(items) {
        let required = object["required"].as_array().map_or(&[][..], Vec::as_slice);
        for (name, property) in object["properties"].as_object().into_iter().flatten() {
            if out.len() > MOST_LINES {
                return;
            }
            let target = schema::target(root, property);
            let keyword = |key| property.get(key).or_else(|| target?.get(key));
            let mut line = Line::from(vec![
                Span::raw(indent.clone()),
                Span::styled(name.clone(), theme::ACCENT),
                Span::raw(format!("  {}", kind(target.unwrap_or(property), 0))),
            ]);
            let is_required = required.iter().any(|one| one == name);
            line.extend(is_required.then(|| Span::styled(", required", theme::BOLD)));
            for (key, label) in LIMITS {
                line.extend(keyword(*key).map(|value| {
                    let value = value.as_str().map_or_else(|| value.to_string(), Into::into);
                    Span::styled(format!(", {label} {value}"), theme::DIM)
                }));
            }
            out.push(line);
            let description = keyword("description").and_then(Value::as_str).unwrap_or_default();
            out.extend(text::lines(&format!("{indent}  "), description, theme::DIM));
            if depth < DEEPEST {
                properties(root, property, depth + 1, out);
            }
        }
    }
}

/// Such as `string`, `array of integer` or `"a" | "b"`. A `$ref` is shown by its name.
fn kind(schema: &Value, depth: usize) -> String {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let mut kinds: Vec<_> = list("enum").chain(schema.get("const")).map(Value::to_string).collect();
    if kinds.is_empty() && depth < DEEPEST {
        let branches = ["anyOf", "oneOf", "allOf"].into_iter().flat_map(list);
        kinds.extend(branches.map(|one| kind(one, depth + 1)));
    }
    if kinds.is_empty() {
        let types = list("type").chain([&schema["type"]]).filter_map(Value::as_str);
        kinds.extend(types.map(|name| match schema.get("items") {
            Some(items) if name == "array" && depth < DEEPEST => {
                format!("array of {}", kind(items, depth + 1))
            }
            _ => name.to_owned(),
        }));
    }
    if kinds.is_empty() {
        let reference = schema["$ref"].as_str().and_then(|reference| reference.rsplit_once('/'));
        return reference.map_or("any", |(_, name)| name).to_owned();
    }
    kinds.join(" | ")
}
