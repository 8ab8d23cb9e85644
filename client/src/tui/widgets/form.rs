//! A form: a server's question, or the arguments of a tool, a prompt or a resource template.

use std::collections::HashMap;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::buttons::Buttons;
use super::document::Document;
use super::input::FieldInput;
use super::{BOX_COLUMNS, boxed, is_control, text, theme};
use crate::form::{Content, Field, Reply};

const MOST_SUGGESTIONS: usize = 8;

#[derive(Clone, Copy)]
enum Button {
    Send,
    Decline,
    Cancel,
}

pub struct Form {
    title: String,
    message: Vec<Line<'static>>,
    inputs: Vec<FieldInput>,
    buttons: Buttons<Button>,
    /// What sending does, such as "Call".
    verb: &'static str,
    /// An input, or one past the last for the buttons.
    focus: usize,
    /// For the input that has the focus.
    suggestions: Vec<String>,
    document: Document,
    /// Whether the next frame scrolls to the focus. The first one starts with the message.
    reveal: bool,
}

impl Form {
    /// A form that the person opened.
    pub fn new(title: String, message: &str, fields: Vec<Field>, verb: &'static str) -> Self {
        let mut message = text::lines("", message, theme::PLAIN);
        message.extend((!message.is_empty()).then(Line::default));
        let mut form = Self {
            title,
            message,
            inputs: fields.into_iter().map(FieldInput::new).collect(),
            buttons: Buttons::new(vec![(Button::Send, verb), (Button::Cancel, "Cancel")]),
            verb,
            focus: 0,
            suggestions: Vec::new(),
            document: Document::default(),
            reveal: false,
        };
        form.lay_out();
        form
    }

    /// A server's question. Text that is typed or pasted fills it in, but never sends it.
    pub fn question(title: String, message: &str, fields: Vec<Field>) -> Self {
        let verb = if fields.is_empty() { "Accept" } else { "Send" };
        let mut form = Self::new(title, message, fields, verb);
        let choices =
            [(Button::Send, verb), (Button::Decline, "Decline"), (Button::Cancel, "Cancel")];
        form.buttons = Buttons::guarded(choices.into());
        form.lay_out();
        form
    }

    /// Puts a warning first, and keeps Enter alone from sending the form.
    pub fn with_warning(mut self, warning: &str) -> Self {
        self.message.insert(0, Line::styled(format!("! {warning}"), theme::CAUTION));
        self.buttons =
            Buttons::guarded(vec![(Button::Send, self.verb), (Button::Cancel, "Cancel")]);
        self.lay_out();
        self
    }

    /// The name and the text of the input that has the focus, if it takes text.
    pub fn focused_text(&self) -> Option<(String, String)> {
        let input = self.inputs.get(self.focus)?;
        Some((input.field.name.clone(), input.text()?))
    }

    /// What has been typed into the other inputs.
    pub fn other_texts(&self) -> HashMap<String, String> {
        let others = self.inputs.iter().enumerate().filter(|(at, _)| *at != self.focus);
        let texts = others.filter_map(|(_, input)| Some((input.field.name.clone(), input.text()?)));
        texts.filter(|(_, text)| !text.is_empty()).collect()
    }

    pub fn suggest(&mut self, mut values: Vec<String>) {
        let typed = self.focused_text().map(|(_, text)| text);
        values.retain(|value| typed.as_ref().is_some_and(|typed| typed != value));
        self.suggestions = values;
        self.lay_out();
    }

    /// Goes back to the first field, to be filled in again.
    pub fn reopen(&mut self) {
        self.move_focus(0);
        self.reveal = true;
        self.lay_out();
    }

    fn move_focus(&mut self, to: usize) {
        self.focus = to;
        self.suggestions.clear();
        self.buttons.reset();
    }

