//! A screen to read, search, copy or open in a pager, with perhaps a key or two that act.

use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent};
use futures::future::LocalBoxFuture;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::failure::Result;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::Effect;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::tasks::Client;
use crate::tui::widgets::viewer::{PageText, Viewer};
use crate::tui::widgets::{self, Hint, text, theme};

const HINTS: [Hint<'static>; 4] = [("/", "search"), ("y", "copy"), ("p", "pager"), ("Esc", "back")];

struct Action {
    key: &'static str,
    label: &'static str,
    run: Box<dyn Fn(&DaemonState) -> Step>,
}

type Source = Rc<dyn Fn(Client) -> LocalBoxFuture<'static, Result<PageText>>>;

pub struct Page {
    title: String,
    viewer: Viewer,
    actions: Vec<Action>,
    source: Option<Source>,
    /// Whether the text is fetched again when the servers or the settings change.
    live: bool,
    fetch: Fetch<PageText>,
}

impl Page {
    pub fn new(title: impl Into<String>, text: impl Into<PageText>) -> Self {
        let mut viewer = Viewer::default();
        viewer.set(text.into());
        Self {
            title: title.into(),
            viewer,
            actions: Vec::new(),
            source: None,
            live: false,
            fetch: Fetch::default(),
        }
    }

    /// `source` is asked again after a reconnection to the daemon, so it must only read.
    pub fn fetched(
        title: impl Into<String>,
        source: impl AsyncFnOnce(Client) -> Result<PageText> + Clone + 'static,
    ) -> Self {
        let source: Source = Rc::new(move |client| {
            let source = source.clone();
            Box::pin(async move { source(client).await })
        });
        Self { source: Some(source), ..Self::new(title, vec![Line::styled(LOADING, theme::DIM)]) }
    }

    pub fn live(self) -> Self {
        Self { live: true, ..self }
    }

    /// `key` is a letter, or "Enter".
    pub fn with_key(
        mut self,
        key: &'static str,
        label: &'static str,
        run: impl Fn(&DaemonState) -> Step + 'static,
    ) -> Self {
        self.actions.push(Action { key, label, run: Box::new(run) });
        self
    }

    /// The keys of every page. Gives back one that is not among them.
    pub fn common_key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Option<KeyEvent> {
        if self.viewer.key(key) {
            return None;
        }
        match widgets::typed(key) {
            Some('p') => daemon.post(Effect::Page(self.viewer.plain_text().to_owned())),
            Some('y') => {
                daemon.post(Effect::Copy(self.viewer.plain_text().to_owned()));
                daemon.say("Asked the terminal to copy this text.");
            }
            _ => return Some(key),
        }
        None
    }

    /// Draws the page, with these hints in front of those of every page.
    pub fn draw_with(&mut self, frame: &mut Frame<'_>, area: Rect, own: &[Hint<'_>]) {
        let hints = [own, &HINTS].concat();
        let inner = widgets::boxed(frame, area, &self.title, self.viewer.hints().unwrap_or(&hints));
        self.viewer.draw(frame, inner);
    }
}

impl Screen for Page {
    fn update(&mut self, daemon: &DaemonState) {
        let Some(source) = self.source.clone() else { return };
        let key = self.live.then_some(daemon.revision);
        if let Some(answer) = self.fetch.poll(daemon, key, async move |client| source(client).await)
        {
            self.viewer
                .set(answer.unwrap_or_else(|failure| text::problem(failure.problem()).into()));
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let hints: Vec<_> = self.actions.iter().map(|action| (action.key, action.label)).collect();
        self.draw_with(frame, area, &hints);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        let Some(key) = self.common_key(key, daemon) else { return Step::Stay };
        let name = match key.code {
            KeyCode::Esc | KeyCode::Char('q') => return Step::Close,
            KeyCode::Enter => "Enter".to_owned(),
            _ => widgets::typed(key).map(String::from).unwrap_or_default(),
        };
        let action = self.actions.iter().find(|action| action.key == name);
        action.map_or(Step::Stay, |action| (action.run)(daemon))
    }

    fn paste(&mut self, text: &str) {
        self.viewer.paste(text);
    }
}
