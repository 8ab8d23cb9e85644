//! A dialog as a panel, which closes with the first answer.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;

use crate::tui::daemon::DaemonState;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::dialog::Dialog;

pub struct Confirm<T, F> {
    dialog: Dialog<T>,
    on_answer: F,
}

impl<T, F: Fn(&DaemonState, Option<T>)> Confirm<T, F> {
    /// `on_answer` gets `None` for Esc.
    pub fn new(dialog: Dialog<T>, on_answer: F) -> Self {
        Self { dialog, on_answer }
    }
}

impl<T: Copy, F: Fn(&DaemonState, Option<T>)> Screen for Confirm<T, F> {
    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(self.dialog.height(width))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        self.dialog.draw(frame, area);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        let answer = self.dialog.key(key);
        if answer.is_none() && key.code != KeyCode::Esc {
            return Step::Stay;
        }
        (self.on_answer)(daemon, answer);
        Step::Close
    }

    fn paste(&mut self, _: &str) {
        self.dialog.paste();
    }
}
