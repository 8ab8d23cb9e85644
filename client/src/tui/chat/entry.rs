//! One item of the transcript, and how it looks.

use clarvis_proto::v1::{Problem, UserMessage};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::card::Card;
use crate::tui::widgets::{markdown, text, theme};
use crate::words;

const FOLDED_PROMPT_ROWS: usize = 12;
const FOLDED_REASONING_ROWS: usize = 3;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Detail {
    #[default]
    Folded,
    Expanded,
}

impl Detail {
    pub fn toggled(self) -> Self {
        if self == Self::Folded { Self::Expanded } else { Self::Folded }
    }

    /// The first `most` rows of `source` when folded, with a last one that tells of the rest.
    pub fn rows(self, source: &str, style: Style, width: usize, most: usize) -> Vec<Line<'static>> {
        if self == Self::Expanded {
            return text::wrap_all(&text::lines("", source, style), width);
        }
        // No more than this can fit, so no more is laid out.
        let head = &source[..source.floor_char_boundary((most + 2) * width * 4)];
        let mut rows = text::wrap_all(&text::lines("", head, style), width);
        if rows.len() > most + 1 || head.len() < source.len() {
            rows.truncate(most);
            let size = match source.trim_end().lines().count() {
                lines if lines > most => words::count(lines, "line"),
                _ => words::bytes(source.len() as u64),
            };
            rows.push(text::fit(
                &Line::styled(format!("… {size} in all, Ctrl-O expands"), theme::DIM),
                width,
            ));
        }
        rows
    }
}

pub enum Entry {
    User(UserMessage),
    /// Markdown. A long answer is several of these.
    Answer(String),
    Reasoning(String),
    Call(Box<Card>),
    Note(String),
    Failure(Box<Problem>),
}

impl Entry {
    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::User(message) => message.text.len(),
                Self::Answer(text) | Self::Reasoning(text) | Self::Note(text) => text.len(),
                Self::Call(card) => card.size(),
                Self::Failure(problem) => problem.message.len(),
            }
    }

    pub fn rows(&self, width: usize, detail: Detail) -> Vec<Line<'static>> {
        let inner = width.saturating_sub(2).max(1);
        let plain = |source: &str, style| text::wrap_all(&text::lines("", source, style), inner);
        match self {
            Self::User(message) => {
                let mut rows = detail.rows(&message.text, theme::BOLD, inner, FOLDED_PROMPT_ROWS);
                for attachment in &message.attachments {
                    rows.extend(plain(
                        &format!("+ {} from {}", attachment.uri, attachment.server),
                        theme::DIM,
                    ));
                }
                beside(Span::styled("› ", theme::ACCENT.bold()), rows)
            }
            Self::Answer(source) => beside("  ".into(), markdown::rows(source, inner)),
            Self::Reasoning(source) => {
                let rows = detail.rows(
                    source.trim_start(),
                    theme::DIM.italic(),
                    inner,
                    FOLDED_REASONING_ROWS,
                );
                beside(Span::styled("∴ ", theme::DIM), rows)
            }
            Self::Call(card) => card.rows(width, detail),
            Self::Note(note) => beside(Span::styled("• ", theme::DIM), plain(note, theme::DIM)),
            Self::Failure(problem) => text::wrap_all(&text::problem(problem), width),
        }
    }
}

/// Puts a mark of two columns beside the first row, and indents the others.
pub fn beside(mark: Span<'static>, mut rows: Vec<Line<'static>>) -> Vec<Line<'static>> {
    let mut mark = Some(mark);
    for row in &mut rows {
        row.spans.insert(0, mark.take().unwrap_or_else(|| "  ".into()));
    }
    rows
}
