//! The parts that screens are made of. None of them knows the daemon.

pub mod arguments;
pub mod buttons;
pub mod code;
pub mod dialog;
pub mod diff;
pub mod document;
pub mod form;
pub mod input;
pub mod line_editor;
pub mod list;
pub mod markdown;
pub mod schema;
pub mod search;
pub mod text;
pub mod theme;
pub mod viewer;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Borders, Padding};
use ratatui_textarea::TextArea;

/// The columns that [`boxed`] takes from its area.
pub const BOX_COLUMNS: u16 = 4;

/// A key, and what it does.
pub type Hint<'a> = (&'a str, &'a str);

pub fn hints(hints: &[Hint<'_>]) -> Line<'static> {
    let spans = hints.iter().flat_map(|(key, action)| {
        let key = Span::styled((*key).to_owned(), theme::ACCENT);
        [Span::raw("  "), key, Span::styled(format!(" {action}"), theme::DIM)]
    });
    spans.skip(1).collect()
}

/// Draws a box with a title above and hints below, and returns the space inside.
pub fn boxed(frame: &mut Frame<'_>, area: Rect, title: &str, keys: &[Hint<'_>]) -> Rect {
    bordered(frame, area, Block::bordered().padding(Padding::horizontal(1)), title, keys)
}

/// Like [`boxed`] without the sides, so that text of several rows can be selected and copied.
pub fn ruled(frame: &mut Frame<'_>, area: Rect, title: &str, keys: &[Hint<'_>]) -> Rect {
    bordered(frame, area, Block::new().borders(Borders::TOP | Borders::BOTTOM), title, keys)
}

fn bordered(
    frame: &mut Frame<'_>,
    area: Rect,
    block: Block<'_>,
    title: &str,
    keys: &[Hint<'_>],
) -> Rect {
    let label = |line: Line<'_>| {
        let mut line = text::fit(&line, usize::from(area.width).saturating_sub(6));
        if line.width() > 0 {
            line.spans.insert(0, Span::styled("─ ", theme::DIM));
            line.push_span(" ");
        }
        line.style(Style::new().not_dim())
    };
    let block = block
        .border_type(BorderType::Rounded)
        .border_style(theme::DIM)
        .title(label(Line::styled(title, theme::BOLD)))
        .title_bottom(label(hints(keys)));
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}

/// Colours the border of the box that was drawn in `area`.
pub fn emphasize(frame: &mut Frame<'_>, area: Rect) {
    let inside = area.inner(Margin::new(1, 1));
    for position in area.positions().filter(|position| !inside.contains(*position)) {
        let cell = &mut frame.buffer_mut()[position];
        if cell.symbol().starts_with(['─', '│', '╭', '╮', '╰', '╯']) {
            cell.set_style(theme::CAUTION.not_dim());
        }
    }
}

/// Draws rows that have been wrapped or fitted, and so escaped, from the top of `area`.
pub fn put<'a>(frame: &mut Frame<'_>, area: Rect, rows: impl IntoIterator<Item = &'a Line<'a>>) {
    for (row, area) in rows.into_iter().zip(area.rows()) {
        frame.render_widget(row, area);
    }
}

/// The character that a key types, if it types one. Windows reports AltGr as Ctrl and Alt.
pub fn typed(key: KeyEvent) -> Option<char> {
    let chord =
        key.modifiers.contains(KeyModifiers::CONTROL) != key.modifiers.contains(KeyModifiers::ALT);
    key.code.as_char().filter(|_| !chord)
}

pub fn is_control(key: KeyEvent, letter: char) -> bool {
    key.code == KeyCode::Char(letter) && key.modifiers == KeyModifiers::CONTROL
}

/// How far a key moves through rows that are shown `page` at a time.
pub fn motion(key: KeyEvent, page: usize) -> Option<isize> {
    let page = page.saturating_sub(1).max(1).cast_signed();
    Some(match key.code {
        KeyCode::Up | KeyCode::Char('k') => -1,
        KeyCode::Down | KeyCode::Char('j') => 1,
        KeyCode::PageUp => -page,
        KeyCode::PageDown => page,
        KeyCode::Home | KeyCode::Char('g') => isize::MIN,
        KeyCode::End | KeyCode::Char('G') => isize::MAX,
        _ => return None,
    })
}

/// Gives a key to an editor, with a shell's meaning where the editor's differs. True if the text
/// changed.
pub fn edit(area: &mut TextArea<'_>, key: KeyEvent) -> bool {
    if let Some(c) = typed(key) {
        area.insert_char(c);
        true
    } else if is_control(key, 'u') {
        area.delete_line_by_head()
    } else if ['7', '_', '/', '-'].into_iter().any(|c| is_control(key, c)) {
        // Terminals have four ways to report Ctrl-_.
        area.undo()
    } else {
        area.input(key)
    }
}
