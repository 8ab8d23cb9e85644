//! Reading a JSON value in place, without copying it.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::Visitor;
use serde_json::value::RawValue;

use super::Cursor;

/// Deeper levels of [`JsonRef::pretty`] are indented no further, which keeps its output linear.
const DEEPEST_INDENT: usize = 24;

/// One valid JSON value, without white space around it.
#[derive(Clone, Copy, Debug)]
pub struct JsonRef<'a>(pub(super) &'a str);

impl<'a> JsonRef<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice::<&RawValue>(text).map(|raw| Self(raw.get()))
    }

    /// A result that the daemon has checked already, so that a large one is not read twice. If it
    /// is not valid after all, its members and elements end early.
    pub fn from_daemon(text: &'a [u8]) -> std::io::Result<Self> {
        Ok(Self(str::from_utf8(text).map_err(std::io::Error::other)?.trim_ascii()))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// The names and values inside a container that starts with `opener`, found as they are asked
    /// for.
    fn parts(self, opener: char) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor::new(self);
        let is_container = cursor.enter(opener);
        std::iter::from_fn(move || is_container.then(|| cursor.value())?)
    }

    /// The members of an object. Anything else has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut parts = self.parts('{');
        std::iter::from_fn(move || Some((parts.next()?.text()?, parts.next()?)))
    }

    /// The elements of an array. Anything else has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.parts('[')
    }

    /// When a name repeats, the last one counts.
    pub fn get(self, name: &str) -> Option<Self> {
        self.members().filter(|(member, _)| member == name).last().map(|(_, value)| value)
    }

    /// The text of a string. A lone surrogate has no UTF-8 form, and becomes U+FFFD.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return Some(inner.into());
        }
        let mut parser = serde_json::Deserializer::from_str(self.0);
        parser.deserialize_bytes(LossyText).ok().map(Cow::Owned)
    }

    /// The text of a member, or nothing.
    pub fn text_of(self, name: &str) -> Cow<'a, str> {
        self.get(name).and_then(Self::text).unwrap_or_default()
    }

    /// The text of a string, or the JSON of anything else.
    pub fn display(self) -> Cow<'a, str> {
        self.text().unwrap_or(self.0.into())
    }

    /// The same tokens, indented.
    pub fn pretty(self) -> String {
        let mut out = String::with_capacity(self.0.len() * 2);
        let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
        let new_line = |out: &mut String, depth: usize| {
            out.push('\n');
            out.extend(std::iter::repeat_n("  ", depth.min(DEEPEST_INDENT)));
        };
        for c in self.0.chars() {
            if in_string {
                in_string = escaped || c != '"';
                escaped = !escaped && c == '\\';
            } else if c.is_ascii_whitespace() {
                continue;
            } else {
                let first = out.ends_with(['{', '[']);
                let closing = matches!(c, '}' | ']');
                depth = depth.saturating_sub(closing.into());
                if first != closing || out.ends_with(',') {
                    new_line(&mut out, depth);
                } else if out.ends_with(':') {
                    out.push(' ');
                }
                depth += usize::from(matches!(c, '{' | '['));
                in_string = c == '"';
            }
            out.push(c);
        }
        out
    }
}

/// Takes a string that `serde_json` has unescaped to bytes, which it does for lone surrogates too.
struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        // A surrogate is three bytes that are not UTF-8, and each would be replaced by itself.
        let text = String::from_utf8_lossy(bytes);
        Ok(match text {
            Cow::Borrowed(text) => text.to_owned(),
            Cow::Owned(text) => text.replace("\u{fffd}\u{fffd}\u{fffd}", "\u{fffd}"),
        })
    }
}

/// `text` indented if it is JSON, and as it is otherwise: a model's arguments need not be.
pub fn pretty(text: &[u8]) -> String {
    JsonRef::parse(text)
        .map_or_else(|_| String::from_utf8_lossy(text).into_owned(), JsonRef::pretty)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pretty_agrees_with_serde_json() {
        let text = r#" {"a" : [1, {}, [], [[ ]], "x\\", "[\"{,:"], "b":{"c":null, "[":"{"}} "#;
        let value: serde_json::Value = serde_json::from_str(text).unwrap();
        assert_eq!(pretty(text.as_bytes()), serde_json::to_string_pretty(&value).unwrap());
    }

    #[test]
    fn odd_values_are_kept() {
        let json = JsonRef::parse(
            br#"{"a":1,"\udc00":{}, "n": 1e999 , "s":"a\ud800b\n", "l":[ 1 ,true]}"#,
        )
        .unwrap();
        assert_eq!(json.get("n").unwrap().as_str(), "1e999");
        assert_eq!(json.text_of("s"), "a\u{fffd}b\n");
        let list: Vec<_> = json.get("l").unwrap().elements().map(JsonRef::as_str).collect();
        assert_eq!(list, ["1", "true"]);
        assert!(json.get("n").unwrap().get("x").is_none());
    }
}
