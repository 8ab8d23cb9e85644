//! A JSON Schema, for people.

use ratatui::text::{Line, Span};

use super::{text, theme};
use crate::json::JsonRef;
use crate::schema;

/// Each property with its type, limits and description, and below it those of a nested object.
pub fn lines(source: JsonRef<'_>) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for parameter in schema::parameters(&serde_json::from_str(source.as_str()).unwrap_or_default())
    {
        let indent = "  ".repeat(parameter.depth + 1);
        let mut line = Line::from(vec![
            Span::raw(indent.clone()),
            Span::styled(parameter.name, theme::ACCENT),
            Span::raw(format!("  {}", parameter.kind)),
        ]);
        line.extend(parameter.required.then(|| Span::styled(", required", theme::BOLD)));
        line.extend(
            parameter.limits.iter().map(|limit| Span::styled(format!(", {limit}"), theme::DIM)),
        );
        lines.push(line);
        lines.extend(text::lines(&format!("{indent}  "), &parameter.description, theme::DIM));
    }
    lines
}
