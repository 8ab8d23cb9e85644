//! A form: a server's question, or a prompt's arguments.

use clarvis_proto::v1::Prompt;
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui_textarea::TextArea;
use serde_json::Value;

use super::{Screen, Step};
use crate::form::{Content, Field, Kind, Reply};
use crate::tui::app::App;
use crate::tui::widgets::buttons::Buttons;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, BOX_COLUMNS, text, theme};
use crate::tui::world::World;

#[derive(Clone, Copy)]
enum Button {
    Send,
    Decline,
    Cancel,
}

enum Editor {
    Text(Box<TextArea<'static>>),
    /// Positions among the field's choices.
    Choices {
        picked: Vec<usize>,
        cursor: usize,
    },
}

struct Input {
    field: Field,
    editor: Editor,
    error: Option<String>,
}

type Done = Box<dyn FnOnce(&mut App, Reply)>;

pub struct Form {
    title: String,
    message: Vec<Line<'static>>,
    inputs: Vec<Input>,
    buttons: Buttons<Button>,
    /// An input, or one past the last for the buttons.
    focus: usize,
    document: Document,
    /// Whether the next frame scrolls to the focus. The first one starts with the message.
    reveal: bool,
    done: Option<Done>,
}

impl Input {
    fn new(field: Field) -> Self {
        let default = field.default.as_ref();
        let editor = if field.choices().is_empty() {
            let mut area = TextArea::default();
            area.insert_str(default.map(|value| field.spell(value)).unwrap_or_default());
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

    fn is_many(&self) -> bool {
        matches!(self.field.kind, Kind::Many(..))
    }

    /// The value, if there is one and it is right. Sets `error` if it is wrong.
    fn check(&mut self) -> Option<Value> {
        let outcome = match &self.editor {
            Editor::Text(area) => self.field.read(&area.lines().join("\n")),
            Editor::Choices { picked, .. } => self.field.pick(picked),
        };
        self.error = outcome.as_ref().err().cloned();
        outcome.ok().flatten()
    }

    fn key(&mut self, key: KeyEvent) {
        let (many, count) = (self.is_many(), self.field.choices().len());
        self.error = None;
        match (&mut self.editor, key.code) {
            (Editor::Text(area), _) => drop(widgets::edit(area, key)),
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

    fn lines(&self, cursor: Style) -> Vec<Line<'static>> {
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
        lines.extend(self.value_lines(cursor));
        lines.extend(
            self.error.iter().map(|error| Line::styled(format!("  ! {error}"), theme::BAD)),
        );
        lines
    }
}

impl Form {
    fn new(
        title: String,
        message: &str,
        fields: Vec<Field>,
        buttons: Buttons<Button>,
        done: Done,
    ) -> Self {
        let mut message = text::lines("", message, theme::PLAIN);
        message.extend((!message.is_empty()).then(Line::default));
        let inputs = fields.into_iter().map(Input::new).collect();
        let document = Document::default();
        let mut form = Self {
            title,
            message,
            inputs,
            buttons,
            focus: 0,
            document,
            reveal: false,
            done: Some(done),
        };
        form.lay_out();
        form
    }

    pub fn for_server(
        title: String,
        message: &str,
        fields: Vec<Field>,
        done: impl FnOnce(&mut App, Reply) + 'static,
    ) -> Self {
        let (decline, cancel) = ((Button::Decline, "Decline"), (Button::Cancel, "Cancel"));
        // With nothing to fill in, the focus starts on the buttons, and must not start on consent.
        let buttons = match fields.is_empty() {
            true => vec![decline, (Button::Send, "Accept"), cancel],
            false => vec![(Button::Send, "Send"), decline, cancel],
        };
        Self::new(title, message, fields, Buttons::new(buttons), Box::new(done))
    }

    pub fn for_prompt(
        prompt: &Prompt,
        fields: Vec<Field>,
        done: impl FnOnce(&mut App, Reply) + 'static,
    ) -> Self {
        let buttons = Buttons::new(vec![(Button::Send, "Invoke"), (Button::Cancel, "Cancel")]);
        Self::new(
            format!("Prompt {}", prompt.id),
            &prompt.description,
            fields,
            buttons,
            Box::new(done),
        )
    }

    fn lay_out(&mut self) {
        let mut lines = self.message.clone();
        for (at, input) in self.inputs.iter().enumerate() {
            lines.extend(input.lines(if at == self.focus { theme::FOCUS } else { theme::PLAIN }));
        }
        lines.extend((!self.inputs.is_empty()).then(Line::default));
        lines.push(if self.focus == self.inputs.len() {
            self.buttons.line()
        } else {
            self.buttons.idle_line()
        });
        self.document.set(lines);
    }

    fn press(&mut self, button: Button) -> Step {
        let reply = match button {
            Button::Decline => Reply::Decline,
            Button::Cancel => Reply::Cancel,
            Button::Send => {
                let value = |input: &mut Input| Some((input.field.name.clone(), input.check()?));
                let content: Content = self.inputs.iter_mut().filter_map(value).collect();
                if let Some(wrong) = self.inputs.iter().position(|input| input.error.is_some()) {
                    self.focus = wrong;
                    return Step::Stay;
                }
                Reply::Send(content)
            }
        };
        self.done.take().map_or(Step::Close, |done| Step::finish(|app| done(app, reply)))
    }

    fn act(&mut self, key: KeyEvent) -> Step {
        let last = self.inputs.len();
        match (key.code, self.inputs.get_mut(self.focus)) {
            (KeyCode::Esc, _) => return self.press(Button::Cancel),
            (KeyCode::Up | KeyCode::BackTab, _) if last > 0 => {
                self.focus = self.focus.saturating_sub(1)
            }
            (KeyCode::Down | KeyCode::Tab, Some(_)) => self.focus += 1,
            (KeyCode::Enter, Some(input)) if key.modifiers.is_empty() => {
                input.check();
                self.focus += usize::from(input.error.is_none());
            }
            (_, Some(input)) => input.key(key),
            (_, None) => {
                return self.buttons.key(key).map_or(Step::Stay, |button| self.press(button));
            }
        }
        Step::Stay
    }
}

impl Screen for Form {
    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(self.document.height(width.saturating_sub(BOX_COLUMNS)).saturating_add(2))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let own: &[_] = match self.inputs.get(self.focus).map(|input| &input.editor) {
            Some(Editor::Text(_)) => &[("Enter", "next")],
            Some(Editor::Choices { .. }) => &[("←→", "move"), ("Space", "pick"), ("Enter", "next")],
            None => &[("←→", "move"), ("Enter", "confirm")],
        };
        let hints = [own, &[("↑↓", "fields"), ("Esc", "cancel")]].concat();
        let inner = widgets::boxed(frame, area, &self.title, &hints);
        if std::mem::take(&mut self.reveal) {
            self.document.reveal_focus(inner);
        }
        self.document.draw(frame, inner);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        if matches!(key.code, KeyCode::PageUp | KeyCode::PageDown) {
            self.document.key(key);
            return Step::Stay;
        }
        let step = self.act(key);
        self.reveal = true;
        self.lay_out();
        step
    }

    fn paste(&mut self, text: &str) {
        if let Some(Input { editor: Editor::Text(area), .. }) = self.inputs.get_mut(self.focus) {
            area.insert_str(text.trim_end_matches('\n'));
            self.reveal = true;
            self.lay_out();
        }
    }
}
