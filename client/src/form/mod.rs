//! Questions and forms, as the command line and the TUI both see it.

pub mod approval;
mod field;

use std::collections::HashSet;

use clarvis_proto::json::schema;
use clarvis_proto::v1::answer_request::Answer;
use serde_json::{Map, Value, json};
use url::Url;

pub use self::field::{Field, Kind};
use crate::browser;
use crate::failure::{Failure, Result};
use crate::json::JsonRef;

/// The values of a form's fields, by name.
pub type Content = Map<String, Value>;

/// The `params` of an `elicitation/create`.
pub struct Elicitation {
    pub message: String,
    pub mode: Mode,
}

pub enum Mode {
    Form(Vec<Field>),
    Url(Url),
}

impl Elicitation {
    pub fn parse(params: &[u8]) -> Result<Self> {
        let params = JsonRef::parse(params).map_err(std::io::Error::from)?;
        let mode = match &*params.text_of("mode") {
            "" | "form" => Mode::Form(params.get("requestedSchema").map_or(Vec::new(), fields)),
            "url" => Mode::Url(browser::web_page(&params.text_of("url"))?),
            other => {
                return Err(Failure::usage(format!("cannot show a question in `{other}` mode")));
            }
        };
        Ok(Self { message: params.text_of("message").into_owned(), mode })
    }
}

/// The names in an object schema's `required`.
pub fn required(schema: JsonRef<'_>) -> HashSet<String> {
    let names = schema.get("required").into_iter().flat_map(JsonRef::elements);
    names.filter_map(JsonRef::text).map(String::from).collect()
}

/// A field for each property of an object schema, and of the schemas that it includes.
pub fn fields(schema: JsonRef<'_>) -> Vec<Field> {
    let root: Value = serde_json::from_str(schema.as_str()).unwrap_or_default();
    // What only one of several branches requires is optional in the form.
    let always = [&root].into_iter().chain(schema::target(&root, &root));
    let required: HashSet<_> = always
        .filter_map(|one| one["required"].as_array())
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let objects = schema::alternatives(&root, [&root]).into_iter();
    let mut seen = HashSet::new();
    objects
        .filter_map(|object| object["properties"].as_object())
        .flatten()
        .filter(|(name, _)| seen.insert(name.as_str()))
        .map(|(name, property)| Field {
            required: required.contains(name.as_str()),
            ..Field::new(name, &root, property)
        })
        .collect()
}

/// The arguments of an MCP `Prompt`.
pub fn prompt_fields(prompt: &[u8]) -> Vec<Field> {
    let arguments = JsonRef::parse(prompt).ok().and_then(|prompt| prompt.get("arguments"));
    let field = |argument: JsonRef<'_>| Field {
        required: argument.get("required").is_some_and(|flag| flag.as_str() == "true"),
        description: argument.text_of("description").into_owned(),
        ..Field::text(&argument.text_of("name"))
    };
    arguments.into_iter().flat_map(JsonRef::elements).map(field).collect()
}

/// Why an address deserves a second look before it is opened.
pub fn caution(url: &Url) -> Option<&'static str> {
    let host = url.host_str().unwrap_or_default();
    if host.split('.').any(|label| label.starts_with("xn--")) {
        Some("The site's name has international letters, which can imitate another site's.")
    } else if !url.username().is_empty() || url.password().is_some() {
        Some("What comes before the @ is not the site's name.")
    } else if url.scheme() == "http" && !matches!(host, "localhost" | "127.0.0.1" | "[::1]") {
        Some("The connection to this site is not encrypted.")
    } else {
        None
    }
}

/// An `ElicitResult`.
pub enum Reply {
    Send(Content),
    /// Consent to a URL.
    Opened,
    Decline,
    Cancel,
}

impl From<Reply> for Answer {
    fn from(reply: Reply) -> Self {
        let result = match reply {
            Reply::Send(content) => json!({"action": "accept", "content": content}),
            Reply::Opened => json!({"action": "accept"}),
            Reply::Decline => json!({"action": "decline"}),
            Reply::Cancel => json!({"action": "cancel"}),
        };
        Self::ElicitationJson(result.to_string().into())
    }
}
