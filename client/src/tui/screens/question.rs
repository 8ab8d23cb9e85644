//! The daemon's questions: may the model call this tool, and what a server wants to know.

use clarvis_proto::v1::answer_request::Answer;
use clarvis_proto::v1::question::Kind;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{AnswerRequest, Approval, ApprovalRequest, Question};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use url::Url;

use super::{Form, Screen, Step};
use crate::browser;
use crate::form::{self, Elicitation, Mode, Reply};
use crate::tui::app::App;
use crate::tui::widgets::document::Document;
use crate::tui::widgets::{self, BOX_COLUMNS, Hint, arguments, text, theme};
use crate::tui::world::World;

/// The screen for a question. One that cannot be shown is cancelled.
pub fn question(app: &mut App, Question { id, server, kind }: Question) -> Option<Box<dyn Screen>> {
    let params = match kind {
        Some(Kind::Approval(request)) => return Some(Box::new(approval(id, &server, &request))),
        Some(Kind::ElicitationJson(params)) => params,
        None => Default::default(),
    };
    let title = format!("Server {server} asks");
    match Elicitation::parse(&params) {
        Ok(Elicitation { message, mode: Mode::Url(url) }) => {
            Some(Box::new(visit(id, title, &message, url)))
        }
        Ok(Elicitation { message, mode: Mode::Form(fields) }) => {
            let reply = |app: &mut App, reply: Reply| answer(app, id, reply.into());
            Some(Box::new(Form::for_server(title, &message, fields, reply)))
        }
        Err(failure) => {
            app.notices.say(format!("A question from {server} was cancelled: {failure}."));
            answer(app, id, Reply::Cancel.into());
            None
        }
    }
}

fn answer(app: &mut App, question_id: String, answer: Answer) {
    app.perform(async |call| {
        SessionsClient::new(call.link)
            .answer(AnswerRequest { question_id, answer: Some(answer), reason: String::new() })
            .await?;
        Ok(|_: &mut App| {})
    });
}

/// A question that one key answers. Enter is not among them, so a double Enter agrees to nothing.
struct Dialog {
    id: String,
    title: String,
    document: Document,
    choices: Vec<(Hint<'static>, Answer)>,
    /// Opened when the answer is `y`.
    page: Option<Url>,
}

fn approval(id: String, server: &str, request: &ApprovalRequest) -> Dialog {
    let tool = Span::styled(request.tool.clone(), theme::ACCENT.bold());
    let mut lines = vec![Line::from(vec!["The model wants to call ".into(), tool])];
    lines.extend(arguments::lines("  ", &request.arguments_json));
    lines.push(Line::default());
    let choices = [
        (("y", "allow once"), Approval::Once),
        (("a", "always in this workspace"), Approval::Always),
        (("n", "refuse"), Approval::No),
    ];
    Dialog {
        id,
        title: format!("Allow a call to server {server}?"),
        document: Document::new(lines),
        choices: choices.map(|(hint, approval)| (hint, Answer::Approval(approval.into()))).into(),
        page: None,
    }
}

fn visit(id: String, title: String, message: &str, url: Url) -> Dialog {
    let site = Span::styled(url.host_str().unwrap_or_default().to_owned(), theme::BOLD);
    let mut lines = text::lines("", message, theme::PLAIN);
    lines.extend([
        Line::default(),
        Line::from(vec!["It wants you to open a page on ".into(), site]),
        Line::styled(url.to_string(), theme::ACCENT),
    ]);
    lines
        .extend(form::caution(&url).map(|caution| {
            Line::from(vec![Span::styled("! ", theme::BAD.bold()), caution.into()])
        }));
    let page = browser::available().then_some(url);
    let agree = if page.is_some() { "open it" } else { "I will open it myself" };
    let choices = [
        (("y", agree), Reply::Opened),
        (("n", "decline"), Reply::Decline),
        (("Esc", "cancel"), Reply::Cancel),
    ];
    let choices = choices.map(|(hint, reply)| (hint, reply.into())).into();
    Dialog { id, title, document: Document::new(lines), choices, page }
}

impl Screen for Dialog {
    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(self.document.height(width.saturating_sub(BOX_COLUMNS)).saturating_add(2))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let mut hints: Vec<_> = self.choices.iter().map(|(hint, _)| *hint).collect();
        if self.panel_height(area.width) > Some(area.height) {
            hints.push(("↑↓", "there is more"));
        }
        let inner = widgets::boxed(frame, area, &self.title, &hints);
        self.document.draw(frame, inner);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        let letter = widgets::typed(key).map(|letter| letter.to_lowercase().to_string());
        // Esc is the last choice, which never agrees.
        let chosen = match key.code {
            KeyCode::Esc => self.choices.last(),
            _ => self.choices.iter().find(|((key, _), _)| letter.as_deref() == Some(key)),
        };
        let Some(((key, _), reply)) = chosen.cloned() else {
            self.document.key(key);
            return Step::Stay;
        };
        let (id, page) = (self.id.clone(), self.page.take().filter(|_| key == "y"));
        Step::finish(move |app| {
            if let Some(Err(failure)) = page.map(|url| browser::open(url.as_str())) {
                app.notices.problem(failure.problem());
            }
            answer(app, id, reply);
        })
    }
}
