//! `/activity`: every host's calls as they happen, below each server's load.

use std::collections::VecDeque;

use clarvis_proto::v1::{ActivityQuery, ActivityRecord, ActivityRecords, GetActivityRequest};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};

use super::load::{self, ServerLoad};
use super::page::Page;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::widgets::list::{Item, List};
use crate::tui::widgets::{self, arguments, code, text, theme};
use crate::{clients, json, words};

const MOST_RECORDS: usize = 1000;
const DETAIL_ROWS: u16 = 2;

#[derive(Clone)]
struct Row {
    id: String,
    time: String,
    record: ActivityRecord,
}

/// Whether the record is of a server that started or exited as it should.
fn is_routine(record: &ActivityRecord) -> bool {
    matches!(&*record.method, "server/start" | "server/exit")
        && record.client.is_empty()
        && record.outcome == "ok"
}

fn outcome(record: &ActivityRecord) -> Span<'static> {
    let (mark, style) = match &*record.outcome {
        "ok" => ('✓', theme::GOOD),
        "denied" => ('⊘', theme::CAUTION),
        "cancelled" | "unknown" => ('■', theme::CAUTION),
        _ => ('✗', theme::BAD),
    };
    Span::styled(format!("{mark} {}", record.outcome), style)
}

impl Item for Row {
    const HEADINGS: &[&str] = &["TIME", "CLIENT", "CALL", "OUTCOME", "   TOOK", "REASON"];
    /// The reason is also shown below the list.
    const KEPT_COLUMNS: usize = 5;

    fn id(&self) -> &str {
        &self.id
    }

    fn cells(&self) -> Vec<Span<'_>> {
        let record = &self.record;
        // What a server did by itself has no client and took no time.
        let is_request = !record.client.is_empty();
        let took = if is_request { words::latency(record.duration_ms) } else { String::new() };
        vec![
            Span::styled(&self.time, theme::DIM),
            record.client.as_str().into(),
            Span::styled(
                words::activity_subject(record),
                if is_request { theme::ACCENT } else { theme::DIM },
            ),
            outcome(record),
            format!("{took:>7}").into(),
            Span::styled(words::summary(&record.reason), theme::DIM),
        ]
    }
}

/// What the daemon narrows the records by. Typed words narrow them further here.
#[derive(Clone, Default, Hash, PartialEq, Eq)]
struct Filter {
    failed: bool,
    server: String,
    workspace: String,
}

#[derive(Default)]
pub struct ActivityView {
    filter: Filter,
    /// Each batch, and whether it is the first of its stream.
    stream: Fetch<(bool, ActivityRecords)>,
    /// The newest first.
    rows: VecDeque<Row>,
    /// The last batch, without its records.
    latest: ActivityRecords,
    calls: List<Row>,
    load_stream: Fetch<Vec<ServerLoad>>,
    loads: List<ServerLoad>,
    servers_have_focus: bool,
    shows_starts: bool,
}

impl ActivityView {
    pub fn new(words: &str) -> Self {
        let mut view = Self::default();
        view.calls.set_filter(words);
        view
    }

    fn update_calls(&mut self, daemon: &DaemonState) {
        let Filter { failed, server, workspace } = self.filter.clone();
        let query = ActivityQuery {
            failed,
            server,
            workspace,
            limit: MOST_RECORDS as u32,
            ..Default::default()
        };
        let batches = self.stream.poll_stream(daemon, &self.filter, async |client, mut sink| {
            let mut batches = clients::activity(&client.link).follow(query).await?.into_inner();
            let mut is_first = true;
            while let Some(batch) = batches.message().await? {
                sink.send((std::mem::take(&mut is_first), batch)).await;
            }
            Ok(())
        });
        if batches.is_empty() {
            return;
        }
        for batch in batches {
            let Ok((is_first, mut batch)) = batch.inspect_err(|failure| daemon.report(failure))
            else {
                continue;
            };
            if is_first {
                self.rows.clear();
            }
            for record in std::mem::take(&mut batch.records) {
                let time = words::clock(record.time_micros);
                self.rows.push_front(Row { id: record.id.to_string(), time, record });
            }
            self.rows.truncate(MOST_RECORDS);
            self.latest = batch;
        }
        self.show_rows();
    }

    fn show_rows(&mut self) {
        // The selection stays with the newest call, unless the person has moved it.
        if self.calls.is_at_top() {
            self.calls.set(Vec::new());
        }
        let rows = self.rows.iter().filter(|row| self.shows_starts || !is_routine(&row.record));
        self.calls.set(rows.cloned().collect());
    }

    fn title(&self) -> String {
        let Filter { failed, server, workspace } = &self.filter;
        let parts = [
            Some(if workspace.is_empty() { "all workspaces" } else { "this workspace" }.to_owned()),
            words::filled(server).map(|server| format!("server {server}")),
            failed.then(|| "failed only".to_owned()),
            (self.latest.running > 0).then(|| format!("{} running", self.latest.running)),
            (self.latest.lost > 0).then(|| format!("{} not recorded", self.latest.lost)),
            self.latest.disabled.then(|| "recording is off".to_owned()),
        ];
        parts.into_iter().flatten().fold("Activity".to_owned(), |title, part| title + " · " + &part)
    }
}

