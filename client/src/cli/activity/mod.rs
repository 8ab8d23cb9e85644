//! `clarvis activity`.

mod records;
mod stats;
pub mod trace;

use clap::{Subcommand, ValueEnum};
use clarvis_proto::v1::{ActivityGrouping, ActivityQuery, ClearActivityRequest};
use jiff::{Span, SpanRelativeTo, Unit};
use serde_json::json;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::{clients, output, words};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    filter: Filter,
    /// Show at most this many of the newest records
    #[arg(short = 'n', long, value_name = "COUNT", default_value_t = 100)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    /// Keep printing new records
    #[arg(short, long)]
    follow: bool,
}

#[derive(clap::Args)]
struct Filter {
    /// Only the last so long, such as 30m, 2h or 1d
    #[arg(long, value_name = "DURATION", value_parser = seconds)]
    since: Option<u64>,
    /// Only this server
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
    /// Only matching tools, such as 'github.*'
    #[arg(long, value_name = "GLOB")]
    tool: Option<String>,
    /// Only this client, such as claude-code or cli
    #[arg(long, value_name = "NAME")]
    client: Option<String>,
    /// Only what did not succeed
    #[arg(long)]
    failed: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show one record in full
    Show {
        /// The number in the ID column
        id: u64,
    },
    /// Sum up tool calls: how many, how slow and how large
    Stats {
        /// What to make a row for
        #[arg(long, value_enum, default_value_t = Grouping::Tool)]
        by: Grouping,
        /// The column whose largest figure comes first
        #[arg(long, value_enum, default_value_t = stats::Order::Calls)]
        sort: stats::Order,
        #[command(flatten)]
        filter: Filter,
    },
    /// Delete every record
    Clear,
}

#[derive(Clone, Copy, ValueEnum)]
enum Grouping {
    Tool,
    Server,
    Client,
}

fn seconds(text: &str) -> Result<u64, &'static str> {
    let total = |span: Span| span.total((Unit::Second, SpanRelativeTo::days_are_24_hours())).ok();
    let seconds = text.parse().ok().and_then(total).filter(|seconds| *seconds > 0.0);
    seconds
        .map(|seconds| seconds.ceil() as u64)
        .ok_or("write a duration such as 90s, 30m, 2h or 7d")
}

impl Filter {
    /// Every workspace is shown, unless `--workspace` names one.
    fn query(self, context: &Context, limit: u32) -> Result<ActivityQuery> {
        let workspace = context.workspace.as_ref().map(fs_err::canonicalize).transpose()?;
        Ok(ActivityQuery {
            since_seconds: self.since.unwrap_or_default(),
            server: self.server.unwrap_or_default(),
            tool: self.tool.unwrap_or_default(),
            client: self.client.unwrap_or_default(),
            failed: self.failed,
            workspace: workspace.unwrap_or_default().to_string_lossy().into_owned(),
            limit,
        })
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    match args.command {
        None if args.follow => {
            records::follow(context, args.filter.query(context, args.limit)?).await
        }
        None => records::list(context, args.filter.query(context, args.limit)?).await,
        Some(Command::Show { id }) => records::show(context, id).await,
        Some(Command::Stats { by, sort, filter }) => {
            let (by, title) = match by {
                Grouping::Tool => (ActivityGrouping::Tool, "TOOL"),
                Grouping::Server => (ActivityGrouping::Server, "SERVER"),
                Grouping::Client => (ActivityGrouping::Client, "CLIENT"),
            };
            stats::run(context, filter.query(context, 0)?, by, title, sort).await
        }
        Some(Command::Clear) => {
            let cleared =
                clients::activity(&connect().await?).clear(ClearActivityRequest {}).await?;
            let deleted = cleared.get_ref().deleted;
            if context.json {
                return output::json(&json!({"deleted": deleted}));
            }
            output::line(format!("Deleted {}.", words::count(deleted as usize, "record")))
        }
    }
}

fn warn_of_loss(lost: u64) {
    if lost > 0 {
        let records = words::count(lost as usize, "record");
        output::note(format!("{records} could not be saved: `clarvis daemon logs` says why."));
    }
}
