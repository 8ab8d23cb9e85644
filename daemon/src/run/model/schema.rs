//! Rewrites a tool's input schema into the subset that providers accept.
//!
//! The result may allow more than the original. That is safe, since every call is checked against
//! the original and the model is told what was wrong.

use serde_json::{Map, Value, json};

use crate::json::schema::resolve;
use crate::settings::ProviderKind;

type Object = Map<String, Value>;

const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
const BRANCHES: [&str; 3] = ["allOf", "anyOf", "oneOf"];

/// Bounds on a schema with its references written out, which can grow exponentially.
const MAX_NODES: usize = 10_000;
const MAX_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

/// The adapted schema, or why there is none.
pub fn adapt(schema: &Value, kind: ProviderKind) -> Result<Value, String> {
    let mut inliner = Inliner { root: schema, open: vec!["#"], nodes: 0, bytes: 0 };
    let root = flatten(inliner.schema(schema, 0)?);
    if kind == ProviderKind::Anthropic {
        let plain = |name: &str| {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
            (1..=64).contains(&name.len()) && name.chars().all(allowed)
        };
        let mut names = root["properties"].as_object().into_iter().flat_map(Object::keys);
        if let Some(name) = names.find(|name| !plain(name)) {
            return Err(format!("the provider does not allow an argument named `{name}`"));
        }
    }
    Ok(root.into())
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being written out.
    open: Vec<&'a str>,
    nodes: usize,
    bytes: usize,
}

impl<'a> Inliner<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Result<Object, String> {
        self.nodes += 1;
        if self.nodes > MAX_NODES || self.bytes > MAX_BYTES || depth > MAX_DEPTH {
            return Err("its schema is too large once its references are written out".into());
        }
        let Some(schema) = schema.as_object() else { return Ok(Object::new()) };
        let mut out = match schema.get("$ref").and_then(Value::as_str) {
            Some(reference) => self.reference(reference, depth)?,
            None => Object::new(),
        };
        for (keyword, value) in schema {
            if let Some(value) = self.keyword(keyword, value, depth + 1)? {
                out.insert(keyword.clone(), value);
            }
        }
        let is_array = |kind: &Value| kind == "array";
        let kind = out.get("type").unwrap_or(&Value::Null);
        if is_array(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_array)) {
            out.entry("items").or_insert(json!({}));
        }
        Ok(out)
    }

    /// A reference to elsewhere allows anything, and one that recurs keeps only its type.
    fn reference(&mut self, reference: &'a str, depth: usize) -> Result<Object, String> {
        let Some(target) = resolve(self.root, reference) else { return Ok(Object::new()) };
        if self.open.contains(&reference) {
            let kind = target.get("type").filter(|kind| *kind == "object");
            return Ok(kind.map(|kind| ("type".to_owned(), kind.clone())).into_iter().collect());
        }
        self.open.push(reference);
        let inlined = self.schema(target, depth + 1);
        self.open.pop();
        inlined
    }

    /// The keyword's new value, or `None` to drop it. Unknown keywords go, and so do those with a
    /// value from an older draft.
    fn keyword(
        &mut self,
        name: &str,
        value: &'a Value,
        depth: usize,
    ) -> Result<Option<Value>, String> {
        let known_type = |kind: &Value| TYPES.iter().any(|known| kind == known);
        let mut each = |schemas: &'a [Value]| -> Result<Vec<Value>, String> {
            schemas.iter().map(|schema| self.schema(schema, depth).map(Value::from)).collect()
        };
        let kept = match (name, value) {
            ("properties" | "patternProperties", Value::Object(properties)) => {
                let possible = properties.iter().filter(|(_, schema)| **schema != false);
                self.bytes += properties.keys().map(String::len).sum::<usize>();
                let adapted = possible
                    .map(|(name, schema)| Ok((name.clone(), self.schema(schema, depth)?.into())));
                return adapted.collect::<Result<Object, String>>().map(|all| Some(all.into()));
            }
            (_, Value::Array(schemas)) if schemas.is_empty() && name != "default" => false,
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(schemas)) => {
                return Ok(Some(each(schemas)?.into()));
            }
            ("items", Value::Array(tuple)) => return Ok(Some(json!({"anyOf": each(tuple)?}))),
            ("items" | "additionalProperties" | "propertyNames", Value::Object(_)) => {
                return Ok(Some(self.schema(value, depth)?.into()));
            }
            ("type", Value::Array(kinds)) => kinds.iter().all(known_type),
            ("type", kind) => known_type(kind),
            ("required", Value::Array(names)) => names.iter().all(Value::is_string),
            ("title" | "description" | "format" | "pattern", Value::String(_))
            | ("enum" | "examples", Value::Array(_))
            | ("additionalProperties" | "uniqueItems" | "deprecated", Value::Bool(_))
            | ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(_))
            | ("minLength" | "maxLength" | "minItems" | "maxItems", Value::Number(_))
            | ("minProperties" | "maxProperties" | "multipleOf", Value::Number(_))
            | ("const" | "default", _) => true,
            _ => false,
        };
        self.bytes += if kept { value.to_string().len() } else { 0 };
        Ok(kept.then(|| value.clone()))
    }
}

