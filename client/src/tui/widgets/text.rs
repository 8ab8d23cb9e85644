//! Fits text to the screen. All text passes through [`wrap`] or [`fit`], which escape it.

use std::borrow::Cow;

use clarvis_proto::v1::{Problem, ProblemKind, Resource};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use super::theme;
use crate::json::JsonRef;
use crate::{escape, table, words};

/// One line for each line of `text`, after `indent`.
pub fn lines(indent: &str, text: &str, style: Style) -> Vec<Line<'static>> {
    text.trim_end().lines().map(|line| Line::styled(format!("{indent}{line}"), style)).collect()
}

pub fn heading(title: impl Into<String>) -> Line<'static> {
    Line::styled(title.into(), theme::BOLD)
}

/// A label in a column `width` wide, and its value, which wraps beside it.
pub fn labelled(label: Span<'_>, width: usize, value: impl Into<Line<'static>>) -> Line<'static> {
    let padding = " ".repeat(width.saturating_sub(label.width()) + 2);
    let mut line = value.into();
    line.spans.insert(0, Span::styled(format!("{}{padding}", label.content), label.style));
    line
}

pub fn problem(problem: &Problem) -> Vec<Line<'static>> {
    let mut out = lines("  ", &problem.message, theme::PLAIN);
    if let (Some(first), Some(words)) = (out.first_mut(), problem.message.lines().next()) {
        *first =
            Line::from(vec![Span::styled("! ", theme::BAD.bold()), Span::raw(words.to_owned())]);
    }
    let location = problem.location.as_ref().map(words::location);
    out.extend(location.map(|location| Line::styled(format!("  --> {location}"), theme::DIM)));
    if let Some(hint) = words::filled(&hint(problem)) {
        out.extend(lines("  ", &format!("hint: {hint}"), theme::DIM));
    }
    out
}

/// How to fix a problem. The daemon names shell commands, which are replaced where the TUI has one.
pub fn hint(problem: &Problem) -> Cow<'_, str> {
    match (problem.kind(), words::filled(&problem.server)) {
        (ProblemKind::NeedsTrust, _) => "/workspace-trust shows what to approve".into(),
        (ProblemKind::NeedsLogin, Some(server)) => format!("/login {server} logs in").into(),
        _ => problem.hint.as_str().into(),
    }
}

/// What a person knows a resource by. Long URIs often differ only at their ends.
pub fn resource_name(resource: &Resource) -> String {
    let name = JsonRef::parse(&resource.json).map(|json| json.text_of("name")).unwrap_or_default();
    keep_end(words::filled(&name).unwrap_or(&resource.uri), 28)
}

/// The last `characters` of `text`, after an ellipsis if there were more.
pub fn keep_end(text: &str, characters: usize) -> String {
    match text.char_indices().rev().nth(characters - 2) {
        Some((at, _)) if text[..at].chars().nth(1).is_some() => format!("…{}", &text[at..]),
        _ => text.to_owned(),
    }
}

fn escaped<'a>(line: &'a Line<'_>) -> impl Iterator<Item = (Cow<'a, str>, Style)> {
    line.spans.iter().map(|span| {
        let text = match span.content.contains('\t') {
            true => escape::line(&span.content.replace('\t', "    ")).into_owned().into(),
            false => escape::line(&span.content),
        };
        (text, line.style.patch(span.style))
    })
}

/// One row, cut with an ellipsis if it is too wide.
pub fn fit(line: &Line<'_>, width: usize) -> Line<'static> {
    let mut room = width;
    let mut row = Line::default();
    for (text, style) in escaped(line) {
        if room == 0 {
            break;
        }
        let shown = table::cut(&text, room);
        room = if shown == text { room.saturating_sub(shown.width()) } else { 0 };
        row.push_span(Span::styled(shown, style));
    }
    row
}

/// One row of exactly `width` columns, with `right` at its end. `left` gives way.
pub fn spread(left: Line<'_>, right: Line<'_>, width: usize) -> Line<'static> {
    spread_over(" ", left, right, width)
}

/// Like [`spread`], with a rule between the two.
pub fn rule(left: Line<'_>, right: Line<'_>, width: usize) -> Line<'static> {
    spread_over("─", left, right, width)
}

fn spread_over(filler: &str, left: Line<'_>, right: Line<'_>, width: usize) -> Line<'static> {
    let right = fit(&right, width);
    let room = width.saturating_sub(right.width());
    let mut row = fit(&left, room.saturating_sub(2));
    row.push_span(Span::styled(filler.repeat(room.saturating_sub(row.width())), theme::DIM));
    row.extend(right.spans);
    row
}

