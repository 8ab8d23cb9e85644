//! Styles. They use the terminal's own palette and no backgrounds, so they suit any theme, and no
//! meaning rests on colour alone.

use clarvis_proto::v1::ServerState;
use ratatui::style::Style;
use ratatui::text::Span;

use crate::words;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const ACCENT: Style = Style::new().cyan();
pub const GOOD: Style = Style::new().green();
pub const CAUTION: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
/// What a search found.
pub const MATCH: Style = Style::new().yellow().reversed().not_dim();
/// Where the keyboard is.
pub const FOCUS: Style = Style::new().reversed();

pub fn state(state: ServerState) -> Span<'static> {
    let (mark, style) = match state {
        ServerState::Connected => ('●', GOOD),
        ServerState::Connecting => ('◐', CAUTION),
        ServerState::Disconnected => ('◌', CAUTION),
        ServerState::Unavailable => ('✗', BAD),
        ServerState::Declared | ServerState::Unspecified => ('○', PLAIN),
    };
    Span::styled(format!("{mark} {}", words::server_state(state)), style)
}

pub fn spinner(elapsed: std::time::Duration) -> char {
    const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
    FRAMES[(elapsed.as_millis() / 100) as usize % FRAMES.len()]
}