fn required(schema: &Object) -> Vec<Value> {
    schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
}

/// Makes the root one plain object, with the arguments of all its branches.
fn flatten(mut root: Object) -> Object {
    let mut properties = match root.shift_remove("properties") {
        Some(Value::Object(properties)) => properties,
        _ => Object::new(),
    };
    let own = properties.len();
    let mut names = required(&root);
    for keyword in BRANCHES {
        let Some(Value::Array(branches)) = root.shift_remove(keyword) else { continue };
        let objects = branches.into_iter().filter_map(|branch| match branch {
            Value::Object(branch) => Some(flatten(branch)),
            _ => None,
        });
        let branches = Vec::from_iter(objects);
        for name in branches.iter().flat_map(required) {
            let always = keyword == "allOf" || branches.iter().all(|b| required(b).contains(&name));
            if always && !names.contains(&name) {
                names.push(name);
            }
        }
        for (name, schema) in branches.iter().filter_map(|b| b["properties"].as_object()).flatten()
        {
            let is_own = properties.keys().take(own).any(|own| own == name);
            match properties.get_mut(name) {
                None => drop(properties.insert(name.clone(), schema.clone())),
                Some(known) if is_own || known == schema => {}
                Some(known) => match known.get_mut("anyOf").and_then(Value::as_array_mut) {
                    Some(alternatives) => alternatives.push(schema.clone()),
                    None => *known = json!({"anyOf": [known.take(), schema]}),
                },
            }
        }
    }
    names.retain(|name| name.as_str().is_some_and(|name| properties.contains_key(name)));
    root.retain(|keyword, _| matches!(&**keyword, "description" | "additionalProperties"));
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    if !names.is_empty() {
        root.insert("required".into(), names.into());
    }
    root
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(schema: Value) -> Value {
        adapt(&schema, ProviderKind::OpenAi).unwrap()
    }

    #[test]
    fn a_plain_schema_is_unchanged() {
        let properties = json!({"$ref": {"type": "string", "enum": ["a"], "default": "a"}});
        let schema = json!({"type": "object", "properties": properties, "required": ["$ref"]});
        assert_eq!(adapted(schema.clone()), schema);
    }

    #[test]
    fn a_long_value_is_not_copied_without_bound() {
        let uses = vec![json!({"$ref": "#/$defs/long"}); 100];
        let long = json!({"enum": ["x".repeat(100_000)]});
        let schema = json!({"properties": {"a": {"anyOf": uses}}, "$defs": {"long": long}});
        assert!(adapt(&schema, ProviderKind::OpenAi).unwrap_err().contains("too large"));
    }

    #[test]
    fn root_branches_are_merged() {
        let branch = |kind: &str, argument: &str| {
            let properties = json!({"kind": {"const": kind}, argument: {"type": "string"}});
            json!({"properties": properties, "required": ["kind", argument]})
        };
        let merged = json!({"type": "object", "required": ["kind"], "properties": {
            "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]},
            "x": {"type": "string"},
            "y": {"type": "string"},
        }});
        assert_eq!(adapted(json!({"oneOf": [branch("a", "x"), branch("b", "y")]})), merged);
    }

    #[test]
    fn references_are_written_out_and_recursion_ends() {
        let next = json!({"$ref": "#/$defs/a%20node"});
        let node = json!({"type": "object", "properties": {"next": next}});
        let remote = json!({"$ref": "https://example.com/s", "description": "d"});
        let schema =
            json!({"$defs": {"a node": node}, "properties": {"head": next, "far": remote}});
        let head = json!({"type": "object", "properties": {"next": {"type": "object"}}});
        assert_eq!(
            adapted(schema)["properties"],
            json!({"head": head, "far": {"description": "d"}})
        );
    }

    #[test]
    fn older_drafts_and_slips_are_mended() {
        let schema = json!({"properties": {
            "list": {"type": ["array", "null"]},
            "pair": {"type": "array", "items": [{"type": "string"}]},
            "old": {"type": "int", "required": true, "minimum": 0, "exclusiveMinimum": true},
            "any": true,
            "never": false,
        }});
        let mended = json!({
            "list": {"type": ["array", "null"], "items": {}},
            "pair": {"type": "array", "items": {"anyOf": [{"type": "string"}]}},
            "old": {"minimum": 0},
            "any": {},
        });
        assert_eq!(adapted(schema)["properties"], mended);
    }

    #[test]
    fn exponential_references_are_refused() {
        let level = |n: usize| {
            let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
            json!({"properties": {"a": next, "b": next, "c": next}})
        };
        let schema = json!({"$ref": "#/$defs/0", "$defs": Vec::from_iter((0..14).map(level))});
        assert!(adapt(&schema, ProviderKind::Google).unwrap_err().contains("too large"));
    }
}
