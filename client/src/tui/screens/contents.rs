//! One server in the browser: its tools, prompts and resources.

use clarvis_proto::v1::{ListRequest, Problem, Prompt, ReadResourceRequest, Resource, Tool};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::catalog::Described;
use super::server::{SERVER_HINTS, server_key};
use super::{LOADING, Page, Screen, Step, block_lines};
use crate::clients;
use crate::content::Block;
use crate::failure::Result;
use crate::json::JsonRef;
use crate::tui::app::App;
use crate::tui::chat;
use crate::tui::prompts::{self, Purpose};
use crate::tui::tasks::Call;
use crate::tui::widgets::list::List;
use crate::tui::widgets::{self, Hint, text, theme};
use crate::tui::world::{Fetch, World};

/// From this width on, the preview is beside the list and not below it.
const WIDE: u16 = 110;

struct Tab<T> {
    list: List<T>,
    fetch: Fetch<Vec<T>>,
    problem: Option<Problem>,
}

/// What the three tabs have in common.
trait Pane {
    fn count(&self) -> Option<usize>;
    fn hints(&self) -> Option<&'static [Hint<'static>]>;
    fn key(&mut self, key: KeyEvent) -> bool;
    fn paste(&mut self, text: &str);
    fn details(&self) -> Option<Page>;
    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, empty: &str);
}

impl<T: Described + 'static> Tab<T> {
    fn new() -> Self {
        Self { list: List::default(), fetch: Fetch::default(), problem: None }
    }

    fn update(
        &mut self,
        world: &World,
        server: &str,
        list: impl AsyncFnOnce(Call, ListRequest) -> Result<Vec<T>> + 'static,
    ) {
        let request = ListRequest { server: server.to_owned(), ..ListRequest::default() };
        let answer = self.fetch.poll(world, world.catalog_stamp(server), async move |call| {
            let session = call.session();
            list(call, ListRequest { session, ..request }).await
        });
        if let Some(answer) = answer {
            self.problem = answer.as_ref().err().map(|failure| failure.problem().clone());
            self.list.set(answer.unwrap_or_default());
        }
    }
}

impl<T: Described + 'static> Pane for Tab<T> {
    fn count(&self) -> Option<usize> {
        Some(self.list.total())
            .filter(|total| *total > 0 || !self.fetch.is_waiting() && self.problem.is_none())
    }

    fn hints(&self) -> Option<&'static [Hint<'static>]> {
        self.list.hints()
    }

    fn key(&mut self, key: KeyEvent) -> bool {
        self.list.key(key)
    }

    fn paste(&mut self, text: &str) {
        self.list.paste(text);
    }

    fn details(&self) -> Option<Page> {
        self.list.selected().map(|item| Page::new(format!("MCP › {}", item.id()), item.details()))
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, empty: &str) {
        if let Some(problem) = &self.problem {
            return widgets::put(
                frame,
                area,
                &text::wrap_all(&text::problem(problem), area.width.into()),
            );
        }
        let [list, preview] = if area.width >= WIDE {
            Layout::horizontal([Constraint::Fill(1); 2]).spacing(3).areas(area)
        } else {
            let rows = (self.list.total().max(1) + 1).min(usize::from(area.height / 2)) as u16;
            Layout::vertical([Constraint::Length(rows), Constraint::Fill(1)]).areas(area)
        };
        let [list, status] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(list);
        self.list.draw(frame, list, if self.fetch.is_waiting() { LOADING } else { empty });
        widgets::put(frame, status, [&self.list.status(status.width)]);
        let lines = self.list.selected().map(T::preview).unwrap_or_default();
        let rows = lines.iter().flat_map(|line| text::wrap(line, preview.width.into()));
        widgets::put(frame, preview, &rows.take(preview.height.into()).collect::<Vec<_>>());
    }
}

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
    tools: Tab<Tool>,
    prompts: Tab<Prompt>,
    resources: Tab<Resource>,
}

impl Contents {
    pub fn new(server: &str) -> Self {
        Self {
            server: server.to_owned(),
            shown: 0,
            tools: Tab::new(),
            prompts: Tab::new(),
            resources: Tab::new(),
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
    fn update(&mut self, world: &World) {
        self.tools.update(world, &self.server, async |call, request| {
            Ok(call.result(clients::mcp(&call.link).list_tools(request)).await?.tools)
        });
        self.prompts.update(world, &self.server, async |call, request| {
            Ok(call.result(clients::mcp(&call.link).list_prompts(request)).await?.prompts)
        });
        self.resources.update(world, &self.server, async |call, request| {
            Ok(call.result(clients::mcp(&call.link).list_resources(request)).await?.resources)
        });
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, world: &World) {
        let (kind, _) = KINDS[self.shown];
        let (own, empty): (&[Hint<'_>], _) = match kind {
            Kind::Tools => (&[("Enter", "schema")], "No tools."),
            Kind::Prompts => (&[("i", "invoke"), ("Enter", "JSON")], "No prompts."),
            Kind::Resources => (&[("Enter", "read"), ("a", "attach")], "No resources."),
        };
        let hints = [own, &SERVER_HINTS].concat();
        let title = format!("MCP › {}", self.server);
        let inner = widgets::boxed(frame, area, &title, self.pane(kind).hints().unwrap_or(&hints));
        let [tabs, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).spacing(1).areas(inner);
        let state = world
            .server(&self.server)
            .map_or("removed".into(), |server| theme::state(server.state()));
        widgets::put(frame, tabs, [&text::spread(self.tabs(), state.into(), tabs.width.into())]);
        self.pane(kind).draw(frame, body, empty);
    }

    fn key(&mut self, key: KeyEvent, _: &World) -> Step {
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
            (KeyCode::Char('i'), Some(prompt), _) => {
                return Step::run(move |app| prompts::invoke(app, &prompt, "", Purpose::Show));
            }
            (KeyCode::Char('a'), _, Some(resource)) => {
                return Step::run(move |app| attach(app, &resource));
            }
            (KeyCode::Enter, _, Some(resource)) if !resource.template => {
                return Step::open(read(resource));
            }
            (KeyCode::Enter, ..) => {
                return self.pane(kind).details().map_or(Step::Stay, Step::open);
            }
            _ => return server_key(key, &self.server),
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.pane(KINDS[self.shown].0).paste(text);
    }
}

fn attach(app: &mut App, resource: &Resource) {
    app.screens.clear();
    let composer = &mut app.chat.composer;
    let gap = if composer.before_cursor().ends_with(|c: char| c != ' ') { " " } else { "" };
    composer.paste(&format!("{gap}{} ", chat::mention(&resource.server, &resource.uri)));
}

fn read(resource: Resource) -> Page {
    let (server, uri) = (resource.server.clone(), resource.uri.clone());
    let page = Page::fetched(format!("MCP › {server} › {uri}"), async move |call| {
        let request = ReadResourceRequest { session: call.session(), server, uri };
        let result = call.result(clients::mcp(&call.link).read_resource(request)).await?;
        let contents = JsonRef::from_daemon(&result.json)?
            .get("contents")
            .into_iter()
            .flat_map(JsonRef::elements);
        Ok(contents.flat_map(|json| block_lines(&Block::new(json))).collect())
    });
    page.with("a", "attach", move |app| attach(app, &resource))
}
