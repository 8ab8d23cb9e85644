//! The first screen.

use clarvis_proto::v1::{FindHostsRequest, FoundHost, Scope, TrustState};
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::tui::daemon::DaemonState;
use crate::tui::fetch::Fetch;
use crate::tui::widgets::{self, text, theme};
use crate::{clients, words};

#[derive(Default)]
pub struct Welcome {
    fetch: Fetch<Vec<FoundHost>>,
    /// The other hosts that have servers which do not go through Clarvis. Unset until known.
    hosts: Option<Vec<FoundHost>>,
}

fn tip(what: &'static str, why: impl Into<Line<'static>>) -> Line<'static> {
    text::labelled(Span::styled(format!("   {what}"), theme::ACCENT), 20, why)
}

impl Welcome {
    pub fn update(&mut self, daemon: &DaemonState) {
        let found = self.fetch.poll(daemon, daemon.servers.servers.len(), async |client| {
            let request = FindHostsRequest { session: client.session() };
            Ok(clients::hosts(&client.link).find(request).await?.into_inner().hosts)
        });
        // The screen is useful without the offer, so a failure is not reported.
        if let Some(found) = found.map(Result::unwrap_or_default) {
            self.hosts = Some(found.into_iter().filter(|host| host.own_servers > 0).collect());
        }
    }

    /// The parts of the screen. Those at the end give way when there is no room.
    fn sections(&self, daemon: &DaemonState, has_model: bool) -> Vec<Vec<Line<'static>>> {
        let version = Span::styled(concat!(" ", env!("CARGO_PKG_VERSION")), theme::DIM);
        let title = Line::from(vec![Span::styled(" Clarvis", theme::ACCENT.bold()), version]);
        let workspace = Line::styled(format!(" {}", daemon.servers.workspace), theme::DIM);
        let mut sections = vec![vec![title, workspace]];
        if daemon.run_options.is_none() {
            return sections;
        }
        let hosts = self.hosts.as_deref().unwrap_or_default();
        if !hosts.is_empty() {
            let count = hosts.iter().map(|host| host.own_servers as usize).sum();
            let titles: Vec<_> = hosts.iter().map(|host| host.title.as_str()).collect();
            sections.push(vec![
                text::heading(format!(
                    " Found {} in {}",
                    words::count(count, "MCP server"),
                    titles.join(", ")
                )),
                tip("clarvis setup", "in a shell, brings them here, and can be undone"),
            ]);
        }

        let own =
            daemon.servers.servers.iter().filter(|server| server.scope() != Scope::Builtin).count();
        let mut servers = vec![
            text::heading(match own {
                0 => " No MCP servers of your own yet".to_owned(),
                own => format!(" {}", words::count(own, "MCP server")),
            }),
            tip("/mcp", "browse servers and call their tools"),
            tip("/activity", "watch the calls that every host makes"),
        ];
        if matches!(daemon.servers.trust(), TrustState::Pending | TrustState::Denied) {
            servers.push(tip("/workspace-trust", "review this workspace's own servers"));
        }
        servers.extend((own == 0).then(|| tip("clarvis mcp add", "in a shell, adds a server")));
        sections.push(servers);
        sections.push(vec![
            text::heading(if has_model { " Conversations" } else { " No model is chosen yet" }),
            tip("/model", "choose a model, and save it as the default"),
            tip("/resume", "continue an earlier conversation"),
        ]);
        // This comes last, so that nothing above it moves once it is there.
        sections.extend(self.hosts.is_some().then(|| vec![tip("/help", "keys and commands")]));
        sections
    }

    pub fn draw(&self, frame: &mut Frame<'_>, area: Rect, daemon: &DaemonState, has_model: bool) {
        let mut rows = Vec::new();
        for section in self.sections(daemon, has_model) {
            let section = text::wrap_all(&section, area.width.into());
            if rows.len() + section.len() >= area.height.into() {
                break;
            }
            rows.push(Line::default());
            rows.extend(section);
        }
        widgets::put(frame, area, &rows);
    }
}
