//! Text that wraps and scrolls.

use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::{Scrollbar, ScrollbarOrientation, ScrollbarState};

use super::{motion, put, text, theme};

#[derive(Default)]
pub struct Document {
    lines: Vec<Line<'static>>,
    /// `lines`, and the width that they were wrapped for.
    wrapped: Option<(u16, Vec<Line<'static>>)>,
    top: usize,
    page: usize,
}

impl Document {
    pub fn new(lines: Vec<Line<'static>>) -> Self {
        Self { lines, ..Self::default() }
    }

    /// Replaces the text, and keeps the place.
    pub fn set(&mut self, lines: Vec<Line<'static>>) {
        (self.lines, self.wrapped) = (lines, None);
    }

    /// Wraps the text, unless it has been wrapped for this width.
    pub fn wrap(&mut self, width: u16) -> &[Line<'static>] {
        self.wrapped.take_if(|(wrapped_for, _)| *wrapped_for != width);
        &self.wrapped.get_or_insert_with(|| (width, text::wrap_all(&self.lines, width.into()))).1
    }

    pub fn height(&mut self, width: u16) -> u16 {
        self.wrap(width).len().try_into().unwrap_or(u16::MAX)
    }

    pub fn is_at_end(&self) -> bool {
        self.wrapped
            .as_ref()
            .is_none_or(|(_, rows)| self.top.saturating_add(self.page) >= rows.len())
    }

    pub fn top(&self) -> usize {
        self.top
    }

    pub fn scroll_to(&mut self, row: usize) {
        self.top = row;
    }

    pub fn scroll_to_end(&mut self) {
        self.top = usize::MAX;
    }

    /// False for a key that does not scroll.
    pub fn key(&mut self, key: KeyEvent) -> bool {
        motion(key, self.page).map(|rows| self.top = self.top.saturating_add_signed(rows)).is_some()
    }

    /// Scrolls to the row that holds the focus, with some room around it.
    pub fn reveal_focus(&mut self, area: Rect) {
        let focused = |row: &Line<'_>| {
            row.spans.iter().any(|span| span.style == theme::FOCUS && !span.content.is_empty())
        };
        if let Some(row) = self.wrap(area.width).iter().position(focused) {
            let (page, margin) = (usize::from(area.height), usize::from(area.height / 4).min(3));
            self.top = self
                .top
                .min(row.saturating_sub(margin))
                .max((row + margin + 1).saturating_sub(page));
        }
    }

    /// A scroll bar goes in the column to the right of `area`.
    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        self.page = area.height.into();
        let last = self.wrap(area.width).len().saturating_sub(area.height.into());
        self.top = self.top.min(last);
        let top = self.top;
        put(frame, area, &self.wrap(area.width)[top..]);
        let bar = Rect { x: area.right(), width: 1, ..area }.intersection(frame.area());
        if last > 0 && !bar.is_empty() {
            let widget = Scrollbar::new(ScrollbarOrientation::VerticalRight)
                .begin_symbol(None)
                .end_symbol(None)
                .track_symbol(None)
                .thumb_symbol("▐")
                .thumb_style(theme::DIM);
            frame.render_stateful_widget(
                widget,
                bar,
                &mut ScrollbarState::new(last + 1).position(top),
            );
        }
    }
}
