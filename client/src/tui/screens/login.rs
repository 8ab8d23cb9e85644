//! `/login` and `/logout`.

use clarvis_proto::v1::auth_client::AuthClient;
use clarvis_proto::v1::{
    Activity, LoginFinished, LoginPrompt, LoginRequest, LogoutRequest, Problem, Server,
    SubmitRedirectRequest, activity,
};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Line;

use super::picker::{Choice, Picker};
use crate::browser;
use crate::failure::Failure;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::{Effect, Message};
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::document::Document;
use crate::tui::widgets::line_editor::LineEditor;
use crate::tui::widgets::{self, is_control, text, theme};

fn servers(daemon: &DaemonState, is_wanted: fn(&Server) -> bool) -> Vec<Choice> {
    let servers = daemon.servers.servers.iter().filter(|server| is_wanted(server));
    let about = |server: &Server| {
        if server.login.is_some() { "logged in".into() } else { server.reason.clone() }
    };
    servers.map(|server| Choice::new(&server.name, &server.name, &about(server))).collect()
}

fn is_remote(server: &Server) -> bool {
    !matches!(&*server.transport, "stdio" | "")
}

/// Without a name, it asks which server.
pub fn log_in(daemon: &DaemonState, name: &str) -> Step {
    if !name.is_empty() {
        return Step::open(Login::new(name));
    }
    let picker = Picker::new("Log in to", "There is no remote server.", |_, name| {
        Step::replace(Login::new(name))
    });
    Step::open(picker.with_choices(servers(daemon, is_remote)))
}

/// Without a name, it asks which server.
pub fn log_out(daemon: &DaemonState, name: &str) -> Step {
    if name.is_empty() {
        let picker = Picker::new("Log out of", "No server has a login.", |daemon, name| {
            log_out(daemon, name);
            Step::Close
        });
        return Step::open(picker.with_choices(servers(daemon, |server| server.login.is_some())));
    }
    let server = name.to_owned();
    daemon.perform(async move |mut client| {
        let request = LogoutRequest { session: client.session(), server: server.clone() };
        let response = AuthClient::new(client.link).logout(request).await?.into_inner();
        if let Some(warning) = response.warning {
            client.outbox.send(Message::Problem(warning)).await;
        }
        Ok(Message::Say(match (response.was_logged_in, response.revoked) {
            (false, _) => format!("There was no login to {server}."),
            (true, false) => format!("Logged out of {server}."),
            (true, true) => format!("Logged out of {server}, and revoked its tokens."),
        }))
    });
    Step::Stay
}

/// Begins a login, or joins the one under way. Closing the screen leaves the login waiting.
struct Login {
    server: String,
    /// The prompt, and then `None` when the login has succeeded.
    events: Fetch<Option<LoginPrompt>>,
    prompt: Option<LoginPrompt>,
    problem: Option<Problem>,
    redirect: LineEditor,
    document: Document,
    finished: bool,
}

impl Login {
    fn new(server: &str) -> Self {
        let (events, prompt, problem, redirect, document) = Default::default();
        let mut login = Self {
            server: server.into(),
            events,
            prompt,
            problem,
            redirect,
            document,
            finished: false,
        };
        login.lay_out();
        login
    }

    fn lay_out(&mut self) {
        self.document.set(match (&self.problem, &self.prompt) {
            (Some(problem), _) => text::problem(problem),
            (None, None) => vec![Line::styled("Asking the server how to log in…", theme::DIM)],
            (None, Some(prompt)) => vec![
                Line::raw("Open this address in a browser, on this machine or another:"),
                Line::default(),
                Line::styled(prompt.url.clone(), theme::ACCENT),
                Line::default(),
                Line::raw(
                    "If the browser shows an error page after you approve, copy that page's \
                     address, paste it below and press Enter.",
                ),
            ],
        });
    }
}

fn open(daemon: &DaemonState, prompt: &LoginPrompt) {
    match browser::open(&prompt.url) {
        Ok(()) => daemon.say("Opened the page in your browser."),
        Err(failure) => daemon.report(&failure),
    }
}

impl Screen for Login {
    fn update(&mut self, daemon: &DaemonState) {
        let server = self.server.clone();
        let events = self.events.poll_stream(daemon, (), async |mut client, mut sink| {
            let request = LoginRequest { session: client.session(), server: server.clone() };
            let mut events = AuthClient::new(client.link).login(request).await?.into_inner();
            loop {
                let event = events.message().await?.ok_or_else(Failure::cut_off)?;
                match event.activity.and_then(|activity| activity.kind) {
                    Some(activity::Kind::Login(prompt)) => sink.send(Some(prompt)).await,
                    kind => client.outbox.activity(Activity { kind }).await,
                }
                if event.result.is_some() {
                    let kind = Some(activity::Kind::LoginFinished(LoginFinished {
                        server,
                        problem: None,
                    }));
                    client.outbox.activity(Activity { kind }).await;
                    client.outbox.send(Message::ServerReconnected).await;
                    sink.send(None).await;
                    return Ok(());
                }
            }
        });
        for event in events {
            match event {
                Ok(Some(prompt)) => {
                    daemon.post(Message::DismissNotices);
                    if !prompt.already_open && browser::available() {
                        open(daemon, &prompt);
                    }
                    (self.prompt, self.problem) = (Some(prompt), None);
                }
                Ok(None) => self.finished = true,
                Err(failure) => {
                    (self.prompt, self.problem) = (None, Some(failure.problem().clone()))
                }
            }
            self.lay_out();
        }
    }

    fn is_finished(&self) -> bool {
        self.finished
    }

    fn panel_height(&mut self, width: u16) -> Option<u16> {
        Some(self.document.height(width).saturating_add(3))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let hints: &[_] = match self.prompt {
            Some(_) => {
                &[("Ctrl-O", "open the page"), ("Ctrl-Y", "copy the address"), ("Esc", "close")]
            }
            None => &[("Esc", "close")],
        };
        let inner = widgets::ruled(frame, area, &format!("Log in to {}", self.server), hints);
        let [body, field] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(inner);
        self.document.draw(frame, body);
        if self.prompt.is_some() {
            widgets::put(frame, field, [&self.redirect.row("Address: ", field.width.into())]);
        }
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        match (key.code, &self.prompt) {
            (KeyCode::Esc, _) => return Step::Close,
            (_, Some(prompt)) if is_control(key, 'o') => open(daemon, prompt),
            (_, Some(prompt)) if is_control(key, 'y') => {
                daemon.post(Effect::Copy(prompt.url.clone()));
                daemon.say("Asked the terminal to copy the address.");
            }
            (KeyCode::Enter, Some(prompt)) if !self.redirect.text.is_empty() => {
                let url = std::mem::take(&mut self.redirect.text);
                let request = SubmitRedirectRequest { login_id: prompt.id.clone(), url };
                daemon.perform(async |client| {
                    AuthClient::new(client.link).submit_redirect(request).await?;
                    Ok(Message::Redraw)
                });
            }
            _ => _ = self.redirect.key(key) || self.document.key(key),
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.redirect.paste(text);
    }
}
