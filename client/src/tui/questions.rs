//! The queue of screens that the person did not ask for: approvals, servers' questions, and the
//! trust review at the start.

use std::collections::VecDeque;
use std::rc::Weak;
use std::time::{Duration, Instant};

use clarvis_proto::v1::{ApprovalRequest, Question, question};
use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;

use super::daemon::DaemonState;
use super::screen::{Screen, Step};
use super::screens::approval::ApprovalDialog;
use super::screens::elicitation;
use super::widgets::{self, theme};

/// A question waits for this long a pause in typing, so that it does not take the rest of a word.
const TYPING_PAUSE: Duration = Duration::from_millis(800);
/// A key this soon after a question appears was meant for what the person was doing before.
const REACTION_TIME: Duration = Duration::from_millis(400);

struct Pending {
    /// The daemon's id for it, and the request that brought it.
    origin: Option<(String, Weak<()>)>,
    approval: Option<ApprovalRequest>,
    screen: Box<dyn Screen>,
}

#[derive(Default)]
pub struct Questions {
    queue: VecDeque<Pending>,
    /// Set while the first in the queue is on the screen.
    shown_since: Option<Instant>,
    /// How many were answered since the queue was last empty.
    answered: usize,
    last_typed: Option<Instant>,
}

impl Questions {
    pub fn add(
        &mut self,
        Question { id, server, kind }: Question,
        request: Weak<()>,
        daemon: &DaemonState,
    ) {
        let (screen, approval): (Option<Box<dyn Screen>>, _) = match kind {
            Some(question::Kind::Approval(approval)) => {
                let dialog = ApprovalDialog::new(id.clone(), &server, approval.clone());
                (Some(Box::new(dialog)), Some(approval))
            }
            Some(question::Kind::ElicitationJson(params)) => {
                (elicitation::screen(daemon, id.clone(), &server, &params), None)
            }
            None => (elicitation::screen(daemon, id.clone(), &server, &[]), None),
        };
        let origin = Some((id, request));
        self.queue.extend(screen.map(|screen| Pending { origin, approval, screen }));
    }

    pub fn add_screen(&mut self, screen: Box<dyn Screen>) {
        self.queue.push_back(Pending { origin: None, approval: None, screen });
    }

    pub fn withdraw(&mut self, id: &str) {
        self.remove(|asked, _| asked == id);
    }

    fn remove(&mut self, is_over: impl Fn(&str, &Weak<()>) -> bool) {
        let is_over =
            |one: &Pending| one.origin.as_ref().is_some_and(|(id, request)| is_over(id, request));
        if self.queue.front().is_some_and(is_over) {
            self.shown_since = None;
        }
        self.queue.retain(|one| !is_over(one));
    }

    /// Records a key or a paste that went elsewhere. `goes_on` is false for one that ends typing.
    pub fn note_typing(&mut self, goes_on: bool) {
        if !self.is_shown() {
            self.last_typed = goes_on.then(Instant::now);
        }
    }

    /// When a question that waits for a pause in typing will be shown.
    pub fn next_due(&self) -> Option<Instant> {
        let is_waiting = !self.is_shown() && !self.queue.is_empty();
        is_waiting.then(|| self.last_typed.map_or_else(Instant::now, |at| at + TYPING_PAUSE))
    }

    /// Drops the questions whose request has ended, and shows the next one if it is due.
    pub fn update(&mut self) {
        self.remove(|_, request| request.strong_count() == 0);
        if self.queue.is_empty() {
            self.answered = 0;
        } else if self.next_due().is_some_and(|due| due <= Instant::now()) {
            self.shown_since = Some(Instant::now());
        }
    }

    pub fn is_shown(&self) -> bool {
        self.shown_since.is_some()
    }

    pub fn just_appeared(&self) -> bool {
        self.shown_since.is_some_and(|since| since.elapsed() < REACTION_TIME)
    }

    pub fn shown(&mut self) -> Option<&mut Box<dyn Screen>> {
        self.shown_since.and(self.queue.front_mut()).map(|one| &mut one.screen)
    }

    /// The calls that wait for an answer.
    pub fn approvals(&self) -> impl Iterator<Item = &ApprovalRequest> {
        self.queue.iter().filter_map(|one| one.approval.as_ref())
    }

    pub fn key(&mut self, key: KeyEvent, daemon: &DaemonState) {
        if let Some(Step::Close) = self.shown().map(|screen| screen.key(key, daemon)) {
            self.queue.pop_front();
            self.shown_since = None;
            self.answered += 1;
        }
    }

    /// Colours the border of the question that was drawn in `area`, and numbers it if it is one of
    /// several.
    pub fn decorate(&self, frame: &mut Frame<'_>, area: Rect) {
        if !self.is_shown() {
            return;
        }
        widgets::emphasize(frame, area);
        let total = self.answered + self.queue.len();
        if total > 1 {
            let place = format!(" {} of {total} ", self.answered + 1);
            let top = Rect { height: area.height.min(1), ..area }.inner(Margin::new(2, 0));
            frame.render_widget(
                Line::from(ratatui::text::Span::styled(place, theme::BOLD)).right_aligned(),
                top,
            );
        }
    }
}
