//! A row of choices, of which one may have the focus.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use super::{Hint, theme};

pub struct Buttons<T> {
    choices: Vec<(T, &'static str)>,
    focus: Option<usize>,
    /// See [`Buttons::guarded`].
    guarded: bool,
}

impl<T: Copy> Buttons<T> {
    /// The first has the focus.
    pub fn new(choices: Vec<(T, &'static str)>) -> Self {
        Self { choices, focus: Some(0), guarded: false }
    }

    /// For a decision that typing or pasting must not make. Only ← and → give a button the focus,
    /// and a key that edits text takes it away again.
    pub fn guarded(choices: Vec<(T, &'static str)>) -> Self {
        Self { choices, focus: None, guarded: true }
    }

    /// Puts the focus where it started.
    pub fn reset(&mut self) {
        self.focus = (!self.guarded).then_some(0);
    }

    /// The choice that Enter made.
    pub fn key(&mut self, key: KeyEvent) -> Option<T> {
        let count = self.choices.len();
        match key.code {
            // Such as Ctrl-→, which moves by a word in text.
            KeyCode::Right | KeyCode::Left if self.guarded && !key.modifiers.is_empty() => {
                self.reset()
            }
            KeyCode::Right => self.focus = Some(self.focus.map_or(0, |at| (at + 1) % count)),
            KeyCode::Left => self.focus = Some((self.focus.unwrap_or(0) + count - 1) % count),
            KeyCode::Tab if !self.guarded => return self.key(KeyCode::Right.into()),
            KeyCode::Enter => return self.focus.map(|at| self.choices[at].0),
            KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown => {}
            _ if self.guarded => self.reset(),
            _ => {}
        }
        None
    }

    pub fn hints(&self) -> &'static [Hint<'static>] {
        match self.focus {
            Some(_) => &[("←→", "choose"), ("Enter", "confirm")],
            None => &[("←→", "choose an answer")],
        }
    }

    pub fn line(&self) -> Line<'static> {
        self.line_with(self.focus)
    }

    /// For when the keyboard is elsewhere.
    pub fn idle_line(&self) -> Line<'static> {
        self.line_with(None)
    }

    fn line_with(&self, focus: Option<usize>) -> Line<'static> {
        let button = |(at, (_, label)): (usize, &(T, &str))| {
            let style = if focus == Some(at) { theme::FOCUS } else { theme::PLAIN };
            // No-break spaces keep a button on one row.
            [Span::raw("  "), Span::styled(format!("[ {label} ]").replace(' ', "\u{a0}"), style)]
        };
        self.choices.iter().enumerate().flat_map(button).skip(1).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_run_of_text_presses_a_guarded_button() {
        use KeyCode::{BackTab, Backspace, Char, Delete, Enter, Right, Tab};
        let keys = [Char('y'), Char('a'), Char(' '), Enter, Tab, BackTab, Backspace, Delete];
        for run in 0..keys.len().pow(4) {
            let mut buttons = Buttons::guarded(vec![(true, "Yes"), (false, "No")]);
            // Even after an arrow key, if text follows it.
            buttons.key(Right.into());
            buttons.key(Char('x').into());
            for place in 0..4 {
                assert_eq!(
                    buttons.key(keys[run / keys.len().pow(place) % keys.len()].into()),
                    None
                );
            }
            assert_eq!([Right, Enter].map(|key| buttons.key(key.into())), [None, Some(true)]);
        }
    }
}
