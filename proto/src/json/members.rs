//! An object split into its members, which can be edited and written out again.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use compact_str::CompactString;
use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Json, JsonRef};

#[derive(Clone)]
struct Member {
    name: CompactString,
    /// The name as it was written, if that had escapes. A lone surrogate survives only here.
    spelling: Option<Box<str>>,
    value: Json,
}

impl Member {
    /// `text` is what the string `name` says.
    fn new(name: JsonRef<'_>, text: Cow<'_, str>, value: Json) -> Self {
        let spelling = matches!(text, Cow::Owned(_)).then(|| name.as_str().into());
        Self { name: CompactString::new(text), spelling, value }
    }
}

/// The members of an object in their order: each name as UTF-8 text, and each value as raw JSON.
#[derive(Clone, Default)]
pub struct Members(Vec<Member>);

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Members({})", self.0.len())
    }
}

impl Members {
    pub(super) fn of(object: &Json) -> Self {
        Splitter::split(&object.0, &[]).map(|(members, _)| members).unwrap_or_default()
    }

    /// The members, if `text` is one valid JSON object.
    pub fn scan(text: &Bytes) -> Option<Self> {
        Self::scan_nested(text, &[]).map(|(members, _)| members)
    }

    /// [`Members::scan`], and in the same pass the members of the last object that has one of the
    /// `nested` names. A message's `params` or `result` can be too large to read twice.
    pub fn scan_nested(text: &Bytes, nested: &[&str]) -> Option<(Self, Self)> {
        Splitter::split(&ByteString::try_from(text.clone()).ok()?, nested)
    }

    /// When a name repeats the last one counts, as it does for JavaScript and Python peers.
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.iter().rfind(|member| member.name == name).map(|member| &member.value)
    }

    /// The member's text, if it is a string.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// A name that occurs more than once. Parsers disagree on which of its values counts.
    pub fn repeated_name(&self) -> Option<&str> {
        let mut seen = HashSet::new();
        let mut names = self.0.iter().map(|member| member.name.as_str());
        (self.0.len() > 1).then(|| names.find(|name| !seen.insert(*name)))?
    }

    /// Removes every member of that name, and returns the one that counted.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        self.0.extract_if(.., |member| member.name == name).last().map(|member| member.value)
    }

    /// Replaces every member of that name in place, or adds one at the end.
    pub fn set(&mut self, name: &str, value: Json) {
        let first = self.0.iter().position(|member| member.name == name).unwrap_or(self.0.len());
        self.take(name);
        self.0.insert(first, Member { name: name.into(), spelling: None, value });
    }

    /// Adds members whose names are not here yet.
    pub fn append(&mut self, more: &Members) {
        self.0.extend_from_slice(&more.0);
    }

    pub fn with(mut self, name: &str, value: Json) -> Self {
        self.set(name, value);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Cow<'_, str>, &Json)> {
        self.0.iter().map(|member| (member.name.as_str().into(), &member.value))
    }

    /// How much [`Members::write_each`] appends, unless a name needs escapes.
    pub fn written_length(&self) -> usize {
        self.0.iter().map(|member| member.name.len() + member.value.0.len() + 4).sum()
    }

    /// Appends `"name":value,` for each member.
    pub fn write_each(&self, out: &mut Vec<u8>) {
        for Member { name, spelling, value } in &self.0 {
            match spelling {
                Some(spelling) => out.extend_from_slice(spelling.as_bytes()),
                None => serde_json::to_writer(&mut *out, name.as_str())
                    .expect("a `Vec` takes any string"),
            }
            out.push(b':');
            out.extend_from_slice(value.as_bytes());
            out.push(b',');
        }
    }

    /// Appends the object.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        self.write_each(out);
        out.pop_if(|last| *last == b',');
        out.push(b'}');
    }

    pub fn to_json(&self) -> Json {
        let mut text = Vec::with_capacity(self.written_length() + 2);
        self.write(&mut text);
        Json(ByteString::try_from(text).expect("every part is UTF-8"))
    }
}

