//! What both of the browser's screens show and do for a whole server.

use clarvis_proto::v1::{ProblemKind, Server, ServerDetail, ServerRequest, ServerState};
use crossterm::event::KeyEvent;
use ratatui::text::{Line, Span};

use super::log::Log;
use crate::tui::daemon::DaemonState;
use crate::tui::message::{Effect, Message};
use crate::tui::screen::Step;
use crate::tui::screens::changes::Changes;
use crate::tui::screens::login;
use crate::tui::screens::page::Page;
use crate::tui::widgets::{self, Hint, text, theme};
use crate::{clients, words};

/// The keys of [`key`] that are worth showing for this server, the most pressing first.
pub fn hints(server: Option<&Server>) -> Vec<Hint<'static>> {
    let problem = server.and_then(|server| server.problem.as_ref());
    let first = if server.is_some_and(|server| !server.withheld_tools.is_empty()) {
        ("c", "changes")
    } else if problem.is_some_and(|problem| problem.kind() == ProblemKind::NeedsLogin) {
        ("L", "log in")
    } else {
        ("r", "reconnect")
    };
    vec![first, ("e", "entry"), ("l", "log"), ("Esc", "back")]
}

/// Its state, and whether tools are withheld.
pub fn state(server: &Server) -> Span<'static> {
    let state = theme::state(server.state());
    match server.withheld_tools.len() {
        0 => state,
        count => Span::styled(format!("{state}, {count} withheld"), theme::CAUTION),
    }
}

/// Its state, with the reason and the fix.
pub fn state_lines(server: &Server) -> Vec<Line<'static>> {
    let mut state = Line::from(state(server));
    // The problem often holds the reason, with more.
    if !server.problem.as_ref().is_some_and(|problem| problem.message.contains(&server.reason)) {
        state.extend(words::filled(&server.reason).map(|reason| Span::raw(format!(": {reason}"))));
    }
    [state].into_iter().chain(server.problem.iter().flat_map(text::problem)).collect()
}

/// The keys that concern a whole server.
pub fn key(key: KeyEvent, name: &str, daemon: &DaemonState) -> Step {
    match widgets::typed(key) {
        Some('r') => reconnect(daemon, name),
        Some('l') => return Step::open(Log::new(name.into())),
        Some('c') => return Step::open(Changes::new(name)),
        Some('L') => return login::log_in(daemon, name),
        Some('e') => return Step::open(entry_page(name.into())),
        _ => {}
    }
    Step::Stay
}

/// An empty name means every server that is disconnected or unavailable.
pub fn reconnect(daemon: &DaemonState, name: &str) {
    let is_down = |state| matches!(state, ServerState::Disconnected | ServerState::Unavailable);
    let down = daemon.servers.servers.iter().filter(|server| is_down(server.state()));
    let names = match name {
        "" => down.map(|server| server.name.clone()).collect(),
        name => vec![name.to_owned()],
    };
    if names.is_empty() {
        return daemon
            .say("No server is disconnected or unavailable. /reconnect NAME restarts one anyway.");
    }
    let start = |name: String| {
        daemon.perform(async move |mut client| {
            let request = ServerRequest { session: client.session(), server: name.clone() };
            let outcome = client.result(clients::mcp(&client.link).reconnect(request)).await;
            client.outbox.send(Message::ServerReconnected).await;
            let server = outcome?.servers.into_iter().find(|server| server.name == name);
            let tools = server.and_then(|server| server.tool_count).unwrap_or(0);
            Ok(Message::Say(format!(
                "Reconnected {name}, with {}.",
                words::count(tools as usize, "tool")
            )))
        })
    };
    if names.iter().cloned().all(start) {
        daemon.say(format!("Reconnecting {}…", names.join(", ")));
    }
}

fn entry_page(name: String) -> Page {
    let server = name.clone();
    let page = Page::fetched(format!("MCP › {name} › entry"), async move |client| {
        let request = ServerRequest { session: client.session(), server };
        Ok(entry(&clients::mcp(&client.link).get_server(request).await?.into_inner()).into())
    });
    page.live().with_key("e", "open in your editor", move |daemon| {
        match daemon.server(&name).and_then(|server| server.source.clone()) {
            Some(source) => daemon.post(Effect::Edit(source)),
            None => daemon.say("This server has no entry to edit."),
        }
        Step::Stay
    })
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
    lines.extend(state_lines(&server));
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
