//! Calls a tool: a form made from its schema, and then the result.

use std::time::Instant;

use clarvis_proto::v1::{CallToolRequest, Progress, RawResult, Tool, activity};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;
use serde_json::Value;

use super::catalog::member;
use crate::failure::{Failure, Result};
use crate::form::{self, Reply, approval};
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::screen::{Screen, Step};
use crate::tui::screens::page::Page;
use crate::tui::widgets::form::Form;
use crate::tui::widgets::viewer::PageText;
use crate::tui::widgets::{self, arguments, text, theme};
use crate::{clients, words};

/// The form shows this much of a tool's description. The schema page has the rest.
const DESCRIPTION_LINES: usize = 4;

enum CallEvent {
    Progress(Progress),
    Result(RawResult),
}

enum Stage {
    Editing,
    /// Dropping it cancels the call.
    Running {
        events: Fetch<CallEvent>,
        began: Instant,
        progress: Option<Progress>,
    },
    Done(Box<Page>),
}

pub struct ToolCallScreen {
    tool: String,
    is_destructive: bool,
    form: Form,
    /// The JSON arguments of the last call.
    arguments: String,
    stage: Stage,
}

impl ToolCallScreen {
    pub fn new(tool: &Tool) -> Self {
        let fields = member(&tool.json, "inputSchema").map(form::fields).unwrap_or_default();
        let description: Vec<_> = tool.description.trim().lines().take(DESCRIPTION_LINES).collect();
        let mut form =
            Form::new(format!("Call {}", tool.id), &description.join("\n"), fields, "Call");
        let is_destructive = approval::is_destructive(&tool.json);
        if is_destructive {
            form = form.with_warning(approval::DESTRUCTIVE);
        }
        Self {
            tool: tool.id.clone(),
            is_destructive,
            form,
            arguments: String::new(),
            stage: Stage::Editing,
        }
    }

    fn start(&mut self, daemon: &DaemonState) {
        let request = CallToolRequest {
            tool: self.tool.clone(),
            arguments_json: self.arguments.clone().into(),
            ..CallToolRequest::default()
        };
        // A call must never be sent again by itself, as a fetch is after a reconnection.
        let events = Fetch::once(daemon, async move |mut client, mut sink| {
            let request = CallToolRequest { session: client.session(), ..request };
            let events = clients::mcp(&client.link).call_tool(request).await?;
            let result = clients::result(events, async |activity| match activity.kind {
                Some(activity::Kind::Progress(progress)) => {
                    sink.send(CallEvent::Progress(progress)).await
                }
                _ => client.outbox.activity(activity).await,
            });
            let result = result.await?;
            sink.send(CallEvent::Result(result)).await;
            Ok(())
        });
        match events {
            Some(events) => {
                self.stage = Stage::Running { events, began: Instant::now(), progress: None }
            }
            None => daemon.say("Not connected to the daemon, so nothing was called."),
        }
    }

    fn edit(&mut self) {
        self.form.reopen();
        self.stage = Stage::Editing;
    }
}

fn result_page(tool: &str, outcome: Result<RawResult, Failure>, began: Instant) -> Page {
    let took = words::latency(began.elapsed().as_secs_f64() * 1e3);
    match outcome {
        Ok(RawResult { json, is_error }) => {
            let status = if is_error { "✗ the tool reported an error" } else { "✓" };
            let title = format!("{tool} {status} {took}, {}", words::bytes(json.len() as u64));
            Page::new(title, PageText::of_result(&json))
        }
        Err(failure) => Page::new(format!("{tool} ✗ no result"), text::problem(failure.problem())),
    }
}

impl Screen for ToolCallScreen {
    fn update(&mut self, _: &DaemonState) {
        let Stage::Running { events, began, progress } = &mut self.stage else { return };
        for event in events.take_arrived() {
            let outcome = match event {
                Ok(CallEvent::Progress(report)) => {
                    *progress = Some(report);
                    continue;
                }
                Ok(CallEvent::Result(result)) => Ok(result),
                Err(failure) => Err(failure),
            };
            self.stage = Stage::Done(Box::new(result_page(&self.tool, outcome, *began)));
            return;
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        match &mut self.stage {
            Stage::Editing => self.form.draw(frame, area),
            Stage::Running { progress, .. } => {
                let inner = widgets::boxed(
                    frame,
                    area,
                    &format!("Calling {}…", self.tool),
                    &[("Esc", "cancel")],
                );
                let state = progress
                    .as_ref()
                    .map_or_else(|| "Waiting for the result.".into(), words::progress);
                let mut lines = vec![Line::styled(state, theme::ACCENT), Line::default()];
                lines.extend(
                    arguments::lines("", self.arguments.as_bytes())
                        .into_iter()
                        .take(inner.height.into()),
                );
                widgets::put(frame, inner, &text::wrap_all(&lines, inner.width.into()));
            }
            Stage::Done(page) => page.draw_with(frame, area, &[("e", "edit"), ("r", "run again")]),
        }
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        match &mut self.stage {
            Stage::Editing => match self.form.key(key) {
                Some(Reply::Send(content)) => {
                    self.arguments = Value::from(content).to_string();
                    self.start(daemon);
                }
                Some(_) => return Step::Close,
                None => {}
            },
            Stage::Running { .. } if key.code == KeyCode::Esc => {
                daemon.say("Cancelled the call. It may have taken effect.");
                self.edit();
            }
            Stage::Running { .. } => {}
            Stage::Done(page) => match page.common_key(key, daemon).map(|key| key.code) {
                Some(KeyCode::Esc | KeyCode::Char('q')) => return Step::Close,
                // One letter does not repeat a destructive call.
                Some(KeyCode::Char('r')) if !self.is_destructive => self.start(daemon),
                Some(KeyCode::Char('e' | 'r')) => self.edit(),
                _ => {}
            },
        }
        Step::Stay
    }

    fn paste(&mut self, text: &str) {
        match &mut self.stage {
            Stage::Editing => self.form.paste(text),
            Stage::Running { .. } => {}
            Stage::Done(page) => page.paste(text),
        }
    }
}
