//! Where the person writes: several lines, with history and paste.

use std::collections::VecDeque;
use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;
use ratatui_textarea::{CursorMove, TextArea, WrapMode};

use crate::tui::widgets::{self, BOX_COLUMNS, Hint, edit, is_control, text, theme};
use crate::{escape, words};

const PROMPT: &str = "› ";
const MOST_HISTORY: usize = 200;
/// A paste larger than this is folded into a label. The editor lays all its text out at each key.
const FOLD_BYTES: usize = 2048;
const FOLD_LINES: usize = 20;

pub struct Composer {
    area: TextArea<'static>,
    /// Each folded paste's label and text.
    pastes: Vec<(String, String)>,
    history: VecDeque<String>,
    /// The place in `history` that is shown, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl Default for Composer {
    fn default() -> Self {
        let mut area = TextArea::default();
        area.set_wrap_mode(WrapMode::WordOrGlyph);
        area.set_cursor_line_style(theme::PLAIN);
        // The terminal's own cursor is used, which is where an input method shows its window.
        area.set_cursor_style(theme::PLAIN);
        area.set_selection_style(theme::FOCUS);
        Self { area, pastes: Vec::new(), history: VecDeque::new(), recalled: None }
    }
}

impl Composer {
    pub fn is_empty(&self) -> bool {
        self.area.is_empty()
    }

    pub fn is_recalling(&self) -> bool {
        self.recalled.is_some()
    }

    pub fn is_on_first_line(&self) -> bool {
        self.area.cursor().0 == 0
    }

    /// The cursor's line, up to the cursor.
    pub fn before_cursor(&self) -> &str {
        let cursor = self.area.cursor();
        let line = &self.area.lines()[cursor.0];
        line.char_indices().nth(cursor.1).map_or(line, |(end, _)| &line[..end])
    }

    pub fn replace_before_cursor(&mut self, characters: usize, text: &str) {
        self.area.cancel_selection();
        for _ in 0..characters {
            self.area.delete_char();
        }
        self.area.insert_str(text);
    }

    /// Turns a backslash before the cursor into a line break. False if there is none.
    pub fn continue_line(&mut self) -> bool {
        let continued = self.before_cursor().ends_with('\\');
        if continued {
            self.replace_before_cursor(1, "\n");
        }
        continued
    }

    pub fn paste(&mut self, pasted: &str) {
        let lines = pasted.lines().count();
        if pasted.len() <= FOLD_BYTES && lines <= FOLD_LINES && escape::block(pasted) == pasted {
            self.area.insert_str(pasted);
            return;
        }
        let size =
            if lines > 1 { words::count(lines, "line") } else { words::bytes(pasted.len() as u64) };
        let label = format!("[paste {}: {size}]", self.pastes.len() + 1);
        self.area.insert_str(&label);
        self.pastes.push((label, pasted.to_owned()));
    }

    fn text(&self) -> String {
        let mut rest = &*self.area.lines().join("\n");
        let mut out = String::new();
        let next = |rest: &str| {
            self.pastes.iter().filter_map(|paste| Some((rest.find(&paste.0)?, paste))).min()
        };
        while let Some((at, (label, pasted))) = next(rest) {
            out.extend([&rest[..at], pasted]);
            rest = &rest[at + label.len()..];
        }
        out + rest
    }

    fn show(&mut self, text: &str) {
        self.area.clear();
        self.pastes.clear();
        self.paste(text);
    }

    /// Empties the composer into the history, and returns what it held.
    pub fn take(&mut self) -> String {
        let text = self.text().trim_end().to_owned();
        self.show("");
        self.recalled = None;
        self.remember(&text);
        text
    }

    /// Gives back what could not be sent, in front of what has been typed since.
    pub fn restore(&mut self, text: &str) {
        let typed = self.text();
        self.show(text);
        if !typed.is_empty() {
            self.area.insert_newline();
            self.paste(&typed);
        }
    }

    pub fn remember(&mut self, text: &str) {
        if !text.is_empty() && self.history.back().is_none_or(|last| last != text) {
            if self.history.len() == MOST_HISTORY {
                self.history.pop_front();
            }
            self.history.push_back(text.to_owned());
        }
    }

    fn recall(&mut self, step: isize) {
        let (at, draft) = self.recalled.take().unwrap_or_else(|| (self.history.len(), self.text()));
        let at = at.saturating_add_signed(step);
        match self.history.get(at).cloned() {
            Some(text) => {
                self.show(&text);
                self.recalled = Some((at, draft));
            }
            None => self.show(&draft),
        }
    }

    /// Moves a row, or through the history when there is no such row.
    fn travel(&mut self, motion: CursorMove, step: isize) {
        let row = self.area.screen_cursor().row;
        self.area.move_cursor(motion);
        if self.area.screen_cursor().row == row && (step < 0 || self.is_recalling()) {
            self.recall(step);
        }
    }

