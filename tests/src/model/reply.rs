//! What a script tells the model to do.

use axum::http::HeaderMap;
use serde_json::Value;

use super::rules::Issued;
use super::{Api, Call, Request};

#[derive(Clone, Copy, Default)]
pub(super) enum Ending {
    #[default]
    Complete,
    Cut,
    Held,
}

#[derive(Clone)]
enum Failure {
    Status(u16, String),
    Overflow,
    Unexpected,
}

#[derive(Clone, Default)]
pub struct Reply {
    text: String,
    /// Each call's tool, and its arguments as text.
    calls: Vec<(String, String)>,
    thought: Option<String>,
    failure: Option<Failure>,
    /// A status and a body to send as they are.
    pub(super) verbatim: Option<(u16, String)>,
    pub(super) headers: HeaderMap,
    pub(super) ending: Ending,
}

/// A reply with its names resolved and its ids given out.
pub(super) struct Answer {
    pub text: String,
    pub calls: Vec<Call>,
    pub thought: Option<String>,
}

impl Reply {
    /// Streams this text a word at a time.
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Calls the offered tool with this name, else the first whose name ends in it. When there is
    /// none, the name goes out as it is.
    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::default().and_call(tool, arguments)
    }

    pub fn and_call(self, tool: &str, arguments: Value) -> Self {
        self.and_raw_call(tool, &arguments.to_string())
    }

    /// Adds a call whose arguments need not be JSON. Gemini's format cannot carry those.
    pub fn and_raw_call(mut self, tool: &str, arguments: &str) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_owned()));
        self
    }

    /// Reasons first. When the reply calls a tool, later requests must return the signed thought.
    pub fn thinking(mut self, thought: &str) -> Self {
        self.thought = Some(thought.to_owned());
        self
    }

    /// Sends the text, and the rest only after [`super::Model::release`].
    pub fn held(mut self) -> Self {
        self.ending = Ending::Held;
        self
    }

    /// Sends the text, and then closes the stream without an ending.
    pub fn cut(mut self) -> Self {
        self.ending = Ending::Cut;
        self
    }

    pub fn status(status: u16, message: &str) -> Self {
        Self { failure: Some(Failure::Status(status, message.to_owned())), ..Self::default() }
    }

    /// Answers with this status and exactly this body.
    pub fn body(status: u16, body: Value) -> Self {
        Self { verbatim: Some((status, body.to_string())), ..Self::default() }
    }

    /// Streams exactly these events. A string is sent without quotes, as `[DONE]` is.
    pub fn events(events: impl IntoIterator<Item = Value>) -> Self {
        let stream = events.into_iter().map(|event| match event {
            Value::String(text) => format!("data: {text}\n\n"),
            event => super::event(event),
        });
        Self { verbatim: Some((200, stream.collect())), ..Self::default() }
    }

    /// Refuses the request as too long, in the provider's own words.
    pub fn overflow() -> Self {
        Self { failure: Some(Failure::Overflow), ..Self::default() }
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }

    pub(super) fn unexpected() -> Self {
        Self { failure: Some(Failure::Unexpected), ..Self::default() }
    }

    pub(super) fn failure(&self, api: Api) -> Option<(u16, &str)> {
        let overflow = match api {
            Api::Chat => "This model's maximum context length is 8192 tokens.",
            Api::Responses => "Your input exceeds the context window of this model.",
            Api::Anthropic => "prompt is too long: 201000 tokens > 200000 maximum",
            Api::Gemini => {
                "The input token count (9000) exceeds the maximum number of tokens allowed (8192)."
            }
        };
        match self.failure.as_ref()? {
            Failure::Status(status, message) => Some((*status, message)),
            Failure::Overflow => Some((400, overflow)),
            Failure::Unexpected => None,
        }
    }

    pub(super) fn answer(&self, request: &Request, issued: &mut Issued) -> Result<Answer, String> {
        if matches!(self.failure, Some(Failure::Unexpected)) {
            return Err("the script has no more replies".into());
        }
        let turn = issued.len();
        let calls = self.calls.iter().enumerate().map(|(index, (tool, arguments))| {
            let offered = request.tool(tool);
            Call {
                id: format!("call_{turn}_{index}"),
                name: offered.map_or(tool, |tool| &tool.name).clone(),
                namespace: offered.and_then(|tool| tool.namespace.clone()),
                arguments: arguments.clone(),
            }
        });
        let calls = Vec::from_iter(calls);
        if let Some(first) = calls.first() {
            issued.insert(first.id.clone(), self.thought.clone());
        }
        Ok(Answer { text: self.text.clone(), calls, thought: self.thought.clone() })
    }
}

impl Answer {
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }
}

/// Splits arguments in two, as a stream would.
pub(super) fn halves(arguments: &str) -> [&str; 2] {
    arguments.split_at(arguments.floor_char_boundary(arguments.len() / 2)).into()
}

/// The signature of a thought, which only the API that gave it out accepts.
pub(super) fn signature(api: Api, thought: &str) -> String {
    match api {
        // This format has no signatures: the thought itself must come back.
        Api::Chat => thought.to_owned(),
        _ => format!("{api:?} signed {thought}"),
    }
}
