//! Differences between two texts.

use std::time::Duration;

use ratatui::text::Line;
use similar::{ChangeTag, TextDiff};

use super::theme;

/// After this, the diff is still right, but may be longer than it has to be.
const TIMEOUT: Duration = Duration::from_millis(100);

/// Every line of both texts, after `-`, `+` or a space.
pub fn lines(old: &str, new: &str) -> Vec<Line<'static>> {
    let [old, new] = [old, new].map(|text| match text {
        "" => Vec::new(),
        text => text.split('\n').collect(),
    });
    let diff = TextDiff::configure().timeout(TIMEOUT).diff_slices(&old, &new);
    let line = |change: similar::Change<&str>| {
        let (mark, style) = match change.tag() {
            ChangeTag::Delete => ('-', theme::BAD),
            ChangeTag::Insert => ('+', theme::GOOD),
            ChangeTag::Equal => (' ', theme::PLAIN),
        };
        Line::styled(format!("{mark} {}", change.value()), style)
    };
    diff.iter_all_changes().map(line).collect()
}

/// True for text that is a unified diff already.
pub fn is_unified(text: &str) -> bool {
    text.lines().take(20).any(|line| line.starts_with("@@ -"))
}

/// One line of a unified diff.
pub fn coloured(line: &str) -> Line<'static> {
    let style = match line.as_bytes() {
        [b'+', b'+', b'+', b' ', ..] | [b'-', b'-', b'-', b' ', ..] => theme::BOLD,
        [b'+', ..] => theme::GOOD,
        [b'-', ..] => theme::BAD,
        [b'@', ..] => theme::ACCENT,
        _ => theme::PLAIN,
    };
    Line::styled(line.to_owned(), style)
}
