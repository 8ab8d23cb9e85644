//! What opens over the conversation.

mod catalog;
mod contents;
mod form;
mod hub;
mod log;
mod page;
mod picker;
mod question;
mod server;
mod servers;
mod trust;

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;

pub use self::form::Form;
pub use self::hub::hub;
pub use self::page::{Page, block_lines};
pub use self::picker::{agents, conversations, models};
pub use self::question::question;
pub use self::servers::Servers;
pub use self::trust::Trust;
use super::app::App;
use super::tasks::Update;
use super::world::World;

const LOADING: &str = "Loading…";

pub trait Screen {
    /// Runs before each frame: takes in answers, and asks for what is missing.
    fn update(&mut self, _world: &World) {}

    /// The rows of a panel below the transcript. `None` takes the whole screen.
    fn panel_height(&mut self, _width: u16) -> Option<u16> {
        None
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, world: &World);

    fn key(&mut self, key: KeyEvent, world: &World) -> Step;

    fn paste(&mut self, _text: &str) {}
}

/// What a key leads to.
pub enum Step {
    Stay,
    Close,
    Do(Update),
    /// Closes the screen first.
    Finish(Update),
}

impl Step {
    fn run(update: impl FnOnce(&mut App) + 'static) -> Self {
        Self::Do(Box::new(update))
    }

    fn finish(update: impl FnOnce(&mut App) + 'static) -> Self {
        Self::Finish(Box::new(update))
    }

    fn open(screen: impl Screen + 'static) -> Self {
        Self::run(|app| app.open(screen))
    }
}
