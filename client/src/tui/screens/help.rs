//! `/help`.

use ratatui::text::{Line, Span};

use super::page::Page;
use crate::tui::command::COMMANDS;
use crate::tui::widgets::{text, theme};

const KEYS: &[(&str, &str)] = &[
    ("Enter", "Send; during a run, send when it ends"),
    ("Shift-Enter", "New line; also Alt-Enter, Ctrl-J, or \\ and Enter"),
    ("↑ ↓", "Earlier and later prompts"),
    ("/  @", "Complete a command or an MCP prompt; attach a resource"),
    ("PgUp PgDn", "Scroll; Ctrl-Home and Ctrl-End go to the ends"),
    ("Ctrl-F", "Search this conversation"),
    ("Ctrl-O", "Expand or fold all tool calls; a click does one"),
    ("Ctrl-N", "Show recent problems in full"),
    ("Esc, Ctrl-C", "Cancel the run"),
    ("Ctrl-Z, Ctrl-D", "Suspend; leave"),
];

pub fn page() -> Page {
    let row = |label: String, about: &'static str| {
        text::labelled(Span::styled(format!("  {label}"), theme::ACCENT), 18, about)
    };
    let mut lines = vec![text::heading("Keys")];
    lines.extend(KEYS.iter().map(|(key, about)| row((*key).to_owned(), about)));
    lines.extend([Line::default(), text::heading("Commands")]);
    lines.extend(COMMANDS.iter().map(|(_, name, about)| row(format!("/{name}"), about)));
    lines.push(row("/server.prompt".into(), "Send an MCP prompt; key=value fills an argument"));
    Page::new("Help", lines)
}