    fn lay_out(&mut self) {
        let mut lines = self.message.clone();
        for (at, input) in self.inputs.iter().enumerate() {
            lines.extend(input.lines(if at == self.focus { theme::FOCUS } else { theme::PLAIN }));
            if at == self.focus && !self.suggestions.is_empty() {
                let shown = &self.suggestions[..self.suggestions.len().min(MOST_SUGGESTIONS)];
                let more = if shown.len() < self.suggestions.len() { "  …" } else { "" };
                lines.push(Line::styled(format!("    {}{more}", shown.join("  ")), theme::ACCENT));
            }
        }
        lines.extend((!self.inputs.is_empty()).then(Line::default));
        let (mark, mut buttons) = match self.focus == self.inputs.len() {
            true => ("› ", self.buttons.line()),
            false => ("  ", self.buttons.idle_line()),
        };
        buttons.spans.insert(0, Span::styled(mark, theme::ACCENT.bold()));
        lines.push(buttons);
        self.document.set(lines);
    }

    fn press(&mut self, button: Button) -> Option<Reply> {
        match button {
            Button::Decline => Some(Reply::Decline),
            Button::Cancel => Some(Reply::Cancel),
            Button::Send => {
                let value =
                    |input: &mut FieldInput| Some((input.field.name.clone(), input.check()?));
                let content: Content = self.inputs.iter_mut().filter_map(value).collect();
                let Some(wrong) = self.inputs.iter().position(|input| input.error.is_some()) else {
                    return Some(Reply::Send(content));
                };
                self.move_focus(wrong);
                None
            }
        }
    }

    fn edit(&mut self, key: KeyEvent) -> Option<Reply> {
        let (focus, has_inputs) = (self.focus, !self.inputs.is_empty());
        match (key.code, self.inputs.get_mut(focus)) {
            (KeyCode::Esc, _) => return self.press(Button::Cancel),
            _ if is_control(key, 's') => return self.press(Button::Send),
            (KeyCode::Up | KeyCode::BackTab, _) if has_inputs => {
                self.move_focus(focus.saturating_sub(1))
            }
            (KeyCode::Tab, Some(input)) if !self.suggestions.is_empty() => {
                input.set_text(&std::mem::take(&mut self.suggestions)[0]);
            }
            (KeyCode::Down | KeyCode::Tab, Some(_)) => self.move_focus(focus + 1),
            (KeyCode::Enter, Some(input)) if key.modifiers.is_empty() => {
                input.check();
                if input.error.is_none() {
                    self.move_focus(focus + 1);
                }
            }
            (_, Some(input)) => {
                input.key(key);
                // Tab must not take a suggestion that was made for the earlier text.
                let typed = input.text().unwrap_or_default();
                self.suggestions.retain(|value| value.starts_with(&typed) && *value != typed);
            }
            (_, None) => return self.buttons.key(key).and_then(|button| self.press(button)),
        }
        None
    }

    /// The reply, once the person has given one.
    pub fn key(&mut self, key: KeyEvent) -> Option<Reply> {
        if matches!(key.code, KeyCode::PageUp | KeyCode::PageDown) {
            self.document.key(key);
            return None;
        }
        let reply = self.edit(key);
        self.reveal = true;
        self.lay_out();
        reply
    }

    pub fn paste(&mut self, text: &str) {
        self.inputs.get_mut(self.focus).into_iter().for_each(|input| input.paste(text));
        self.buttons.reset();
        self.reveal = true;
        self.lay_out();
    }

    pub fn height(&mut self, width: u16) -> u16 {
        self.document.height(width.saturating_sub(BOX_COLUMNS)).saturating_add(2)
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let input = self.inputs.get(self.focus);
        let own: &[_] = match input.map(|input| input.field.choices().is_empty()) {
            Some(true) if !self.suggestions.is_empty() => &[("Tab", "complete"), ("Enter", "next")],
            Some(true) => &[("Enter", "next"), ("Alt-Enter", "new line")],
            Some(false) => &[("←→", "move"), ("Space", "pick"), ("Enter", "next")],
            None => self.buttons.hints(),
        };
        let (verb, on_buttons) = (self.verb.to_lowercase(), input.is_none());
        let hints = [own, &[("Ctrl-S", &verb), ("Esc", "cancel")]].concat();
        let inner = boxed(frame, area, &self.title, &hints);
        match std::mem::take(&mut self.reveal) {
            true if on_buttons => self.document.scroll_to_end(),
            true => self.document.reveal_focus(inner),
            false => {}
        }
        self.document.draw(frame, inner);
    }
}
