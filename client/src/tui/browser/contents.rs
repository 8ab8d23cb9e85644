//! One server in the browser: its tools, prompts and resources.

use clarvis_proto::v1::{Prompt, Resource, Tool};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::call::ToolCallScreen;
use super::pane::{self, CatalogPane, Pane};
use super::{resource, server};
use crate::clients;
use crate::tui::daemon::DaemonState;
use crate::tui::message::PromptUse;
use crate::tui::prompts;
use crate::tui::screen::{Screen, Step};
use crate::tui::widgets::{self, Hint, text, theme};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Tools,
    Prompts,
    Resources,
}

const KINDS: [(Kind, &str); 3] =
    [(Kind::Tools, "Tools"), (Kind::Prompts, "Prompts"), (Kind::Resources, "Resources")];

pub struct Contents {
    server: String,
    /// A position in [`KINDS`].
    shown: usize,
    tools: CatalogPane<Tool>,
    prompts: CatalogPane<Prompt>,
    resources: CatalogPane<Resource>,
}

impl Contents {
    pub fn new(server: &str) -> Self {
        Self {
            server: server.to_owned(),
            shown: 0,
            tools: CatalogPane::default(),
            prompts: CatalogPane::default(),
            resources: CatalogPane::default(),
        }
    }

    fn pane(&mut self, kind: Kind) -> &mut dyn Pane {
        match kind {
            Kind::Tools => &mut self.tools,
            Kind::Prompts => &mut self.prompts,
            Kind::Resources => &mut self.resources,
        }
    }

    fn tabs(&mut self) -> Line<'static> {
        let mut line = Line::default();
        for (at, (kind, title)) in KINDS.into_iter().enumerate() {
            let count =
                self.pane(kind).count().map(|count| format!(" {count}")).unwrap_or_default();
            line.push_span(match at == self.shown {
                true => Span::styled(format!("[{title}{count}] "), theme::ACCENT.bold()),
                false => Span::raw(format!(" {title}{count}  ")),
            });
        }
        line.extend(widgets::hints(&[(" Tab", "switch")]).spans);
        line
    }
}

impl Screen for Contents {
    fn update(&mut self, daemon: &DaemonState) {
        self.tools.update(daemon, &self.server, pane::list_tools);
        self.prompts.update(daemon, &self.server, async |client, request| {
            Ok(client.result(clients::mcp(&client.link).list_prompts(request)).await?.prompts)
        });
        self.resources.update(daemon, &self.server, async |client, request| {
            Ok(client.result(clients::mcp(&client.link).list_resources(request)).await?.resources)
        });
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, daemon: &DaemonState) {
        let (kind, _) = KINDS[self.shown];
        let (own, empty): (&[Hint<'_>], _) = match kind {
            Kind::Tools => (&[("i", "call"), ("Enter", "schema")], "No tools."),
            Kind::Prompts => (&[("i", "invoke"), ("Enter", "JSON")], "No prompts."),
            Kind::Resources => (&[("Enter", "read"), ("a", "attach")], "No resources."),
        };
        let hints = [own, &[("/", "filter")], &server::hints(daemon.server(&self.server))].concat();
        let title = format!("MCP › {}", self.server);
        let inner = widgets::boxed(frame, area, &title, self.pane(kind).hints().unwrap_or(&hints));
        let [tabs, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).spacing(1).areas(inner);
        let state = daemon.server(&self.server).map_or(Span::default(), server::state);
        widgets::put(frame, tabs, [&text::spread(self.tabs(), state.into(), tabs.width.into())]);
        self.pane(kind).draw(frame, body, empty);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        let (kind, _) = KINDS[self.shown];
        if self.pane(kind).key(key) {
            return Step::Stay;
        }
        let prompt = self.prompts.list.selected().filter(|_| kind == Kind::Prompts).cloned();
        let resource = self.resources.list.selected().filter(|_| kind == Kind::Resources).cloned();
        match (key.code, prompt, resource) {
            (KeyCode::Esc | KeyCode::Char('q'), ..) => return Step::Close,
            (KeyCode::Tab | KeyCode::Right, ..) => self.shown = (self.shown + 1) % KINDS.len(),
            (KeyCode::BackTab | KeyCode::Left, ..) => {
                self.shown = (self.shown + KINDS.len() - 1) % KINDS.len()
            }
            (KeyCode::Char('i'), ..) if kind == Kind::Tools => {
                return self
                    .tools
                    .list
                    .selected()
                    .map(ToolCallScreen::new)
                    .map_or(Step::Stay, Step::open);
            }
            (KeyCode::Char('i'), Some(prompt), _) => {
                return prompts::invoke(daemon, &prompt, "", PromptUse::Show);
            }
            (KeyCode::Char('a'), _, Some(selected)) => {
                return resource::with_uri(daemon, &selected, resource::attach);
            }
            (KeyCode::Enter | KeyCode::Char('i'), _, Some(selected)) => {
                return resource::with_uri(daemon, &selected, resource::read);
            }
            (KeyCode::Enter, ..) => {
                return self.pane(kind).details().map_or(Step::Stay, Step::open);
            }
            _ => return server::key(key, &self.server, daemon),
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.pane(KINDS[self.shown].0).paste(text);
    }
}
