//! Following references and alternatives in a JSON Schema.

use serde_json::Value;

/// References may form a cycle, so a walk stops after this many schemas.
const MAX_ALTERNATIVES: usize = 256;

/// What a `$ref` such as `#/$defs/a%20b` points at. `None` for one that leaves the document.
pub fn resolve<'a>(root: &'a Value, reference: &str) -> Option<&'a Value> {
    let pointer = percent_encoding::percent_decode_str(reference.strip_prefix('#')?);
    root.pointer(&pointer.decode_utf8_lossy())
}

/// What `schema` refers to, if it has a `$ref`.
pub fn target<'a>(root: &'a Value, schema: &Value) -> Option<&'a Value> {
    resolve(root, schema.get("$ref")?.as_str()?)
}

/// The schemas, and those that they include through `$ref`, `anyOf`, `oneOf` and `allOf`.
pub fn alternatives<'a>(
    root: &'a Value,
    schemas: impl IntoIterator<Item = &'a Value>,
) -> Vec<&'a Value> {
    let mut all: Vec<_> = schemas.into_iter().collect();
    let mut next = 0;
    while let Some(&schema) = all.get(next).filter(|_| all.len() < MAX_ALTERNATIVES) {
        all.extend(target(root, schema));
        let branches = ["anyOf", "oneOf", "allOf"].iter().filter_map(|key| schema[key].as_array());
        all.extend(branches.flatten());
        next += 1;
    }
    all
}
