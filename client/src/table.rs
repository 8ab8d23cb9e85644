//! Aligned columns for reports. Every cell is escaped.

use std::fmt::{self, Write};
use std::io::{self, IsTerminal};

use anstyle::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::escape;
use crate::failure::Result;
use crate::output::{self, BOLD, DIM, PLAIN};

const GAP: usize = 2;
/// A longer cell pushes its own row along, and does not widen the column for all.
const WIDEST_COLUMN: usize = 64;
/// The last column is not cut shorter than this, even if the row then wraps.
const NARROWEST_CUT: usize = 20;

pub struct Cell {
    text: String,
    style: Style,
}

impl Cell {
    pub fn styled(style: Style, text: impl AsRef<str>) -> Self {
        Self { text: escape::line(text.as_ref()).into_owned(), style }
    }
}

impl<T: AsRef<str>> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::styled(PLAIN, text)
    }
}

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<Cell>>,
    /// The width of the terminal, when the last column is cut to fit it.
    limit: Option<usize>,
}

impl Table {
    /// A table with a heading. `Table::default()` has none, and suits [`Table::field`].
    pub fn new(heading: &[&str]) -> Self {
        let heading = heading.iter().map(|title| Cell::styled(BOLD, title)).collect();
        Self { rows: vec![heading], limit: None }
    }

    /// On a terminal, cuts the last column so that each row takes one line.
    pub fn fitted(mut self) -> Self {
        let size = io::stdout().is_terminal().then(crossterm::terminal::size);
        self.limit = size.and_then(io::Result::ok).map(|(columns, _)| columns.into());
        self
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Into<Cell>>) {
        self.rows.push(cells.into_iter().map(Into::into).collect());
    }

    /// Adds a row of a label and its value, unless the value is empty.
    pub fn field(&mut self, label: &str, value: impl Into<Cell>) {
        let value = value.into();
        if !value.text.is_empty() {
            self.row([Cell::styled(DIM, label), value]);
        }
    }

    pub fn print(&self) -> Result<()> {
        output::line(self)
    }

    /// Prints more rows under a table whose columns have these `widths`, which grow as needed.
    pub fn print_aligned(&self, widths: &mut Vec<usize>) -> Result<()> {
        output::line(self.lines(widths))
    }

    fn lines(&self, widths: &mut Vec<usize>) -> String {
        for row in &self.rows {
            widths.resize(widths.len().max(row.len()), 0);
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.text.width().min(WIDEST_COLUMN).max(*width);
            }
        }
        let lines: Vec<_> = self.rows.iter().map(|row| self.render(row, widths)).collect();
        lines.join("\n")
    }

    fn render(&self, row: &[Cell], widths: &[usize]) -> String {
        let mut out = String::new();
        let (mut used, mut padding) = (0, 0);
        for (column, (Cell { text, style }, width)) in row.iter().zip(widths).enumerate() {
            used += padding;
            if !text.is_empty() {
                let shown = match self.limit {
                    Some(limit) if column + 1 == widths.len() => {
                        cut(text, limit.saturating_sub(used).max(NARROWEST_CUT))
                    }
                    _ => text.clone(),
                };
                let _ = write!(out, "{:padding$}{style}{shown}{style:#}", "");
                padding = 0;
            } else {
                used -= padding;
            }
            used += text.width();
            padding += width.saturating_sub(text.width()) + GAP;
        }
        out
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.lines(&mut Vec::new()))
    }
}

/// `text`, ending in an ellipsis if it is wider than `width` columns.
pub fn cut(text: &str, width: usize) -> String {
    let (mut used, mut end) = (0, 0);
    for (at, grapheme) in text.grapheme_indices(true) {
        used += grapheme.width();
        if used > width {
            return format!("{}…", &text[..end]);
        }
        if used < width {
            end = at + grapheme.len();
        }
    }
    text.to_owned()
}