impl Screen for ActivityView {
    fn update(&mut self, daemon: &DaemonState) {
        self.update_calls(daemon);
        let names = daemon.servers.servers.iter().map(|server| server.name.clone()).collect();
        let workspace = self.filter.workspace.clone();
        let key = (daemon.catalog_version(""), &self.filter.workspace);
        let follow = async |client, sink| load::follow(client, names, workspace, sink).await;
        match self.load_stream.poll_stream(daemon, key, follow).pop() {
            Some(Ok(loads)) => self.loads.set(loads),
            Some(Err(failure)) => daemon.report(&failure),
            None => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        let own = match self.servers_have_focus {
            true => [("Enter", "its calls"), ("Tab", "calls")],
            false => [("Enter", "details"), ("Tab", "servers")],
        };
        let filters = [("/", "filter"), ("f", "failed"), ("s", "starts"), ("w", "here")];
        let hints = [&own[..], &filters, &[("Esc", "back")]].concat();
        let inner =
            widgets::boxed(frame, area, &self.title(), self.calls.hints().unwrap_or(&hints));
        let load_rows = (self.loads.total() as u16 + 1)
            .min(inner.height / if self.servers_have_focus { 2 } else { 3 });
        let [loads, rule, calls] = Layout::vertical([
            Constraint::Length(load_rows),
            Constraint::Length(1),
            Constraint::Fill(1),
        ])
        .areas(inner);
        (self.loads.is_idle, self.calls.is_idle) =
            (!self.servers_have_focus, self.servers_have_focus);
        self.loads.draw(frame, loads, LOADING);
        let legend = format!(
            " {}, last {} minutes; context in tokens",
            words::count(self.loads.total(), "server"),
            load::WINDOW_MINUTES
        );
        widgets::put(
            frame,
            rule,
            [&text::rule(Line::default(), Line::styled(legend, theme::DIM), rule.width.into())],
        );
        let detail = self.calls.selected().map(|Row { record, .. }| {
            let sizes = format!(
                "sent {}, got {}",
                words::bytes(record.request_bytes),
                words::bytes(record.result_bytes)
            );
            let first = words::filled(words::summary(&record.reason)).map_or(sizes, String::from);
            [Line::raw(first), Line::styled(record.workspace.clone(), theme::DIM)]
        });
        let empty = if self.stream.is_waiting() { LOADING } else { "No calls yet." };
        self.calls.draw_with_detail(frame, calls, empty, DETAIL_ROWS, &detail.unwrap_or_default());
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        self.servers_have_focus &= key.code != KeyCode::Char('/');
        if if self.servers_have_focus { self.loads.key(key) } else { self.calls.key(key) } {
            return Step::Stay;
        }
        let filter = &mut self.filter;
        match key.code {
            KeyCode::Esc if !filter.server.is_empty() => filter.server.clear(),
            KeyCode::Esc | KeyCode::Char('q') => return Step::Close,
            KeyCode::Tab | KeyCode::BackTab => self.servers_have_focus ^= true,
            KeyCode::Char('f') => filter.failed ^= true,
            KeyCode::Char('s') => {
                self.shows_starts ^= true;
                self.show_rows();
            }
            KeyCode::Char('w') if filter.workspace.is_empty() => {
                filter.workspace.clone_from(&daemon.servers.workspace)
            }
            KeyCode::Char('w') => filter.workspace.clear(),
            KeyCode::Enter if self.servers_have_focus => {
                filter.server =
                    self.loads.selected().map(|load| load.name.clone()).unwrap_or_default();
                self.servers_have_focus = false;
            }
            KeyCode::Enter => {
                return self
                    .calls
                    .selected()
                    .map_or(Step::Stay, |row| Step::open(details(&row.record)));
            }
            _ => {}
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        self.calls.paste(text);
    }
}

fn details(record: &ActivityRecord) -> Page {
    let id = record.id;
    Page::fetched(format!("Activity › {}", words::activity_subject(record)), async move |client| {
        let record =
            clients::activity(&client.link).get(GetActivityRequest { id }).await?.into_inner();
        let facts =
            words::activity_facts(&record).into_iter().filter(|(_, value)| !value.is_empty());
        let fact = |(label, value): (_, String)| {
            text::labelled(Span::styled(label, theme::DIM), 9, value.replace('\n', " "))
        };
        let mut lines: Vec<_> = facts.map(fact).collect();
        if let Some(sent) = &record.arguments {
            lines.extend([Line::default(), text::heading("Arguments")]);
            lines.extend(arguments::lines("  ", sent.as_bytes()));
        }
        if let Some(result) = &record.result {
            lines.extend([Line::default(), text::heading("Result")]);
            lines.extend(code::lines(&json::pretty(result.as_bytes()), "json"));
        } else if record.arguments.is_none() {
            let note =
                "Arguments and results are kept only for a server that has \"record_content\".";
            lines.extend([Line::default(), Line::styled(note, theme::DIM)]);
        }
        Ok(lines.into())
    })
}
