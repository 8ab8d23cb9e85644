//! The MCP browser's list of servers. It never edits settings.

use clarvis_proto::v1::Server;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::contents::Contents;
use super::server::{SERVER_HINTS, server_key, standing};
use super::{LOADING, Screen, Step};
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, text, theme};
use crate::tui::world::World;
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
            theme::state(self.state()),
            Span::styled(words::summary(&self.reason), theme::DIM),
        ]
    }
}

#[derive(Default)]
pub struct Servers {
    list: List<Server>,
    revision: u64,
}

impl Screen for Servers {
    fn update(&mut self, world: &World) {
        if self.revision != world.revision {
            self.revision = world.revision;
            self.list.set(world.servers.servers.clone());
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, world: &World) {
        let hints = [&[("Enter", "open")], &SERVER_HINTS[..]].concat();
        let inner = widgets::boxed(frame, area, "MCP servers", self.list.hints().unwrap_or(&hints));
        let detail_rows = Constraint::Length(DETAIL_ROWS.min(inner.height / 2));
        let [list, rule, detail] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1), detail_rows])
                .areas(inner);
        self.list.draw(frame, list, if world.revision == 0 { LOADING } else { "No servers." });
        widgets::put(frame, rule, [&self.list.status(rule.width)]);
        let mut lines = self.list.selected().map(summary).unwrap_or_default();
        lines.extend(world.servers.broken.iter().flat_map(text::problem));
        widgets::put(frame, detail, &text::wrap_all(&lines, detail.width.into()));
    }

    fn key(&mut self, key: KeyEvent, world: &World) -> Step {
        self.update(world);
        if self.list.key(key) {
            return Step::Stay;
        }
        match (key.code, self.list.selected()) {
            (KeyCode::Esc | KeyCode::Char('q'), _) => Step::Close,
            (KeyCode::Enter | KeyCode::Right, Some(server)) => {
                Step::open(Contents::new(&server.name))
            }
            (_, Some(server)) => server_key(key, &server.name),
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
    lines.extend(standing(server));
    lines
}
