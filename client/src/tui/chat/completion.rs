//! The menu above the composer: commands and prompts after `/`, and resources after `@`.

use clarvis_proto::v1::ListRequest;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::composer::Composer;
use super::mention;
use crate::tui::command::COMMANDS;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{text, theme};
use crate::{clients, words};

const MOST_ROWS: usize = 8;
/// What fits beside a name at 80 columns.
const URI_CHARACTERS: usize = 36;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WordKind {
    Command,
    Mention,
}

struct Candidate {
    /// What goes into the composer.
    text: String,
    label: String,
    about: String,
}

impl Item for Candidate {
    // Enter takes the best match, so a word of a description must not count as one.
    fn searched_text(&self) -> String {
        format!("{}\n{}", self.text, self.label)
    }

    fn id(&self) -> &str {
        &self.text
    }

    fn cells(&self) -> Vec<Span<'_>> {
        vec![Span::styled(&self.label, theme::ACCENT), Span::styled(&self.about, theme::DIM)]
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
    word: Option<(WordKind, String)>,
    dismissed: bool,
}

fn built_in() -> impl Iterator<Item = Candidate> {
    COMMANDS.iter().map(|(_, name, about)| Candidate {
        text: format!("/{name}"),
        label: format!("/{name}"),
        about: (*about).into(),
    })
}

fn word(composer: &Composer) -> Option<(WordKind, String)> {
    let line = composer.before_cursor();
    let word = line.rsplit(char::is_whitespace).next().filter(|_| !composer.is_recalling())?;
    if word.starts_with('@') {
        Some((WordKind::Mention, word.to_owned()))
    } else {
        (word.starts_with('/') && word == line && composer.is_on_first_line())
            .then(|| (WordKind::Command, word.to_owned()))
    }
}

impl Completion {
    pub fn update(&mut self, composer: &Composer, daemon: &DaemonState) {
        let word = word(composer);
        self.dismissed &= word == self.word;
        self.word = word;
        let version = || daemon.catalog_version("");
        match &self.word {
            Some((WordKind::Command, word)) => {
                self.ask_servers |=
                    !"/exit".starts_with(word) && built_in().all(|one| !one.text.starts_with(word));
                let (Menu { list, fetch }, cached_only) = (&mut self.commands, !self.ask_servers);
                let prompts = fetch.poll(daemon, (version(), cached_only), async move |client| {
                    let request = ListRequest {
                        session: client.session(),
                        cached_only,
                        ..ListRequest::default()
                    };
                    let list =
                        client.result(clients::mcp(&client.link).list_prompts(request)).await?;
                    let candidates = list.prompts.into_iter().map(|prompt| Candidate {
                        text: format!("/{}", prompt.id),
                        label: format!("/{}", prompt.id),
                        about: words::summary(&prompt.description).to_owned(),
                    });
                    Ok(candidates.collect())
                });
                if prompts.is_some() || list.total() == 0 {
                    list.set(built_in().chain(prompts.into_iter().flatten().flatten()).collect());
                }
                list.set_filter(&word[1..]);
            }
            Some((WordKind::Mention, word)) => {
                let Menu { list, fetch } = &mut self.resources;
                let resources = fetch.poll(daemon, version(), async |client| {
                    let request =
                        ListRequest { session: client.session(), ..ListRequest::default() };
                    let list =
                        client.result(clients::mcp(&client.link).list_resources(request)).await?;
                    let candidates = list.resources.iter().map(|resource| Candidate {
                        text: mention::format(&resource.server, &resource.uri),
                        label: format!("{}: {}", resource.server, text::resource_name(resource)),
                        about: text::keep_end(&resource.uri, URI_CHARACTERS),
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
        Some(if *kind == WordKind::Command { &self.commands } else { &self.resources })
    }

    fn list(&mut self) -> &mut List<Candidate> {
        match self.word {
            Some((WordKind::Mention, _)) => &mut self.resources.list,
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
    pub fn accept(&mut self, composer: &mut Composer) -> Option<WordKind> {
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
