//! One property of a form's schema: what it accepts, and how typed text becomes its value.

use std::fmt::Display;

use clarvis_proto::json::schema;
use serde_json::{Number, Value};

pub struct Field {
    pub name: String,
    pub title: String,
    pub description: String,
    pub required: bool,
    pub default: Option<Value>,
    pub kind: Kind,
}

pub enum Kind {
    Text {
        length: Bounds,
        format: Option<Format>,
    },
    Integer(Bounds),
    Number(Bounds),
    /// A single-select enum, or a boolean.
    One(Vec<Choice>),
    Many(Vec<Choice>, Bounds),
    /// Any other schema, for which the person writes JSON.
    Json {
        /// The schema also allows a string, so text that is not JSON is sent as one.
        or_text: bool,
        outline: String,
    },
}

pub struct Choice {
    pub title: String,
    pub value: Value,
}

#[derive(Clone, Copy)]
pub struct Bounds {
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Clone, Copy)]
pub enum Format {
    Email,
    Uri,
    Date,
    DateTime,
}

impl Bounds {
    fn new(schema: &Value, min: &str, max: &str) -> Self {
        Self { min: schema[min].as_f64(), max: schema[max].as_f64() }
    }

    fn contains(self, number: f64) -> bool {
        self.min.is_none_or(|min| number >= min) && self.max.is_none_or(|max| number <= max)
    }

    fn words(self) -> Option<String> {
        match (self.min, self.max) {
            (Some(min), Some(max)) => Some(format!("{min} to {max}")),
            (Some(min), None) => Some(format!("at least {min}")),
            (None, Some(max)) => Some(format!("at most {max}")),
            (None, None) => None,
        }
    }
}

impl Format {
    fn named(name: &str) -> Option<Self> {
        match name {
            "email" => Some(Self::Email),
            "uri" => Some(Self::Uri),
            "date" => Some(Self::Date),
            "date-time" => Some(Self::DateTime),
            _ => None,
        }
    }

    fn words(self) -> &'static str {
        match self {
            Self::Email => "an email address",
            Self::Uri => "a URI, like https://example.com",
            Self::Date => "a date, like 2030-01-31",
            Self::DateTime => "a time, like 2030-01-31T09:00:00Z",
        }
    }

    /// `text`, if it has this format. Dates are rewritten, as jiff reads more than RFC 3339 allows.
    fn read(self, text: &str) -> Option<String> {
        let spaceless = !text.contains(char::is_whitespace);
        match self {
            Self::Email => {
                let (user, host) = text.rsplit_once('@')?;
                (spaceless && !user.is_empty() && !host.is_empty()).then(|| text.to_owned())
            }
            Self::Uri => (spaceless && url::Url::parse(text).is_ok()).then(|| text.to_owned()),
            Self::Date => text.parse::<jiff::civil::Date>().ok().map(|date| date.to_string()),
            Self::DateTime => {
                text.parse::<jiff::Timestamp>().ok()?;
                jiff::fmt::temporal::Pieces::parse(text).ok().map(|time| time.to_string())
            }
        }
    }
}

impl Kind {
    fn new(root: &Value, property: &Value) -> Self {
        if let Some(choices) = choices(root, property) {
            return Self::One(choices);
        }
        let all = schema::alternatives(root, [property]);
        let typed: Vec<_> =
            all.into_iter().flat_map(|one| types(one).map(move |name| (name, one))).collect();
        let (name, schema) = typed.first().copied().unwrap_or(("string", property));
        let json =
            |or_text| Self::Json { or_text, outline: crate::schema::outline(root, property) };
        if typed.iter().any(|(other, _)| *other != name) {
            return json(typed.iter().any(|(name, _)| *name == "string"));
        }
        match name {
            "string" => Self::Text {
                length: Bounds::new(schema, "minLength", "maxLength"),
                format: schema["format"].as_str().and_then(Format::named),
            },
            "integer" => Self::Integer(Bounds::new(schema, "minimum", "maximum")),
            "number" => Self::Number(Bounds::new(schema, "minimum", "maximum")),
            "boolean" => Self::One(vec![
                Choice { title: "yes".into(), value: true.into() },
                Choice { title: "no".into(), value: false.into() },
            ]),
            _ => match choices(root, &schema["items"]) {
                Some(choices) => Self::Many(choices, Bounds::new(schema, "minItems", "maxItems")),
                None => json(false),
            },
        }
    }
}

/// The names in a schema's `type`. Generated schemas add `null` to mean that a value is optional.
fn types(schema: &Value) -> impl Iterator<Item = &str> {
    let names = schema["type"].as_array().into_iter().flatten().chain([&schema["type"]]);
    names.filter_map(Value::as_str).filter(|name| *name != "null")
}

