//! What a server asks of a person, as the command line and the TUI both see it.

mod field;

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
pub fn required(schema: JsonRef<'_>) -> std::collections::HashSet<String> {
    let names = schema.get("required").into_iter().flat_map(JsonRef::elements);
    names.filter_map(JsonRef::text).map(String::from).collect()
}

fn fields(schema: JsonRef<'_>) -> Vec<Field> {
    let required = required(schema);
    let properties = schema.get("properties").into_iter().flat_map(JsonRef::members);
    properties
        .map(|(name, schema)| Field {
            required: required.contains(&*name),
            ..Field::new(&name, schema)
        })
        .collect()
}

/// The arguments of an MCP `Prompt`.
pub fn prompt_fields(prompt: &[u8]) -> Vec<Field> {
    let arguments = JsonRef::parse(prompt).ok().and_then(|prompt| prompt.get("arguments"));
    let field = |argument: JsonRef<'_>| Field {
        required: argument.get("required").is_some_and(|flag| flag.as_str() == "true"),
        kind: Kind::ANY_TEXT,
        ..Field::new(&argument.text_of("name"), argument)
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
