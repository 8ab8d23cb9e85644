//! The values of a server's inputs, as text for an entry.
//!
//! An entry expands `${NAME}` from the caller's environment. A publisher must not be able to write
//! one, so the publisher's text is escaped, and only the person's own is taken as it is.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::document::Input;
use crate::error::{Kind, Result};
use crate::settings::credentials::names_credential;

/// A value that the person may or must give.
pub struct PlanInput {
    pub key: String,
    pub description: String,
    pub is_missing: bool,
    pub secret_name: Option<String>,
    pub default: Option<String>,
    pub choices: Vec<String>,
}

/// What a `{name}` means when the document declares no variable for it.
#[derive(Clone, Copy, PartialEq)]
pub enum Undeclared {
    /// It stays as it is, as the specification says.
    Literal,
    /// It is asked for. Many documents write `Bearer {api_key}` and declare nothing.
    Input,
}

enum Part {
    Publisher(String),
    Person(String),
}

pub struct Inputs<'a> {
    entry_name: &'a str,
    /// For a secret, an empty text means that its value will be stored.
    values: &'a HashMap<String, String>,
    pub found: IndexMap<String, PlanInput>,
}

/// Text that an entry's expansion leaves as it is.
pub fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

impl<'a> Inputs<'a> {
    pub fn new(entry_name: &'a str, values: &'a HashMap<String, String>) -> Self {
        Self { entry_name, values, found: IndexMap::new() }
    }

    /// `None` for an optional input that has no value.
    pub fn text(
        &mut self,
        key: &str,
        input: &Input,
        undeclared: Undeclared,
    ) -> Result<Option<String>> {
        let parts = match &input.value {
            Some(pattern) => self.substitute(pattern, input, undeclared)?,
            None => self.value(key, input, input.is_required)?.map(|part| vec![part]),
        };
        Ok(parts.map(join))
    }

    /// `None` when the input is optional and one of its variables has no value.
    fn substitute(
        &mut self,
        pattern: &str,
        input: &Input,
        undeclared: Undeclared,
    ) -> Result<Option<Vec<Part>>> {
        let (mut parts, mut rest, mut is_complete) = (Vec::new(), pattern, true);
        while let Some((before, after)) = rest.split_once('{') {
            let end = after.find(['{', '}']).filter(|end| after[*end..].starts_with('}'));
            let name = &after[..end.unwrap_or(0)];
            let is_word = !name.is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            let implied = Input {
                description: input.description.clone(),
                is_secret: input.is_secret,
                ..Input::default()
            };
            let implied = Some(&implied).filter(|_| is_word && undeclared == Undeclared::Input);
            let Some(variable) = end.and(input.variables.get(name).or(implied)) else {
                parts.push(Part::Publisher(format!("{before}{{")));
                rest = after;
                continue;
            };
            parts.push(Part::Publisher(before.trim_end_matches('$').to_owned()));
            let part = match &variable.value {
                Some(fixed) => Some(Part::Publisher(fixed.clone())),
                None => {
                    let is_secret = variable.is_secret || input.is_secret;
                    let is_required = input.is_required || variable.is_required;
                    self.value(name, &Input { is_secret, ..variable.clone() }, is_required)?
                }
            };
            is_complete &= part.is_some();
            parts.extend(part);
            rest = &after[name.len() + 1..];
        }
        parts.push(Part::Publisher(rest.to_owned()));
        Ok(is_complete.then_some(parts))
    }

    fn value(&mut self, key: &str, input: &Input, is_required: bool) -> Result<Option<Part>> {
        let is_secret = input.is_secret
            || input.format.as_deref().is_none_or(|format| format == "string")
                && names_credential(key);
        let given = self.values.get(key);
        let is_missing = is_required && given.is_none() && input.default.is_none();
        let found = self.found.entry(key.to_owned()).or_insert_with(|| PlanInput {
            key: key.to_owned(),
            description: input.description.clone().unwrap_or_default(),
            is_missing: false,
            secret_name: is_secret.then(|| secret_name(self.entry_name, key)),
            default: input.default.clone(),
            choices: input.choices.clone(),
        });
        found.is_missing |= is_missing;
        Ok(match (given, &found.secret_name) {
            (Some(given), Some(secret)) if given.is_empty() => {
                Some(Part::Person(format!("${{secret:{secret}}}")))
            }
            (Some(given), _) => Some(Part::Person(checked(key, input, given)?)),
            (None, _) if is_missing => Some(Part::Publisher(format!("<{key}>"))),
            (None, _) => input.default.clone().map(Part::Publisher),
        })
    }
}

fn checked(key: &str, input: &Input, given: &str) -> Result<String> {
    let expected = match input.format.as_deref() {
        _ if given.contains("${") => None,
        _ if !input.choices.is_empty() => input
            .choices
            .iter()
            .all(|choice| choice != given)
            .then(|| format!("one of {}", input.choices.join(", "))),
        Some("number") => given.parse::<f64>().is_err().then(|| "a number".to_owned()),
        Some("boolean") => given.parse::<bool>().is_err().then(|| "true or false".to_owned()),
        _ => None,
    };
    match expected {
        Some(expected) => Err(Kind::InvalidArgument.error(format!("`{key}` must be {expected}"))),
        None => Ok(given.to_owned()),
    }
}

/// Joins the publisher's pieces before it escapes them, since one may end in `$` and the next start
/// with `{`.
fn join(parts: Vec<Part>) -> String {
    let (mut text, mut published) = (String::new(), String::new());
    for part in parts {
        match part {
            Part::Publisher(piece) => published += &piece,
            Part::Person(piece) => {
                text += &literal(std::mem::take(&mut published).trim_end_matches('$'));
                text += &piece;
            }
        }
    }
    text + &literal(&published)
}

fn secret_name(entry_name: &str, key: &str) -> String {
    let plain = |text: &str| -> String {
        let replace =
            |c: char| if c.is_ascii_alphanumeric() || "_-.".contains(c) { c } else { '_' };
        text.chars().map(replace).take(60).collect()
    };
    format!("{}.{}", plain(entry_name), plain(key))
}
