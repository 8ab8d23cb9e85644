//! Bounds the time, memory and stack of a schema check, by counting its steps beforehand.
//!
//! The validator cannot be interrupted, and a few references can stand for billions of checks.

use serde_json::Value;

use crate::json::schema::target;

const MAX_STEPS: usize = 100_000;
const MAX_DEPTH: usize = 128;
/// How often one regular expression may backtrack on one string.
pub const MAX_BACKTRACKS: usize = 10_000;
/// What matching a regular expression counts as.
const PATTERN_STEPS: usize = 10;

/// Keywords that apply further schemas to the same value.
const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
/// Keywords whose schemas may apply to any member of an object, or any element of an array.
const ANY_MEMBER: [&str; 2] = ["additionalProperties", "unevaluatedProperties"];
const ANY_ELEMENT: [&str; 5] =
    ["items", "prefixItems", "additionalItems", "contains", "unevaluatedItems"];

/// The schemas under these keywords, each of which holds one schema or a list.
fn subschemas<'a>(schema: &'a Value, keywords: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    keywords.iter().filter_map(|keyword| schema.get(keyword)).flat_map(|held| match held {
        Value::Array(list) => list.as_slice(),
        one => std::slice::from_ref(one),
    })
}

/// The schemas in a keyword that maps names to schemas.
fn mapped<'a>(schema: &'a Value, keyword: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    schema[keyword].as_object().into_iter().flat_map(|map| map.values())
}

struct Counter<'a> {
    root: &'a Value,
    steps: usize,
}

impl<'a> Counter<'a> {
    fn spend(&mut self, steps: usize, depth: usize) -> Option<()> {
        self.steps += steps;
        (self.steps <= MAX_STEPS && depth <= MAX_DEPTH).then_some(())
    }

    /// Counts every node of a schema with its references written out. `path` holds the nodes above.
    fn expand(&mut self, node: &'a Value, path: &mut Vec<&'a Value>) -> Option<()> {
        if path.iter().any(|outer| std::ptr::eq(*outer, node)) {
            return Some(());
        }
        self.spend(1, path.len())?;
        // These change what a reference means, so the count could follow another path than the check.
        let rebases = !path.is_empty() && node["$id"].is_string();
        if rebases || node.get("$dynamicRef").or(node.get("$recursiveRef")).is_some() {
            return None;
        }
        let referred = if node["$ref"].is_string() { Some(target(self.root, node)?) } else { None };
        let members = node.as_object().into_iter().flat_map(|members| members.values());
        let mut inner = members.chain(node.as_array().into_iter().flatten()).chain(referred);
        path.push(node);
        inner.try_for_each(|inner| self.expand(inner, path))?;
        path.pop().map(drop)
    }

    /// Counts every pairing of a schema with a part of `value` that a check could try.
    fn apply(&mut self, schema: &'a Value, value: &Value, depth: usize) -> Option<()> {
        let patterns = usize::from(schema.get("pattern").is_some()) * PATTERN_STEPS;
        self.spend(1 + patterns + schema["enum"].as_array().map_or(0, Vec::len) / 16, depth)?;
        let depth = depth + 1;
        // `unevaluated...` goes through the other keywords again, to learn what they covered.
        let repeats = schema.get("unevaluatedProperties").or(schema.get("unevaluatedItems"));
        for _ in 0..if repeats.is_some() { 3 } else { 1 } {
            let dependent =
                mapped(schema, "dependentSchemas").chain(mapped(schema, "dependencies"));
            (subschemas(schema, &SAME_VALUE).chain(dependent).chain(target(self.root, schema)))
                .try_for_each(|inner| self.apply(inner, value, depth))?;
            for (name, member) in value.as_object().into_iter().flatten() {
                self.spend(1 + mapped(schema, "patternProperties").count() * PATTERN_STEPS, depth)?;
                let own = schema["properties"].get(name);
                let others = subschemas(schema, &ANY_MEMBER).filter(|_| own.is_none());
                (own.into_iter().chain(others).chain(mapped(schema, "patternProperties")))
                    .try_for_each(|inner| self.apply(inner, member, depth))?;
                subschemas(schema, &["propertyNames"])
                    .try_for_each(|inner| self.apply(inner, &Value::Null, depth))?;
            }
            for element in value.as_array().into_iter().flatten() {
                self.spend(1, depth)?;
                subschemas(schema, &ANY_ELEMENT)
                    .try_for_each(|inner| self.apply(inner, element, depth))?;
            }
        }
        Some(())
    }
}

/// False for a schema that is too large with its references written out, or whose references cannot
/// be followed.
pub fn is_safe_to_compile(schema: &Value) -> bool {
    Counter { root: schema, steps: 0 }.expand(schema, &mut Vec::new()).is_some()
}

/// The most steps that checking `value` can take. `None` when those are too many, or too deep.
pub fn steps(schema: &Value, value: &Value) -> Option<usize> {
    let mut counter = Counter { root: schema, steps: 0 };
    counter.apply(schema, value, 0).map(|()| counter.steps)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn nested(levels: usize) -> Value {
        (0..levels).fold(json!(1), |inner, _| json!({ "next": inner }))
    }

    #[test]
    fn a_union_that_recurs_is_checked_only_while_that_is_cheap() {
        let branch = json!({ "properties": { "next": { "$ref": "#" } } });
        let schema = json!({ "anyOf": [branch, branch, branch] });
        assert!(is_safe_to_compile(&schema));
        assert!(steps(&schema, &nested(4)).is_some());
        assert_eq!(steps(&schema, &nested(20)), None);
    }

    #[test]
    fn a_reference_that_never_reaches_a_value_is_not_checked() {
        assert_eq!(steps(&json!({ "allOf": [{ "$ref": "#" }] }), &json!({})), None);
    }
}
