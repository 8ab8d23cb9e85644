//! `clarvis mcp tools SERVER.TOOL`: one tool, readably.

use serde_json::Value;

use crate::escape;
use crate::failure::Result;
use crate::output::{self, ACCENT, BOLD, CAUTION, DIM, paint};
use crate::schema::{self, Parameter};

/// A tool's hints, and what each says when it is true.
const HINTS: [(&str, &str); 4] = [
    ("readOnlyHint", "read-only"),
    ("destructiveHint", "destructive"),
    ("idempotentHint", "safe to repeat"),
    ("openWorldHint", "reaches outside"),
];

fn indented(indent: usize, text: &str) -> Vec<String> {
    let text = escape::block(text.trim());
    text.lines().map(|line| format!("{:indent$}{line}", "").trim_end().to_owned()).collect()
}

fn parameter_lines(parameter: &Parameter) -> Vec<String> {
    let indent = 2 + 2 * parameter.depth;
    let (name, kind) = (paint(ACCENT, &parameter.name), escape::line(&parameter.kind));
    let mut line = format!("{:indent$}{name}  {kind}", "");
    if parameter.required {
        line += &paint(BOLD, ", required");
    }
    line.extend(parameter.limits.iter().map(|limit| paint(DIM, &format!(", {limit}"))));
    [vec![line], indented(indent + 2, &parameter.description)].concat()
}

fn quoted(word: &str) -> String {
    shlex::try_quote(&escape::line(word)).unwrap_or_default().into_owned()
}

/// A required argument as a word of `mcp call`.
fn example_word(parameter: &Parameter) -> String {
    let (operator, value) = match &parameter.example {
        // A leading `@` would name a file.
        Value::String(text) if text.starts_with('@') => ("=", format!("@{text}")),
        Value::String(text) => ("=", text.clone()),
        value @ (Value::Number(_) | Value::Bool(_)) => ("=", value.to_string()),
        value => (":=", value.to_string()),
    };
    format!("{}{operator}{}", quoted(&parameter.name), quoted(&value))
}

/// `command` makes a whole command line of the tool's name and its arguments.
pub fn print(id: &str, descriptor: &[u8], command: impl Fn(&str) -> String) -> Result<()> {
    let tool: Value = serde_json::from_slice(descriptor).unwrap_or_default();
    let hints = HINTS.iter().filter(|(key, _)| tool["annotations"][key] == true);
    let hints: Vec<_> = hints.map(|(_, words)| *words).collect();
    let title = format!("{}  {}", paint(BOLD, id), paint(CAUTION, &hints.join(", ")));
    let mut lines = vec![if hints.is_empty() { paint(BOLD, id) } else { title }];
    lines.extend(indented(2, tool["description"].as_str().unwrap_or_default()));

    let (arguments, result) =
        (schema::parameters(&tool["inputSchema"]), schema::parameters(&tool["outputSchema"]));
    for (heading, parameters) in [("Arguments", &arguments), ("Result", &result)] {
        if !parameters.is_empty() {
            lines.push(format!("\n{}", paint(BOLD, heading)));
            lines.extend(parameters.iter().flat_map(parameter_lines));
        }
    }
    let required = arguments.iter().filter(|argument| argument.depth == 0 && argument.required);
    let words: Vec<_> = [quoted(id)].into_iter().chain(required.map(example_word)).collect();
    lines.push(format!("\n{}\n  {}", paint(BOLD, "Example"), command(&words.join(" "))));
    output::line(lines.join("\n"))
}
