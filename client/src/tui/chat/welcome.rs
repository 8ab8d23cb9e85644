//! The first screen.

use clarvis_proto::v1::{Scope, TrustState};
use ratatui::text::{Line, Span};

use super::Chat;
use crate::tui::widgets::{text, theme};
use crate::tui::world::World;
use crate::words;

fn tip(what: &'static str, why: impl Into<Line<'static>>) -> Line<'static> {
    text::labelled(Span::styled(format!("   {what}"), theme::ACCENT), 26, why)
}

pub fn lines(chat: &Chat, world: &World) -> Vec<Line<'static>> {
    let version = Span::styled(concat!(" ", env!("CARGO_PKG_VERSION")), theme::DIM);
    let title = Line::from(vec![Span::styled(" Clarvis", theme::ACCENT.bold()), version]);
    let workspace = Line::styled(format!(" {}", world.servers.workspace), theme::DIM);
    let mut lines = vec![Line::default(), title, workspace, Line::default()];
    if world.options.is_none() {
        return lines;
    }

    if chat.model(world).is_none() {
        lines.push(text::heading(" No model is chosen yet"));
        lines.push(tip("/model", "choose one, or see which key a provider needs"));
        lines.extend([
            tip("\"default_model\"", "in your settings.json keeps the choice"),
            Line::default(),
        ]);
    }

    let own =
        world.servers.servers.iter().filter(|server| server.scope() != Scope::Builtin).count();
    lines.push(text::heading(match own {
        0 => " No MCP servers of your own yet".to_owned(),
        own => format!(" {}", words::count(own, "MCP server")),
    }));
    lines.push(tip("/mcp", "browse tools, prompts and resources"));
    if matches!(world.servers.trust(), TrustState::Pending | TrustState::Denied) {
        lines.push(tip("/workspace-trust", "review this workspace's own servers"));
    }
    if own == 0 || chat.model(world).is_none() {
        lines.push(tip("clarvis mcp import HOST", "in a shell, brings another host's servers"));
        lines.push(tip("clarvis mcp add", "in a shell, adds one"));
    }
    lines.extend([Line::default(), text::heading(" More")]);
    lines.extend([
        tip("/resume", "continue an earlier conversation"),
        tip("/help", "keys and commands"),
    ]);
    lines
}
