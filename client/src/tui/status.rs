//! The bottom line: model, agent, profile, tokens and server counts.

use clarvis_proto::v1::{ServerState, TrustState};
use ratatui::text::{Line, Span};

use super::chat::conversation::Conversation;
use super::daemon::DaemonState;
use super::widgets::{text, theme};
use crate::words;

pub fn line(chat: &Conversation, daemon: &DaemonState, width: usize) -> Line<'static> {
    let model = match chat.model(daemon) {
        Some(model) => Span::styled(model.to_owned(), theme::ACCENT),
        None if daemon.run_options.is_some() => Span::styled("no model", theme::CAUTION),
        None => Span::default(),
    };
    let agent = chat.agent().map(|agent| Span::raw(format!("agent {agent}")));
    let profile = words::filled(&daemon.profile).map(|name| Span::raw(format!("profile {name}")));
    let usage = chat.usage();
    let tokens = (usage.input_tokens + usage.output_tokens > 0).then(|| {
        let (input, output) =
            (words::tokens(usage.input_tokens), words::tokens(usage.output_tokens));
        Span::styled(format!("↑{input} ↓{output} tokens"), theme::DIM)
    });
    text::spread(joined([Some(model), agent, profile, tokens]), servers(daemon), width)
}

fn servers(daemon: &DaemonState) -> Line<'static> {
    if daemon.session.is_none() {
        return Span::styled("connecting to the daemon…", theme::DIM).into();
    }
    let list = &daemon.servers;
    let count = |state| list.servers.iter().filter(|server| server.state() == state).count();
    let (connected, unavailable) = (count(ServerState::Connected), count(ServerState::Unavailable));
    joined([
        list.broken.as_ref().map(|_| Span::styled("settings broken", theme::BAD)),
        (list.trust() == TrustState::Pending).then(|| Span::styled("not trusted", theme::CAUTION)),
        (unavailable > 0).then(|| Span::styled(format!("{unavailable} unavailable"), theme::BAD)),
        Some(Span::styled(format!("{connected}/{} connected", list.servers.len()), theme::DIM)),
    ])
}

fn joined(parts: impl IntoIterator<Item = Option<Span<'static>>>) -> Line<'static> {
    let parts = parts.into_iter().flatten();
    parts.flat_map(|part| [Span::styled(" · ", theme::DIM), part]).skip(1).collect()
}
