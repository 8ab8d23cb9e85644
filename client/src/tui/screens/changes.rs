//! `/changes`: how a server's tools differ from those that were accepted.

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::tool_changes_client::ToolChangesClient;
use clarvis_proto::v1::{AcceptToolsRequest, DiffToolsRequest, ToolChange, ToolDiff};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::picker::{Choice, Picker};
use crate::connect::Link;
use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::message::Message;
use crate::tui::screen::{LOADING, Screen, Step};
use crate::tui::widgets::dialog::Dialog;
use crate::tui::widgets::{diff, text, theme};
use crate::words;

/// Without a name, it opens the only server that has withheld tools, or else asks which.
pub fn command(daemon: &DaemonState, name: &str) -> Step {
    let mut servers: Vec<_> = daemon.servers.servers.iter().collect();
    servers.sort_by_key(|server| server.withheld_tools.is_empty());
    let changed = servers.iter().filter(|server| !server.withheld_tools.is_empty()).count();
    match name {
        "" if changed == 1 => Step::open(Changes::new(&servers[0].name)),
        "" => {
            let choices = servers.iter().map(|server| {
                Choice::new(&server.name, &server.name, &server.withheld_tools.join(", "))
            });
            let picker = Picker::new("Whose changes?", "No servers.", |_, name| {
                Step::replace(Changes::new(name))
            });
            Step::open(picker.with_choices(choices.collect()))
        }
        name => Step::open(Changes::new(name)),
    }
}

pub struct Changes {
    server: String,
    fetch: Fetch<ToolDiff>,
    /// Identifies the changes that are on the screen.
    digest: Option<String>,
    /// True accepts them.
    dialog: Dialog<bool>,
}

fn service(link: Link) -> ToolChangesClient<Link> {
    ToolChangesClient::new(link).max_decoding_message_size(MAX_GRPC_MESSAGE)
}

fn note(server: &str, body: Vec<Line<'static>>) -> Dialog<bool> {
    Dialog::new(format!("MCP › {server} › changes"), body, vec![(false, "Close")], "close")
}

fn review(ToolDiff { server, changes, withholds, .. }: &ToolDiff) -> Dialog<bool> {
    if changes.is_empty() {
        return note(server, vec![Line::raw("Its tools are as you accepted them.")]);
    }
    let mut body = Vec::new();
    for ToolChange { tool, before, after } in changes {
        let what = match (before, after) {
            (None, _) => "new",
            (_, None) => "removed",
            _ => "changed",
        };
        body.extend([
            Line::default(),
            text::heading(format!(
                "{}: {what}",
                words::filled(tool).unwrap_or("The server's instructions")
            )),
        ]);
        body.extend(diff::lines(
            before.as_deref().unwrap_or_default(),
            after.as_deref().unwrap_or_default(),
        ));
    }
    let state = match withholds {
        true => "New and changed tools are withheld from every host until you accept them.",
        false => "The tools are in use already. Accepting clears this list.",
    };
    let title = format!("Accept {} to {server}?", words::count(changes.len(), "change"));
    Dialog::new(title, body, vec![(true, "Accept"), (false, "Not now")], "close")
        .with_heading(vec![Line::styled(state, theme::CAUTION)])
}

impl Changes {
    pub fn new(server: &str) -> Self {
        let dialog = note(server, vec![Line::styled(LOADING, theme::DIM)]);
        Self { server: server.into(), fetch: Fetch::default(), digest: None, dialog }
    }
}

impl Screen for Changes {
    fn update(&mut self, daemon: &DaemonState) {
        let server = self.server.clone();
        let answer = self.fetch.poll(daemon, daemon.catalog_version(&server), async |client| {
            let request = DiffToolsRequest { session: client.session(), server };
            Ok(service(client.link).diff(request).await?.into_inner())
        });
        match answer {
            // Further changes take the focus off Accept.
            Some(Ok(diff)) if self.digest.as_ref() != Some(&diff.digest) => {
                daemon.post(Message::DismissNotices);
                (self.dialog, self.digest) = (review(&diff), Some(diff.digest));
            }
            Some(Err(failure)) => {
                (self.dialog, self.digest) =
                    (note(&self.server, text::problem(failure.problem())), None)
            }
            _ => {}
        }
    }

    fn draw(&mut self, frame: &mut Frame<'_>, area: Rect, _: &DaemonState) {
        self.dialog.draw(frame, area);
    }

    fn key(&mut self, key: KeyEvent, daemon: &DaemonState) -> Step {
        match (self.dialog.key(key), self.digest.clone()) {
            (Some(true), Some(digest)) => {
                let server = self.server.clone();
                daemon.perform(async move |client| {
                    let request = AcceptToolsRequest {
                        session: client.session(),
                        server: server.clone(),
                        digest,
                    };
                    service(client.link).accept(request).await?;
                    Ok(Message::Say(format!("Accepted the changes to {server}.")))
                });
                Step::Close
            }
            (None, _) if key.code != KeyCode::Esc => Step::Stay,
            _ => Step::Close,
        }
    }

    fn paste(&mut self, _: &str) {
        self.dialog.paste();
    }
}