/// How far the rows after the first are indented: past a short first span that ends in a space,
/// which is a marker or a label, or else past the leading spaces.
fn hanging_indent(spans: &[(Cow<'_, str>, Style)]) -> usize {
    match spans {
        [(first, _), _, ..] if first.ends_with("  ") || is_marker(first) => first.width(),
        [(first, _), ..] => first.len() - first.trim_start_matches(' ').len(),
        [] => 0,
    }
}

fn is_marker(text: &str) -> bool {
    text.ends_with(' ') && !text.contains(char::is_alphabetic)
}

/// Breaks at spaces, and inside a word only when that is wider than a row.
pub fn wrap(line: &Line<'_>, width: usize) -> Vec<Line<'static>> {
    let spans: Vec<_> = escaped(line).collect();
    if spans.iter().map(|(text, _)| text.width()).sum::<usize>() <= width {
        return vec![
            spans.into_iter().map(|(text, style)| Span::styled(text.into_owned(), style)).collect(),
        ];
    }
    let indent = Some(hanging_indent(&spans)).filter(|indent| *indent <= width / 2).unwrap_or(0);
    let mut cells =
        spans.iter().flat_map(|(text, style)| text.graphemes(true).map(|cell| (cell, *style)));
    let mut rows = Vec::new();
    let mut pending: Vec<(&str, Style)> = Vec::new();
    let (mut used, mut last_break) = (0, None);
    let mut emit = |cells: &mut dyn Iterator<Item = (&str, Style)>| {
        let mut row = Line::raw(" ".repeat(if rows.is_empty() { 0 } else { indent }));
        for (cell, style) in cells {
            match row.spans.last_mut() {
                Some(span) if span.style == style => span.content.to_mut().push_str(cell),
                _ => row.push_span(Span::styled(cell.to_owned(), style)),
            }
        }
        rows.push(row);
    };
    for (cell, style) in &mut cells {
        // A focused space is the cursor, and must stay in sight.
        let is_space = cell == " " && style != theme::FOCUS;
        if used + cell.width() > width && is_space {
            last_break = Some(pending.len());
            used = width;
            continue;
        }
        while used + cell.width() > width && !pending.is_empty() {
            emit(&mut pending.drain(..last_break.take().unwrap_or(pending.len())));
            used = indent + pending.iter().map(|(cell, _)| cell.width()).sum::<usize>();
        }
        pending.push((cell, style));
        used += cell.width();
        // Scripts with wide characters have no spaces, and break anywhere.
        if (is_space && used > indent) || cell.width() > 1 {
            last_break = Some(pending.len());
        }
    }
    emit(&mut pending.into_iter());
    rows
}

pub fn wrap_all(lines: &[Line<'_>], width: usize) -> Vec<Line<'static>> {
    lines.iter().flat_map(|line| wrap(line, width)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(line: impl Into<Line<'static>>, width: usize) -> Vec<String> {
        wrap(&line.into(), width).iter().map(|row| row.to_string().trim_end().to_owned()).collect()
    }

    #[test]
    fn words_stay_whole_and_markers_hang() {
        assert_eq!(rows("one two three", 7), ["one two", "three"]);
        assert_eq!(
            rows(vec![Span::raw("- "), Span::raw("abcdefg hi")], 6),
            ["- abcd", "  efg", "  hi"]
        );
        assert_eq!(rows("日本語です", 5), ["日本", "語で", "す"]);
        assert_eq!(rows("\x1b[2J", 20), [r"\x1b[2J"]);
    }

    #[test]
    fn no_row_is_too_wide_and_nothing_is_lost() {
        let pieces =
            ["a", "word", " ", "  ", "日本", "e\u{301}", "👩‍👩‍👧", "\t", "\x07", "longerthanarow"];
        let mut seed = 1_usize;
        let mut next = |below: usize| {
            seed = seed.wrapping_mul(48271) % 0x7fff_ffff;
            seed % below
        };
        for _ in 0..2000 {
            let line: Line<'_> =
                (0..next(16)).map(|_| Span::raw(pieces[next(pieces.len())])).collect();
            let width = 4 + next(20);
            let wrapped = wrap(&line, width);
            assert!(wrapped.iter().all(|row| row.width() <= width), "{line:?} at {width}");
            assert!(fit(&line, width).width() <= width, "{line:?} at {width}");
            let ink = |rows: &[Line<'_>]| {
                rows.iter().map(|row| row.to_string().replace(' ', "")).collect::<String>()
            };
            assert_eq!(ink(&wrapped), ink(&wrap(&line, usize::MAX)));
        }
    }
}
