//! Searches the tools of every server.

use clarvis_proto::v1::{ListRequest, Tool};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::call::ToolCallScreen;
use super::catalog::Described;
use super::pane::{self, CatalogPane, Pane};
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::list::Item;
use crate::tui::widgets::{self, theme};
use crate::words;

const MOST_RANKED: usize = 20;

/// A tool in a list of several servers' tools.
struct Found(Tool);

impl Item for Found {
    fn id(&self) -> &str {
        &self.0.id
    }

    fn cells(&self) -> Vec<Span<'_>> {
        vec![self.id().into(), Span::styled(words::summary(&self.0.description), theme::DIM)]
    }
}

impl Described for Found {
    fn preview(&self) -> Vec<Line<'static>> {
        self.0.preview()
    }

    fn details(&self) -> Vec<Line<'static>> {
        self.0.details()
    }
}

/// Lists the tools that hold the typed words, and then those that the daemon's search finds.
pub struct ToolSearch {
    tools: CatalogPane<Found>,
    /// The words that were searched for, and the identities that were found.
    fetch: Fetch<(String, Vec<String>)>,
    ranked: (String, Vec<String>),
}

impl ToolSearch {
    pub fn new(words: &str) -> Self {
        let mut tools = CatalogPane::<Found>::default();
        tools.list.set_filter(words);
        if words.is_empty() {
            tools.list.start_typing();
        }
        Self { tools, fetch: Fetch::default(), ranked: Default::default() }
    }
}

impl Screen for ToolSearch {
    fn update(&mut self, daemon: &DaemonState) {
        let mut changed = self.tools.update(daemon, "", async |client, request| {
            Ok(pane::list_tools(client, request).await?.into_iter().map(Found).collect())
        });
        let words = self.tools.list.filter().trim().to_owned();
        if !words.is_empty() && self.tools.count().is_some() {
            let search = words.clone();
            let answer =
                self.fetch.poll(daemon, (&words, daemon.catalog_version("")), async |client| {
                    let request = ListRequest {
                        session: client.session(),
                        search: search.clone(),
                        cached_only: true,
                        ..Default::default()
                    };
                    let tools = pane::list_tools(client, request).await?;
                    Ok((search, tools.into_iter().take(MOST_RANKED).map(|tool| tool.id).collect()))
                });
            if let Some(Ok(ranked)) = answer {
                (self.ranked, changed) = (ranked, true);
            }
        }
        if changed && self.ranked.0 == words {
            self.tools.list.show_also(&self.ranked.1);
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let hints = [("i", "call"), ("Enter", "schema"), ("/", "search"), ("Esc", "back")];
        let inner = widgets::boxed(
            frame,
            area,
            "MCP › tools of every server",
            self.tools.hints().unwrap_or(&hints),
        );
        self.tools.draw(frame, inner, "No tools.");
    }

    fn key(&mut self, key: KeyEvent, _: &DaemonState) -> Step {
        if key.code != KeyCode::Esc && self.tools.key(key) {
            return Step::Stay;
        }
        match (key.code, self.tools.list.selected()) {
            (KeyCode::Esc | KeyCode::Char('q'), _) => Step::Close,
            (KeyCode::Char('i'), Some(Found(tool))) => Step::open(ToolCallScreen::new(tool)),
            (KeyCode::Enter, _) => self.tools.details().map_or(Step::Stay, Step::open),
            _ => Step::Stay,
        }
    }

    fn paste(&mut self, text: &str) {
        self.tools.paste(text);
    }
}
