//! The review of what a workspace's own files would run.

use clarvis_proto::v1::{ApproveRequest, TrustRequest, TrustReview, TrustState};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::clients;
use crate::review::{self, Tone};
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::Message;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::widgets::dialog::Dialog;
use crate::tui::widgets::{text, theme};

#[derive(Clone, Copy)]
enum Decision {
    Approve,
    Deny,
    Revoke,
}

pub struct Trust {
    fetch: Fetch<TrustReview>,
    review: TrustReview,
    dialog: Dialog<Option<Decision>>,
}

impl Default for Trust {
    fn default() -> Self {
        let review = TrustReview::default();
        let dialog = dialog(&review, vec![Line::styled(LOADING, theme::DIM)]);
        Self { fetch: Fetch::default(), review, dialog }
    }
}

fn dialog(review: &TrustReview, body: Vec<Line<'static>>) -> Dialog<Option<Decision>> {
    let (approve, close) = ((Some(Decision::Approve), "Approve"), (None, "Close"));
    let buttons = match review.state() {
        TrustState::Pending => vec![approve, (None, "Not now"), (Some(Decision::Deny), "Deny")],
        TrustState::Unspecified => vec![close],
        state if state == TrustState::Approved || review.allows_code => {
            vec![(Some(Decision::Revoke), "Revoke"), close]
        }
        _ => vec![approve, close],
    };
    let title = match review.state() {
        TrustState::Pending => "Trust this workspace?",
        _ => "Workspace trust",
    };
    Dialog::new(title, body, buttons, "close")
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
    fn update(&mut self, daemon: &DaemonState) {
        let answer = self.fetch.poll(daemon, daemon.revision, async |client| {
            let request = TrustRequest { session: client.session() };
            Ok(clients::trust(&client.link).show(request).await?.into_inner())
        });
        match answer {
            // A review that changes while the person reads it takes the focus off Approve.
            Some(Ok(review)) if review != self.review => {
                self.dialog = dialog(&review, lines(&review));
                self.review = review;
            }
            Some(Err(failure)) => {
                self.review = TrustReview::default();
                self.dialog = dialog(&self.review, text::problem(failure.problem()));
            }
            _ => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        self.dialog.draw(frame, area);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        match self.dialog.key(key) {
            Some(Some(decision)) => decide(daemon, decision, self.review.fingerprint.clone()),
            None if key.code != KeyCode::Esc => return Step::Stay,
            _ => {}
        }
        Step::Close
    }

    fn paste(&mut self, _: &str) {
        self.dialog.paste();
    }
}

fn decide(daemon: &DaemonState, decision: Decision, fingerprint: String) {
    daemon.perform(async move |client| {
        let (session, mut client) = (client.session(), clients::trust(&client.link));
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
        Ok(Message::Say(message.into()))
    });
}
