//! `--format md`, and `conversations show`: a transcript.

use std::collections::HashMap;

use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::{Problem, ToolCall, ToolResult, UserMessage};

use super::Printer;
use super::text::Line;
use crate::failure::Result;
use crate::{escape, json};

#[derive(Default)]
pub struct Markdown {
    line: Line,
    /// Written when the run has started.
    prompt: String,
    begun: bool,
    /// The last heading was the assistant's.
    answering: bool,
    /// The tool of each call that has no result yet.
    tools: HashMap<String, String>,
}

/// More backticks than `text` has in a row, so that it cannot end its own quotation.
fn fence(text: &str, least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(least.max(longest + 1))
}

fn code(text: &str) -> String {
    let (text, fence) = (escape::line(text), fence(text, 1));
    let pad = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{pad}{text}{pad}{fence}")
}

fn block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end_matches('\n'))
}

impl Markdown {
    pub(super) fn after_prompt(prompt: &str) -> Self {
        Self { prompt: prompt.to_owned(), ..Self::default() }
    }

    fn section(&mut self, heading: &str, body: &str) -> Result<()> {
        self.line.finish()?;
        let gap = if std::mem::replace(&mut self.begun, true) { "\n" } else { "" };
        self.answering = false;
        self.line.write(&format!("{gap}{heading}\n\n{body}"))
    }

    pub fn user(&mut self, message: &UserMessage) -> Result<()> {
        let attached = message.attachments.iter();
        let attached =
            attached.map(|a| format!("\n\nAttached: {} of {}", code(&a.uri), code(&a.server)));
        self.section("## User", &(message.text.clone() + &attached.collect::<String>()))
    }

    pub fn text(&mut self, text: &str) -> Result<()> {
        if !self.answering {
            self.section("## Assistant", "")?;
            self.answering = true;
        }
        self.line.write(text)
    }

    pub fn call(&mut self, call: &ToolCall) -> Result<()> {
        self.tools.insert(call.id.clone(), call.tool.clone());
        let arguments = block("json", &json::pretty(&call.arguments_json));
        self.section(&format!("### Call to {}", code(&call.tool)), &arguments)
    }

    pub fn result(&mut self, result: &ToolResult) -> Result<()> {
        let tool = code(&self.tools.remove(&result.id).unwrap_or_default());
        let kind = if result.is_error { "Error" } else { "Result" };
        let mut body = block("", &result.text);
        body.extend(result.images.iter().map(|image| format!("\nImage: {}\n", code(image))));
        self.section(&format!("### {kind} from {tool}"), &body)
    }

    pub fn finish(&mut self) -> Result<()> {
        self.line.finish()
    }
}

impl Printer for Markdown {
    fn event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Started(_) => {
                let text = std::mem::take(&mut self.prompt);
                self.user(&UserMessage { text, attachments: Vec::new() })?;
                self.finish()
            }
            Event::Text(text) => self.text(text),
            Event::Usage(_) => self.finish(),
            Event::ToolCall(call) => self.call(call),
            Event::ToolResult(result) => self.result(result),
            _ => Ok(()),
        }
    }

    fn failure(&mut self, _: &Problem) -> Result<()> {
        self.finish()
    }
}
