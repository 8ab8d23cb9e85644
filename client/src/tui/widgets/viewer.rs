//! A text to read and search.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::document::Document;
use super::line_editor::LineEditor;
use super::search::{self, Direction};
use super::{Hint, code, put, text, theme, typed};
use crate::content::{self, Block};
use crate::json::JsonRef;
use crate::words;

/// All that is shown is wrapped at once, so the rest of a longer text is left to the pager.
const MOST_BYTES_SHOWN: usize = 2 << 20;
/// The rows that stay in view above a match.
const CONTEXT_ROWS: usize = 2;

/// What a viewer shows, and the same as plain text for the clipboard and the pager.
#[derive(Default)]
pub struct PageText {
    lines: Vec<Line<'static>>,
    plain: String,
}

impl From<Vec<Line<'static>>> for PageText {
    fn from(lines: Vec<Line<'static>>) -> Self {
        Self { plain: lines.iter().map(Line::to_string).collect::<Vec<_>>().join("\n"), lines }
    }
}

impl PageText {
    /// Adds text. JSON is laid out and coloured on the screen, and stays as it is in the copy.
    fn push_text(&mut self, source: &str) {
        let room = MOST_BYTES_SHOWN.saturating_sub(self.plain.len());
        let head = &source[..source.floor_char_boundary(room)];
        let json = JsonRef::parse(head.as_bytes())
            .ok()
            .filter(|_| head.trim_start().starts_with(['{', '[']));
        self.lines.extend(match json {
            Some(json) => code::lines(&json.pretty(), "json"),
            None => code::lines(head.replace("\r\n", "\n").trim_end_matches('\n'), ""),
        });
        if head.len() < source.len() {
            let note = format!(
                "… {} in all. p opens all of it in your pager.",
                words::bytes(source.len() as u64)
            );
            self.lines.push(Line::styled(note, theme::CAUTION));
        }
        self.push_plain(source);
    }

    fn push_plain(&mut self, source: &str) {
        self.plain.extend([if self.plain.is_empty() { "" } else { "\n" }, source]);
    }

    fn push_line(&mut self, line: Line<'static>) {
        self.push_plain(&line.to_string());
        self.lines.push(line);
    }

    fn push_block(&mut self, block: &Block<'_>) {
        match block {
            Block::Text(text) | Block::Link { uri: text } => self.push_text(text),
            Block::Other(json) => self.push_text(json.as_str()),
            Block::Binary { base64, media_type } => {
                let size = words::bytes(base64.trim_end_matches('=').len() as u64 * 3 / 4);
                self.push_line(Line::styled(
                    format!("[{size} of binary data, {media_type}]"),
                    theme::DIM,
                ));
            }
        }
    }

    pub fn of_text(source: &str) -> Self {
        let mut page = Self::default();
        page.push_text(source);
        page
    }

    /// The content of a tool's result or of a resource. Without any, its structured content.
    pub fn of_result(result: &[u8]) -> Self {
        let mut page = Self::default();
        let member = |name| JsonRef::parse(result).ok()?.get(name);
        let blocks = member("content").or_else(|| member("contents"));
        blocks
            .into_iter()
            .flat_map(JsonRef::elements)
            .for_each(|block| page.push_block(&Block::new(block)));
        if page.lines.is_empty() {
            match member("structuredContent") {
                Some(structured) => page.push_text(structured.as_str()),
                None => page.lines.push(Line::styled("The result is empty.", theme::DIM)),
            }
        }
        page
    }

    /// The messages of a filled-in prompt.
    pub fn of_prompt(result: &[u8]) -> Self {
        let mut page = Self::default();
        for (role, block) in JsonRef::parse(result).into_iter().flat_map(content::messages) {
            page.push_line(text::heading(role));
            page.push_block(&block);
            page.push_line(Line::default());
        }
        page
    }
}

#[derive(Default)]
pub struct Viewer {
    document: Document,
    plain: String,
    width: u16,
    search: LineEditor,
    typing: bool,
    /// The rows that match the search, and which of them the person is at.
    matches: Vec<usize>,
    current: usize,
}

impl Viewer {
    /// Replaces the text, and keeps the place.
    pub fn set(&mut self, PageText { lines, plain }: PageText) {
        self.document.set(lines);
        self.plain = plain;
        self.find_matches();
    }

    pub fn plain_text(&self) -> &str {
        &self.plain
    }

    fn find_matches(&mut self) {
        self.matches = match self.search.text.is_empty() || self.width == 0 {
            true => Vec::new(),
            false => search::matching_rows(
                self.document.wrap(self.width),
                &self.search.text.to_lowercase(),
            ),
        };
        let from_view = self.matches.iter().position(|row| *row >= self.document.top());
        self.current = from_view.unwrap_or(0);
    }

    fn show_match(&mut self) {
        if let Some(row) = self.matches.get(self.current) {
            self.document.scroll_to(row.saturating_sub(CONTEXT_ROWS));
        }
    }

    fn search_changed(&mut self) {
        self.find_matches();
        self.show_match();
    }

    fn next_match(&mut self, direction: Direction) {
        let count = self.matches.len().max(1);
        self.current =
            (self.current + if direction == Direction::Down { 1 } else { count - 1 }) % count;
        self.show_match();
    }

    pub fn paste(&mut self, pasted: &str) {
        if self.typing {
            self.search.paste(pasted);
            self.search_changed();
        }
    }

    /// Scrolls and searches. False for a key that is the caller's.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        let searching = self.typing || !self.search.text.is_empty();
        if self.typing && self.search.key(key) {
            self.search_changed();
            return true;
        }
        match (key.code, typed(key)) {
            (KeyCode::Enter, _) if self.typing => self.typing = false,
            (KeyCode::Esc, _) if searching => {
                (self.search, self.typing, self.matches) = Default::default()
            }
            (_, Some('/')) => {
                (self.search, self.typing, self.matches) = (LineEditor::default(), true, Vec::new())
            }
            (_, Some('n')) if searching => self.next_match(Direction::Down),
            (_, Some('N')) if searching => self.next_match(Direction::Up),
            _ => return self.document.key(key),
        }
        true
    }

    /// Set during a search.
    pub fn hints(&self) -> Option<&'static [Hint<'static>]> {
        match (self.typing, self.search.text.is_empty()) {
            (true, _) => Some(&[("Enter", "keep the search"), ("Esc", "clear")]),
            (false, false) => {
                Some(&[("n", "next"), ("N", "previous"), ("Esc", "clear the search")])
            }
            (false, true) => None,
        }
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        if std::mem::replace(&mut self.width, area.width) != area.width {
            self.find_matches();
        }
        let bar_rows = Constraint::Length(self.hints().is_some().into());
        let [body, bar] = Layout::vertical([Constraint::Fill(1), bar_rows]).areas(area);
        self.document.draw(frame, body);
        search::highlight(frame, body, &self.search.text.to_lowercase());
        let place = match self.matches.len() {
            0 if self.search.text.is_empty() => Span::default(),
            0 => Span::styled(" no match", theme::CAUTION),
            count => Span::styled(format!(" match {} of {count}", self.current + 1), theme::DIM),
        };
        let width = usize::from(bar.width);
        put(
            frame,
            bar,
            [&text::rule(
                self.search.row("search: ", width / 2) + Span::raw(" "),
                place.into(),
                width,
            )],
        );
    }
}
