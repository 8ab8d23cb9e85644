//! Shows long text in full or folded to a few rows.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::tui::widgets::{diff, text, theme};
use crate::words;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Folded,
    Expanded,
}

impl Detail {
    pub fn toggled(self) -> Self {
        if self == Self::Folded { Self::Expanded } else { Self::Folded }
    }

    /// The first `most` rows of `source` when folded, with a last one that tells of the rest.
    pub fn rows(self, source: &str, style: Style, width: usize, most: usize) -> Vec<Line<'static>> {
        if self == Self::Expanded {
            return text::wrap_all(&styled_lines(source, style), width);
        }
        // No more than this can fit, so no more is laid out.
        let head = &source[..source.floor_char_boundary((most + 2) * width * 4)];
        let mut rows = text::wrap_all(&styled_lines(head, style), width);
        if rows.len() > most + 1 || head.len() < source.len() {
            rows.truncate(most);
            let size = match source.trim_end().lines().count() {
                lines if lines > most => words::count(lines, "line"),
                _ => words::bytes(source.len() as u64),
            };
            rows.push(text::fit(
                &Line::styled(format!("… {size} in all, Ctrl-O expands"), theme::DIM),
                width,
            ));
        }
        rows
    }
}

fn styled_lines(source: &str, style: Style) -> Vec<Line<'static>> {
    match diff::is_unified(source) {
        true => source.lines().map(diff::coloured).collect(),
        false => text::lines("", source, style),
    }
}

/// Puts a mark of two columns beside the first row, and indents the others.
pub fn beside(mark: Span<'static>, mut rows: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let mut mark = Some(mark);
    for row in &mut rows {
        row.spans.insert(0, mark.take().unwrap_or_else(|| "  ".into()));
    }
    rows
}
