//! Asks whether a tool may be called.

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::{Approval, ApprovalRequest};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::form::approval;
use crate::tui::daemon::DaemonState;
use crate::tui::message::ChatMessage;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::dialog::Dialog;
use crate::tui::widgets::line_editor::LineEditor;
use crate::tui::widgets::{self, arguments, text, theme};

const REASON_BOX_ROWS: u16 = 3;

#[derive(Clone, Copy)]
enum Choice {
    Answer(Approval),
    Always,
    Explain,
}

/// A second step, from which Esc leads back to the question.
enum FollowUp {
    /// True saves the rule.
    ConfirmAlways(Box<Dialog<bool>>),
    Reason(LineEditor),
}

pub struct ApprovalDialog {
    question_id: String,
    server: String,
    request: ApprovalRequest,
    dialog: Dialog<Choice>,
    follow_up: Option<FollowUp>,
}

fn dialog(server: &str, request: &ApprovalRequest) -> Dialog<Choice> {
    let mut heading = vec![Line::from(Span::styled(request.tool.clone(), theme::ACCENT.bold()))];
    if approval::is_destructive(&request.tool_json) {
        heading.push(Line::styled(format!("! {}", approval::DESTRUCTIVE), theme::BAD.bold()));
    }
    let mut buttons = vec![(Choice::Answer(Approval::Once), "Once")];
    if !request.rule_file.is_empty() {
        buttons.extend([
            (Choice::Answer(Approval::Session), "This session"),
            (Choice::Always, "Always"),
        ]);
    }
    buttons.extend([
        (Choice::Answer(Approval::No), "Refuse"),
        (Choice::Explain, "Refuse with a reason"),
    ]);
    let body = arguments::lines("  ", &request.arguments_json);
    Dialog::new(format!("Allow a call to server {server}?"), body, buttons, "refuse")
        .with_heading(heading)
}

impl ApprovalDialog {
    pub fn new(question_id: String, server: &str, request: ApprovalRequest) -> Self {
        let dialog = dialog(server, &request);
        Self { question_id, server: server.into(), request, dialog, follow_up: None }
    }

    fn answer(&self, daemon: &DaemonState, approval: Approval, reason: String) -> Step {
        let sent = daemon.answer(&self.question_id, Answer::Approval(approval.into()), reason);
        if sent && approval == Approval::Always {
            daemon.post(ChatMessage::Note(approval::after_saving(&self.request)));
        }
        Step::Close
    }

    fn choose(&mut self, choice: Choice, daemon: &DaemonState) -> Step {
        self.follow_up = Some(match choice {
            Choice::Answer(approval) => return self.answer(daemon, approval, String::new()),
            Choice::Explain => FollowUp::Reason(LineEditor::default()),
            Choice::Always => {
                let mut body =
                    text::lines("", &approval::before_saving(&self.request), theme::PLAIN);
                body.push(Line::styled("/permissions removes it again.", theme::DIM));
                let title = format!("Always allow {}?", self.request.tool);
                let buttons = vec![(true, "Save the rule"), (false, "Back")];
                FollowUp::ConfirmAlways(Box::new(Dialog::new(title, body, buttons, "back")))
            }
        });
        Step::Stay
    }

    fn back(&mut self) -> Step {
        (self.dialog, self.follow_up) = (dialog(&self.server, &self.request), None);
        Step::Stay
    }
}

impl Screen for ApprovalDialog {
    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(match &mut self.follow_up {
            None => self.dialog.height(width),
            Some(FollowUp::ConfirmAlways(dialog)) => dialog.height(width),
            Some(FollowUp::Reason(_)) => REASON_BOX_ROWS,
        })
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        match &mut self.follow_up {
            None => self.dialog.draw(frame, area),
            Some(FollowUp::ConfirmAlways(dialog)) => dialog.draw(frame, area),
            Some(FollowUp::Reason(reason)) => {
                let title = format!("Tell the model why you refuse {}", self.request.tool);
                let inner =
                    widgets::boxed(frame, area, &title, &[("Enter", "refuse"), ("Esc", "back")]);
                widgets::put(frame, inner, [&reason.row("", inner.width.into())]);
            }
        }
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        match (&mut self.follow_up, key.code) {
            (None, KeyCode::Esc) => self.answer(daemon, Approval::No, String::new()),
            (None, _) => {
                self.dialog.key(key).map_or(Step::Stay, |choice| self.choose(choice, daemon))
            }
            (Some(_), KeyCode::Esc) => self.back(),
            (Some(FollowUp::ConfirmAlways(dialog)), _) => match dialog.key(key) {
                Some(true) => self.answer(daemon, Approval::Always, String::new()),
                Some(false) => self.back(),
                None => Step::Stay,
            },
            (Some(FollowUp::Reason(reason)), KeyCode::Enter) => {
                let reason = reason.text.trim().to_owned();
                self.answer(daemon, Approval::No, reason)
            }
            (Some(FollowUp::Reason(reason)), _) => {
                reason.key(key);
                Step::Stay
            }
        }
    }

    fn paste(&mut self, text: &str) {
        match &mut self.follow_up {
            None => self.dialog.paste(),
            Some(FollowUp::ConfirmAlways(dialog)) => dialog.paste(),
            Some(FollowUp::Reason(reason)) => reason.paste(text),
        }
    }
}