    pub fn key(&mut self, key: KeyEvent) {
        let before = (self.area.cursor().0, self.area.cursor().1);
        match key.code {
            KeyCode::Up => self.travel(CursorMove::Up, -1),
            KeyCode::Down => self.travel(CursorMove::Down, 1),
            code if code == KeyCode::Enter || is_control(key, 'j') => self.area.insert_newline(),
            _ => self.edit(key),
        }
        self.leave_label((self.area.cursor().0, self.area.cursor().1) >= before);
    }

    /// The columns of the labels of folded pastes in the cursor's line.
    fn labels(&self) -> Vec<Range<usize>> {
        let line = &self.area.lines()[self.area.cursor().0];
        let found = self.pastes.iter().flat_map(|(label, _)| line.match_indices(label));
        let columns = |(at, label): (usize, &str)| {
            let start = line[..at].chars().count();
            start..start + label.chars().count()
        };
        found.map(columns).collect()
    }

    fn move_to_column(&mut self, column: usize) {
        let from = self.area.cursor().1;
        let motion = if column < from { CursorMove::Back } else { CursorMove::Forward };
        (0..column.abs_diff(from)).for_each(|_| self.area.move_cursor(motion));
    }

    /// The cursor never rests inside a label.
    fn leave_label(&mut self, forward: bool) {
        let column = self.area.cursor().1;
        if let Some(label) =
            self.labels().iter().find(|label| label.start < column && column < label.end)
        {
            self.move_to_column(if forward { label.end } else { label.start });
        }
    }

    /// A deletion that touches a label takes all of it.
    fn edit(&mut self, key: KeyEvent) {
        let size = |area: &TextArea<'_>| {
            (area.lines().len(), area.lines()[area.cursor().0].chars().count())
        };
        let (labels, (lines, length)) = (self.labels(), size(&self.area));
        if !edit(&mut self.area, key) {
            return;
        }
        self.recalled = None;
        let (new_lines, new_length) = size(&self.area);
        if new_lines != lines || new_length >= length {
            return;
        }
        let column = self.area.cursor().1;
        let deleted = column..column + length - new_length;
        let touched =
            labels.iter().filter(|label| label.start < deleted.end && deleted.start < label.end);
        let whole = touched
            .fold(deleted.clone(), |all, label| all.start.min(label.start)..all.end.max(label.end));
        if whole != deleted {
            // One deletion in place of the other, so that an undo brings back the whole label.
            self.area.undo();
            self.move_to_column(whole.start);
            self.area.delete_str(whole.len());
        }
    }

    pub fn height(&self, screen: Rect) -> u16 {
        let most = usize::from(screen.height / 3).max(1);
        // One column is kept for the cursor.
        let width = usize::from(screen.width.saturating_sub(BOX_COLUMNS + 3)).max(1);
        let lines = self.area.lines().iter().take(most);
        let rows: usize = lines.map(|line| text::wrap(&Line::raw(line), width).len()).sum();
        rows.min(most) as u16 + 2
    }

    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, hints: &[Hint<'_>]) {
        let inner = widgets::boxed(frame, area, "", hints);
        let [gutter, editor] =
            Layout::horizontal([Constraint::Length(2), Constraint::Fill(1)]).areas(inner);
        if editor.is_empty() {
            return;
        }
        widgets::put(frame, gutter, [&Line::styled(PROMPT, theme::ACCENT.bold())]);
        frame.render_widget(&self.area, editor);
        if self.is_empty() {
            let placeholder = "Ask anything, / for commands, @ for resources";
            widgets::put(frame, editor, [&Line::styled(placeholder, theme::DIM)]);
        }
        let (cursor, (top, _)) = (self.area.screen_cursor(), self.area.scroll_offset());
        let row = (cursor.row as u16).saturating_sub(top).min(editor.height - 1);
        frame.set_cursor_position((
            editor.x + (cursor.col as u16).min(editor.width),
            editor.y + row,
        ));
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::KeyModifiers;

    use super::*;

    #[test]
    fn a_folded_paste_is_edited_as_one_unit() {
        use KeyCode::{Backspace, Char, Delete, Home, Left, Right};
        let pasted = "line\n".repeat(30);
        let control = |c| KeyEvent::new(Char(c), KeyModifiers::CONTROL);
        let cases: [(&[KeyEvent], String); 6] = [
            (&[Backspace.into()], "é ".into()),
            (&[control('w')], "é ".into()),
            (&[Left.into(), Delete.into()], "é ".into()),
            (&[Left.into(), Char('x').into()], format!("é x{pasted}")),
            (&[Home, Right, Right, Right, Char('x')].map(Into::into), format!("é {pasted}x")),
            (&[Backspace.into(), control('_')], format!("é {pasted}")),
        ];
        for (keys, expected) in cases {
            let mut composer = Composer::default();
            composer.paste("é ");
            composer.paste(&pasted);
            keys.iter().for_each(|key| composer.key(*key));
            assert_eq!(composer.text(), expected, "{keys:?}");
        }
    }
}
