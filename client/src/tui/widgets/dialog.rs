//! A decision: a heading that stays in view, text that scrolls, and guarded buttons.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::buttons::Buttons;
use super::document::Document;
use super::{BOX_COLUMNS, boxed, put, text, theme, typed};

pub struct Dialog<T> {
    title: String,
    heading: Vec<Line<'static>>,
    body: Document,
    buttons: Buttons<T>,
    /// What Esc does, such as "refuse".
    escape: &'static str,
    /// Text was typed or pasted at it. The arrow keys and Enter that follow may be part of editing
    /// that text, so the buttons ignore them until Ctrl-G.
    was_typed_at: bool,
}

impl<T: Copy> Dialog<T> {
    pub fn new(
        title: impl Into<String>,
        body: Vec<Line<'static>>,
        buttons: Vec<(T, &'static str)>,
        escape: &'static str,
    ) -> Self {
        let (body, buttons) = (Document::new(body), Buttons::guarded(buttons));
        Self {
            title: title.into(),
            heading: Vec::new(),
            body,
            buttons,
            escape,
            was_typed_at: false,
        }
    }

    pub fn with_heading(self, heading: Vec<Line<'static>>) -> Self {
        Self { heading, ..self }
    }

    /// The button that was pressed. Esc is the caller's.
    pub fn key(&mut self, key: KeyEvent) -> Option<T> {
        let is_text =
            typed(key).is_some() || [KeyCode::Backspace, KeyCode::Delete].contains(&key.code);
        if key.code == KeyCode::Char('g') && key.modifiers == KeyModifiers::CONTROL {
            self.was_typed_at = false;
        } else if !self.body.key(key) && is_text {
            self.was_typed_at = true;
        }
        if self.was_typed_at {
            self.buttons.reset();
            return None;
        }
        self.buttons.key(key)
    }

    pub fn paste(&mut self) {
        self.was_typed_at = true;
        self.buttons.reset();
    }

    pub fn height(&mut self, width: u16) -> u16 {
        let width = width.saturating_sub(BOX_COLUMNS);
        let fixed = text::wrap_all(&self.heading, width.into()).len()
            + text::wrap(&self.buttons.line(), width.into()).len();
        // The rule, and the box's top and bottom.
        self.body.height(width).saturating_add(fixed as u16 + 3)
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let hints = [self.buttons.hints(), &[("Esc", self.escape)]].concat();
        let inner = boxed(frame, area, &self.title, &hints);
        let width = usize::from(inner.width);
        let (heading, buttons) =
            (text::wrap_all(&self.heading, width), text::wrap(&self.buttons.line(), width));
        let [heading_area, body, rule, foot] = Layout::vertical([
            Constraint::Length((heading.len() as u16).min(inner.height / 3 + 1)),
            Constraint::Fill(1),
            Constraint::Length(1),
            Constraint::Length(buttons.len() as u16),
        ])
        .areas(inner);
        put(frame, heading_area, &heading);
        self.body.draw(frame, body);
        let more = (!self.body.is_at_end())
            .then(|| Span::styled("↓ there is more ", theme::CAUTION.bold()));
        let advice = self
            .was_typed_at
            .then(|| Span::styled(" Typing does not answer: press Ctrl-G first", theme::CAUTION));
        put(
            frame,
            rule,
            [&text::rule(more.into_iter().collect(), advice.into_iter().collect(), width)],
        );
        put(frame, foot, &buttons);
    }
}