/// Has `serde_json` check an object, and keeps where its members are in the text.
struct Splitter<'a> {
    text: &'a ByteString,
    /// The members to split as well, if they are objects.
    nested: &'a [&'a str],
}

impl<'a> Splitter<'a> {
    fn split(text: &'a ByteString, nested: &'a [&'a str]) -> Option<(Members, Members)> {
        let mut parser = serde_json::Deserializer::from_str(text);
        let split = Self { text, nested }.deserialize(&mut parser).ok()?;
        parser.end().ok().map(|()| split)
    }

    /// The offset in the text at which `part` ends.
    fn end_of(&self, part: &str) -> usize {
        part.as_ptr().addr() + part.len() - self.text.as_ptr().addr()
    }

    /// The offset of the value that follows `name`, if that value is an object.
    fn object_after(&self, name: &str) -> Option<usize> {
        let value = self.text[self.end_of(name)..].trim_ascii_start().strip_prefix(':')?;
        let value = value.trim_ascii_start();
        value.starts_with('{').then(|| self.text.len() - value.len())
    }

    /// The whole text of the object that begins at `start` and has these members.
    fn object_at(&self, start: usize, members: &Members) -> Json {
        let last = members.0.last().map_or(start + 1, |last| self.end_of(last.value.as_str()));
        let brace = self.text.len() - self.text[last..].trim_ascii_start().len();
        Json(self.text.slice_ref(&self.text[start..=brace]))
    }
}

impl<'a> DeserializeSeed<'a> for Splitter<'a> {
    type Value = (Members, Members);

    fn deserialize<D: Deserializer<'a>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_map(self)
    }
}

impl<'a> Visitor<'a> for Splitter<'a> {
    type Value = (Members, Members);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let (mut members, mut inner) = (Vec::with_capacity(4), Members::default());
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = JsonRef(name.get());
            let text = name.text().unwrap_or_default();
            let is_nested = self.nested.contains(&&*text);
            let value = match is_nested.then(|| self.object_after(name.as_str())) {
                Some(Some(start)) => {
                    (inner, _) = map.next_value_seed(Self { text: self.text, nested: &[] })?;
                    self.object_at(start, &inner)
                }
                _ => {
                    if is_nested {
                        inner = Members::default();
                    }
                    Json(self.text.slice_ref(map.next_value::<&RawValue>()?.get()))
                }
            };
            members.push(Member::new(name, text, value));
        }
        Ok((Members(members), inner))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_name_hides_no_member_and_is_written_back() {
        let text = r#"{"sql":"DROP","\ud800":1,"\u0061":2}"#;
        let members = Json::new(text).unwrap().members().unwrap();
        assert_eq!(members.text("sql").unwrap(), "DROP");
        assert_eq!(members.get("a").unwrap().as_str(), "2");
        assert_eq!(members.to_json().as_str(), text);
    }

    #[test]
    fn a_repeated_name_is_found_in_any_spelling_and_set_leaves_one() {
        let mut members = Json::new(r#"{"a":1,"b":2,"\u0061":3}"#).unwrap().members().unwrap();
        assert_eq!(members.repeated_name(), Some("a"));
        members.set("a", Json::of(&4));
        assert_eq!(members.to_json().as_str(), r#"{"a":4,"b":2}"#);
    }

    #[test]
    fn a_nested_object_keeps_its_exact_text() {
        for result in ["{}", "{ }", r#"{ "a" : [1] , "b":{} }"#, "[1]"] {
            let text = Bytes::from(format!(r#" {{"result" : {result} ,"id":1}} "#));
            let (outer, inner) = Members::scan_nested(&text, &["result"]).unwrap();
            assert_eq!(outer.get("result").unwrap().as_str(), result);
            assert_eq!(inner.get("a").is_some(), result.contains('a'));
        }
    }
}
