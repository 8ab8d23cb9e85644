//! JSON with comments, as a tree whose every part knows where it was written.

use std::path::Path;
use std::sync::Arc;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::paste_hint;
use crate::error::{Error, Kind, Location, Result};

const MAX_DEPTH: usize = 64;

/// JSON plus comments and trailing commas. The rest of JSON5 would hide slips: a missing comma,
/// or a Windows path whose `\x` or `\v` became one character.
pub const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A [`Location`] that is cheap to copy.
#[derive(Clone, Debug)]
pub struct Spot {
    file: Arc<Path>,
    line: u32,
    column: u32,
}

impl Spot {
    /// A file as a whole.
    pub fn of(file: &Path) -> Self {
        Self { file: file.into(), line: 0, column: 0 }
    }

    pub fn location(&self) -> Location {
        Location { file: self.file.to_path_buf(), line: self.line, column: self.column }
    }

    /// Text that came from no file has an empty path, and its errors have no location.
    pub fn error(&self, message: impl Into<String>) -> Error {
        let error = Kind::InvalidSettings.error(message);
        if self.file.as_os_str().is_empty() { error } else { error.at(self.location()) }
    }
}

#[derive(Clone)]
pub struct Node {
    pub at: Spot,
    pub value: Value,
}

#[derive(Clone)]
pub enum Value {
    Null,
    Bool(bool),
    /// As written, so that `1.10` in `env` stays `1.10`.
    Number(String),
    String(String),
    List(Vec<Node>),
    /// In order, with any duplicates.
    Object(Vec<Member>),
}

#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub at: Spot,
    pub node: Node,
}

impl Node {
    /// A text with nothing but comments is an empty object. Errors never quote the text.
    pub fn parse(file: &Path, text: &str) -> Result<Node> {
        let mut cursor =
            Cursor { text, offset: 0, spot: Spot { line: 1, column: 1, ..Spot::of(file) } };
        match jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX) {
            Ok(parsed) => match parsed.value {
                Some(value) => cursor.node(value, 1),
                None => Ok(Node { at: cursor.spot, value: Value::Object(Vec::new()) }),
            },
            Err(error) => Err(cursor.syntax_error(&error)),
        }
    }

    /// For a value that was read from another format, and so has no positions.
    pub fn from_json(json: &serde_json::Value, at: &Spot) -> Node {
        use serde_json::Value as Json;
        let member = |(name, value): (&String, &Json)| Member {
            name: name.clone(),
            at: at.clone(),
            node: Self::from_json(value, at),
        };
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.to_string()),
            Json::String(text) => Value::String(text.clone()),
            Json::Array(list) => Value::List(list.iter().map(|v| Self::from_json(v, at)).collect()),
            Json::Object(object) => Value::Object(object.iter().map(member).collect()),
        };
        Node { at: at.clone(), value }
    }

    /// How many values it is made of.
    pub fn size(&self) -> usize {
        1 + match &self.value {
            Value::List(items) => items.iter().map(Self::size).sum::<usize>(),
            _ => self.members().iter().map(|member| member.node.size()).sum::<usize>(),
        }
    }

    /// The members of an object, and nothing for any other value.
    pub fn members(&self) -> &[Member] {
        match &self.value {
            Value::Object(members) => members,
            _ => &[],
        }
    }

    pub fn get(&self, name: &str) -> Option<&Node> {
        self.members().iter().find(|member| member.name == name).map(|member| &member.node)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    /// The error for a value of the wrong type. It does not quote the value, which may be a secret.
    pub fn mismatch(&self, what: &str, expected: &str) -> Error {
        let found = match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "a string",
            Value::List(_) => "a list",
            Value::Object(_) => "an object",
        };
        self.at.error(format!("{what} must be {expected}, not {found}"))
    }
}

/// Turns offsets into lines and columns in one pass. Offsets must come in order.
struct Cursor<'a> {
    text: &'a str,
    offset: usize,
    spot: Spot,
}

impl Cursor<'_> {
    fn advance(&mut self, offset: usize) -> Spot {
        for character in self.text.get(self.offset..offset).unwrap_or_default().chars() {
            match character {
                '\n' => (self.spot.line, self.spot.column) = (self.spot.line + 1, 1),
                _ => self.spot.column += 1,
            }
        }
        self.offset = offset;
        self.spot.clone()
    }

    fn node(&mut self, value: ast::Value<'_>, depth: usize) -> Result<Node> {
        let at = self.advance(value.start());
        let value = match value {
            ast::Value::NullKeyword(_) => Value::Null,
            ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
            ast::Value::NumberLit(number) => Value::Number(number.value.to_owned()),
            ast::Value::StringLit(text) => Value::String(text.value.into_owned()),
            _ if depth > MAX_DEPTH => return Err(too_deep(&at)),
            ast::Value::Array(list) => {
                let nodes = list.elements.into_iter().map(|value| self.node(value, depth + 1));
                Value::List(nodes.collect::<Result<_>>()?)
            }
            ast::Value::Object(object) => {
                let members = object.properties.into_iter().map(|property| {
                    let at = self.advance(property.start());
                    let node = self.node(property.value, depth + 1)?;
                    Ok(Member { name: property.name.into_string(), at, node })
                });
                Value::Object(members.collect::<Result<_>>()?)
            }
        };
        Ok(Node { at, value })
    }

    fn syntax_error(&mut self, error: &ParseError) -> Error {
        let at = self.advance(error.range().start);
        let rest = self.text.get(self.offset..).unwrap_or_default();
        let hint = match error.kind() {
            ParseErrorKind::NestingDepthExceeded => return too_deep(&at),
            _ if rest.starts_with(['“', '”', '„', '‘', '’', '\'']) => {
                "write strings between straight double quotes"
            }
            _ if rest.starts_with('#') => "start a comment with //",
            ParseErrorKind::String(_) => r"close the string, and write each backslash in it as \\",
            ParseErrorKind::ExpectedComma => "put a comma between the two values",
            _ => paste_hint(self.text, at.line).unwrap_or("correct the syntax at this place"),
        };
        let reason = error.kind().to_string().to_lowercase();
        at.error(format!("the JSON is not valid: {reason}")).hint(hint)
    }
}

fn too_deep(at: &Spot) -> Error {
    at.error(format!("the JSON is nested past the limit of {MAX_DEPTH} levels"))
}
