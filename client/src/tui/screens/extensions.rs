//! `/extensions`: servers, plugins and hooks at a glance.

use clarvis_proto::v1::plugins_client::PluginsClient;
use clarvis_proto::v1::{
    Hook, HookState, ListHooksRequest, ListPluginsRequest, ListServersRequest, Plugin, Server,
};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::page::Page;
use crate::tui::widgets::{text, theme};
use crate::{clients, words};

const DETAIL: &str = "    ";

pub fn page() -> Page {
    let page = Page::fetched("Extensions", async |client| {
        let request = ListServersRequest { session: client.session(), check: false };
        let servers =
            client.result(clients::mcp(&client.link).list_servers(request)).await?.servers;
        let mut plugins_client = PluginsClient::new(client.link.clone());
        let plugins = plugins_client
            .list_plugins(ListPluginsRequest { session: client.session() })
            .await?
            .into_inner()
            .plugins;
        let hooks = plugins_client
            .list_hooks(ListHooksRequest { session: client.session() })
            .await?
            .into_inner()
            .hooks;

        let names = servers
            .iter()
            .map(|server| &server.name)
            .chain(plugins.iter().map(|plugin| &plugin.name));
        let names = names.chain(hooks.iter().map(|hook| &hook.event));
        let width = names.map(|name| name.width()).max().unwrap_or(0).min(32) + 2;
        let mut lines = Vec::new();
        let mut section =
            |title: &str, count: usize, none: &'static str, rows: Vec<Line<'static>>| {
                lines.push(text::heading(format!("{title} ({count})")));
                lines.extend(rows);
                lines.extend((count == 0).then(|| Line::styled(none, theme::DIM)));
                lines.push(Line::default());
            };
        let rows = servers.iter().map(|one| server(one, width)).collect();
        section("MCP servers", servers.len(), "  Add one with `clarvis mcp add`.", rows);
        let rows = plugins.iter().flat_map(|one| plugin(one, width)).collect();
        section("Plugins", plugins.len(), "  Add one with `clarvis plugin install`.", rows);
        let rows = hooks.iter().flat_map(|one| hook(one, width)).collect();
        section("Hooks", hooks.len(), "  Add one under \"hooks\" in a settings file.", rows);
        Ok(lines.into())
    });
    page.live()
}

fn row(name: &str, width: usize, state: Span<'static>, about: String) -> Line<'static> {
    let padding = " ".repeat(16_usize.saturating_sub(state.width()));
    let about = Span::styled(format!("{padding}{about}"), theme::DIM);
    text::labelled(Span::styled(format!("  {name}"), theme::ACCENT), width, vec![state, about])
}

fn server(server: &Server, width: usize) -> Line<'static> {
    let tools =
        server.tool_count.map(|count| format!(", {}", words::count(count as usize, "tool")));
    let about = format!("{}{}", words::scope(server.scope()), tools.unwrap_or_default());
    row(&server.name, width, theme::state(server.state()), about)
}

fn plugin(plugin: &Plugin, width: usize) -> Vec<Line<'static>> {
    let state = match (&plugin.problem, plugin.enabled) {
        (Some(_), _) => Span::styled("✗ invalid", theme::BAD),
        (None, true) => Span::styled("● enabled", theme::GOOD),
        (None, false) => Span::raw("○ disabled"),
    };
    let (servers, agents) =
        (words::count(plugin.servers.len(), "server"), words::count(plugin.agents.len(), "agent"));
    let about = format!("{}, {servers}, {agents}", words::scope(plugin.scope()));
    let mut lines = vec![row(&plugin.name, width, state, about)];
    lines.extend(text::lines(DETAIL, words::summary(&plugin.description), theme::PLAIN));
    if !plugin.unsupported.is_empty() {
        lines.extend(text::lines(
            DETAIL,
            &format!("not run: {}", plugin.unsupported.join(", ")),
            theme::DIM,
        ));
    }
    lines.extend(
        plugin
            .problem
            .iter()
            .flat_map(|problem| text::lines(DETAIL, &problem.message, theme::PLAIN)),
    );
    lines
}

fn hook(hook: &Hook, width: usize) -> Vec<Line<'static>> {
    let state = match hook.state() {
        HookState::Active => Span::styled("● active", theme::GOOD),
        HookState::Withdrawn => Span::styled("◌ not trusted", theme::CAUTION),
        HookState::Invalid => Span::styled("✗ invalid", theme::BAD),
        HookState::Unsupported | HookState::Unspecified => Span::raw("○ unsupported"),
    };
    let tools = if hook.tools.is_empty() { "every tool".to_owned() } else { hook.tools.join(", ") };
    let mut lines = vec![row(
        words::filled(&hook.event).unwrap_or("hook"),
        width,
        state,
        format!("{}, {tools}", words::scope(hook.scope())),
    )];
    lines.extend(text::lines(DETAIL, &hook.command, theme::PLAIN));
    lines.extend(
        hook.problem.iter().flat_map(|problem| text::lines(DETAIL, &problem.message, theme::PLAIN)),
    );
    lines.extend(
        hook.source
            .iter()
            .flat_map(|source| text::lines(DETAIL, &words::location(source), theme::DIM)),
    );
    lines
}
