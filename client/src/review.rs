//! A trust review as lines of text, the same for the command line and the TUI.

use clarvis_proto::v1::{
    ReviewChange, ReviewField, ReviewItem, ReviewKind, TrustReview, TrustState,
};

use crate::{escape, words};

pub struct Line {
    pub tone: Tone,
    /// Escaped and indented. It is never cut short, since the end of a command matters too.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Heading,
    Dim,
    Added,
    Changed,
    Removed,
    Caution,
}

/// What the workspace declares, and what changed. It reads the same without colour.
pub fn render(review: &TrustReview) -> Vec<Line> {
    let state = match review.state() {
        TrustState::Empty | TrustState::Unspecified => "declares nothing that needs approval",
        TrustState::Pending if review.changed_since_approval => "has changed since you approved it",
        TrustState::Pending => "awaits your approval",
        TrustState::Approved => "is approved",
        TrustState::Denied => "is denied",
    };
    let mut lines = Lines(Vec::new());
    lines.push(Tone::Heading, format!("Workspace {} {state}.", review.workspace));
    for item in &review.items {
        lines.push(Tone::Plain, String::new());
        lines.item(item);
    }
    if !review.notes.is_empty() {
        lines.push(Tone::Plain, String::new());
    }
    review.notes.iter().for_each(|note| lines.push(Tone::Dim, note.clone()));
    lines.0
}

pub fn kind(kind: ReviewKind) -> &'static str {
    match kind {
        ReviewKind::Server => "server",
        ReviewKind::Hook => "hook",
        ReviewKind::Permission => "rule",
        ReviewKind::Agent => "agent",
        ReviewKind::Plugin => "plugin",
        ReviewKind::Setting | ReviewKind::Unspecified => "setting",
    }
}

pub fn change(change: ReviewChange) -> Option<&'static str> {
    match change {
        ReviewChange::Unspecified => None,
        ReviewChange::Added => Some("added"),
        ReviewChange::Changed => Some("changed"),
        ReviewChange::Removed => Some("removed"),
    }
}

/// The mark in the margin, and the tone of the line.
fn margin(change: ReviewChange, unchanged: Tone) -> (char, Tone) {
    match change {
        ReviewChange::Unspecified => (' ', unchanged),
        ReviewChange::Added => ('+', Tone::Added),
        ReviewChange::Changed => ('~', Tone::Changed),
        ReviewChange::Removed => ('-', Tone::Removed),
    }
}

struct Lines(Vec<Line>);

impl Lines {
    fn push(&mut self, tone: Tone, text: String) {
        self.0.push(Line { tone, text: escape::line(&text).into_owned() });
    }

    fn item(&mut self, item: &ReviewItem) {
        let (mark, tone) = margin(item.change(), Tone::Heading);
        let change = change(item.change()).map(|change| format!(" ({change})")).unwrap_or_default();
        self.push(tone, format!("{mark} {} {}{change}", kind(item.kind()), item.name));
        if let Some(source) = &item.source {
            self.push(Tone::Dim, format!("    in {}", words::location(source)));
        }
        if !item.summary.is_empty() {
            let verb = match item.kind() {
                ReviewKind::Server
                    if item
                        .fields
                        .iter()
                        .any(|field| field.key == "url" && !field.value.is_empty()) =>
                {
                    "connects to: "
                }
                ReviewKind::Server | ReviewKind::Hook => "runs: ",
                _ => "",
            };
            self.push(Tone::Plain, format!("    {verb}{}", item.summary));
        }
        let is_in_summary =
            |key: &str| ["command", "url"].contains(&key) || key.starts_with("args[");
        for field in &item.fields {
            if field.change() != ReviewChange::Unspecified || !is_in_summary(&field.key) {
                self.field(field);
            }
        }
        for (label, names) in [("your variables", &item.variables), ("your secrets", &item.secrets)]
        {
            if !names.is_empty() {
                self.push(Tone::Caution, format!("    receives {label}: {}", names.join(", ")));
            }
        }
        for caution in &item.cautions {
            self.push(Tone::Caution, format!("  ! {caution}"));
        }
    }

    fn field(&mut self, field: &ReviewField) {
        let (mark, tone) = margin(field.change(), Tone::Plain);
        if field.change() == ReviewChange::Removed {
            self.push(tone, format!("  {mark} {}", field.key));
        } else if field.value.contains('\n') {
            self.push(tone, format!("  {mark} {}:", field.key));
            // The bar keeps a prompt's lines from passing for the review's own.
            field.value.split('\n').for_each(|line| self.push(tone, format!("      | {line}")));
        } else {
            self.push(tone, format!("  {mark} {}: {}", field.key, field.value));
        }
    }
}
