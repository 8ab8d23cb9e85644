//! What both of the browser's screens show and do for a whole server.

use clarvis_proto::v1::{Server, ServerDetail, ServerRequest};
use crossterm::event::KeyEvent;
use ratatui::text::{Line, Span};

use super::log::Log;
use super::{Page, Step};
use crate::tui::commands;
use crate::tui::widgets::{self, Hint, text, theme};
use crate::{clients, words};

/// The keys of [`server_key`], and those around them on both of the browser's screens.
pub const SERVER_HINTS: [Hint<'static>; 5] =
    [("/", "filter"), ("r", "reconnect"), ("e", "entry"), ("l", "log"), ("Esc", "back")];

pub fn standing(server: &Server) -> Vec<Line<'static>> {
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
