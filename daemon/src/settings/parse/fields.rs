//! Reading an object's keys, with an error that points at whatever is wrong.

use std::collections::HashSet;

use indexmap::IndexMap;

use super::document::{Member, Node, Value};
use crate::error::{Error, Result, closest};

/// The keys that one kind of object has.
pub struct Keys {
    /// Such as "an entry", for messages.
    pub what: &'static str,
    pub known: &'static [&'static str],
    /// Other hosts' spellings, each with the key that it means.
    pub aliases: &'static [(&'static str, &'static str)],
    /// Other hosts' keys that look like slips and are not. They get the usual warning.
    pub foreign: &'static [&'static str],
}

/// Makes `callbackPort`, `callback_port` and `CALLBACK_PORT` one key.
pub fn fold(key: &str) -> String {
    folded(key).collect()
}

fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().filter(|c| !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
}

/// Strict JSON has no comments, so people write them as keys.
pub fn is_comment(member: &Member) -> bool {
    let is_marked =
        member.name.starts_with(['/', '#', '$']) || fold(&member.name).starts_with("comment");
    is_marked && member.node.members().is_empty()
}

impl Keys {
    fn spellings(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        self.known.iter().map(|key| (*key, *key)).chain(self.aliases.iter().copied())
    }

    /// The known key that `written` stands for.
    pub fn meaning(&self, written: &str) -> Option<&'static str> {
        self.known.iter().copied().find(|key| *key == written).or_else(|| {
            self.spellings()
                .find(|(spelling, _)| folded(spelling).eq(folded(written)))
                .map(|(_, key)| key)
        })
    }

    /// The known key that `written` is probably a slip for.
    pub fn near(&self, written: &str) -> Option<&'static str> {
        let written = fold(written);
        if self.foreign.iter().any(|key| fold(key) == written) {
            return None;
        }
        let folded: Vec<String> = self.spellings().map(|(spelling, _)| fold(spelling)).collect();
        self.meaning(closest(&written, folded.iter().map(String::as_str))?)
    }

    /// A slip is an error, since the key that was meant may have been a restriction.
    pub fn read<'a>(&self, node: &'a Node, warnings: &mut Vec<Error>) -> Result<Fields<'a>> {
        let (fields, unknown) = self.sort(node)?;
        for member in unknown {
            if let Some(meant) = self.near(&member.name) {
                return Err(member.slip(meant));
            }
            warnings.push(member.ignored());
        }
        Ok(fields)
    }

    /// The known members, and the others.
    pub fn sort<'a>(&self, node: &'a Node) -> Result<(Fields<'a>, Vec<&'a Member>)> {
        let Value::Object(members) = &node.value else {
            return Err(node.mismatch(self.what, "an object"));
        };
        let (mut fields, mut unknown) = (Fields(Vec::new()), Vec::new());
        for member in members.iter().filter(|member| !is_comment(member)) {
            match self.meaning(&member.name) {
                Some(_) if matches!(member.node.value, Value::Null) => {}
                Some(key) => match fields.get(key) {
                    Some(first) => return Err(member.repeats(&first.name)),
                    None => fields.0.push((key, member)),
                },
                None => unknown.push(member),
            }
        }
        Ok((fields, unknown))
    }
}

