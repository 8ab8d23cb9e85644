//! A panel in which the person chooses one of a list.

use std::collections::HashMap;

use clarvis_proto::v1::Problem;
use crossterm::event::{KeyCode, KeyEvent};
use futures::future::LocalBoxFuture;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use crate::failure::Result;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::Message;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::tasks::Client;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, theme};
use crate::words;

const MOST_ROWS: usize = 10;

#[derive(Clone)]
pub struct Choice {
    value: String,
    label: String,
    about: String,
    /// Why it cannot be chosen.
    problem: Option<Problem>,
}

impl Choice {
    pub fn new(value: &str, label: &str, about: &str) -> Self {
        Self {
            value: value.into(),
            label: label.into(),
            about: words::summary(about).into(),
            problem: None,
        }
    }

    pub fn unless(self, problem: Option<Problem>) -> Self {
        // The row has the name already, and room only for the cause.
        let cause =
            |message| words::summary(message).split_once(": ").map_or(message, |(_, cause)| cause);
        let about = problem.as_ref().map_or(self.about, |problem| cause(&problem.message).into());
        Self { about, problem, ..self }
    }
}

impl Item for Choice {
    fn id(&self) -> &str {
        &self.value
    }

    fn cells(&self) -> Vec<Span<'_>> {
        let style = if self.problem.is_some() { theme::DIM } else { theme::PLAIN };
        vec![Span::styled(&self.label, style), Span::styled(&self.about, theme::DIM)]
    }
}

pub type Choices = LocalBoxFuture<'static, Result<Vec<Choice>>>;
type OnChoice = Box<dyn Fn(&DaemonState, &str) -> Step>;

/// Where choices are fetched from.
pub struct Source {
    /// Names the parts of the list. Each is fetched on its own, so a slow one holds up no other.
    pub parts: fn(&DaemonState) -> Vec<String>,
    pub fetch: fn(Client, String) -> Choices,
}

pub struct Picker {
    title: &'static str,
    empty: &'static str,
    /// Takes a choice's value, or else what was typed.
    on_choice: OnChoice,
    /// What Ctrl-S does with a choice instead.
    on_save: Option<OnChoice>,
    /// The value that is in use, which is marked.
    current: Option<String>,
    source: Option<Source>,
    fetched: HashMap<String, (Fetch<Vec<Choice>>, Vec<Choice>)>,
    list: List<Choice>,
    /// Until the person selects something, the first row is selected, whichever part came first.
    moved: bool,
}

impl Picker {
    pub fn new(
        title: &'static str,
        empty: &'static str,
        on_choice: impl Fn(&DaemonState, &str) -> Step + 'static,
    ) -> Self {
        let mut list = List::default();
        list.start_typing();
        let (on_save, current, source, fetched) = Default::default();
        Self {
            title,
            empty,
            on_choice: Box::new(on_choice),
            on_save,
            current,
            source,
            fetched,
            list,
            moved: false,
        }
    }

    pub fn with_choices(mut self, choices: Vec<Choice>) -> Self {
        self.list.set(choices);
        self
    }

    pub fn with_source(self, source: Source, current: Option<&str>) -> Self {
        Self { source: Some(source), current: current.map(String::from), ..self }
    }

    pub fn with_save(self, on_save: impl Fn(&DaemonState, &str) -> Step + 'static) -> Self {
        Self { on_save: Some(Box::new(on_save)), ..self }
    }
}

impl Screen for Picker {
    fn update(&mut self, daemon: &DaemonState) {
        let Some(Source { parts, fetch: source }) = self.source else { return };
        let parts = parts(daemon);
        let mut changed = false;
        for part in &parts {
            let (fetch, choices) = self.fetched.entry(part.clone()).or_default();
            let name = part.clone();
            let Some(answer) =
                fetch.poll(daemon, (), async move |client| source(client, name).await)
            else {
                continue;
            };
            *choices = answer.unwrap_or_else(|failure| {
                vec![Choice::new(part, part, "").unless(Some(failure.problem().clone()))]
            });
            for choice in
                choices.iter_mut().filter(|choice| self.current.as_ref() == Some(&choice.value))
            {
                choice.about.insert_str(0, "● in use  ");
            }
            changed = true;
        }
        if changed {
            let mut choices: Vec<_> =
                parts.iter().flat_map(|part| self.fetched[part].1.clone()).collect();
            choices.sort_by_key(|choice| {
                (choice.problem.is_some(), self.current.as_ref() != Some(&choice.value))
            });
            if !self.moved {
                self.list.set(Vec::new());
            }
            self.list.set(choices);
        }
    }

    fn panel_height(&mut self, _: u16) -> Option<u16> {
        Some(self.list.total().clamp(1, MOST_ROWS) as u16 + 3)
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let mut hints = vec![("↑↓", "move"), ("Enter", "choose")];
        hints.extend(self.on_save.is_some().then_some(("Ctrl-S", "save as the default")));
        hints.push(("Esc", "back"));
        let inner = widgets::boxed(frame, area, self.title, &hints);
        let [list, status] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(inner);
        let waiting = self.source.is_some()
            && (self.fetched.is_empty()
                || self.fetched.values().any(|(fetch, _)| fetch.is_waiting()));
        self.list.draw(frame, list, if waiting { LOADING } else { self.empty });
        widgets::put(frame, status, [&self.list.status(status.width)]);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        let action = match (key.code, &self.on_save) {
            (KeyCode::Esc, _) => return Step::Close,
            (KeyCode::Enter, _) => &self.on_choice,
            (_, Some(on_save)) if widgets::is_control(key, 's') => on_save,
            _ => {
                self.moved |= widgets::motion(key, 1).is_some() && widgets::typed(key).is_none();
                self.list.key(key);
                return Step::Stay;
            }
        };
        match (self.list.selected(), self.list.filter().trim()) {
            (Some(Choice { problem: Some(problem), .. }), _) => {
                daemon.post(Message::Problem(problem.clone()));
                Step::Stay
            }
            (Some(choice), _) => action(daemon, &choice.value),
            (None, "") => Step::Stay,
            (None, typed) => action(daemon, typed),
        }
    }

    fn paste(&mut self, text: &str) {
        self.list.paste(text);
    }
}
