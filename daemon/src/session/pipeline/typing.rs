//! Gives `key=value` arguments the types that a tool's schema asks for.

use indexmap::IndexMap;
use serde_json::Value;

use crate::error::closest;
use crate::json::Json;
use crate::json::schema::{alternatives, target};

/// A shorter name is close to too many others, and nobody types a longer one.
const SLIP_LENGTHS: std::ops::Range<usize> = 4..100;

fn allows(schemas: &[&Value], kind: &str) -> bool {
    schemas.iter().any(|schema| match &schema["type"] {
        Value::Array(kinds) => kinds.iter().any(|one| one == kind),
        one => one == kind,
    })
}

/// Where a string would do, or nothing else fits, the text stays a string: it is what was typed,
/// and the check that follows names a field that it does not suit.
fn typed(root: &Value, schemas: &[&Value], text: &str) -> Json {
    let string = || Json::of(text);
    let choices = || {
        schemas.iter().flat_map(|schema| {
            schema["enum"].as_array().into_iter().flatten().chain(schema.get("const"))
        })
    };
    if allows(schemas, "string") || choices().any(|choice| choice == text) {
        return string();
    }
    // A parsed value takes many times the memory of its text, and no choice is that long.
    let is_choice = |json: &Json| {
        text.len() <= crate::work::SMALL_INPUT
            && json.parse().is_ok_and(|value: Value| {
                !value.is_string() && choices().any(|choice| *choice == value)
            })
    };
    let json = Json::new(text.to_owned()).ok().filter(|json| {
        let kinds: &[&str] = match json.as_bytes()[0] {
            b'{' => &["object"],
            b'[' => &["array"],
            b't' | b'f' => &["boolean"],
            b'n' => &["null"],
            b'"' => &[],
            _ => &["integer", "number"],
        };
        kinds.iter().any(|kind| allows(schemas, kind)) || is_choice(json)
    });
    json.unwrap_or_else(|| {
        if allows(schemas, "array") { list(root, schemas, &[text]) } else { string() }
    })
}

fn list(root: &Value, schemas: &[&Value], texts: &[&str]) -> Json {
    let mut items = alternatives(root, schemas.iter().filter_map(|schema| schema.get("items")));
    if texts.len() == 1 && allows(&items, "array") {
        // A schema of arrays within arrays may have no end.
        items.retain(|item| !allows(&[item], "array"));
    }
    Json::array(&texts.iter().map(|text| typed(root, &items, text)).collect::<Vec<_>>())
}

/// `base`, with each text in the type of its property. A name that repeats fills an array.
pub fn merge(schema: &Value, base: &Json, texts: &[(String, String)]) -> Json {
    let mut by_name: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for (name, text) in texts {
        by_name.entry(name).or_default().push(text);
    }
    let objects = alternatives(schema, [schema]);
    let mut members = base.members().unwrap_or_default();
    for (name, texts) in by_name {
        let own = |object: &'_ &'_ Value| object["properties"].get(name).is_some();
        let declared = objects.iter().any(own);
        let property = objects.iter().filter_map(|object| match declared {
            true => object["properties"].get(name),
            false => object.get("additionalProperties"),
        });
        let schemas = alternatives(schema, property);
        let value = match texts[..] {
            [text] => typed(schema, &schemas, text),
            _ => list(schema, &schemas, &texts),
        };
        members.set(name, value);
    }
    members.to_json()
}

/// The names of the arguments that `schema` declares. It is empty if others are welcome too.
pub fn declared_names(schema: &Value) -> Vec<&str> {
    let objects = alternatives(schema, [schema]);
    let takes_others = |object: &&Value| {
        object.get("additionalProperties").is_some_and(|others| others != false)
            || object.get("patternProperties").is_some()
    };
    if objects.iter().any(takes_others) {
        return Vec::new();
    }
    let properties = objects.into_iter().filter_map(|object| object["properties"].as_object());
    properties.flat_map(|all| all.keys().map(String::as_str)).collect()
}

/// The first of `names` that looks like a slip for a declared argument, and that argument. Most
/// servers ignore what they do not know, so `dryrun=true` for `dryRun` would be a real run.
pub fn misspelt<'a>(declared: &[&'a str], names: &[&'a str]) -> Option<(&'a str, &'a str)> {
    let unknown = names.iter().filter(|name| !declared.contains(name));
    unknown.filter(|name| SLIP_LENGTHS.contains(&name.len())).find_map(|name| {
        let unused = declared.iter().copied().filter(|known| !names.contains(known));
        Some((*name, closest(name, unused)?))
    })
}

/// Adds each required argument that is missing and has a `default`. Schemas made from Zod list an
/// argument with a default as required, although the server would fill it in.
pub fn with_required_defaults(schema: &Value, arguments: Json) -> Json {
    // Not `anyOf` or `oneOf`, where only one branch applies.
    let object = target(schema, schema).unwrap_or(schema);
    let required = object["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let defaults = required.filter_map(|name| {
        let property = object["properties"].get(name)?;
        let default = property.get("default").or_else(|| target(schema, property)?.get("default"));
        Some((name, default?))
    });
    let mut missing: Vec<_> = defaults.collect();
    if missing.is_empty() {
        return arguments;
    }
    let members = arguments.members().unwrap_or_default();
    missing.retain(|(name, _)| members.get(name).is_none());
    if missing.is_empty() {
        return arguments;
    }
    missing.iter().fold(members, |all, (name, default)| all.with(name, Json::of(default))).to_json()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_takes_the_type_of_its_property() {
        let integer = json!({ "type": "integer" });
        let cases = [
            (integer.clone(), &["137"][..], "137"),
            (
                integer.clone(),
                &["123456789012345678901234567890"],
                "123456789012345678901234567890",
            ),
            (integer.clone(), &["many"], r#""many""#),
            (json!({ "type": "string" }), &["01234"], r#""01234""#),
            (json!({ "type": ["string", "integer"] }), &["7"], r#""7""#),
            (json!({ "anyOf": [integer, { "type": "null" }] }), &["null"], "null"),
            (json!({ "$ref": "#/$defs/flag" }), &["true"], "true"),
            (json!({ "enum": [1, "2"] }), &["1"], "1"),
            (json!({ "enum": [1, "2"] }), &["2"], r#""2""#),
            (json!({ "type": "array", "items": integer }), &["1"], "[1]"),
            (json!({ "type": "array", "items": integer }), &["1", "2"], "[1,2]"),
            (json!({ "type": "array" }), &[r#"["a"]"#], r#"["a"]"#),
            (json!({ "type": "array", "items": { "$ref": "#/properties/x" } }), &["a"], r#"["a"]"#),
            (json!({ "$ref": "#/properties/x" }), &["1"], r#""1""#),
            (json!({}), &["1"], r#""1""#),
        ];
        for (property, texts, expected) in cases {
            let schema = json!({ "properties": { "x": property }, "$defs": { "flag": { "type": "boolean" } } });
            let texts: Vec<_> =
                texts.iter().map(|text| ("x".to_owned(), (*text).to_owned())).collect();
            let merged = merge(&schema, &Json::EMPTY_OBJECT, &texts);
            assert_eq!(merged.as_str(), format!(r#"{{"x":{expected}}}"#), "{property}");
        }
    }
}
