//! Short messages above the composer. They enter neither the transcript nor the model's context.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use clarvis_proto::v1::{LoginFinished, LoginPrompt, Problem, ProblemKind, ServerList, TrustState};
use ratatui::text::{Line, Span};

use super::daemon::DaemonState;
use super::widgets::{self, text, theme};
use crate::{browser, words};

const CONFIRMATION_TIME: Duration = Duration::from_secs(5);
const PROBLEM_TIME: Duration = Duration::from_secs(15);
const TRUST_TOPIC: &str = "trust";
const MOST_PROBLEMS_SHOWN: usize = 3;
const MOST_PROBLEMS_KEPT: usize = 50;
const MOST_TOPICS_REMEMBERED: usize = 1024;

struct Notice {
    /// A notice replaces the earlier one on its topic.
    topic: String,
    problem: Problem,
    /// Unset once it has left the screen.
    until: Option<Instant>,
    /// It answers something that the person did, so its hint gets a row too.
    with_hint: bool,
}

#[derive(Default)]
pub struct Notices {
    /// The oldest first.
    problems: VecDeque<Notice>,
    confirmation: Option<(String, Instant)>,
    /// The topics of warnings, which every run would otherwise repeat.
    warned: HashSet<String>,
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
    fn push(&mut self, topic: String, problem: Problem, with_hint: bool) {
        self.problems.retain(|notice| notice.topic != topic);
        if self.problems.len() == MOST_PROBLEMS_KEPT {
            self.problems.pop_front();
        }
        let until = Some(Instant::now() + PROBLEM_TIME);
        self.problems.push_back(Notice { topic, problem, until, with_hint });
    }

    /// True the first time that it is given a topic.
    fn remember(&mut self, topic: String) -> bool {
        if self.warned.len() == MOST_TOPICS_REMEMBERED {
            self.warned.clear();
        }
        self.warned.insert(topic)
    }

    /// Confirms something, in place of the last confirmation.
    pub fn say(&mut self, message: impl Into<String>) {
        self.confirmation = Some((message.into(), Instant::now() + CONFIRMATION_TIME));
    }

    /// Says why what the person asked for did not happen.
    pub fn problem(&mut self, problem: &Problem) {
        self.confirmation = None;
        self.problems.iter_mut().for_each(|notice| notice.with_hint = false);
        self.push(topic(problem), problem.clone(), true);
    }

    /// Reports something that went wrong in passing, once.
    pub fn warn(&mut self, problem: &Problem) {
        if self.remember(topic(problem)) {
            self.push(topic(problem), problem.clone(), false);
        }
    }

    /// Points out what is new in `servers`, which `daemon` has not taken in yet.
    pub fn servers_changed(&mut self, daemon: &DaemonState, servers: &ServerList) {
        let before = &daemon.servers;
        if servers.trust() != TrustState::Pending {
            self.problems.retain(|notice| notice.topic != TRUST_TOPIC);
        } else if daemon.revision > 0 && before.trust != servers.trust {
            let message = "this workspace's settings await your approval: /workspace-trust".into();
            self.push(TRUST_TOPIC.into(), Problem { message, ..Problem::default() }, false);
        }
        if let Some(problem) = servers.broken.as_ref().filter(|_| servers.broken != before.broken) {
            self.problem(problem);
        }
        servers.warnings.iter().for_each(|warning| self.warn(warning));
        for server in servers.servers.iter().filter(|server| !server.withheld_tools.is_empty()) {
            if daemon
                .server(&server.name)
                .is_none_or(|old| old.withheld_tools != server.withheld_tools)
            {
                let (name, tools) =
                    (&server.name, words::count(server.withheld_tools.len(), "tool"));
                let message = format!("`{name}` changed {tools}; review with /changes {name}");
                self.push(
                    format!("changes {name}"),
                    Problem { message, ..Problem::default() },
                    false,
                );
            }
        }
    }

