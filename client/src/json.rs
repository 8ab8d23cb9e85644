//! Looks inside JSON without converting it, so huge numbers and lone surrogates survive, and a
//! large result is never copied.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use sonic_rs::LazyValue;

use crate::failure::Result;

/// Deeper levels of [`Json::pretty`] are indented no further, which keeps its output linear.
const DEEPEST_INDENT: usize = 24;

/// One valid JSON value, without white space around it.
#[derive(Clone, Copy, Debug)]
pub struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub fn parse(text: &'a [u8]) -> serde_json::Result<Self> {
        serde_json::from_slice::<&RawValue>(text).map(|raw| Self(raw.get()))
    }

    /// A result that the daemon has parsed already. Only its encoding is checked again.
    pub fn from_daemon(text: &'a [u8]) -> Result<Self> {
        Ok(Self(str::from_utf8(text).map_err(std::io::Error::other)?.trim_ascii()))
    }

    pub fn as_str(self) -> &'a str {
        self.0
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    fn part(value: sonic_rs::Result<LazyValue<'a>>) -> Option<Self> {
        match value.ok()?.as_raw_cow() {
            Cow::Borrowed(text) => Some(Self(text.trim_ascii())),
            Cow::Owned(_) => None,
        }
    }

    /// The members of an object, found as they are asked for. Anything else has none.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        // SAFETY: both constructors take valid JSON.
        let members = unsafe { sonic_rs::to_object_iter_unchecked(self.0) };
        members.enumerate().flat_map(move |(at, member)| {
            // The quick iterator ends at a name with a lone surrogate.
            let rest = member.is_err().then(|| self.members_with_any_names().skip(at));
            let member = member.ok().and_then(|(name, value)| Some((name, Self::part(Ok(value))?)));
            member.into_iter().chain(rest.into_iter().flatten())
        })
    }

    fn members_with_any_names(self) -> impl Iterator<Item = (Cow<'a, str>, Self)> {
        let mut rest = self.0.strip_prefix('{').unwrap_or_default();
        let mut next = move || {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
            let value = values.next()?.ok()?;
            rest = rest[values.byte_offset()..].trim_start().trim_start_matches([',', ':']);
            Some(Self(value.get()))
        };
        std::iter::from_fn(move || Some((next()?.text()?, next()?)))
    }

    /// The elements of an array. Anything else has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        // SAFETY: both constructors take valid JSON.
        unsafe { sonic_rs::to_array_iter_unchecked(self.0) }.map_while(Self::part)
    }

    pub fn get(self, name: &str) -> Option<Self> {
        self.members().find(|(member, _)| member == name).map(|(_, value)| value)
    }

    /// The text of a string. A lone surrogate has no UTF-8 form, and becomes U+FFFD.
    pub fn text(self) -> Option<Cow<'a, str>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?;
        if memchr::memchr(b'\\', inner.as_bytes()).is_none() {
            return Some(inner.into());
        }
        let mut reader = sonic_rs::Deserializer::from_str(self.0).utf8_lossy();
        String::deserialize(&mut reader).ok().map(Cow::Owned)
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

/// `text` indented if it is JSON, and as it is otherwise: a model's arguments need not be.
pub fn pretty(text: &[u8]) -> String {
    Json::parse(text).map_or_else(|_| String::from_utf8_lossy(text).into_owned(), Json::pretty)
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
        let json =
            Json::parse(br#"{"a":1,"\udc00":{}, "n": 1e999 , "s":"a\ud800b\n", "l":[ 1 ,true]}"#)
                .unwrap();
        assert_eq!(json.get("n").unwrap().as_str(), "1e999");
        assert_eq!(json.text_of("s"), "a\u{fffd}b\n");
        let list: Vec<_> = json.get("l").unwrap().elements().map(Json::as_str).collect();
        assert_eq!(list, ["1", "true"]);
        assert!(json.get("n").unwrap().get("x").is_none());
    }
}
