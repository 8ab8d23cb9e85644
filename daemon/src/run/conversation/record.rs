//! The lines of a journal. These types are the stored format: only an optional field can be
//! added without a new version.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::json::Json;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Run {
        model: String,
        agent: String,
    },
    Prompt(Prompt),
    Reply(Reply),
    Result(ToolResult),
    /// The model names of the tools that a search has made available.
    Loaded(Vec<String>),
    #[serde(rename = "shed")]
    Trim(Trim),
    /// The provider would not take the last run's prompt, so later runs leave it out.
    Rejected {},
}

/// What a model can be shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Content {
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: Arc<str>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prompt {
    pub content: Content,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<(Attachment, Content)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Attachment {
    pub server: String,
    pub uri: String,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Reply {
    /// `provider/model`. No other model is sent the thoughts, signatures and ids.
    pub model: String,
    pub text: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub thoughts: Vec<Thought>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<ToolCall>,
    pub usage: Usage,
}

/// State that a provider needs back, in the order in which it came.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Thought {
    Signature(String),
    Reasoning(String),
    /// In the provider's own format: a redacted thought, a reasoning detail, or a message with its
    /// `phase`.
    Block(Value),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ToolCall {
    /// Counts through the conversation. Providers' own ids may be empty or repeat.
    pub number: u64,
    pub provider_id: String,
    /// The name that the model used.
    pub name: String,
    /// The server and the identity, when the name is a real tool's.
    pub target: Option<(String, String)>,
    /// A string when the model wrote something that is not JSON.
    pub arguments: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signatures: Option<Vec<String>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ToolResult {
    pub number: u64,
    pub content: Content,
    pub status: Status,
    /// The whole text is in a file of its own.
    pub cut: bool,
    /// The size of that text. The first release did not record it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole_size: Option<TextSize>,
    pub duration_ms: u64,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct TextSize {
    pub lines: u64,
    pub bytes: u64,
}

impl TextSize {
    pub fn of(text: &str) -> Self {
        Self { lines: text.lines().count() as u64, bytes: text.len() as u64 }
    }
}

impl ToolResult {
    /// A result with no content yet.
    pub fn new(number: u64) -> Self {
        let (content, status) = (Content::default(), Status::Done);
        Self { number, content, status, cut: false, whole_size: None, duration_ms: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Done,
    /// The tool's own `isError`.
    ToolError,
    Denied,
    Failed,
}

/// Takes something out of the model's context. The journal keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trim {
    /// The results of the calls up to this number.
    Results(u64),
    /// The turns in this range of those that are left.
    Turns(usize, usize),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub output: u64,
    pub cached: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input += other.input;
        self.output += other.output;
        self.cached += other.cached;
    }
}

/// The id of the call with this number. Nine letters and digits is a form that every provider
/// accepts.
pub fn call_id(number: u64) -> String {
    format!("call{number:05}")
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), images: Vec::new() }
    }

    pub fn size(&self) -> usize {
        self.text.len() + self.images.iter().map(|image| image.base64.len()).sum::<usize>()
    }
}
