//! A JSON Schema, for people.

use ratatui::text::{Line, Span};

use super::{text, theme};
use crate::form;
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
    let mut out = Vec::new();
    properties(schema, schema, 1, &mut out);
    out
}

fn resolved<'a>(root: JsonRef<'a>, schema: JsonRef<'a>) -> JsonRef<'a> {
    let target = schema.text_of("$ref");
    let path = target.strip_prefix("#/").map(|path| path.split('/'));
    path.and_then(|mut path| path.try_fold(root, JsonRef::get)).unwrap_or(schema)
}

fn alternatives(schema: JsonRef<'_>) -> impl Iterator<Item = JsonRef<'_>> {
    ["anyOf", "oneOf", "allOf"]
        .into_iter()
        .filter_map(move |key| schema.get(key))
        .flat_map(JsonRef::elements)
}

fn properties(root: JsonRef<'_>, schema: JsonRef<'_>, depth: usize, out: &mut Vec<Line<'static>>) {
    let schema = resolved(root, schema);
    let schema = resolved(root, schema.get("items").unwrap_or(schema));
    let indent = "  ".repeat(depth);
    for object in [schema].into_iter().chain(alternatives(schema).map(|one| resolved(root, one))) {
        let required = form::required(object);
        for (name, property) in object.get("properties").into_iter().flat_map(JsonRef::members) {
            if out.len() > MOST_LINES {
                return;
            }
            let target = resolved(root, property);
            let mut line = Line::from(vec![
                Span::raw(indent.clone()),
                Span::styled(name.to_string(), theme::ACCENT),
                Span::raw(format!("  {}", kind(root, property, 0))),
            ]);
            line.extend(required.contains(&*name).then(|| Span::styled(", required", theme::BOLD)));
            for (key, label) in LIMITS {
                let value = property.get(key).or_else(|| target.get(key));
                line.extend(value.map(|value| {
                    Span::styled(format!(", {label} {}", value.display()), theme::DIM)
                }));
            }
            out.push(line);
            let description = property.get("description").or_else(|| target.get("description"));
            let description = description.and_then(JsonRef::text).unwrap_or_default();
            out.extend(text::lines(&format!("{indent}  "), &description, theme::DIM));
            if depth < DEEPEST {
                properties(root, property, depth + 1, out);
            }
        }
    }
}

/// Such as `string`, `array of integer` or `"a" | "b"`.
fn kind(root: JsonRef<'_>, schema: JsonRef<'_>, depth: usize) -> String {
    // A reference is followed only from the top, or a web of them would multiply.
    let schema = if depth == 0 { resolved(root, schema) } else { schema };
    let values =
        schema.get("enum").into_iter().flat_map(JsonRef::elements).chain(schema.get("const"));
    let mut kinds: Vec<String> = values.map(|value| value.as_str().to_owned()).collect();
    if kinds.is_empty() && depth < DEEPEST {
        kinds.extend(alternatives(schema).map(|one| kind(root, one, depth + 1)));
    }
    if kinds.is_empty() {
        let types = schema.get("type").into_iter().flat_map(|one| one.elements().chain([one]));
        kinds.extend(types.filter_map(JsonRef::text).map(|name| match schema.get("items") {
            Some(items) if name == "array" && depth < DEEPEST => {
                format!("array of {}", kind(root, items, depth + 1))
            }
            _ => name.into_owned(),
        }));
    }
    if kinds.is_empty() {
        let reference = schema.text_of("$ref");
        return reference.rsplit_once('/').map_or("any", |(_, name)| name).to_owned();
    }
    kinds.join(" | ")
}
