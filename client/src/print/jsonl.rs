//! `--format jsonl`: one event a line. `docs/runs.md` lists them.

use clarvis_proto::v1::conversation_entry::Entry;
use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::{Problem, ToolCall, ToolResult, Usage, activity};
use serde_json::{Value, json};

use super::Printer;
use crate::failure::Result;
use crate::{escape, output};

pub struct Jsonl;

fn usage(event: &str, usage: &Usage) -> Value {
    json!({
        "type": event,
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "cached_input_tokens": usage.cached_input_tokens,
    })
}

fn problem(event: &str, problem: &Problem) -> Value {
    let kind = problem.kind().as_str_name().trim_start_matches("PROBLEM_KIND_").to_lowercase();
    json!({
        "type": event,
        "kind": kind,
        "message": problem.message,
        "hint": problem.hint,
        "server": problem.server,
    })
}

fn call(call: &ToolCall) -> Value {
    let arguments: Value = serde_json::from_slice(&call.arguments_json).unwrap_or_default();
    json!({"type": "tool_call", "id": call.id, "tool": call.tool, "arguments": arguments})
}

fn result(result: &ToolResult) -> Value {
    json!({
        "type": "tool_result",
        "id": result.id,
        "text": result.text,
        "images": result.images,
        "is_error": result.is_error,
        "duration_ms": result.duration_ms,
    })
}

/// A saved conversation's entry, in the form of the event that it once was.
pub fn entry(entry: &Entry) -> Value {
    match entry {
        Entry::User(message) => json!({"type": "user", "text": message.text}),
        Entry::Text(text) => json!({"type": "text", "text": text}),
        Entry::ToolCall(entry) => call(entry),
        Entry::ToolResult(entry) => result(entry),
    }
}

fn describe(event: &Event) -> Option<Value> {
    Some(match event {
        Event::Started(run) => json!({
            "type": "started",
            "conversation": run.conversation_id,
            "model": run.model,
            "agent": run.agent,
        }),
        Event::Text(text) => json!({"type": "text", "text": text}),
        Event::Reasoning(text) => json!({"type": "reasoning", "text": text}),
        Event::ToolCall(event) => call(event),
        Event::ToolProgress(report) => {
            let step = report.progress.as_ref()?;
            json!({
                "type": "tool_progress",
                "id": report.id,
                "progress": step.progress,
                "total": step.total,
                "message": step.message,
            })
        }
        Event::ToolResult(event) => result(event),
        Event::Activity(activity) => match activity.kind.as_ref()? {
            activity::Kind::Warning(warning) => problem("warning", warning),
            _ => return None,
        },
        Event::Notice(notice) => json!({"type": "notice", "message": notice}),
        Event::Usage(tokens) => usage("usage", tokens),
        Event::Finished(finished) => usage("finished", finished.usage.as_ref()?),
        // Print mode never sets `known_runs`.
        Event::Outdated(_) => return None,
    })
}

fn write(event: Value) -> Result<()> {
    output::text(&format!("{}\n", escape::json(&event.to_string())))
}

impl Printer for Jsonl {
    fn event(&mut self, event: &Event) -> Result<()> {
        describe(event).map_or(Ok(()), write)
    }

    fn failure(&mut self, failure: &Problem) -> Result<()> {
        write(problem("error", failure))
    }
}
