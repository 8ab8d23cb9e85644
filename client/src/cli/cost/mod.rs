//! `clarvis mcp cost`.

use clap::Subcommand;
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::endpoint::Places;
use clarvis_proto::v1::cost_client::CostClient;
use clarvis_proto::v1::{Activity, CostEvent, CostReport, CostRequest, ServerCost, ToolCost};
use serde_json::{Value, json};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::follow::follow;
use crate::output::{self, ACCENT, BOLD};
use crate::table::{Cell, Table};
use crate::{clients, escape, words};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Estimate what tool definitions cost in a model's context, beside how often each was used
    Cost {
        /// Only this server's
        server: Option<String>,
    },
}

impl clients::Event for CostEvent {
    type Result = CostReport;

    fn split(self) -> (Option<Activity>, Option<CostReport>) {
        (self.activity, self.result)
    }
}

pub async fn run(context: &Context, Command::Cost { server }: Command) -> Result<()> {
    let (session, server) = (context.one_shot()?, server.unwrap_or_default());
    let link = connect().await?;
    let mut client = CostClient::new(link.clone()).max_decoding_message_size(MAX_GRPC_MESSAGE);
    let request = CostRequest { session, server, cached_only: false };
    let report = follow(&link, "Listing tools", client.estimate_cost(request)).await?;
    if context.json { output::json(&to_json(&report)) } else { print(&report) }
}

fn tools(report: &CostReport) -> impl Iterator<Item = &ToolCost> {
    report.servers.iter().flat_map(|server| &server.tools)
}

fn is_used(tool: &&ToolCost) -> bool {
    tool.calls.is_some_and(|calls| calls > 0)
}

fn calls(server: &ServerCost) -> Option<u64> {
    server.tools.iter().map(|tool| tool.calls).sum()
}

fn total_tokens(report: &CostReport) -> u64 {
    report.servers.iter().map(|server| server.tokens).sum()
}

/// A profile of the tools that were used, and what it would cost. `None` when none was.
fn used_profile(report: &CostReport) -> Option<(Value, u64)> {
    // A server chooses its tools' names, and a `*` in one must not widen the profile.
    let mut globs =
        Vec::from_iter(tools(report).filter(is_used).map(|tool| tool.id.replace('*', "?")));
    globs.sort();
    let tokens = report.servers.iter().filter(|server| calls(server) > Some(0)).map(|server| {
        let used = server.tools.iter().filter(is_used);
        server.instruction_tokens + used.map(|tool| tool.tokens).sum::<u64>()
    });
    (!globs.is_empty()).then(|| (json!({"tools": globs}), tokens.sum()))
}

fn to_json(report: &CostReport) -> Value {
    let tool = |tool: &ToolCost| json!({"id": tool.id, "tokens": tool.tokens, "calls": tool.calls});
    let server = |server: &ServerCost| {
        json!({
            "name": server.server,
            "tokens": server.tokens,
            "instruction_tokens": server.instruction_tokens,
            "calls": calls(server),
            "tools": Value::from_iter(server.tools.iter().map(tool)),
        })
    };
    let (profile, profile_tokens) = used_profile(report).unzip();
    json!({
        "tokens": total_tokens(report),
        "search_tokens": report.search_tokens,
        "servers": Value::from_iter(report.servers.iter().map(server)),
        "profile": profile,
        "profile_tokens": profile_tokens,
    })
}

fn print(report: &CostReport) -> Result<()> {
    if report.servers.is_empty() {
        output::note("No tools. `clarvis mcp list` shows the servers and their states.");
        return Ok(());
    }
    let mut table = Table::new(&["SERVER AND TOOL", "TOKENS", "CALLS"]);
    let mut row = |name: Cell, tokens: u64, calls: Option<u64>| {
        let calls = calls.map_or("-".to_owned(), |calls| calls.to_string());
        table.row([name, format!("{tokens:>6}").into(), format!("{calls:>5}").into()]);
    };
    for server in &report.servers {
        row(Cell::styled(BOLD, &server.server), server.tokens, calls(server));
        if server.instruction_tokens > 0 {
            row("  (instructions)".into(), server.instruction_tokens, None);
        }
        for tool in &server.tools {
            row(Cell::styled(ACCENT, format!("  {}", tool.id)), tool.tokens, tool.calls);
        }
    }
    table.print()?;
    output::line(format!(
        "\nAbout {} tokens in every request for {}, or {} with `clarvis mcp serve --search`.",
        total_tokens(report),
        words::count(tools(report).count(), "tool"),
        report.search_tokens
    ))?;
    match used_profile(report) {
        Some((profile, tokens)) => {
            let settings = json!({"profiles": {"used": profile}});
            output::line(format!(
                "The tools that were used take about {tokens}. To offer only those, add this to\n\
                 {} and pass `--profile used`:\n\n{}",
                words::path(&Places::from_env()?.root().join("settings.json").to_string_lossy()),
                escape::json(&format!("{settings:#}"))
            ))
        }
        None if tools(report).all(|tool| tool.calls.is_none()) => {
            output::line("Calls are not shown, since the activity record is off or cannot be read.")
        }
        None => output::line("The activity record has no call of these tools yet."),
    }
}
