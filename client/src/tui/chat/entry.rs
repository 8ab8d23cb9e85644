//! One item of the transcript, and how it looks.

use clarvis_proto::v1::{Problem, UserMessage};
use ratatui::text::{Line, Span};

use super::card::{Card, CardState};
use super::fold::{Detail, beside};
use crate::tui::widgets::{markdown, text, theme};

const FOLDED_PROMPT_ROWS: usize = 12;
const FOLDED_REASONING_ROWS: usize = 3;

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

    /// Whether any of its text, shown or folded away, holds `wanted`, which is in lower case.
    pub fn contains(&self, wanted: &str) -> bool {
        let holds = |text: &str| text.to_lowercase().contains(wanted);
        match self {
            Self::User(message) => holds(&message.text),
            Self::Answer(text) | Self::Reasoning(text) | Self::Note(text) => holds(text),
            Self::Failure(problem) => holds(&problem.message),
            Self::Call(card) => {
                holds(&card.call.tool)
                    || holds(&String::from_utf8_lossy(&card.call.arguments_json))
                    || matches!(&card.state, CardState::Done(result) if holds(&result.text))
            }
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
