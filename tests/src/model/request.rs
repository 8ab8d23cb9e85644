//! A request in one shape, whichever format it came in.

use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::Value;

use super::{Api, anthropic, chat, gemini, responses};

#[derive(Debug)]
pub struct Request {
    pub api: Api,
    /// When the whole body had arrived.
    pub received: Instant,
    pub headers: HeaderMap,
    /// The length of the body, in bytes.
    pub size: usize,
    pub model: String,
    pub system: String,
    pub tools: Vec<Tool>,
    pub messages: Vec<Message>,
    /// The members of the body other than the messages.
    pub options: Value,
    /// The messages as they were sent.
    pub raw_messages: Vec<Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tool {
    pub name: String,
    /// The group that a Responses request declared it in.
    pub namespace: Option<String>,
    pub description: String,
    pub schema: Value,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    User { text: String, images: Vec<String> },
    Assistant { text: String, calls: Vec<Call>, signatures: Vec<String> },
    Result(ToolResult),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub namespace: Option<String>,
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ToolResult {
    pub id: String,
    pub text: String,
    /// Media types.
    pub images: Vec<String>,
}

impl Request {
    pub(super) fn read(
        api: Api,
        path: &str,
        headers: HeaderMap,
        body: &[u8],
        received: Instant,
    ) -> Result<Self, String> {
        let mut options: Value = serde_json::from_slice(body).map_err(|error| error.to_string())?;
        let (member, read): (_, fn(&mut Self, &[Value]) -> _) = match api {
            Api::Chat => ("messages", chat::read),
            Api::Responses => ("input", responses::read),
            Api::Anthropic => ("messages", anthropic::read),
            Api::Gemini => ("contents", gemini::read),
        };
        let messages = options[member].take();
        let model = gemini::model_in(path).map_or_else(|| text(&options["model"]), str::to_owned);
        let mut request = Self {
            api,
            received,
            headers,
            size: body.len(),
            model,
            system: String::new(),
            tools: Vec::new(),
            messages: Vec::new(),
            options,
            raw_messages: Vec::new(),
        };
        read(&mut request, list(&messages))?;
        if let Value::Array(messages) = messages {
            request.raw_messages = messages;
        }
        Ok(request)
    }

    /// The offered tool with this name, else the first whose name ends in it.
    pub fn tool(&self, name: &str) -> Option<&Tool> {
        let exact = self.tools.iter().find(|tool| tool.name == name);
        exact.or_else(|| self.tools.iter().find(|tool| tool.name.ends_with(name)))
    }

    pub fn tool_names(&self) -> Vec<&str> {
        self.tools.iter().map(|tool| tool.name.as_str()).collect()
    }

    /// The text of every user message.
    pub fn prompts(&self) -> Vec<&str> {
        let prompts = self.messages.iter().filter_map(|message| match message {
            Message::User { text, .. } => Some(text.as_str()),
            _ => None,
        });
        prompts.collect()
    }

    /// The text of every tool result.
    pub fn results(&self) -> Vec<&str> {
        let results = self.messages.iter().filter_map(|message| match message {
            Message::Result(result) => Some(result.text.as_str()),
            _ => None,
        });
        results.collect()
    }

    /// The text of the last message, if that is a tool result.
    pub fn last_result(&self) -> Option<&str> {
        match self.messages.last()? {
            Message::Result(result) => Some(&result.text),
            _ => None,
        }
    }

    /// The media type of every image.
    pub fn images(&self) -> Vec<&str> {
        let images = self.messages.iter().flat_map(|message| match message {
            Message::User { images, .. } | Message::Result(ToolResult { images, .. }) => {
                &images[..]
            }
            Message::Assistant { .. } => &[],
        });
        images.map(String::as_str).collect()
    }

    /// The API key, from whichever header this API reads.
    pub fn key(&self) -> Option<&str> {
        let header = |name| self.headers.get(name)?.to_str().ok();
        let key = match self.api {
            Api::Chat | Api::Responses => header("authorization")?.strip_prefix("Bearer ")?,
            Api::Anthropic => header("x-api-key")?,
            Api::Gemini => header("x-goog-api-key")?,
        };
        (!key.is_empty()).then_some(key)
    }
}

impl Tool {
    pub(super) fn read(declaration: &Value, schema: &str) -> Self {
        Self {
            name: text(&declaration["name"]),
            namespace: None,
            description: text(&declaration["description"]),
            schema: declaration[schema].clone(),
        }
    }
}

impl Call {
    pub(super) fn new(id: &Value, name: &Value, arguments: String) -> Self {
        Self { id: text(id), name: text(name), namespace: None, arguments }
    }
}

pub(super) fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text and the images' media types of content that is a string or a list of parts.
pub(super) fn content(content: &Value) -> (String, Vec<String>) {
    let parts = list(content);
    let texts = content.as_str().into_iter().chain(parts.iter().filter_map(|p| p["text"].as_str()));
    let images = parts.iter().filter_map(|part| {
        let url = part["image_url"].as_str().or(part["image_url"]["url"].as_str());
        url.and_then(|url| Some(url.strip_prefix("data:")?.split_once(";base64,")?.0))
            .or(part["source"]["media_type"].as_str())
            .or(part["inline_data"]["mime_type"].as_str())
    });
    (Vec::from_iter(texts).join("\n"), images.map(str::to_owned).collect())
}

pub(super) fn user(parts: &Value) -> Message {
    let (text, images) = content(parts);
    Message::User { text, images }
}

pub(super) fn result(id: &Value, parts: &Value) -> Message {
    let (words, images) = content(parts);
    Message::Result(ToolResult { id: text(id), text: words, images })
}
