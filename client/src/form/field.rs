//! One property of a form's schema: what it accepts, and how typed text becomes its value.

use std::fmt::Display;

use serde_json::{Number, Value};

use crate::json::JsonRef;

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
    /// Outside the specification's subset, so the person writes JSON.
    Other,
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
    fn new(schema: JsonRef<'_>, min: &str, max: &str) -> Self {
        let read = |name| schema.get(name)?.as_str().parse().ok();
        Self { min: read(min), max: read(max) }
    }

    fn hold(self, number: f64) -> bool {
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

    /// `text` as the format spells it. Dates are respelled, as jiff reads more than RFC 3339 allows.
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
    pub const ANY_TEXT: Self = Self::Text { length: Bounds { min: None, max: None }, format: None };

    fn new(schema: JsonRef<'_>) -> Self {
        if let Some(choices) = choices(schema) {
            return Self::One(choices);
        }
        // Generated schemas spell an optional value as a choice between its type and null.
        let schema =
            alternatives(schema).find(|one| one.text_of("type") != "null").unwrap_or(schema);
        let types = schema.get("type").into_iter().flat_map(|one| one.elements().chain([one]));
        let name = types.filter_map(JsonRef::text).find(|name| name != "null");
        match (name.as_deref(), choices(schema)) {
            (_, Some(choices)) => Self::One(choices),
            (Some("string") | None, _) => Self::Text {
                length: Bounds::new(schema, "minLength", "maxLength"),
                format: Format::named(&schema.text_of("format")),
            },
            (Some("integer"), _) => Self::Integer(Bounds::new(schema, "minimum", "maximum")),
            (Some("number"), _) => Self::Number(Bounds::new(schema, "minimum", "maximum")),
            (Some("boolean"), _) => Self::One(vec![
                Choice { title: "yes".into(), value: true.into() },
                Choice { title: "no".into(), value: false.into() },
            ]),
            _ => schema.get("items").and_then(choices).map_or(Self::Other, |choices| {
                Self::Many(choices, Bounds::new(schema, "minItems", "maxItems"))
            }),
        }
    }
}

fn value(json: JsonRef<'_>) -> Option<Value> {
    serde_json::from_str(json.as_str()).ok().filter(|value: &Value| !value.is_null())
}

fn alternatives(schema: JsonRef<'_>) -> impl Iterator<Item = JsonRef<'_>> {
    schema.get("oneOf").or_else(|| schema.get("anyOf")).into_iter().flat_map(JsonRef::elements)
}

/// The options of an `enum`, with or without `enumNames`, or of titled constants.
fn choices(schema: JsonRef<'_>) -> Option<Vec<Choice>> {
    let choice = |json: JsonRef<'_>, title: Option<JsonRef<'_>>| {
        Some(Choice { title: title.unwrap_or(json).display().into_owned(), value: value(json)? })
    };
    let choices: Vec<_> = if let Some(values) = schema.get("enum") {
        let mut titles = schema.get("enumNames").into_iter().flat_map(JsonRef::elements);
        values.elements().filter_map(|json| choice(json, titles.next())).collect()
    } else {
        alternatives(schema).filter_map(|one| choice(one.get("const")?, one.get("title"))).collect()
    };
    (!choices.is_empty()).then_some(choices)
}

impl Field {
    pub(super) fn new(name: &str, schema: JsonRef<'_>) -> Self {
        let title = schema.text_of("title");
        Self {
            name: name.to_owned(),
            title: if title.is_empty() { name.to_owned() } else { title.into_owned() },
            description: schema.text_of("description").into_owned(),
            required: false,
            default: schema.get("default").and_then(value),
            kind: Kind::new(schema),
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
            Kind::Other => (Some("JSON"), None, ""),
        };
        let parts = [what.map(str::to_owned), bounds.map(|bounds| bounds + unit)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// `value` as a person would type it.
    pub fn spell(&self, value: &Value) -> String {
        if let Some(choice) = self.choices().iter().find(|choice| choice.value == *value) {
            return choice.title.clone();
        }
        match (value, &self.kind) {
            (Value::Array(values), Kind::Many(..)) => {
                values.iter().map(|value| self.spell(value)).collect::<Vec<_>>().join(", ")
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
            number.filter(|number| number.as_f64().is_some_and(|n| bounds.hold(n))).map(Value::from)
        };
        let value = match &self.kind {
            Kind::Text { length, format } => format
                .map_or_else(|| Some(typed.to_owned()), |format| format.read(word))
                .filter(|text| length.hold(text.chars().count() as f64))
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
            Kind::Other => serde_json::from_str(word).ok(),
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
                let fits = count.hold(values.len() as f64);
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
        let field = Field::new("f", JsonRef::parse(schema.as_bytes()).unwrap());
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
            (many, "3, red", r#"["r","b"]"#),
            (many, "1,2,3", "expected at most 2 choices"),
            (many, "pink", "`pink` is not one of the choices"),
        ] {
            assert_eq!(read(schema, typed), expected, "{typed:?} for {schema}");
        }
    }
}
