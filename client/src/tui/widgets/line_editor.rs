//! One line of text to type or paste, such as a search or a reason.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::{is_control, text, theme, typed};

#[derive(Default)]
pub struct LineEditor {
    pub text: String,
}

impl LineEditor {
    /// False for a key that does not edit.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        match typed(key) {
            Some(c) => self.text.push(c),
            None if key.code == KeyCode::Backspace => _ = self.text.pop(),
            None if is_control(key, 'u') => self.text.clear(),
            None => return false,
        }
        true
    }

    pub fn paste(&mut self, pasted: &str) {
        self.text.push_str(&pasted.trim().replace('\n', " "));
    }

    /// The label, as much of the text's end as fits, and the cursor.
    pub fn row(&self, label: &'static str, width: usize) -> Line<'static> {
        let mut room = width.saturating_sub(label.width() + 1);
        let fits = |(_, cell): &(usize, &str)| {
            room.checked_sub(cell.width()).map(|rest| room = rest).is_some()
        };
        let start = self.text.grapheme_indices(true).rev().take_while(fits).last();
        let shown = &self.text[start.map_or(self.text.len(), |(at, _)| at)..];
        let spans =
            vec![Span::styled(label, theme::DIM), shown.into(), Span::styled(" ", theme::FOCUS)];
        text::fit(&spans.into(), width)
    }
}
