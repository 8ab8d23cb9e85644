//! Choosing a model, an agent or a conversation.

use std::collections::HashMap;

use clarvis_proto::v1::{ListConversationsRequest, ListModelsRequest, Problem, RunOptionsRequest};
use crossterm::event::{KeyCode, KeyEvent};
use futures::future::LocalBoxFuture;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::Span;

use super::{LOADING, Screen, Step};
use crate::failure::Result;
use crate::tui::app::App;
use crate::tui::tasks::Call;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, theme};
use crate::tui::world::{Fetch, World};
use crate::{clients, words};

const MOST_ROWS: usize = 10;

#[derive(Clone)]
struct Choice {
    value: String,
    label: String,
    about: String,
    /// Why it cannot be chosen.
    problem: Option<Problem>,
}

impl Choice {
    fn new(value: &str, label: &str, about: &str) -> Self {
        Self {
            value: value.into(),
            label: label.into(),
            about: words::summary(about).into(),
            problem: None,
        }
    }

    fn unless(self, problem: Option<Problem>) -> Self {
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

type Choices = LocalBoxFuture<'static, Result<Vec<Choice>>>;

pub struct Picker {
    title: &'static str,
    empty: &'static str,
    /// Names the parts of the list. Each is fetched on its own, so a slow one holds up no other.
    parts: fn(&World) -> Vec<String>,
    source: fn(Call, String) -> Choices,
    /// Takes a choice's value, or else what was typed.
    choose: fn(&mut App, &str),
    fetched: HashMap<String, (Fetch<Vec<Choice>>, Vec<Choice>)>,
    list: List<Choice>,
    /// Until the person selects something, the first row is selected, whichever part came first.
    moved: bool,
}

fn picker(
    title: &'static str,
    empty: &'static str,
    source: fn(Call, String) -> Choices,
    choose: fn(&mut App, &str),
) -> Picker {
    let mut list = List::default();
    list.start_typing();
    Picker {
        title,
        empty,
        parts: |_| vec![String::new()],
        source,
        choose,
        fetched: HashMap::new(),
        list,
        moved: false,
    }
}

pub fn models() -> Picker {
    let source = |call: Call, provider| -> Choices {
        Box::pin(async move {
            let request = ListModelsRequest { session: call.session(), provider };
            let list = clients::runs(&call.link).list_models(request).await?.into_inner();
            Ok(list.models.iter().map(|model| Choice::new(model, model, "")).collect())
        })
    };
    let parts = |world: &World| {
        let providers = world.options.iter().flat_map(|options| &options.providers);
        providers.map(|provider| provider.name.clone()).collect()
    };
    Picker {
        parts,
        ..picker("Model: choose one, or type provider/model", "No models.", source, App::use_model)
    }
}

pub fn agents() -> Picker {
    let source = |call: Call, _| -> Choices {
        Box::pin(async move {
            let request = RunOptionsRequest { session: call.session() };
            let agents =
                clients::runs(&call.link).get_run_options(request).await?.into_inner().agents;
            let agents = agents.into_iter().map(|agent| {
                Choice::new(&agent.name, &agent.name, &agent.description).unless(agent.problem)
            });
            let about = "Agents are files in agents/, in the Clarvis home or .clarvis/";
            Ok(agents.chain([Choice::new("", "(none)", about)]).collect())
        })
    };
    picker("Agent", "No agents.", source, App::use_agent)
}

pub fn conversations() -> Picker {
    let source = |call: Call, _| -> Choices {
        Box::pin(async move {
            let request = ListConversationsRequest { session: call.session() };
            let list = clients::runs(&call.link).list_conversations(request).await?.into_inner();
            let now = jiff::Timestamp::now().as_second();
            let choices = list.conversations.iter().map(|saved| {
                let age =
                    words::duration(now.saturating_sub(saved.updated_unix).max(0).unsigned_abs());
                Choice::new(
                    &saved.id,
                    words::summary(&saved.title),
                    &format!("{age} ago  {}", saved.id),
                )
            });
            Ok(choices.collect())
        })
    };
    picker(
        "Resume a conversation",
        "This workspace has no saved conversations.",
        source,
        App::load_conversation,
    )
}

impl Screen for Picker {
    fn update(&mut self, world: &World) {
        let (parts, source) = ((self.parts)(world), self.source);
        let mut changed = false;
        for part in &parts {
            let (fetch, choices) = self.fetched.entry(part.clone()).or_default();
            let name = part.clone();
            let Some(answer) = fetch.poll(world, (), async move |call| source(call, name).await)
            else {
                continue;
            };
            *choices = answer.unwrap_or_else(|failure| {
                vec![Choice::new(part, part, "").unless(Some(failure.problem().clone()))]
            });
            changed = true;
        }
        if changed {
            let mut choices: Vec<_> =
                parts.iter().flat_map(|part| self.fetched[part].1.clone()).collect();
            choices.sort_by_key(|choice| choice.problem.is_some());
            if !self.moved {
                self.list.set(Vec::new());
            }
            self.list.set(choices);
        }
    }

    fn panel_height(&mut self, _: u16) -> Option<u16> {
        Some(self.list.total().clamp(1, MOST_ROWS) as u16 + 3)
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &World) {
        let hints = [("↑↓", "move"), ("Enter", "choose"), ("Esc", "back")];
        let inner = widgets::boxed(frame, area, self.title, &hints);
        let [list, status] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(inner);
        let waiting =
            self.fetched.is_empty() || self.fetched.values().any(|(fetch, _)| fetch.is_waiting());
        self.list.draw(frame, list, if waiting { LOADING } else { self.empty });
        widgets::put(frame, status, [&self.list.status(status.width)]);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
        let choose = self.choose;
        match (key.code, self.list.selected().cloned()) {
            (KeyCode::Esc, _) => Step::Close,
            (KeyCode::Enter, Some(Choice { problem: Some(problem), .. })) => {
                Step::run(move |app| app.notices.problem(&problem))
            }
            (KeyCode::Enter, Some(choice)) => Step::finish(move |app| choose(app, &choice.value)),
            (KeyCode::Enter, None) => match self.list.filter().trim().to_owned() {
                typed if typed.is_empty() => Step::Stay,
                typed => Step::finish(move |app| choose(app, &typed)),
            },
            _ => {
                self.moved |= widgets::motion(key, 1).is_some() && widgets::typed(key).is_none();
                self.list.key(key);
                Step::Stay
            }
        }
    }

    fn paste(&mut self, text: &str) {
        self.list.paste(text);
    }
}
