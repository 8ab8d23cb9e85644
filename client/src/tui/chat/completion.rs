//! The menu above the composer: commands and prompts after `/`, and resources after `@`.

use clarvis_proto::v1::ListRequest;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::composer::Composer;
use super::mention;
use crate::tui::commands::COMMANDS;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::theme;
use crate::tui::world::{Fetch, World};
use crate::{clients, words};

const MOST_ROWS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Taken {
    Command,
    Mention,
}

struct Candidate {
    /// What goes into the composer.
    text: String,
    about: String,
}

impl Item for Candidate {
    // Enter takes the best match, so a word of a description must not count as one.
    const SEARCHED_CELLS: usize = 1;

    fn id(&self) -> &str {
        &self.text
    }

    fn cells(&self) -> Vec<Span<'_>> {
        vec![Span::styled(&self.text, theme::ACCENT), Span::styled(&self.about, theme::DIM)]
    }
}

#[derive(Default)]
struct Menu {
    list: List<Candidate>,
    fetch: Fetch<Vec<Candidate>>,
}

#[derive(Default)]
pub struct Completion {
    commands: Menu,
    resources: Menu,
    /// Whether prompts are asked of servers whose catalog is not known. That starts them, so it
    /// waits until a word is typed that is no built-in command.
    ask_servers: bool,
    /// The word before the cursor, with its `/` or `@`.
    word: Option<(Taken, String)>,
    dismissed: bool,
}

fn built_in() -> impl Iterator<Item = Candidate> {
    COMMANDS.iter().map(|command| Candidate {
        text: format!("/{}", command.name),
        about: command.about.into(),
    })
}

fn word(composer: &Composer) -> Option<(Taken, String)> {
    let line = composer.before_cursor();
    let word = line.rsplit(char::is_whitespace).next().filter(|_| !composer.is_recalling())?;
    if word.starts_with('@') {
        Some((Taken::Mention, word.to_owned()))
    } else {
        (word.starts_with('/') && word == line && composer.is_on_first_line())
            .then(|| (Taken::Command, word.to_owned()))
    }
}

impl Completion {
    pub fn update(&mut self, composer: &Composer, world: &World) {
        let word = word(composer);
        self.dismissed &= word == self.word;
        self.word = word;
        let stamp = || world.catalog_stamp("");
        match &self.word {
            Some((Taken::Command, word)) => {
                self.ask_servers |=
                    !"/exit".starts_with(word) && built_in().all(|one| !one.text.starts_with(word));
                let (Menu { list, fetch }, cached_only) = (&mut self.commands, !self.ask_servers);
                let prompts = fetch.poll(world, (stamp(), cached_only), async move |call| {
                    let request = ListRequest {
                        session: call.session(),
                        cached_only,
                        ..ListRequest::default()
                    };
                    let list = call.result(clients::mcp(&call.link).list_prompts(request)).await?;
                    let candidates = list.prompts.into_iter().map(|prompt| Candidate {
                        text: format!("/{}", prompt.id),
                        about: words::summary(&prompt.description).to_owned(),
                    });
                    Ok(candidates.collect())
                });
                if prompts.is_some() || list.total() == 0 {
                    list.set(built_in().chain(prompts.into_iter().flatten().flatten()).collect());
                }
                list.set_filter(&word[1..]);
            }
            Some((Taken::Mention, word)) => {
                let Menu { list, fetch } = &mut self.resources;
                let resources = fetch.poll(world, stamp(), async |call| {
                    let request = ListRequest { session: call.session(), ..ListRequest::default() };
                    let list =
                        call.result(clients::mcp(&call.link).list_resources(request)).await?;
                    let candidates = list.resources.iter().map(|resource| Candidate {
                        text: mention::spell(&resource.server, &resource.uri),
                        about: words::resource(resource),
                    });
                    Ok(candidates.collect())
                });
                if let Some(resources) = resources {
                    list.set(resources.unwrap_or_default());
                }
                list.set_filter(&word[1..]);
            }
            None => {}
        }
    }

    fn menu(&self) -> Option<&Menu> {
        let (kind, _) = self.word.as_ref().filter(|_| !self.dismissed)?;
        Some(if *kind == Taken::Command { &self.commands } else { &self.resources })
    }

    fn list(&mut self) -> &mut List<Candidate> {
        match self.word {
            Some((Taken::Mention, _)) => &mut self.resources.list,
            _ => &mut self.commands.list,
        }
    }

    pub fn has_choice(&self) -> bool {
        self.menu().is_some_and(|menu| menu.list.matches() > 0)
    }

    pub fn height(&self) -> u16 {
        let rows = |menu: &Menu| if menu.list.total() == 0 { 1 } else { menu.list.matches() };
        self.menu().map_or(0, rows).min(MOST_ROWS) as u16
    }

    pub fn step(&mut self, rows: isize) {
        self.list().step(rows);
    }

    /// Closes the menu until the word changes.
    pub fn dismiss(&mut self) {
        self.dismissed = true;
    }

    /// Puts the selected candidate in place of the word.
    pub fn take(&mut self, composer: &mut Composer) -> Option<Taken> {
        let text = &self.menu()?.list.selected()?.text;
        let (kind, word) = self.word.as_ref()?;
        if text == word {
            return None;
        }
        // The person fills in a template from its first variable on.
        let text =
            text.split_once('{').map_or_else(|| format!("{text} "), |(start, _)| start.to_owned());
        composer.replace_before_cursor(word.chars().count(), &text);
        Some(*kind)
    }

    pub fn draw(&mut self, frame: &mut Frame<'_>, area: Rect) {
        let Some(menu) = self.menu() else { return };
        let empty = if menu.fetch.is_waiting() {
            "Looking for resources…"
        } else {
            "No server has resources."
        };
        self.list().draw(frame, area, empty);
    }
}
