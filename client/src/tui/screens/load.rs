//! Each server's rate of calls, latency, memory and context cost, for `/activity`.

use std::collections::BTreeMap;
use std::time::Duration;

use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::cost_client::CostClient;
use clarvis_proto::v1::daemon_client::DaemonClient;
use clarvis_proto::v1::{
    ActivityGroup, ActivityGrouping, ActivityQuery, ActivityStatsRequest, CostRequest,
    DaemonStatusRequest,
};
use ratatui::text::Span;

use crate::failure::Result;
use crate::tui::fetch::Sink;
use crate::tui::tasks::Client;
use crate::tui::widgets::list::Item;
use crate::tui::widgets::theme;
use crate::{clients, words};

pub const WINDOW_MINUTES: u64 = 10;
const REFRESH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub struct ServerLoad {
    pub name: String,
    calls: Option<ActivityGroup>,
    /// Of all its processes.
    memory_bytes: Option<u64>,
    /// What its tools' definitions take of a model's context.
    context_tokens: Option<u64>,
}

impl Item for ServerLoad {
    const HEADINGS: &[&str] =
        &["SERVER", "CALLS/MIN", "FAILED", "    P50", "    P95", "   MEMORY", "CONTEXT"];
    const KEPT_COLUMNS: usize = Self::HEADINGS.len();

    fn id(&self) -> &str {
        &self.name
    }

    fn cells(&self) -> Vec<Span<'_>> {
        let calls = self.calls.as_ref();
        let figures = [
            calls.map(|group| format!("{:.1}", group.calls as f64 / WINDOW_MINUTES as f64)),
            calls.map(|group| group.failures.to_string()),
            calls.map(|group| words::latency(group.p50_ms)),
            calls.map(|group| words::latency(group.p95_ms)),
            self.memory_bytes.map(words::bytes),
            self.context_tokens.map(words::tokens),
        ];
        let figures = figures.into_iter().zip(&Self::HEADINGS[1..]).map(|(figure, heading)| {
            let style = if figure.is_some() { theme::PLAIN } else { theme::DIM };
            Span::styled(format!("{:>1$}", figure.as_deref().unwrap_or("-"), heading.len()), style)
        });
        [Span::styled(&self.name, theme::BOLD)].into_iter().chain(figures).collect()
    }
}

/// Sends the load of the named servers and of any other that is busy, the busiest first, until it
/// is dropped. An empty `workspace` means all of them.
pub async fn follow(
    client: Client,
    names: Vec<String>,
    workspace: String,
    mut sink: Sink<Vec<ServerLoad>>,
) -> Result<()> {
    let mut known: BTreeMap<_, _> =
        names.into_iter().map(|name| (name, ServerLoad::default())).collect();
    let request =
        CostRequest { session: client.session(), cached_only: true, ..Default::default() };
    let mut cost = CostClient::new(client.link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE);
    // While the settings are broken there is no estimate, and the other figures still hold.
    for server in client.result(cost.estimate_cost(request)).await.unwrap_or_default().servers {
        known.entry(server.server).or_default().context_tokens = Some(server.tokens);
    }
    let query = ActivityQuery {
        since_seconds: WINDOW_MINUTES * 60,
        workspace: workspace.clone(),
        ..Default::default()
    };
    let request = ActivityStatsRequest { query: Some(query), by: ActivityGrouping::Server.into() };
    loop {
        let mut servers = known.clone();
        let stats = clients::activity(&client.link).stats(request.clone()).await?;
        for group in stats.into_inner().groups {
            let load = servers.entry(group.name.clone()).or_default();
            load.calls = Some(group);
        }
        let status = DaemonClient::new(client.link.clone()).status(DaemonStatusRequest {}).await?;
        for process in status.into_inner().processes {
            if workspace.is_empty()
                || process.workspace.is_empty()
                || process.workspace == workspace
            {
                *servers.entry(process.server).or_default().memory_bytes.get_or_insert(0) +=
                    process.memory_bytes;
            }
        }
        let mut loads: Vec<_> =
            servers.into_iter().map(|(name, load)| ServerLoad { name, ..load }).collect();
        loads.sort_by_key(|load| std::cmp::Reverse(load.calls.as_ref().map(|group| group.calls)));
        sink.send(loads).await;
        tokio::time::sleep(REFRESH_INTERVAL).await;
    }
}
