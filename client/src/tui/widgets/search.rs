//! Finds text in rows on the screen, whatever its case.

use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::theme;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
}

/// The rows in which a match begins. It may go on in the next row. `wanted` is in lower case.
pub fn matching_rows(rows: &[Line<'_>], wanted: &str) -> Vec<usize> {
    let rows: Vec<_> = rows.iter().map(|row| row.to_string().to_lowercase()).collect();
    let matches = |at: &usize| {
        let (row, next) = (&rows[*at], rows.get(at + 1).map_or("", |next| next.trim_start()));
        let continues = |(split, _): (usize, char)| {
            let (start, rest) = wanted.split_at(split);
            let (start, rest) = (start.trim_end(), rest.trim_start());
            !start.is_empty()
                && !rest.is_empty()
                && row.trim_end().ends_with(start)
                && next.starts_with(rest)
        };
        row.contains(wanted) || wanted.char_indices().any(continues)
    };
    (0..rows.len()).filter(|_| !wanted.is_empty()).filter(matches).collect()
}

/// Marks each match in what has been drawn in `area`. `wanted` is in lower case.
pub fn highlight(frame: &mut Frame<'_>, area: Rect, wanted: &str) {
    let buffer = frame.buffer_mut();
    for row in area.rows().filter(|_| !wanted.is_empty()) {
        let (mut text, mut cells, mut covered) = (String::new(), Vec::new(), 0);
        for position in row.positions() {
            // A wide character covers the cell after it.
            if position.x >= covered {
                let symbol = buffer[position].symbol();
                covered = position.x + unicode_width::UnicodeWidthStr::width(symbol) as u16;
                text += &symbol.to_lowercase();
                cells.resize(text.len(), position);
            }
        }
        for (at, _) in text.match_indices(wanted) {
            cells[at..at + wanted.len()]
                .iter()
                .for_each(|cell| _ = buffer[*cell].set_style(theme::MATCH));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_match_may_be_wrapped() {
        let rows = ["One Two ", "  three fo", "ur"].map(Line::raw);
        assert_eq!(
            ["two three", "four", "ur", "x"].map(|wanted| matching_rows(&rows, wanted)),
            [vec![0], vec![1], vec![2], vec![]]
        );
    }
}
