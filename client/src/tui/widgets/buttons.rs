//! A row of choices, one of which has the focus.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};

use super::theme;

pub struct Buttons<T> {
    choices: Vec<(T, &'static str)>,
    focus: usize,
}

impl<T: Copy> Buttons<T> {
    /// The first has the focus.
    pub fn new(choices: Vec<(T, &'static str)>) -> Self {
        Self { choices, focus: 0 }
    }

    /// The choice that Enter made.
    pub fn key(&mut self, key: KeyEvent) -> Option<T> {
        let count = self.choices.len();
        match key.code {
            KeyCode::Right | KeyCode::Tab => self.focus = (self.focus + 1) % count,
            KeyCode::Left | KeyCode::BackTab => self.focus = (self.focus + count - 1) % count,
            KeyCode::Enter => return Some(self.choices[self.focus].0),
            _ => {}
        }
        None
    }

    pub fn line(&self) -> Line<'static> {
        self.line_with(Some(self.focus))
    }

    /// For when the keyboard is elsewhere.
    pub fn idle_line(&self) -> Line<'static> {
        self.line_with(None)
    }

    fn line_with(&self, focus: Option<usize>) -> Line<'static> {
        let button = |(at, (_, label)): (usize, &(T, &str))| {
            let style = if focus == Some(at) { theme::FOCUS } else { theme::PLAIN };
            [Span::styled(format!("[ {label} ]"), style), Span::raw("  ")]
        };
        self.choices.iter().enumerate().flat_map(button).collect()
    }
}
