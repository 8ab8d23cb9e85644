//! A list of tools, prompts or resources, with a preview of the selected one.

use clarvis_proto::v1::{ListRequest, Problem, Tool};
use crossterm::event::KeyEvent;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};

use super::catalog::Described;
use crate::clients;
use crate::failure::Result;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::LOADING;
use crate::tui::screens::page::Page;
use crate::tui::tasks::Client;
use crate::tui::widgets::list::List;
use crate::tui::widgets::{self, Hint, text};

/// From this width on, the preview is beside the list and not below it.
const WIDE: u16 = 110;

pub struct CatalogPane<T> {
    pub list: List<T>,
    fetch: Fetch<Vec<T>>,
    problem: Option<Problem>,
}

/// What the panes have in common, whatever they list.
pub trait Pane {
    /// Unset until it is known.
    fn count(&self) -> Option<usize>;
    fn hints(&self) -> Option<&'static [Hint<'static>]>;
    fn key(&mut self, key: KeyEvent) -> bool;
    fn paste(&mut self, text: &str);
    fn details(&self) -> Option<Page>;
    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, empty: &str);
}

pub async fn list_tools(client: Client, request: ListRequest) -> Result<Vec<Tool>> {
    Ok(client.result(clients::mcp(&client.link).list_tools(request)).await?.tools)
}

impl<T> Default for CatalogPane<T> {
    fn default() -> Self {
        Self { list: List::default(), fetch: Fetch::default(), problem: None }
    }
}

impl<T: Described + 'static> CatalogPane<T> {
    /// Keeps the list up to date. An empty `server` means all of them. True if the list changed.
    pub fn update(
        &mut self,
        daemon: &DaemonState,
        server: &str,
        list: impl AsyncFnOnce(Client, ListRequest) -> Result<Vec<T>> + 'static,
    ) -> bool {
        let request = ListRequest { server: server.to_owned(), ..ListRequest::default() };
        let answer = self.fetch.poll(daemon, daemon.catalog_version(server), async move |client| {
            let session = client.session();
            list(client, ListRequest { session, ..request }).await
        });
        let Some(answer) = answer else { return false };
        self.problem = answer.as_ref().err().map(|failure| failure.problem().clone());
        self.list.set(answer.unwrap_or_default());
        true
    }
}

impl<T: Described + 'static> Pane for CatalogPane<T> {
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
