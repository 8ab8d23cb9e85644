//! What goes into the pipeline, and what comes out.

use std::borrow::Cow;

use crate::json::{Json, Members};
use crate::mcp::wire::{self, Reply};

/// An MCP request for one server. Names in it are the server's own.
#[derive(Clone)]
pub struct ServerRequest {
    pub server: String,
    pub method: Cow<'static, str>,
    /// Without `_meta`. Members that Clarvis does not know reach the server unchanged.
    pub params: Members,
    /// The caller's own `_meta`.
    pub meta: Members,
    /// A tool's arguments as a person typed them, which take their types from its schema.
    pub text_arguments: Vec<(String, String)>,
    /// The host cannot tell which tool this is, so an `ask` rule is ours to honour.
    pub needs_confirmation: bool,
}

impl ServerRequest {
    pub fn new(server: &str, method: impl Into<Cow<'static, str>>, params: Members) -> Self {
        Self {
            server: server.to_owned(),
            method: method.into(),
            params,
            meta: Members::default(),
            text_arguments: Vec::new(),
            needs_confirmation: false,
        }
    }

    pub fn tool_call(server: &str, tool: &str, arguments: Json) -> Self {
        Self::new(server, "tools/call", named(tool, arguments))
    }

    pub fn prompt(server: &str, prompt: &str, arguments: Json) -> Self {
        Self::new(server, "prompts/get", named(prompt, arguments))
    }

    pub fn for_resource(server: &str, method: &'static str, uri: &str) -> Self {
        Self::new(server, method, Members::default().with("uri", Json::of(uri)))
    }
}

fn named(name: &str, arguments: Json) -> Members {
    Members::default().with("name", Json::of(name)).with("arguments", arguments)
}

pub struct Outcome {
    /// The server's result, value for value.
    pub result: Json,
    pub members: Members,
    pub is_error: bool,
    /// What hooks had to say about the call.
    pub advice: Vec<String>,
}

impl Outcome {
    pub(super) fn new(reply: Reply, advice: Vec<String>) -> Self {
        Self { is_error: reply.is_error(), result: reply.json, members: reply.members, advice }
    }

    /// Adds a text block after the result's own. A result with no `content`, such as a task that
    /// has only begun, stays as it is.
    pub(super) fn append_text(&mut self, text: &str) {
        let content = self.members.get("content");
        let Some(content) = content.and_then(|it| it.extended(&[wire::text_block(text)])) else {
            return;
        };
        self.members.set("content", content);
        self.result = self.members.to_json();
    }

    pub fn into_reply(self) -> Reply {
        Reply { json: self.result, members: self.members }
    }
}
