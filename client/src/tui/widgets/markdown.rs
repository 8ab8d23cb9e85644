//! Markdown, as rows of a given width.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use tui_markdown::{AlertKind, Options, StyleSheet};

use super::{code, text, theme};

/// Stands for a code fence, so that code can be told from prose afterwards. Markdown cannot
/// produce it: its parser turns the entity `&#0;` into U+FFFD, and we escape the character itself.
const FENCE: &str = "\0";

const CODE_RULE: usize = 40;

#[derive(Clone)]
struct Styles;

impl StyleSheet for Styles {
    fn heading(&self, level: u8) -> Style {
        if level <= 2 { theme::ACCENT.bold() } else { theme::BOLD }
    }

    fn heading_marker(&self, _level: u8) -> &str {
        ""
    }

    fn code(&self) -> Style {
        theme::ACCENT
    }

    fn code_block_fence(&self) -> &str {
        FENCE
    }

    fn link(&self) -> Style {
        theme::PLAIN.underlined()
    }

    fn blockquote(&self) -> Style {
        theme::PLAIN.italic()
    }

    fn metadata_block(&self) -> Style {
        theme::PLAIN
    }

    fn alert_icon(&self, _kind: AlertKind) -> &str {
        ""
    }

    fn table_header(&self) -> Style {
        theme::BOLD
    }

    fn table_border(&self) -> Style {
        theme::DIM
    }

    fn list_marker(&self) -> Style {
        theme::PLAIN
    }
}

pub fn rows(source: &str, width: usize) -> Vec<Line<'static>> {
    let source = crate::escape::block(source);
    let options = Options::new(Styles).table_width(width.try_into().unwrap_or(u16::MAX));
    let mut rows = Vec::new();
    // The language and the lines of the code block that is open.
    let mut block: Option<(String, Vec<String>)> = None;
    for mut line in tui_markdown::from_str_with_options(&source, &options).lines {
        if let Some(language) = line.spans.last().and_then(|span| span.content.strip_prefix(FENCE))
        {
            match block.take() {
                Some((language, lines)) if !lines.is_empty() => {
                    // Code has no gutter, so that it can be selected and copied.
                    rows.extend(text::wrap_all(&code::lines(&lines.join("\n"), &language), width));
                }
                Some(_) => {}
                None => block = Some((language.to_owned(), Vec::new())),
            }
            let label =
                if language.is_empty() { String::new() } else { format!("── {language} ") };
            rows.push(text::rule(
                Line::styled(label, theme::DIM),
                Line::default(),
                width.min(CODE_RULE),
            ));
            continue;
        }
        if let Some((_, lines)) = &mut block {
            lines.push(line.to_string());
        } else {
            restyle_markers(&mut line);
            rows.extend(text::wrap(&line, width));
        }
    }
    let unclosed = block.into_iter().flat_map(|(_, lines)| lines);
    rows.extend(unclosed.flat_map(|line| text::wrap(&Line::raw(line), width)));
    rows
}

fn restyle_markers(line: &mut Line<'_>) {
    let quotes = line.spans.iter().take_while(|span| span.content == ">").count();
    if quotes > 0 && line.style == Styles.blockquote() {
        let gap = usize::from(line.spans.get(quotes).is_some_and(|span| span.content == " "));
        line.spans.splice(..quotes + gap, [Span::styled("│ ".repeat(quotes), theme::DIM)]);
    } else if let Some(first) = line.spans.first_mut()
        && let Some(at) =
            ["- ", "- [ ] ", "- [x] "].iter().position(|mark| first.content.trim_start() == *mark)
    {
        let indent = first.content.split('-').next().unwrap_or_default();
        *first = Span::raw(format!("{indent}{} ", ['•', '☐', '☑'][at]));
    }
}

/// Where `source` can be split without changing how either part is rendered: before the last
/// paragraph that follows a blank line, outside code.
pub fn last_paragraph(source: &str) -> Option<usize> {
    let (mut at, mut found, mut after_blank) = (0, None, false);
    let mut fence: Option<&str> = None;
    for line in source.split_inclusive('\n') {
        if fence.is_none()
            && after_blank
            && line.starts_with(|c: char| c.is_alphabetic() || c == '#')
        {
            found = Some(at);
        }
        let words = line.trim();
        let marker = &words[..words.len() - words.trim_start_matches(['`', '~']).len()];
        fence = match fence {
            None => Some(marker).filter(|marker| marker.len() >= 3),
            Some(open) => Some(open).filter(|open| marker != words || !marker.starts_with(open)),
        };
        after_blank = words.is_empty();
        at += line.len();
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entity_cannot_bring_back_an_escape() {
        assert_eq!(rows("&#27;[2J &#0;", 40)[0].to_string(), "\\x1b[2J \u{fffd}");
    }

    #[test]
    fn code_is_never_split() {
        let source = "One\n\nTwo\n\n````\n```\n\nthree\n````\n\n- a\n\n  b";
        assert_eq!(last_paragraph(source), source.find("Two"));
    }
}
