//! Masks what looks like a credential in JSON text, for the activity record and for traces.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::json::JsonRef;
use crate::settings::credentials;

/// A string, with the name before it if it is a member's value. The text may have been cut short,
/// so it is searched and not parsed, and the last string may lack its closing quote.
static STRING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:("(?:[^"\\]|\\.)*")[ \t\r\n]*:[ \t\r\n]*)?("(?:[^"\\]|\\.)*"?)"#)
        .expect("a valid pattern")
});

/// How many levels of JSON inside a string are looked into. A tool's text is often JSON.
const MAX_NESTING: usize = 2;

pub fn mask_credentials(json: &str) -> String {
    mask_strings(json, MAX_NESTING)
}

fn unquote(string: &str) -> String {
    let closed = format!("{}\"", string.trim_end_matches('\\'));
    let parsed = JsonRef::parse(string.as_bytes()).or_else(|_| JsonRef::parse(closed.as_bytes()));
    parsed.ok().and_then(JsonRef::text).unwrap_or(string.into()).into_owned()
}

fn mask_strings(json: &str, nesting: usize) -> String {
    let mask = |found: &Captures<'_>| {
        let (name, value) = (found.get(1).map(|name| unquote(name.as_str())), unquote(&found[2]));
        let masked = if nesting > 0 && value.trim_start().starts_with(['{', '[']) {
            mask_strings(&value, nesting - 1)
        } else {
            credentials::mask(name.as_deref().unwrap_or_default(), &value)
        };
        if masked == value {
            return found[0].to_owned();
        }
        let before = &found[0][..found[0].len() - found[2].len()];
        format!("{before}{}", serde_json::Value::from(masked))
    };
    STRING.replace_all(json, mask).into_owned()
}
