//! What opens over the conversation.

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;

use super::daemon::DaemonState;

pub const LOADING: &str = "Loading…";

pub trait Screen {
    /// Runs before each frame: takes in answers, and asks for what is missing.
    fn update(&mut self, _daemon: &DaemonState) {}

    /// True once the screen has nothing left to do, which closes it.
    fn is_finished(&self) -> bool {
        false
    }

    /// The rows of a panel below the transcript. `None` takes the whole screen.
    fn panel_height(&mut self, _width: u16) -> Option<u16> {
        None
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, daemon: &DaemonState);

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step;

    fn paste(&mut self, _text: &str) {}
}

/// Which screen is on top after a key.
pub enum Step {
    Stay,
    Close,
    Open(Box<dyn Screen>),
    Replace(Box<dyn Screen>),
}

impl Step {
    pub fn open(screen: impl Screen + 'static) -> Self {
        Self::Open(Box::new(screen))
    }

    pub fn replace(screen: impl Screen + 'static) -> Self {
        Self::Replace(Box::new(screen))
    }
}
