//! Passing messages. They enter neither the transcript nor the model's context.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use clarvis_proto::v1::{LoginFinished, LoginPrompt, Problem, ProblemKind};
use ratatui::text::{Line, Span};

use super::widgets::{text, theme};
use crate::browser;

const BRIEF: Duration = Duration::from_secs(5);
const LONG: Duration = Duration::from_secs(15);
const MOST_SHOWN: usize = 3;
const MOST_ROWS_EACH: usize = 5;
const MOST_REMEMBERED: usize = 1024;

struct Notice {
    /// A notice replaces the earlier one on its topic.
    topic: String,
    lines: Vec<Line<'static>>,
    until: Instant,
}

#[derive(Default)]
pub struct Notices {
    shown: VecDeque<Notice>,
    /// The topics of warnings, which every run would otherwise repeat.
    told: HashSet<String>,
}

fn login_topic(server: &str) -> String {
    format!("login {server}")
}

fn topic(problem: &Problem) -> String {
    match problem.kind() {
        ProblemKind::NeedsLogin => login_topic(&problem.server),
        _ => problem.message.clone(),
    }
}

impl Notices {
    fn push(&mut self, topic: String, lines: Vec<Line<'static>>, time: Duration) {
        self.shown.retain(|notice| notice.topic != topic);
        if self.shown.len() == MOST_SHOWN {
            self.shown.pop_front();
        }
        self.shown.push_back(Notice { topic, lines, until: Instant::now() + time });
    }

    fn remember(&mut self, topic: String) -> bool {
        if self.told.len() == MOST_REMEMBERED {
            self.told.clear();
        }
        self.told.insert(topic)
    }

    /// Confirms something. Each of these replaces the one before.
    pub fn say(&mut self, message: impl Into<String>) {
        let line = Line::from(vec![Span::styled("• ", theme::ACCENT), Span::raw(message.into())]);
        self.push(String::new(), vec![line], BRIEF);
    }

    /// Why what the person asked for did not happen.
    pub fn problem(&mut self, problem: &Problem) {
        let topic = topic(problem);
        // The notice of a login that has just begun says it better.
        if self.shown.iter().all(|notice| notice.topic != topic) {
            self.shown.retain(|notice| !notice.topic.is_empty());
            self.push(topic, text::problem(problem), LONG);
        }
    }

    /// Something that went wrong in passing. It is shown once.
    pub fn warn(&mut self, problem: &Problem) {
        if self.remember(topic(problem)) {
            self.problem(problem);
        }
    }

    /// Opens the page. Its address holds the login's state, so it stays off the screen.
    pub fn login(&mut self, prompt: &LoginPrompt) {
        let server = &prompt.server;
        if !self.remember(prompt.id.clone()) {
            return;
        }
        self.remember(login_topic(server));
        let opened = if prompt.already_open { Ok(()) } else { browser::open(&prompt.url) };
        let (message, hint) = match opened {
            Ok(()) => (
                format!("`{server}` needs a login: finish it in your browser"),
                "runs go on without it until then".to_owned(),
            ),
            Err(failure) => (
                format!("`{server}` needs a login: {failure}"),
                format!("run `clarvis mcp login {server} --no-browser` in another terminal"),
            ),
        };
        let lines = text::problem(&Problem { message, hint, ..Problem::default() });
        self.push(login_topic(server), lines, LONG);
    }

    pub fn login_finished(&mut self, finished: &LoginFinished) {
        let topic = login_topic(&finished.server);
        self.shown.retain(|notice| notice.topic != topic);
        match &finished.problem {
            Some(problem) => self.push(topic, text::problem(problem), LONG),
            None => {
                self.told.remove(&topic);
                self.say(format!("Logged in to {}. The next run has its tools.", finished.server));
            }
        }
    }

    pub fn dismiss(&mut self) {
        self.shown.clear();
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        self.shown.iter().map(|notice| notice.until).min()
    }

    pub fn rows(&mut self, width: usize) -> Vec<Line<'static>> {
        let now = Instant::now();
        self.shown.retain(|notice| notice.until > now);
        let rows =
            |notice: &Notice| text::wrap_all(&notice.lines, width).into_iter().take(MOST_ROWS_EACH);
        self.shown.iter().flat_map(rows).collect()
    }
}
