//! The MCP browser's list of servers.

use clarvis_proto::v1::Server;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::contents::Contents;
use super::search::ToolSearch;
use super::server;
use crate::tui::daemon::DaemonState;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, text, theme};
use crate::words;

const DETAIL_ROWS: u16 = 8;

impl Item for Server {
    fn id(&self) -> &str {
        &self.name
    }

    fn cells(&self) -> Vec<Span<'_>> {
        vec![
            Span::styled(&self.name, theme::BOLD),
            words::scope(self.scope()).into(),
            self.transport.as_str().into(),
            server::state(self),
            Span::styled(words::summary(&self.reason), theme::DIM),
        ]
    }
}

pub struct Servers {
    list: List<Server>,
    revision: u64,
}

impl Default for Servers {
    fn default() -> Self {
        let mut list = List::default();
        list.filter_key = 'f';
        Self { list, revision: 0 }
    }
}

impl Screen for Servers {
    fn update(&mut self, daemon: &DaemonState) {
        if self.revision != daemon.revision {
            self.revision = daemon.revision;
            self.list.set(daemon.servers.servers.clone());
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, daemon: &DaemonState) {
        let own = [("Enter", "open"), ("/", "find a tool"), ("f", "filter")];
        let hints = [&own[..], &server::hints(self.list.selected())].concat();
        let inner = widgets::boxed(frame, area, "MCP servers", self.list.hints().unwrap_or(&hints));
        let mut detail = self.list.selected().map(summary).unwrap_or_default();
        detail.extend(daemon.servers.broken.iter().flat_map(text::problem));
        let empty = if daemon.revision == 0 { LOADING } else { "No servers." };
        self.list.draw_with_detail(frame, inner, empty, DETAIL_ROWS, &detail);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        self.update(daemon);
        if self.list.key(key) {
            return Step::Stay;
        }
        match (key.code, self.list.selected()) {
            (KeyCode::Esc | KeyCode::Char('q'), _) => Step::Close,
            (KeyCode::Char('/'), _) => Step::open(ToolSearch::new("")),
            (KeyCode::Enter | KeyCode::Right, Some(server)) => {
                Step::open(Contents::new(&server.name))
            }
            (_, Some(selected)) => server::key(key, &selected.name, daemon),
            (_, None) => Step::Stay,
        }
    }

    fn paste(&mut self, text: &str) {
        self.list.paste(text);
    }
}

/// All that the row has no room for.
fn summary(server: &Server) -> Vec<Line<'static>> {
    let tools = server.tool_count.map(|count| words::count(count as usize, "tool"));
    let facts =
        [Some(words::transport(server)), tools, server.source.as_ref().map(words::location)];
    let facts: Vec<_> = facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect();
    let mut lines = vec![text::heading(&server.name), Line::styled(facts.join(" · "), theme::DIM)];
    lines.extend(server::state_lines(server));
    lines
}
