//! `clarvis mcp diff` and `accept`.

use std::time::Duration;

use clap::Subcommand;
use clarvis_proto::v1::tool_changes_client::ToolChangesClient;
use clarvis_proto::v1::{AcceptToolsRequest, DiffToolsRequest, ToolChange, ToolDiff};
use serde_json::{Value, json};
use similar::TextDiff;

use crate::connect::connect;
use crate::context::Context;
use crate::failure::Result;
use crate::output::{self, BAD, BOLD, DIM, GOOD, PLAIN, paint};
use crate::{escape, words};

/// After this long the diff of one tool is still right, and may be longer than it has to be.
const DIFF_TIMEOUT: Duration = Duration::from_millis(200);

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Show how a server's tools and instructions have changed
    Diff {
        /// The server's name
        server: String,
    },
    /// Accept the changes to a server's tools, and release those that are withheld
    Accept {
        /// The server's name
        server: String,
        /// Accept only if the changes still have this digest, which `mcp diff` shows
        #[arg(long)]
        digest: Option<String>,
    },
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    let mut client = ToolChangesClient::new(connect().await?).max_decoding_message_size(usize::MAX);
    let session = context.one_shot()?;
    let is_accepted = matches!(command, Command::Accept { .. });
    let diff = match command {
        Command::Diff { server } => client.diff(DiffToolsRequest { session, server }).await?,
        Command::Accept { server, digest } => {
            let digest = digest.unwrap_or_default();
            client.accept(AcceptToolsRequest { session, server, digest }).await?
        }
    };
    let diff = diff.get_ref();
    if context.json {
        return output::json(&to_json(diff));
    }
    let server = escape::line(&diff.server);
    if diff.changes.is_empty() {
        return output::line(format!("The tools of {server} have not changed."));
    }
    print_changes(&diff.changes)?;
    if is_accepted {
        let changes = words::count(diff.changes.len(), "change");
        return output::line(format!("Accepted {changes} to {server}."));
    }
    if diff.withholds {
        output::note("New and changed tools are withheld until you accept them.");
    }
    let name = shlex::try_quote(&server).unwrap_or("NAME".into());
    output::note(format!(
        "To accept this, run `clarvis mcp accept {name} --digest {}`.",
        diff.digest
    ));
    Ok(())
}

fn kind(change: &ToolChange) -> &'static str {
    match (&change.before, &change.after) {
        (None, _) => "new",
        (_, None) => "removed",
        _ => "changed",
    }
}

fn to_json(diff: &ToolDiff) -> Value {
    let change = |change: &ToolChange| {
        let tool = Some(&change.tool).filter(|tool| !tool.is_empty());
        json!({"tool": tool, "change": kind(change), "before": change.before, "after": change.after})
    };
    let changes: Vec<_> = diff.changes.iter().map(change).collect();
    json!({"server": diff.server, "digest": diff.digest, "withholds": diff.withholds, "changes": changes})
}

/// A heading, and then the lines of a unified diff. Nothing is escaped yet.
pub fn diff_lines(change: &ToolChange) -> Vec<String> {
    let mut lines = vec![match change.tool.as_str() {
        "" => format!("instructions ({})", kind(change)),
        tool => format!("tool {tool} ({})", kind(change)),
    }];
    let [before, after] = [&change.before, &change.after]
        .map(|text| text.iter().flat_map(|text| text.split('\n')).collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(DIFF_TIMEOUT).diff_slices(&before, &after);
    for (index, hunk) in diff.grouped_ops(3).iter().enumerate() {
        lines.extend((index > 0).then(|| "@@".to_owned()));
        let changes = hunk.iter().flat_map(|operation| diff.iter_changes(operation));
        lines.extend(changes.map(|line| format!("{}{}", line.tag(), line.value())));
    }
    lines
}

pub fn print_changes(changes: &[ToolChange]) -> Result<()> {
    changes.iter().try_for_each(print)
}

fn print(change: &ToolChange) -> Result<()> {
    for (index, line) in diff_lines(change).iter().enumerate() {
        let style = match line.chars().next() {
            _ if index == 0 => BOLD,
            Some('-') => BAD,
            Some('+') => GOOD,
            Some('@') => DIM,
            _ => PLAIN,
        };
        output::line(paint(style, line))?;
    }
    output::line("")
}
