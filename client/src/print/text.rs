//! `--format text`: the answer on stdout, and a line for each call and result on stderr.

use std::collections::HashMap;

use clarvis_proto::v1::run_event::Event;
use clarvis_proto::v1::{Problem, ToolCall, ToolResult};

use super::Printer;
use crate::failure::Result;
use crate::output::{self, BAD, BOLD, DIM, GOOD, paint};
use crate::{table, words};

/// The columns of a line that arguments or an error may take.
const DETAIL: usize = 160;

#[derive(Default)]
pub struct Text {
    line: Line,
    /// The tool of each call under way.
    tools: HashMap<String, String>,
}

/// Streams text to stdout, and remembers whether its last line is unfinished.
#[derive(Default)]
pub struct Line {
    open: bool,
}

impl Line {
    pub fn write(&mut self, text: &str) -> Result<()> {
        if !text.is_empty() {
            self.open = !text.ends_with('\n');
        }
        output::text(text)
    }

    pub fn finish(&mut self) -> Result<()> {
        if self.open { self.write("\n") } else { Ok(()) }
    }
}

fn detail(text: &str) -> String {
    paint(DIM, &table::cut(&text[..text.floor_char_boundary(4 * DETAIL)], DETAIL))
}

impl Text {
    fn call(&mut self, call: &ToolCall) {
        let arguments = detail(&String::from_utf8_lossy(&call.arguments_json));
        output::note(format!("{} {} {arguments}", paint(DIM, "call"), paint(BOLD, &call.tool)));
        self.tools.insert(call.id.clone(), call.tool.clone());
    }

    fn result(&mut self, result: &ToolResult) {
        let tool = paint(BOLD, &self.tools.remove(&result.id).unwrap_or_default());
        output::note(if result.is_error {
            format!("{} {tool} {}", paint(BAD, "fail"), detail(words::summary(&result.text)))
        } else {
            format!(
                "{} {tool} {}",
                paint(GOOD, "done"),
                detail(&format!("{} ms", result.duration_ms))
            )
        });
    }
}

impl Printer for Text {
    fn event(&mut self, event: &Event) -> Result<()> {
        match event {
            Event::Text(text) => self.line.write(text)?,
            // This ends each reply.
            Event::Usage(_) => self.line.finish()?,
            Event::ToolCall(call) => self.call(call),
            Event::ToolResult(result) => self.result(result),
            _ => {}
        }
        Ok(())
    }

    fn failure(&mut self, _: &Problem) -> Result<()> {
        self.line.finish()
    }
}
