//! JSON as its author wrote it. Looking inside shares the bytes and converts no number or string,
//! so unknown fields, huge integers and lone surrogates all arrive value for value.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

/// One valid JSON value, without white space around it. Cloning is cheap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    pub const EMPTY_OBJECT: Self = Self(Bytes::from_static(b"{}"));

    pub fn new(text: impl Into<Bytes>) -> serde_json::Result<Self> {
        let text = text.into();
        let raw: &RawValue = serde_json::from_slice(&text)?;
        Ok(Self::within(&text, raw))
    }

    /// Serializes a value whose maps have string keys.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_vec(value).expect("maps have string keys").into())
    }

    /// The part of `text` that `raw` was parsed from.
    pub fn within(text: &Bytes, raw: &RawValue) -> Self {
        Self(text.slice_ref(raw.get().as_bytes()))
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut text = vec![b'['];
        for item in items {
            if text.len() > 1 {
                text.push(b',');
            }
            text.extend_from_slice(&item.0);
        }
        text.push(b']');
        Self(text.into())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_str(&self) -> &str {
        // SAFETY: every constructor takes its bytes from a `str` or from serde_json's writer.
        unsafe { std::str::from_utf8_unchecked(&self.0) }
    }

    pub fn into_bytes(self) -> Bytes {
        self.0
    }

    /// A copy that does not keep the message it came from in memory.
    pub fn detached(&self) -> Self {
        Self(Bytes::copy_from_slice(&self.0))
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    /// The members, if this is an object.
    pub fn members(&self) -> Option<Members> {
        Members::scan(&self.0)
    }

    /// One member of an object. Use [`Json::members`] to read several.
    pub fn get(&self, name: &str) -> Option<Json> {
        self.members()?.take(name)
    }

    /// The elements, if this is an array.
    pub fn elements(&self) -> Option<Vec<Json>> {
        let elements: Vec<&RawValue> = self.parse().ok()?;
        Some(elements.into_iter().map(|raw| Self::within(&self.0, raw)).collect())
    }

    /// The text, if this is a string.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let inner = self.as_str().strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') { self.parse().ok().map(Cow::Owned) } else { Some(inner.into()) }
    }
}

impl fmt::Debug for Json {
    /// Arguments and results may hold secrets, so only the size is shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Json({} bytes)", self.0.len())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.parse::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Ok(Self(raw.into_string().into()))
    }
}

/// The members of an object in their order, each name and value as raw JSON.
#[derive(Clone, Debug, Default)]
pub struct Members(Vec<(Json, Json)>);

impl Members {
    /// Checks that `text` is one JSON object, and splits it in the same pass.
    pub fn scan(text: &Bytes) -> Option<Self> {
        struct Split<'a>(&'a Bytes);

        impl<'de> Visitor<'de> for Split<'de> {
            type Value = Members;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Members, A::Error> {
                let mut members = Vec::with_capacity(4);
                while let Some((name, value)) = map.next_entry::<&RawValue, &RawValue>()? {
                    members.push((Json::within(self.0, name), Json::within(self.0, value)));
                }
                Ok(Members(members))
            }
        }

        let mut parser = serde_json::Deserializer::from_slice(text);
        let members = parser.deserialize_map(Split(text)).ok()?;
        parser.end().ok().map(|()| members)
    }

    /// When a name repeats the last one counts, as it does for JavaScript and Python peers.
    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().rposition(|(key, _)| key.text().is_some_and(|key| key == name))
    }

    pub fn get(&self, name: &str) -> Option<&Json> {
        self.position(name).map(|index| &self.0[index].1)
    }

    /// The member's text, if it is a string.
    pub fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        self.get(name)?.text()
    }

    /// Removes every member of that name, and returns the one that counted.
    pub fn take(&mut self, name: &str) -> Option<Json> {
        let named = |(key, _): &mut (Json, Json)| key.text().is_some_and(|key| key == name);
        self.0.extract_if(.., named).last().map(|(_, value)| value)
    }

    /// Replaces the member in place, or adds it at the end.
    pub fn set(&mut self, name: &str, value: Json) {
        match self.position(name) {
            Some(index) => self.0[index].1 = value,
            None => self.0.push((Json::of(name), value)),
        }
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
        self.0.iter().filter_map(|(name, value)| Some((name.text()?, value)))
    }

    /// Appends `"name":value,` for each member.
    pub fn write_each(&self, out: &mut Vec<u8>) {
        out.reserve(self.0.iter().map(|(name, value)| name.0.len() + value.0.len() + 2).sum());
        for (name, value) in &self.0 {
            for part in [&name.0[..], b":", &value.0[..], b","] {
                out.extend_from_slice(part);
            }
        }
    }

    pub fn to_json(&self) -> Json {
        let mut text = vec![b'{'];
        self.write_each(&mut text);
        text.pop_if(|last| *last == b',');
        text.push(b'}');
        Json(text.into())
    }
}
