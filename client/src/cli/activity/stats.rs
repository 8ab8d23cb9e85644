//! `clarvis activity stats`.

use std::io::{self, IsTerminal};

use clarvis_proto::v1::{ActivityGroup, ActivityGrouping, ActivityQuery, ActivityStatsRequest};
use serde_json::{Value, json};

use super::warn_of_loss;
use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, ACCENT, BAD, PLAIN};
use crate::table::{Cell, Table};
use crate::{clients, words};

const BAR_WIDTH: f64 = 6.0;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Order {
    Calls,
    Failed,
    P50,
    P95,
    Tokens,
}

impl Order {
    fn figure(self, group: &ActivityGroup) -> f64 {
        match self {
            Self::Calls => group.calls as f64,
            Self::Failed => group.failures as f64,
            Self::P50 => group.p50_ms,
            Self::P95 => group.p95_ms,
            Self::Tokens => group.result_tokens as f64,
        }
    }
}

/// A bar in eighths of a column, padded so that the figures after it line up.
fn bar(share: f64) -> String {
    let eighths = (share * BAR_WIDTH * 8.0).ceil() as usize;
    let last = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8];
    format!("{:<1$} ", "█".repeat(eighths / 8) + last, BAR_WIDTH as usize)
}

pub async fn run(
    context: &Context,
    query: ActivityQuery,
    by: ActivityGrouping,
    title: &str,
    order: Order,
) -> Result<()> {
    let request = ActivityStatsRequest { query: Some(query), by: by.into() };
    let mut stats = clients::activity(&connect().await?).stats(request).await?.into_inner();
    warn_of_loss(stats.lost);
    stats.groups.sort_by(|one, other| order.figure(other).total_cmp(&order.figure(one)));
    if context.json {
        let reports = stats.groups.iter().map(|group| {
            json!({
                "name": group.name,
                "calls": group.calls,
                "failures": group.failures,
                "p50_ms": group.p50_ms,
                "p95_ms": group.p95_ms,
                "result_tokens": group.result_tokens,
            })
        });
        return output::json(&reports.collect::<Value>());
    }
    let Some(busiest) = stats.groups.iter().map(|group| group.calls).max() else {
        output::note("No tool call matches.");
        return Ok(());
    };
    let slowest = stats.groups.iter().map(|group| group.p95_ms).fold(f64::MIN_POSITIVE, f64::max);
    let has_bars = io::stdout().is_terminal();
    let with_bar = |share, figure: String| if has_bars { bar(share) + &figure } else { figure };
    let mut table = Table::new(&[title, "CALLS", "FAILED", "P50", "P95", "RESULT TOKENS"]);
    for group in &stats.groups {
        table.row([
            Cell::styled(ACCENT, &group.name),
            with_bar(group.calls as f64 / busiest as f64, group.calls.to_string()).into(),
            Cell::styled(if group.failures > 0 { BAD } else { PLAIN }, group.failures.to_string()),
            words::latency(group.p50_ms).into(),
            with_bar(group.p95_ms / slowest, words::latency(group.p95_ms)).into(),
            words::tokens(group.result_tokens).into(),
        ]);
    }
    table.print()
}
