//! JSON as its author wrote it. Looking inside shares the bytes and converts no number or string,
//! so unknown fields, huge integers and lone surrogates all arrive value for value.
//!
//! [`Json`] owns its text and [`JsonRef`] borrows it, as `String` and `&str` do. Text is valid
//! exactly when `serde_json` accepts it as a `RawValue`.

mod borrowed;
mod cursor;
mod members;
pub mod schema;

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use bytestring::ByteString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

pub use self::borrowed::{JsonRef, pretty};
pub use self::cursor::Cursor;
pub use self::members::Members;

/// One valid JSON value, without white space around it. Cloning is cheap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(ByteString);

impl Json {
    pub const EMPTY_OBJECT: Self = Self(ByteString::from_static("{}"));

    pub fn new(text: impl Into<Bytes>) -> serde_json::Result<Self> {
        let text = ByteString::try_from(text.into())
            .map_err(<serde_json::Error as serde::de::Error>::custom)?;
        let raw: &RawValue = serde_json::from_str(&text)?;
        Ok(Self(text.slice_ref(raw.get())))
    }

    /// Serializes a value whose maps have string keys.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_string(value).expect("maps have string keys").into())
    }

    pub fn array<'a>(items: impl IntoIterator<Item = &'a Json>) -> Self {
        let mut text = String::from('[');
        for item in items {
            if text.len() > 1 {
                text.push(',');
            }
            text.push_str(&item.0);
        }
        text.push(']');
        Self(text.into())
    }

    /// This array with `more` at its end, made without reading its elements. `None` for anything
    /// but an array.
    pub fn extended(&self, more: &[Json]) -> Option<Self> {
        let elements = self.0.strip_prefix('[')?.strip_suffix(']')?.trim_ascii();
        let parts = [elements].into_iter().chain(more.iter().map(Self::as_str));
        let parts: Vec<_> = parts.filter(|part| !part.is_empty()).collect();
        Some(Self(format!("[{}]", parts.join(",")).into()))
    }

    /// `part` must lie within this value's text.
    fn share(&self, part: JsonRef<'_>) -> Self {
        Self(self.0.slice_ref(part.as_str()))
    }

    pub fn borrowed(&self) -> JsonRef<'_> {
        JsonRef(&self.0)
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.as_bytes()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn into_bytes(self) -> Bytes {
        self.0.into_bytes()
    }

    /// A copy that does not keep the message it came from in memory.
    pub fn detached(&self) -> Self {
        Self(self.as_str().into())
    }

    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.as_str())
    }

    pub fn is_object(&self) -> bool {
        self.borrowed().is_object()
    }

    /// The members, if this is an object.
    pub fn members(&self) -> Option<Members> {
        self.is_object().then(|| Members::of(self))
    }

    /// One member of an object. Use [`Json::members`] to read several.
    pub fn get(&self, name: &str) -> Option<Json> {
        self.borrowed().get(name).map(|value| self.share(value))
    }

    /// The elements, if this is an array.
    pub fn elements(&self) -> Option<Vec<Json>> {
        let elements = self.borrowed().elements().map(|element| self.share(element));
        self.0.starts_with('[').then(|| elements.collect())
    }

    /// The text, if this is a string. A lone surrogate becomes U+FFFD.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.borrowed().text()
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
        Ok(Self(raw.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_array_is_extended() {
        let extended = |text: &'static str| Json::new(text).unwrap().extended(&[Json::of(&3)]);
        assert_eq!(extended("[ ]").unwrap().as_str(), "[3]");
        assert_eq!(extended(r#"[ 1, "]" ]"#).unwrap().as_str(), r#"[1, "]",3]"#);
        assert_eq!(extended(r#""[]""#), None);
    }
}
