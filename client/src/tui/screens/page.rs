//! A screen to read, with perhaps a key or two that act.

use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent};
use futures::future::LocalBoxFuture;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{LOADING, Screen, Step};
use crate::content::Block;
use crate::failure::Result;
use crate::tui::app::App;
use crate::tui::tasks::Call;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, text, theme};
use crate::tui::world::{Fetch, World};
use crate::words;

/// A page wraps all its text at once, so it shows no more of one block than this.
const MOST_BYTES: usize = 256 << 10;

struct Action {
    key: &'static str,
    label: &'static str,
    run: Rc<dyn Fn(&mut App)>,
}

type Lines = Vec<Line<'static>>;
type Source = Rc<dyn Fn(Call) -> LocalBoxFuture<'static, Result<Lines>>>;

pub struct Page {
    title: String,
    document: Document,
    actions: Vec<Action>,
    source: Option<Source>,
    /// The text is fetched again when this changes.
    stamp: fn(&World) -> u64,
    fetch: Fetch<Lines>,
}

impl Page {
    pub fn new(title: impl Into<String>, lines: Lines) -> Self {
        Self {
            title: title.into(),
            document: Document::new(lines),
            actions: Vec::new(),
            source: None,
            stamp: |_| 0,
            fetch: Fetch::default(),
        }
    }

    pub fn fetched(
        title: impl Into<String>,
        source: impl AsyncFnOnce(Call) -> Result<Lines> + Clone + 'static,
    ) -> Self {
        let source: Source = Rc::new(move |call| {
            let source = source.clone();
            Box::pin(async move { source(call).await })
        });
        Self { source: Some(source), ..Self::new(title, vec![Line::styled(LOADING, theme::DIM)]) }
    }

    /// Follows changes to the servers and the settings.
    pub fn live(self) -> Self {
        Self { stamp: |world| world.revision, ..self }
    }

    /// `key` is a letter, or "Enter".
    pub fn with(
        mut self,
        key: &'static str,
        label: &'static str,
        run: impl Fn(&mut App) + 'static,
    ) -> Self {
        self.actions.push(Action { key, label, run: Rc::new(run) });
        self
    }
}

impl Screen for Page {
    fn update(&mut self, world: &World) {
        let Some(source) = self.source.clone() else { return };
        if let Some(answer) =
            self.fetch.poll(world, (self.stamp)(world), async move |call| source(call).await)
        {
            self.document.set(answer.unwrap_or_else(|failure| text::problem(failure.problem())));
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let actions = self.actions.iter().map(|action| (action.key, action.label));
        let hints: Vec<_> = actions.chain([("↑↓", "scroll"), ("Esc", "back")]).collect();
        let inner = widgets::boxed(frame, area, &self.title, &hints);
        self.document.draw(frame, inner);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        let name = match key.code {
            KeyCode::Esc | KeyCode::Char('q') => return Step::Close,
            KeyCode::Enter => "Enter".to_owned(),
            _ => widgets::typed(key).map(String::from).unwrap_or_default(),
        };
        if let Some(action) = self.actions.iter().find(|action| action.key == name) {
            let run = Rc::clone(&action.run);
            return Step::run(move |app| run(app));
        }
        self.document.key(key);
        Step::Stay
    }
}

/// A content block, indented.
pub fn block_lines(block: &Block<'_>) -> Vec<Line<'static>> {
    let source = match block {
        Block::Text(text) | Block::Link { uri: text } => text.clone(),
        Block::Other(json) => json.pretty().into(),
        Block::Binary { base64, media_type } => {
            let size = words::bytes(base64.trim_end_matches('=').len() as u64 * 3 / 4);
            return text::lines(
                "  ",
                &format!("[{size} of binary data, {media_type}]"),
                theme::DIM,
            );
        }
    };
    let head = &source[..source.floor_char_boundary(MOST_BYTES)];
    let mut lines = text::lines("  ", head, theme::PLAIN);
    if head.len() < source.len() {
        let note = format!(
            "  … {} in all. `clarvis mcp` prints the whole.",
            words::bytes(source.len() as u64)
        );
        lines.push(Line::styled(note, theme::DIM));
    }
    lines
}
