//! The canonical form of a tool, so that equal tools have equal digests however they were written.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

use crate::json::Json;
use crate::mcp::catalog::{Catalog, ListKind};

/// Stands for a server's instructions where a tool's name would. No tool has an empty name.
pub const INSTRUCTIONS: &str = "";
/// Values that are nested deeper are compared as they were written.
const MAX_DEPTH: usize = 32;
/// Schema keywords whose arrays are sets. Servers often build them in a random order.
const SET_KEYWORDS: [&str; 3] = ["required", "enum", "type"];

/// One tool, or the instructions.
pub struct Definition {
    pub name: String,
    pub text: String,
    /// SHA-256 of the name and the text, in hex.
    pub digest: String,
}

impl Definition {
    fn new(name: &str, text: String) -> Self {
        let digest = Sha256::new().chain_update(Json::of(name).as_bytes()).chain_update(&text);
        Self { name: name.to_owned(), text, digest: hex::encode(digest.finalize()) }
    }

    fn of_tool(name: &str, tool: &Json) -> Self {
        let mut members = tool.members().unwrap_or_default();
        // It is for programs, no model reads it, and servers put request ids and times there.
        members.take("_meta");
        Self::new(name, canonical(&members.to_json(), 0, false))
    }

    /// Takes time in proportion to the catalog's size.
    pub fn all_of(catalog: &Catalog) -> Vec<Self> {
        let tools = catalog.list(ListKind::Tools).into_iter().flat_map(|list| list.entries());
        let instructions = catalog.hello.instructions.clone();
        let instructions = instructions.map(|text| Self::new(INSTRUCTIONS, text));
        tools.map(|tool| Self::of_tool(&tool.name, &tool.json)).chain(instructions).collect()
    }
}

/// Indented JSON with sorted keys and one spelling for each string. Repeated keys are all kept.
fn canonical(json: &Json, depth: usize, is_set: bool) -> String {
    let (brackets, items): (_, Vec<String>) = match (json.members(), json.elements()) {
        _ if depth == MAX_DEPTH => return json.as_str().to_owned(),
        (Some(members), _) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by(|a, b| a.0.cmp(&b.0));
            let line = |(name, value): &(Cow<'_, str>, &Json)| {
                let value = canonical(value, depth + 1, SET_KEYWORDS.contains(&&**name));
                format!("{}: {value}", Json::of(name).as_str())
            };
            (["{", "}"], members.iter().map(line).collect())
        }
        (_, Some(elements)) => {
            let mut items: Vec<_> =
                elements.iter().map(|element| canonical(element, depth + 1, false)).collect();
            if is_set {
                items.sort();
            }
            (["[", "]"], items)
        }
        // Decoding turns every lone surrogate into U+FFFD, so such a string stays as it is.
        _ => match json.text().filter(|text| !text.contains('\u{fffd}')) {
            Some(text) => return Json::of(&text).as_str().to_owned(),
            None => return json.as_str().to_owned(),
        },
    };
    let ([open, close], indent) = (brackets, "  ".repeat(depth));
    if items.is_empty() {
        return brackets.concat();
    }
    format!("{open}\n{indent}  {}\n{indent}{close}", items.join(&format!(",\n{indent}  ")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(tool: &str) -> String {
        Definition::of_tool("t", &Json::new(tool.to_owned()).unwrap()).digest
    }

    #[test]
    fn spelling_and_order_make_no_difference() {
        assert_eq!(
            digest(r#"{"description":"é","inputSchema":{"required":["a","b"],"type":"object"}}"#),
            digest(
                r#"{ "_meta": {"at": 1}, "inputSchema": {"type": "object", "required": ["b", "a"]},
                     "description": "\u00e9" }"#
            ),
        );
    }

    #[test]
    fn every_difference_in_meaning_does() {
        let tools = [
            r#"{"description":"a"}"#,
            r#"{"description":"a "}"#,
            r#"{"description":"b","description":"a"}"#,
            r#"{"description":"\ud800"}"#,
            r#"{"description":"\ud801"}"#,
            r#"{"description":"a","annotations":{"destructiveHint":false}}"#,
            r#"{"inputSchema":{"default":[1,2]}}"#,
            r#"{"inputSchema":{"default":[2,1]}}"#,
            r#"{"inputSchema":{"default":"1"}}"#,
            r#"{"inputSchema":{"default":1}}"#,
        ];
        let digests: std::collections::HashSet<_> = tools.map(digest).into();
        assert_eq!(digests.len(), tools.len());
    }

    #[test]
    fn deep_nesting_does_not_overflow_the_stack() {
        let nested =
            |core| format!(r#"{{"a":{}{core}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
        assert_ne!(digest(&nested(1)), digest(&nested(2)));
    }
}
