//! A server's own question: a form to fill in, or a page to visit.

use ratatui::text::{Line, Span};
use url::Url;

use super::confirm::Confirm;
use super::form::FormScreen;
use crate::browser;
use crate::form::{self, Elicitation, Mode, Reply};
use crate::tui::daemon::DaemonState;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::dialog::Dialog;
use crate::tui::widgets::form::Form;
use crate::tui::widgets::{text, theme};

/// A question that cannot be shown is cancelled.
pub fn screen(
    daemon: &DaemonState,
    id: String,
    server: &str,
    params: &[u8],
) -> Option<Box<dyn Screen>> {
    let title = format!("Server {server} asks");
    let answer = move |daemon: &DaemonState, reply: Reply| {
        _ = daemon.answer(&id, reply.into(), String::new())
    };
    match Elicitation::parse(params) {
        Ok(Elicitation { message, mode: Mode::Form(fields) }) => {
            let form = Form::question(title, &message, fields);
            Some(Box::new(FormScreen::new(form, move |daemon, reply| {
                answer(daemon, reply);
                Step::Close
            })))
        }
        Ok(Elicitation { message, mode: Mode::Url(url) }) => {
            Some(Box::new(Confirm::new(visit(title, &message, &url), move |daemon, agreed| {
                if agreed == Some(true)
                    && browser::available()
                    && let Err(failure) = browser::open(url.as_str())
                {
                    daemon.report(&failure);
                }
                answer(
                    daemon,
                    agreed.map_or(
                        Reply::Cancel,
                        |yes| if yes { Reply::Opened } else { Reply::Decline },
                    ),
                );
            })))
        }
        Err(failure) => {
            daemon.say(format!("A question from {server} was cancelled: {failure}."));
            answer(daemon, Reply::Cancel);
            None
        }
    }
}

fn visit(title: String, message: &str, url: &Url) -> Dialog<bool> {
    let site = Span::styled(url.host_str().unwrap_or_default().to_owned(), theme::BOLD);
    // The site stays in view, however long the server's message is.
    let mut heading = vec![Line::from(vec!["It wants you to open a page on ".into(), site])];
    heading
        .extend(form::caution(url).map(|caution| {
            Line::from(vec![Span::styled("! ", theme::BAD.bold()), caution.into()])
        }));
    let mut body = vec![Line::styled(url.to_string(), theme::ACCENT), Line::default()];
    body.extend(text::lines("", message, theme::PLAIN));
    let agree = if browser::available() { "Open it" } else { "I will open it myself" };
    Dialog::new(title, body, vec![(true, agree), (false, "Decline")], "cancel")
        .with_heading(heading)
}
