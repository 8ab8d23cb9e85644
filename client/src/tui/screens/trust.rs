//! The review of what a workspace's own files would run.

use clarvis_proto::v1::{ApproveRequest, TrustRequest, TrustReview, TrustState};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::{LOADING, Screen, Step};
use crate::clients;
use crate::review::{self, Tone};
use crate::tui::app::App;
use crate::tui::widgets::buttons::Buttons;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, text, theme};
use crate::tui::world::{Fetch, World};

#[derive(Clone, Copy)]
enum Decision {
    Approve,
    Deny,
    Revoke,
}

pub struct Trust {
    fetch: Fetch<TrustReview>,
    review: TrustReview,
    document: Document,
    /// The first decides nothing, so neither does a stray Enter.
    buttons: Buttons<Option<Decision>>,
}

impl Default for Trust {
    fn default() -> Self {
        Self {
            fetch: Fetch::default(),
            review: TrustReview::default(),
            document: Document::new(vec![Line::styled(LOADING, theme::DIM)]),
            buttons: buttons(TrustState::Unspecified),
        }
    }
}

fn buttons(state: TrustState) -> Buttons<Option<Decision>> {
    let approve = (Some(Decision::Approve), "Approve");
    Buttons::new(match state {
        TrustState::Pending => vec![(None, "Not now"), approve, (Some(Decision::Deny), "Deny")],
        TrustState::Denied => vec![(None, "Close"), approve],
        TrustState::Approved => vec![(None, "Close"), (Some(Decision::Revoke), "Revoke")],
        TrustState::Empty | TrustState::Unspecified => vec![(None, "Close")],
    })
}

fn lines(review: &TrustReview) -> Vec<Line<'static>> {
    let line = |line: review::Line| {
        let style = match line.tone {
            Tone::Plain => theme::PLAIN,
            Tone::Heading => theme::BOLD,
            Tone::Dim => theme::DIM,
            Tone::Added => theme::GOOD,
            Tone::Changed | Tone::Caution => theme::CAUTION.bold(),
            Tone::Removed => theme::BAD,
        };
        Line::styled(line.text, style)
    };
    let mut lines: Vec<_> = review::render(review).into_iter().map(line).collect();
    if !review.fingerprint.is_empty() {
        let covers = Line::styled(
            "This fingerprint covers its path and all that is listed below:",
            theme::DIM,
        );
        lines.splice(1..1, [covers, Line::styled(review.fingerprint.clone(), theme::ACCENT)]);
    }
    lines.extend(review.warnings.iter().flat_map(text::problem));
    lines
}

impl Screen for Trust {
    fn update(&mut self, world: &World) {
        let answer = self.fetch.poll(world, world.revision, async |call| {
            let request = TrustRequest { session: call.session() };
            Ok(clients::trust(&call.link).show(request).await?.into_inner())
        });
        match answer {
            // A review that changes under the person's eyes takes the focus off Approve.
            Some(Ok(review)) if review != self.review => {
                self.document = Document::new(lines(&review));
                self.buttons = buttons(review.state());
                self.review = review;
            }
            Some(Err(failure)) => {
                self.document = Document::new(text::problem(failure.problem()));
                self.buttons = buttons(TrustState::Unspecified);
                self.review = TrustReview::default();
            }
            _ => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let title = match self.review.state() {
            TrustState::Pending => "Trust this workspace?",
            _ => "Workspace trust",
        };
        let hints = [("←→", "choose"), ("Enter", "confirm"), ("↑↓", "scroll"), ("Esc", "close")];
        let inner = widgets::boxed(frame, area, title, &hints);
        let [body, rule, foot] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1), Constraint::Length(1)])
                .areas(inner);
        self.document.draw(frame, body);
        let more = Span::styled("↓ there is more ", theme::CAUTION.bold());
        let more = (!self.document.is_at_end()).then_some(more).into_iter().collect();
        widgets::put(frame, rule, [&text::rule(more, Line::default(), rule.width.into())]);
        widgets::put(frame, foot, [&self.buttons.line()]);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        self.document.key(key);
        match self.buttons.key(key) {
            Some(Some(decision)) => {
                let fingerprint = self.review.fingerprint.clone();
                Step::finish(move |app| decide(app, decision, fingerprint))
            }
            Some(None) => Step::Close,
            None if key.code == KeyCode::Esc => Step::Close,
            None => Step::Stay,
        }
    }
}

fn decide(app: &mut App, decision: Decision, fingerprint: String) {
    app.perform(async move |call| {
        let (session, mut client) = (call.session(), clients::trust(&call.link));
        let message = match decision {
            Decision::Approve => {
                client.approve(ApproveRequest { session, fingerprint }).await?;
                "Approved. This workspace's settings now apply."
            }
            Decision::Deny => {
                client.deny(TrustRequest { session }).await?;
                "Denied. Only your own servers are used here."
            }
            Decision::Revoke => {
                client.revoke(TrustRequest { session }).await?;
                "Revoked. This workspace's servers have stopped."
            }
        };
        Ok(move |app: &mut App| app.notices.say(message))
    });
}