/// An object's known members. A null counts as absent.
pub struct Fields<'a>(Vec<(&'static str, &'a Member)>);

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Member> {
        self.iter().find(|(known, _)| *known == key).map(|(_, member)| member)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &'a Member)> {
        self.0.iter().copied()
    }

    /// Reads `key`, if it is there, with one of the methods of [`Member`].
    pub fn read<T>(
        &self,
        key: &str,
        read: impl FnOnce(&'a Member) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    pub fn require(&self, key: &str, object: &Node) -> Result<&'a Member> {
        self.get(key).ok_or_else(|| object.at.error(format!("`{key}` is missing")))
    }
}

impl Node {
    /// A string. A number or a boolean counts as its own text, as people forget the quotes.
    pub fn word(&self, what: &str) -> Result<String> {
        match &self.value {
            Value::String(text) if text.contains('\0') => {
                Err(self.at.error(format!("{what} holds a NUL character")))
            }
            Value::String(text) | Value::Number(text) => Ok(text.clone()),
            Value::Bool(flag) => Ok(flag.to_string()),
            _ => Err(self.mismatch(what, "a string")),
        }
    }
}

impl Member {
    fn quoted(&self) -> String {
        format!("`{}`", self.name)
    }

    pub fn must_be(&self, expected: &str) -> Error {
        self.node.at.error(format!("`{}` must be {expected}", self.name))
    }

    pub fn mismatch(&self, expected: &str) -> Error {
        self.node.mismatch(&self.quoted(), expected)
    }

    pub fn slip(&self, meant: &str) -> Error {
        self.at
            .error(format!("unknown key `{}`", self.name))
            .hint(format!("did you mean `{meant}`?"))
    }

    pub fn ignored(&self) -> Error {
        self.at.error(format!("unknown key `{}` is ignored", self.name))
    }

    pub fn repeats(&self, first: &str) -> Error {
        let message = match first == self.name {
            true => format!("`{first}` is given twice"),
            false => format!("`{first}` and `{}` are the same setting", self.name),
        };
        self.at.error(message).hint("keep one of the two")
    }

    /// A string that is not blank.
    pub fn text(&self) -> Result<String> {
        match self.node.word(&self.quoted())? {
            _ if matches!(self.node.value, Value::Bool(_)) => Err(self.mismatch("a string")),
            text if text.trim().is_empty() => {
                Err(self.node.at.error(format!("`{}` is empty", self.name)))
            }
            text => Ok(text),
        }
    }

    pub fn flag(&self) -> Result<bool> {
        match self.node.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.mismatch("true or false").hint("write true or false, without quotes")),
        }
    }

    /// A number within `range`, with or without quotes.
    pub fn number<T>(&self, range: std::ops::RangeInclusive<T>) -> Result<T>
    where
        T: std::str::FromStr + PartialOrd + std::fmt::Display,
    {
        let (Value::Number(text) | Value::String(text)) = &self.node.value else {
            return Err(self.mismatch("a number"));
        };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
            self.must_be(&format!("a number from {} to {}", range.start(), range.end()))
        })
    }

    /// One of `choices`, in any case and with or without `_` and `-`.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T> {
        let written = fold(self.text()?.trim());
        let found = choices.iter().find(|(name, _)| fold(name) == written);
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<String> = choices.iter().map(|(name, _)| format!("`{name}`")).collect();
            self.must_be(&format!("one of {}", names.join(", ")))
        })
    }

    pub fn items(&self) -> Result<&[Node]> {
        match &self.node.value {
            Value::List(items) => Ok(items),
            _ => Err(self.mismatch("a list").hint(format!(r#"write "{}": [...]"#, self.name))),
        }
    }

    pub fn words(&self) -> Result<Vec<String>> {
        let what = format!("each item of `{}`", self.name);
        self.items()?.iter().map(|item| item.word(&what)).collect()
    }

    /// A list of strings, or one string alone.
    pub fn one_or_more(&self) -> Result<Vec<String>> {
        match self.node.value {
            Value::String(_) => Ok(vec![self.text()?]),
            _ => self.words(),
        }
    }

    /// The members of an object that has no name twice. Those that are null are left out.
    pub fn pairs(&self) -> Result<Vec<&Member>> {
        let Value::Object(members) = &self.node.value else {
            let hint = format!(r#"write "{}": {{"NAME": "value"}}"#, self.name);
            return Err(self.mismatch("an object").hint(hint));
        };
        let mut seen = HashSet::new();
        match members.iter().find(|member| !seen.insert(&member.name)) {
            Some(second) => Err(second.repeats(&second.name)),
            None => Ok(members.iter().filter(|m| !matches!(m.node.value, Value::Null)).collect()),
        }
    }

    /// An object of strings, whose names `check` accepts.
    pub fn map(&self, check: impl Fn(&Member) -> Result<()>) -> Result<IndexMap<String, String>> {
        let pair = |member: &Member| {
            check(member)?;
            let what = format!("`{}.{}`", self.name, member.name);
            Ok((member.name.clone(), member.node.word(&what)?))
        };
        self.pairs()?.into_iter().map(pair).collect()
    }
}
