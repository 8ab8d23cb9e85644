//! JSON as its author wrote it. Looking inside shares the bytes and converts no number or string,
//! so unknown fields, huge integers and lone surrogates all arrive value for value.

mod check;

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use compact_str::CompactString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;
use sonic_rs::LazyValue;

pub use self::check::Check;

/// One valid JSON value, without white space around it. Cloning is cheap.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Bytes);

impl Json {
    pub const EMPTY_OBJECT: Self = Self(Bytes::from_static(b"{}"));

    pub fn new(text: impl Into<Bytes>) -> serde_json::Result<Self> {
        let text = text.into();
        let raw: &RawValue = serde_json::from_slice(&text)?;
        Ok(Self(text.slice_ref(raw.get().as_bytes())))
    }

    /// Serializes a value whose maps have string keys.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::to_vec(value).expect("maps have string keys").into())
    }

    /// The part of `text` that `value` was found in.
    fn within(text: &Bytes, value: &LazyValue<'_>) -> Self {
        Self(text.slice_ref(value.as_raw_str().trim_ascii().as_bytes()))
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
        // SAFETY: every constructor takes its bytes from a parser that checked them, or a writer.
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
        self.is_object().then_some(())?;
        let mut members = Vec::with_capacity(4);
        // SAFETY: a `Json` is valid. Skipping is several times as fast as checking it again.
        for member in unsafe { sonic_rs::to_object_iter_unchecked(self.as_str()) } {
            let (name, value) = member.ok()?;
            members.push((name.into(), Self::within(&self.0, &value)));
        }
        Some(Members(members))
    }

    /// One member of an object. Use [`Json::members`] to read several.
    pub fn get(&self, name: &str) -> Option<Json> {
        self.members()?.take(name)
    }

    /// The elements, if this is an array.
    pub fn elements(&self) -> Option<Vec<Json>> {
        self.0.starts_with(b"[").then_some(())?;
        // SAFETY: a `Json` is valid.
        let found = unsafe { sonic_rs::to_array_iter_unchecked(self.as_str()) };
        found.map(|element| Some(Self::within(&self.0, &element.ok()?))).collect()
    }

    /// The text, if this is a string.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        unquote(self.as_str())
    }
}

fn unquote(json: &str) -> Option<Cow<'_, str>> {
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') {
        serde_json::from_str(json).ok().map(Cow::Owned)
    } else {
        Some(inner.into())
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

/// The members of an object in their order: each name as UTF-8 text, and each value as raw JSON.
#[derive(Clone, Default)]
pub struct Members(Vec<(CompactString, Json)>);

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Members({})", self.0.len())
    }
}

impl Members {
    /// The members, if `text` is one valid JSON object.
    pub fn scan(text: &Bytes) -> Option<Self> {
        Check::default().finish(text)?.members()
    }

    /// When a name repeats the last one counts, as it does for JavaScript and Python peers.
    fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().rposition(|(key, _)| key == name)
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
        self.0.extract_if(.., |(key, _)| key == name).last().map(|(_, value)| value)
    }

    /// Replaces the member in place, or adds it at the end.
    pub fn set(&mut self, name: &str, value: Json) {
        match self.position(name) {
            Some(index) => self.0[index].1 = value,
            None => self.0.push((name.into(), value)),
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
        self.0.iter().map(|(name, value)| (name.as_str().into(), value))
    }

    /// How much [`Members::write_each`] appends, unless a name needs escapes.
    pub fn written_length(&self) -> usize {
        self.0.iter().map(|(name, value)| name.len() + value.0.len() + 4).sum()
    }

    /// Appends `"name":value,` for each member.
    pub fn write_each(&self, out: &mut Vec<u8>) {
        for (name, value) in &self.0 {
            serde_json::to_writer(&mut *out, name.as_str()).expect("a `Vec` takes any string");
            out.push(b':');
            out.extend_from_slice(&value.0);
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
        Json(text.into())
    }
}
