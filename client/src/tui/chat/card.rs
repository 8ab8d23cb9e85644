//! A tool call: its identity, arguments, progress, duration and result, in a box.

use std::borrow::Cow;
use std::time::Instant;

use clarvis_proto::v1::{ProblemKind, Progress, ToolCall, ToolResult};
use ratatui::text::{Line, Span};

use super::fold::{Detail, beside};
use crate::json::JsonRef;
use crate::tui::widgets::{arguments, text, theme};
use crate::words;

const FOLDED_ARGUMENTS: usize = 4;
const FOLDED_RESULT_ROWS: usize = 3;
const BAR_COLUMNS: usize = 20;

pub enum CardState {
    AwaitingApproval,
    Running {
        began: Instant,
        progress: Option<Progress>,
    },
    Done(ToolResult),
    /// The run ended first.
    Abandoned,
}

pub struct Card {
    pub call: ToolCall,
    pub state: CardState,
}

impl Card {
    pub fn new(mut call: ToolCall) -> Self {
        // A slice would keep the whole message that it came in.
        call.arguments_json = call.arguments_json.to_vec().into();
        Self { call, state: CardState::Running { began: Instant::now(), progress: None } }
    }

    pub fn is_unfinished(&self) -> bool {
        matches!(self.state, CardState::Running { .. } | CardState::AwaitingApproval)
    }

    /// The clock starts again when the wait ends.
    pub fn set_awaiting(&mut self, awaiting: bool) {
        match (&self.state, awaiting) {
            (CardState::Running { .. }, true) => self.state = CardState::AwaitingApproval,
            (CardState::AwaitingApproval, false) => {
                self.state = CardState::Running { began: Instant::now(), progress: None };
            }
            _ => {}
        }
    }

    pub fn size(&self) -> usize {
        let result = if let CardState::Done(result) = &self.state { result.text.len() } else { 0 };
        size_of::<Self>() + self.call.arguments_json.len() + result
    }

    pub fn rows(&self, width: usize, detail: Detail) -> Vec<Line<'static>> {
        let inner = width.saturating_sub(4).max(4);
        let mut body = self.arguments(inner, detail);
        match &self.state {
            CardState::Running { progress: Some(progress), .. } => {
                body.push(text::fit(&bar(progress), inner))
            }
            CardState::Done(result) => body.extend(outcome(result, inner - 2, detail)),
            CardState::AwaitingApproval | CardState::Running { .. } | CardState::Abandoned => {}
        }
        let border = |text: String| Span::styled(text, theme::DIM);
        let mut rows = vec![self.header(inner)];
        rows.extend(body.into_iter().map(|mut row| {
            let padding = " ".repeat(inner.saturating_sub(row.width()));
            row.spans.insert(0, border("│ ".into()));
            row.push_span(border(format!("{padding} │")));
            row
        }));
        rows.push(border(format!("╰{}╯", "─".repeat(inner + 2))).into());
        rows
    }

    fn header(&self, inner: usize) -> Line<'static> {
        let (mark, style, status) = match &self.state {
            CardState::Running { began, .. } => (
                theme::spinner(began.elapsed()),
                theme::ACCENT,
                words::duration(began.elapsed().as_secs()),
            ),
            CardState::AwaitingApproval => ('?', theme::CAUTION, "awaits approval".to_owned()),
            CardState::Abandoned => ('■', theme::CAUTION, "no result".to_owned()),
            CardState::Done(result) => {
                match result.problem.as_ref().map(|problem| problem.kind()) {
                    Some(ProblemKind::Denied) => ('⊘', theme::CAUTION, "refused".to_owned()),
                    _ if result.is_error => ('✗', theme::BAD, format!("failed, {}", took(result))),
                    _ => ('✓', theme::GOOD, took(result)),
                }
            }
        };
        let room = inner.saturating_sub(status.len() + 5);
        let title = vec![
            Span::styled(format!("{mark} "), style),
            Span::styled(&self.call.tool, theme::BOLD),
        ];
        let mut row = text::fit(&title.into(), room);
        let rule = "─".repeat(room.saturating_sub(row.width()) + 1);
        row.spans.insert(0, Span::styled("╭─ ", theme::DIM));
        row.push_span(Span::styled(format!(" {rule} {status} ─╮"), theme::DIM));
        row
    }

    fn arguments(&self, width: usize, detail: Detail) -> Vec<Line<'static>> {
        let source = &self.call.arguments_json;
        if detail == Detail::Expanded {
            return text::wrap_all(&arguments::lines("", source), width);
        }
        let Some(object) = JsonRef::parse(source).ok().filter(|json| json.is_object()) else {
            return detail.rows(&String::from_utf8_lossy(source), theme::DIM, width, 1);
        };
        let argument = |(name, value): (Cow<'_, str>, JsonRef<'_>)| {
            let value = value.display();
            let value = &value[..value.floor_char_boundary(width * 4)];
            text::fit(
                &Line::from(vec![Span::styled(format!("{name}: "), theme::DIM), Span::raw(value)]),
                width,
            )
        };
        let mut members = object.members();
        let mut rows: Vec<_> = members.by_ref().take(FOLDED_ARGUMENTS).map(argument).collect();
        if let more @ 1.. = members.count() {
            rows.push(text::fit(&Line::styled(format!("… and {more} more"), theme::DIM), width));
        }
        rows
    }
}

fn outcome(result: &ToolResult, width: usize, detail: Detail) -> Vec<Line<'static>> {
    let source = result.problem.as_ref().map_or(&result.text, |problem| &problem.message);
    let mut rows =
        detail.rows(source.trim_start_matches('\n'), theme::PLAIN, width, FOLDED_RESULT_ROWS);
    if result.total_bytes > 0 && result.problem.is_none() {
        // The model got only the start, so a count of that would mislead.
        if detail == Detail::Folded {
            rows.truncate(FOLDED_RESULT_ROWS);
        }
        let size = match result.total_lines as usize {
            lines if lines > FOLDED_RESULT_ROWS => words::count(lines, "line"),
            _ => words::bytes(result.total_bytes),
        };
        let note = format!("… {size} in all, cut for the model; /results shows all");
        rows.extend(text::wrap(&Line::styled(note, theme::DIM), width));
    }
    let hint = result.problem.iter().map(text::hint).filter(|hint| !hint.is_empty());
    let extras = hint.map(|hint| format!("hint: {hint}"));
    for extra in extras.chain(result.images.iter().map(|kind| format!("[{kind}]"))) {
        rows.extend(text::wrap(&Line::styled(extra, theme::DIM), width));
    }
    beside(Span::styled("→ ", if result.is_error { theme::BAD } else { theme::GOOD }), rows)
}

fn bar(progress: &Progress) -> Line<'static> {
    let mut line = Line::default();
    if let Some(fraction) = words::fraction(progress) {
        let done = (fraction * BAR_COLUMNS as f64) as usize;
        line.push_span(Span::styled("━".repeat(done), theme::ACCENT));
        line.push_span(Span::styled("─".repeat(BAR_COLUMNS - done) + " ", theme::DIM));
    }
    line.push_span(words::progress(progress));
    line
}

/// The daemon counts whole milliseconds, so no fraction of one is shown.
fn took(result: &ToolResult) -> String {
    match result.duration_ms {
        short @ ..10 => format!("{short} ms"),
        long => words::latency(long as f64),
    }
}
