//! The MCP browser's list of servers. It never edits settings.

use clarvis_proto::v1::{Server, ServerDetail, ServerRequest};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::log::Log;
use super::server::Contents;
use super::{LOADING, Page, Screen, Step};
use crate::tui::commands;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, Hint, text, theme};
use crate::tui::world::World;
use crate::{clients, words};

const DETAIL_ROWS: u16 = 8;

/// The keys of [`server_key`], and those around them on both of the browser's screens.
pub const SERVER_HINTS: [Hint<'static>; 5] =
    [("/", "filter"), ("r", "reconnect"), ("e", "entry"), ("l", "log"), ("Esc", "back")];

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

fn standing(server: &Server) -> Vec<Line<'static>> {
    let mut state = Line::from(theme::state(server.state()));
    // The problem often holds the reason, with more.
    if !server.problem.as_ref().is_some_and(|problem| problem.message.contains(&server.reason)) {
        state.extend(words::filled(&server.reason).map(|reason| Span::raw(format!(": {reason}"))));
    }
    [state].into_iter().chain(server.problem.iter().flat_map(text::problem)).collect()
}

/// The keys that concern a whole server.
pub fn server_key(key: KeyEvent, name: &str) -> Step {
    let name = name.to_owned();
    match widgets::typed(key) {
        Some('r') => Step::run(move |app| commands::reconnect(app, &name)),
        Some('l') => Step::open(Log::new(name)),
        Some('e') => {
            let page = Page::fetched(format!("MCP › {name} › entry"), async move |call| {
                let request = ServerRequest { session: call.session(), server: name };
                Ok(entry(&clients::mcp(&call.link).get_server(request).await?.into_inner()))
            });
            Step::open(page.live())
        }
        _ => Step::Stay,
    }
}

fn entry(detail: &ServerDetail) -> Vec<Line<'static>> {
    let server = detail.server.clone().unwrap_or_default();
    let name = Span::styled(format!("\"{}\"", server.name), theme::BOLD);
    let mut lines = match &server.source {
        Some(source) => vec![
            Line::from(vec!["To change it, edit the entry ".into(), name, " at".into()]),
            Line::styled(format!("  {}", words::source(source)), theme::ACCENT),
            Line::styled("A saved edit takes effect at once.", theme::DIM),
        ],
        None => vec![Line::raw("This server is built in, and has no entry to edit.")],
    };
    lines.push(Line::default());
    lines.extend(standing(&server));
    lines.push(Line::default());
    let facts = words::server_facts(detail)
        .into_iter()
        .filter(|(label, value)| *label != "source" && !value.is_empty());
    lines.extend(
        facts.map(|(label, value)| text::labelled(Span::styled(label, theme::DIM), 10, value)),
    );
    if !detail.instructions.is_empty() {
        lines.extend([Line::default(), text::heading("Instructions")]);
        lines.extend(text::lines("  ", &detail.instructions, theme::PLAIN));
    }
    lines
}