    /// Opens the page of a login that began by itself. Only `/login` shows its address.
    pub fn login(&mut self, prompt: &LoginPrompt) {
        let server = &prompt.server;
        if !self.remember(prompt.id.clone()) {
            return;
        }
        self.remember(login_topic(server));
        let opened = if prompt.already_open { Ok(()) } else { browser::open(&prompt.url) };
        let message = match opened {
            Ok(()) => format!("`{server}` needs a login: finish it in your browser"),
            Err(failure) => format!("`{server}` needs a login: {failure}"),
        };
        let hint = format!("/login {server} shows the address and opens it again");
        self.push(login_topic(server), Problem { message, hint, ..Problem::default() }, true);
    }

    pub fn login_finished(&mut self, finished: &LoginFinished) {
        let topic = login_topic(&finished.server);
        match &finished.problem {
            Some(problem) => self.push(topic, problem.clone(), true),
            None => {
                self.problems.retain(|notice| notice.topic != topic);
                self.warned.remove(&topic);
                self.say(format!("Logged in to {}. The next run has its tools.", finished.server));
            }
        }
    }

    pub fn dismiss(&mut self) {
        self.confirmation = None;
        self.problems.iter_mut().for_each(|notice| notice.until = None);
    }

    pub fn next_expiry(&self) -> Option<Instant> {
        let problems = self.problems.iter().filter_map(|notice| notice.until);
        problems.chain(self.confirmation.as_ref().map(|(_, until)| *until)).min()
    }

    pub fn expire(&mut self) {
        let now = Instant::now();
        self.confirmation.take_if(|(_, until)| *until <= now);
        for notice in &mut self.problems {
            notice.until.take_if(|until| *until <= now);
        }
    }

    /// Every problem that is kept, in full, the newest first.
    pub fn details(&self) -> Vec<Line<'static>> {
        if self.problems.is_empty() {
            return vec![Line::styled("Nothing has gone wrong.", theme::DIM)];
        }
        let lines =
            |notice: &Notice| text::problem(&notice.problem).into_iter().chain([Line::default()]);
        self.problems.iter().rev().flat_map(lines).collect()
    }

    /// One row for each problem, and one that names the servers of those that do not fit.
    pub fn rows(&self, width: usize) -> Vec<Line<'static>> {
        let current: Vec<_> =
            self.problems.iter().filter(|notice| notice.until.is_some()).collect();
        let (older, shown) = current.split_at(current.len().saturating_sub(MOST_PROBLEMS_SHOWN));
        let mut lines = Vec::new();
        if !older.is_empty() {
            let servers = older.iter().filter_map(|notice| words::filled(&notice.problem.server));
            let summary = words::count(older.len(), "earlier problem");
            lines.push(alert(servers.fold(summary, |all, server| all + ", " + server)));
        }
        for Notice { problem, with_hint, .. } in shown {
            let summary = words::summary(&problem.message);
            lines.push(alert(match summary.contains(&problem.server) {
                true => summary.to_owned(),
                false => format!("{}: {summary}", problem.server),
            }));
            let hint = Some(text::hint(problem)).filter(|hint| *with_hint && !hint.is_empty());
            lines.extend(hint.map(|hint| Line::styled(format!("  hint: {hint}"), theme::DIM)));
        }
        let last = lines.pop();
        let mut rows: Vec<_> = lines.iter().map(|line| text::fit(line, width)).collect();
        rows.extend(
            last.map(|line| text::spread(line, widgets::hints(&[("Ctrl-N", "more")]), width)),
        );
        if let Some((message, _)) = &self.confirmation {
            let line = Line::from(vec![Span::styled("• ", theme::ACCENT), Span::raw(message)]);
            rows.extend(text::wrap(&line, width));
        }
        rows
    }
}

fn alert(message: String) -> Line<'static> {
    Line::from(vec![Span::styled("! ", theme::BAD.bold()), Span::raw(message)])
}
