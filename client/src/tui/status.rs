//! The bottom line: model, agent, tokens and server counts.

use clarvis_proto::v1::{ServerState, TrustState};
use ratatui::text::{Line, Span};

use super::chat::Chat;
use super::widgets::{text, theme};
use super::world::World;

pub fn line(chat: &Chat, world: &World, width: usize) -> Line<'static> {
    let model = match chat.model(world) {
        Some(model) => Span::styled(model.to_owned(), theme::ACCENT),
        None if world.options.is_some() => Span::styled("no model", theme::CAUTION),
        None => Span::default(),
    };
    let agent = chat.agent().map(|agent| Span::raw(format!("agent {agent}")));
    let usage = chat.usage();
    let tokens = (usage.input_tokens + usage.output_tokens > 0).then(|| {
        let (input, output) = (amount(usage.input_tokens), amount(usage.output_tokens));
        Span::styled(format!("↑{input} ↓{output} tokens"), theme::DIM)
    });
    text::spread(joined([Some(model), agent, tokens]), servers(world), width)
}

fn servers(world: &World) -> Line<'static> {
    if world.session.is_none() {
        return Span::styled("connecting to the daemon…", theme::DIM).into();
    }
    let list = &world.servers;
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

fn amount(tokens: u64) -> String {
    match tokens {
        0..1000 => tokens.to_string(),
        1000..1_000_000 => format!("{:.1}k", tokens as f64 / 1e3),
        _ => format!("{:.1}M", tokens as f64 / 1e6),
    }
}