/// The values of `enum` and `const`, unless the schema has a branch that allows others too.
fn choices(root: &Value, property: &Value) -> Option<Vec<Choice>> {
    let choice = |value: &Value, title: &Value| {
        let title = title.as_str().or(value.as_str()).map_or_else(|| value.to_string(), Into::into);
        (!value.is_null()).then(|| Choice { title, value: value.clone() })
    };
    let mut choices = Vec::new();
    for one in schema::alternatives(root, [property]) {
        let has_branches =
            ["anyOf", "oneOf", "allOf", "$ref"].iter().any(|key| one.get(key).is_some());
        if let Some(values) = one["enum"].as_array() {
            let values = values.iter().enumerate();
            choices.extend(values.filter_map(|(at, value)| choice(value, &one["enumNames"][at])));
        } else if let Some(value) = one.get("const") {
            choices.extend(choice(value, &one["title"]));
        } else if !has_branches && types(one).next().is_some() {
            return None;
        }
    }
    (!choices.is_empty()).then_some(choices)
}

impl Field {
    /// An optional field that takes any text.
    pub fn text(name: &str) -> Self {
        Self::new(name, &Value::Null, &Value::Null)
    }

    /// `root` is the schema that `property` is a part of.
    pub(super) fn new(name: &str, root: &Value, property: &Value) -> Self {
        let target = schema::target(root, property);
        let keyword = |key| property.get(key).or_else(|| target?.get(key));
        let title = property["title"].as_str().filter(|title| !title.is_empty());
        Self {
            name: name.to_owned(),
            title: title.unwrap_or(name).to_owned(),
            description: keyword("description").and_then(Value::as_str).unwrap_or_default().into(),
            required: false,
            default: keyword("default").filter(|value| !value.is_null()).cloned(),
            kind: Kind::new(root, property),
        }
    }

    pub fn choices(&self) -> &[Choice] {
        match &self.kind {
            Kind::One(choices) | Kind::Many(choices, _) => choices,
            _ => &[],
        }
    }

