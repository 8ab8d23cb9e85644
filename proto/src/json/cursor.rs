//! Reading a JSON value from left to right.

use serde_json::value::RawValue;

use super::JsonRef;

/// A place in valid JSON. Finding a value's end scans all of it, so a reader that wants what is
/// deep inside a large value steps into it instead, and the text is then scanned once.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(json: JsonRef<'a>) -> Self {
        Self { rest: json.0 }
    }

    fn advance(&mut self, bytes: usize) {
        let rest = self.rest[bytes..].trim_ascii_start();
        self.rest = rest.trim_start_matches([',', ':']).trim_ascii_start();
    }

    /// Steps into the next value, if that starts with `opener`.
    pub fn enter(&mut self, opener: char) -> bool {
        let is_there = self.rest.starts_with(opener);
        if is_there {
            self.advance(1);
        }
        is_there
    }

    /// Takes the next value, or in an object the next name or value. `None` at a container's end.
    pub fn value(&mut self) -> Option<JsonRef<'a>> {
        let mut values = serde_json::Deserializer::from_str(self.rest).into_iter::<&RawValue>();
        let value = values.next()?.ok()?;
        self.advance(values.byte_offset());
        Some(JsonRef(value.get()))
    }

    /// Takes the next value, and gives `visit` each of its members if it is an object.
    pub fn visit_members(
        &mut self,
        mut visit: impl FnMut(&str, JsonRef<'a>),
    ) -> Option<JsonRef<'a>> {
        let start = self.rest;
        if !self.enter('{') {
            return self.value();
        }
        while let Some(name) = self.value() {
            visit(&name.text()?, self.value()?);
        }
        let whole = &start[..start.len() - self.rest.strip_prefix('}')?.len()];
        self.leave();
        Some(JsonRef(whole))
    }

    /// Steps out of a container whose last value has been taken.
    pub fn leave(&mut self) {
        self.advance(self.rest.starts_with(['}', ']']).into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_values_keep_their_exact_text() {
        let json = JsonRef::parse(br#"[ [ { "a" : "}" , "b":[1]} ,{},2 ] , null]"#).unwrap();
        let (mut cursor, mut members) = (Cursor::new(json), Vec::new());
        assert!(cursor.enter('[') && !cursor.enter('{') && cursor.enter('['));
        let values = Vec::from_iter(std::iter::from_fn(|| {
            cursor.visit_members(|name, value| members.push(format!("{name}={}", value.0)))
        }));
        let values = Vec::from_iter(values.into_iter().map(JsonRef::as_str));
        assert_eq!(values, [r#"{ "a" : "}" , "b":[1]}"#, "{}", "2"]);
        assert_eq!(members, [r#"a="}""#, "b=[1]"]);
        cursor.leave();
        assert_eq!(cursor.value().unwrap().as_str(), "null");
        assert!(cursor.value().is_none());
    }
}
