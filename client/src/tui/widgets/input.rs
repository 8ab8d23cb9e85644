//! One field of a form, with its editor.

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui_textarea::TextArea;
use serde_json::Value;

use super::{edit, text, theme};
use crate::form::{Field, Kind};

enum Editor {
    Text(Box<TextArea<'static>>),
    /// Positions among the field's choices.
    Choices {
        picked: Vec<usize>,
        cursor: usize,
    },
}

pub struct FieldInput {
    pub field: Field,
    editor: Editor,
    pub error: Option<String>,
}

impl FieldInput {
    pub fn new(field: Field) -> Self {
        let default = field.default.as_ref();
        let editor = if field.choices().is_empty() {
            let mut area = TextArea::default();
            area.insert_str(default.map(|value| field.as_typed(value)).unwrap_or_default());
            Editor::Text(Box::new(area))
        } else {
            let is_default = |value| {
                default.is_some_and(|all| {
                    all == value || all.as_array().is_some_and(|all| all.contains(value))
                })
            };
            let picked: Vec<_> = (0..field.choices().len())
                .filter(|at| is_default(&field.choices()[*at].value))
                .collect();
            Editor::Choices { cursor: picked.first().copied().unwrap_or(0), picked }
        };
        Self { field, editor, error: None }
    }

    /// What has been typed, unless the field has choices.
    pub fn text(&self) -> Option<String> {
        let Editor::Text(area) = &self.editor else { return None };
        Some(area.lines().join("\n"))
    }

    pub fn set_text(&mut self, text: &str) {
        if let Editor::Text(area) = &mut self.editor {
            area.clear();
            area.insert_str(text);
        }
    }

    pub fn paste(&mut self, text: &str) {
        if let Editor::Text(area) = &mut self.editor {
            // A line that was copied with its line break is meant without it.
            let line = text.strip_suffix('\n').filter(|line| !line.contains('\n'));
            area.insert_str(line.unwrap_or(text));
        }
    }

    fn is_many(&self) -> bool {
        matches!(self.field.kind, Kind::Many(..))
    }

    /// The value, if there is one and it is right. Sets `error` if it is wrong.
    pub fn check(&mut self) -> Option<Value> {
        let outcome = match &self.editor {
            Editor::Text(area) => self.field.read(&area.lines().join("\n")),
            Editor::Choices { picked, .. } => self.field.pick(picked),
        };
        self.error = outcome.as_ref().err().cloned();
        outcome.ok().flatten()
    }

    pub fn key(&mut self, key: KeyEvent) {
        let (many, count) = (self.is_many(), self.field.choices().len());
        self.error = None;
        match (&mut self.editor, key.code) {
            (Editor::Text(area), _) => drop(edit(area, key)),
            (Editor::Choices { picked, cursor }, KeyCode::Left | KeyCode::Right) => {
                *cursor =
                    (*cursor + if key.code == KeyCode::Right { 1 } else { count - 1 }) % count;
                if !many {
                    *picked = vec![*cursor];
                }
            }
            (Editor::Choices { picked, cursor }, KeyCode::Char(' ')) if picked.contains(cursor) => {
                picked.retain(|at| at != cursor);
            }
            (Editor::Choices { picked, cursor }, KeyCode::Char(' ')) => {
                picked.retain(|_| many);
                picked.push(*cursor);
            }
            (Editor::Choices { .. }, _) => {}
        }
    }

    /// `cursor` is the style of the place where the keyboard acts.
    fn value_lines(&self, cursor: Style) -> Vec<Line<'static>> {
        let gutter = || {
            Span::styled("  │ ", if cursor == theme::FOCUS { theme::ACCENT } else { theme::DIM })
        };
        match &self.editor {
            Editor::Text(area) => {
                let line = |(row, text): (usize, &String)| {
                    let column = if row == area.cursor().0 { area.cursor().1 } else { usize::MAX };
                    let mut rest = text.chars().chain([' ']);
                    let before: String = rest.by_ref().take(column).collect();
                    let under =
                        Span::styled(rest.next().map(String::from).unwrap_or_default(), cursor);
                    Line::from(vec![
                        gutter(),
                        before.into(),
                        under,
                        rest.collect::<String>().into(),
                    ])
                };
                area.lines().iter().enumerate().map(line).collect()
            }
            Editor::Choices { picked, cursor: at_cursor } => {
                // No-break spaces keep a mark with its title.
                let marks =
                    if self.is_many() { ["[\u{a0}]", "[x]"] } else { ["(\u{a0})", "(•)"] };
                let choices = self.field.choices().iter().enumerate().flat_map(|(at, choice)| {
                    let label = format!(
                        "{}\u{a0}{}",
                        marks[usize::from(picked.contains(&at))],
                        choice.title
                    );
                    [
                        Span::styled(label, if at == *at_cursor { cursor } else { theme::PLAIN }),
                        "  ".into(),
                    ]
                });
                vec![[gutter()].into_iter().chain(choices).collect()]
            }
        }
    }

    pub fn lines(&self, cursor: Style) -> Vec<Line<'static>> {
        let field = &self.field;
        let need = field.required.then(|| "required".to_owned());
        let expects = Some(field.expects())
            .filter(|words| !words.is_empty() && !matches!(field.kind, Kind::One(_)));
        let about: Vec<_> = need.into_iter().chain(expects).collect();
        let mut lines = vec![Line::from(vec![
            Span::styled(if cursor == theme::FOCUS { "› " } else { "  " }, theme::ACCENT.bold()),
            Span::styled(field.title.clone(), theme::BOLD),
            Span::styled(format!("  {}", about.join("; ")), theme::DIM),
        ])];
        lines.extend(text::lines("  ", &field.description, theme::DIM));
        if let Kind::Json { outline, .. } = &field.kind {
            lines.extend(text::lines("  ", outline, theme::DIM));
        }
        lines.extend(self.value_lines(cursor));
        lines.extend(
            self.error.iter().map(|error| Line::styled(format!("  ! {error}"), theme::BAD)),
        );
        lines
    }
}