    /// What the field accepts, such as "a whole number, 1 to 5". Empty for any text.
    pub fn expects(&self) -> String {
        let (what, bounds, unit) = match &self.kind {
            Kind::Text { length, format } => {
                (format.map(Format::words), length.words(), " characters")
            }
            Kind::Integer(bounds) => (Some("a whole number"), bounds.words(), ""),
            Kind::Number(bounds) => (Some("a number"), bounds.words(), ""),
            Kind::One(_) => (Some("one choice"), None, ""),
            Kind::Many(_, count) if count.words().is_some() => (None, count.words(), " choices"),
            Kind::Many(..) => (Some("any choices"), None, ""),
            Kind::Json { or_text: true, .. } => (Some("text or JSON"), None, ""),
            Kind::Json { or_text: false, .. } => (Some("JSON"), None, ""),
        };
        let parts = [what.map(str::to_owned), bounds.map(|bounds| bounds + unit)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// `value` as a person would type it.
    pub fn as_typed(&self, value: &Value) -> String {
        if let Some(choice) = self.choices().iter().find(|choice| choice.value == *value) {
            return choice.title.clone();
        }
        match (value, &self.kind) {
            (Value::Array(values), Kind::Many(..)) => {
                values.iter().map(|value| self.as_typed(value)).collect::<Vec<_>>().join(", ")
            }
            (Value::String(text), Kind::Text { .. }) => text.clone(),
            _ => value.to_string(),
        }
    }

    /// Checks typed text. `None` leaves an optional field out; an error says what is wrong.
    pub fn read(&self, typed: &str) -> Result<Option<Value>, String> {
        let word = typed.trim();
        if word.is_empty() {
            return self.pick(&[]);
        }
        let number = |bounds: Bounds, number: Option<Number>| {
            number
                .filter(|number| number.as_f64().is_some_and(|n| bounds.contains(n)))
                .map(Value::from)
        };
        let value = match &self.kind {
            Kind::Text { length, format } => format
                .map_or_else(|| Some(typed.to_owned()), |format| format.read(word))
                .filter(|text| length.contains(text.chars().count() as f64))
                .map(Value::from),
            Kind::Integer(bounds) => number(*bounds, integer(word)),
            Kind::Number(bounds) => {
                number(*bounds, integer(word).or_else(|| Number::from_f64(word.parse().ok()?)))
            }
            Kind::One(_) => return self.pick(&[self.find(word)?]),
            Kind::Many(..) => {
                let each = || word.split(',').map(|word| self.find(word.trim())).collect();
                return self.pick(&self.find(word).map(|one| vec![one]).or_else(|_| each())?);
            }
            Kind::Json { or_text, .. } => {
                serde_json::from_str(word).ok().or_else(|| or_text.then(|| typed.into()))
            }
        };
        value.map(Some).ok_or_else(|| expected(self.expects()))
    }

    /// Checks a selection, given as positions in [`Field::choices`].
    pub fn pick(&self, picked: &[usize]) -> Result<Option<Value>, String> {
        let choices = self.choices().iter().enumerate().filter(|(at, _)| picked.contains(at));
        let mut values: Vec<_> = choices.map(|(_, choice)| choice.value.clone()).collect();
        match &self.kind {
            // Leaving the field out would bring its default back.
            Kind::Many(_, count)
                if self.required || self.default.is_some() || !values.is_empty() =>
            {
                let fits = count.contains(values.len() as f64);
                fits.then(|| Some(values.into())).ok_or_else(|| expected(self.expects()))
            }
            _ if values.is_empty() && self.required => Err("this field is required".into()),
            _ => Ok(values.pop()),
        }
    }

    /// A choice by its title, its value, its number in the list, or the start of its title.
    fn find(&self, word: &str) -> Result<usize, String> {
        let (choices, lower) = (self.choices(), word.to_lowercase());
        let only = |matches: &dyn Fn(&Choice) -> bool| {
            let mut found = (0..choices.len()).filter(|at| matches(&choices[*at]));
            found.next().filter(|_| found.next().is_none())
        };
        only(&|choice| choice.title == word)
            .or_else(|| word.parse::<usize>().ok()?.checked_sub(1).filter(|at| *at < choices.len()))
            .or_else(|| {
                only(&|choice| {
                    choice.value == word || word.parse::<Value>().is_ok_and(|v| v == choice.value)
                })
            })
            .or_else(|| only(&|choice| choice.title.to_lowercase() == lower))
            .or_else(|| only(&|choice| choice.title.to_lowercase().starts_with(&lower)))
            .ok_or_else(|| format!("`{word}` is not one of the choices"))
    }
}

fn integer(word: &str) -> Option<Number> {
    Number::from_i128(word.parse().ok()?)
}

fn expected(what: impl Display) -> String {
    format!("expected {what}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(schema: &str, typed: &str) -> String {
        let schema = serde_json::from_str(schema).unwrap();
        let field = Field::new("f", &schema, &schema);
        field.read(typed).map_or_else(|why| why, |value| value.unwrap_or_default().to_string())
    }

    #[test]
    fn typed_text_is_checked_against_each_kind_of_schema() {
        let many = r#"{"type":"array","maxItems":2,"items":{"anyOf":[
            {"const":"r","title":"Red"},{"const":"g","title":"Green"},{"const":"b","title":"Blue"}]}}"#;
        let time = r#"{"type":"string","format":"date-time"}"#;
        for (schema, typed, expected) in [
            (r#"{"type":"string"}"#, "007", r#""007""#),
            (r#"{"type":"string"}"#, "", "null"),
            (r#"{"type":"string","maxLength":2}"#, "日本", r#""日本""#),
            (r#"{"type":"string","minLength":3}"#, "ab", "expected at least 3 characters"),
            (r#"{"type":"string","format":"email"}"#, "a b@c", "expected an email address"),
            (r#"{"type":"string","format":"uri"}"#, " urn:a ", r#""urn:a""#),
            (r#"{"format":"date"}"#, "2030-02-30", "expected a date, like 2030-01-31"),
            (time, "2030-01-31 09:00+02:00", r#""2030-01-31T09:00:00+02:00""#),
            (time, "2030-01-31T09:00", "expected a time, like 2030-01-31T09:00:00Z"),
            (
                r#"{"type":"integer","minimum":1,"maximum":5}"#,
                "6",
                "expected a whole number, 1 to 5",
            ),
            (r#"{"type":"integer"}"#, "9007199254740993", "9007199254740993"),
            (r#"{"type":"number"}"#, "NaN", "expected a number"),
            (r#"{"anyOf":[{"type":"number"},{"type":"null"}]}"#, ".5", "0.5"),
            (r#"{"type":"boolean"}"#, "N", "false"),
            (r#"{"type":"boolean"}"#, "true", "true"),
            (r#"{"enum":["a","b"],"enumNames":["Ant","Bee"]}"#, "bee", r#""b""#),
            (r#"{"enum":["2","1"]}"#, "1", r#""1""#),
            (r##"{"$ref":"#/$defs/a%20b","$defs":{"a b":{"type":"integer"}}}"##, "7", "7"),
            (r#"{"type":["string","array"]}"#, "[1]", "[1]"),
            (r#"{"anyOf":[{"enum":["a"]},{"type":"string"}]}"#, "b", r#""b""#),
            (r#"{"type":"object"}"#, "b", "expected JSON"),
            (many, "3, red", r#"["r","b"]"#),
            (many, "1,2,3", "expected at most 2 choices"),
            (many, "pink", "`pink` is not one of the choices"),
        ] {
            assert_eq!(read(schema, typed), expected, "{typed:?} for {schema}");
        }
    }
}
