//! `clarvis mcp try`: lists or calls a server that is saved nowhere.

use clarvis_proto::TRIAL_SERVER;
use clarvis_proto::v1::session_event::Event;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{ListRequest, ProblemKind, TrialRequest};

use super::catalog;
use super::deadline::{Deadline, Step};
use super::invoke::{self, CallFlags};
use crate::cli::settings::EntryArgs;
use crate::connect::connect;
use crate::context::{Context, by_id};
use crate::failure::{Failure, Result};

#[derive(clap::Args)]
pub struct Args {
    /// Show this tool, instead of listing them all
    #[arg(long, value_name = "TOOL", conflicts_with = "call")]
    tool: Option<String>,
    /// Call this tool, with arguments as for `mcp call`
    #[arg(long, value_names = ["TOOL", "ARGUMENT"], num_args = 1..)]
    call: Vec<String>,
    #[command(flatten)]
    flags: CallFlags,
    #[command(flatten)]
    entry: EntryArgs,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    use_server(context, args).await.map_err(|failure| {
        match failure.kind() {
            // The daemon's hints are about a saved entry, and this server has none.
            ProblemKind::NeedsLogin => failure.hint(
                "pass a credential with `--header`; for an OAuth login, save the server with \
             `clarvis mcp add` and run `clarvis mcp login`",
            ),
            _ => failure,
        }
    })
}

async fn use_server(context: &Context, args: Args) -> Result<()> {
    let entry_json = args.entry.entry_json()?;
    let request =
        TrialRequest { options: Some(context.options("cli")?), entry_json: entry_json.into() };
    let deadline = Deadline::after(args.flags.timeout);
    let opening = async {
        let link = connect().await?;
        let mut events = SessionsClient::new(link.clone()).open_trial(request).await?.into_inner();
        match events.message().await?.and_then(|event| event.event) {
            Some(Event::Opened(opened)) => Ok((link, opened, events)),
            _ => Err(Failure::cut_off()),
        }
    };
    // The server stops when the stream of events is dropped.
    let (link, opened, _events) = deadline.bound(Step::Connecting, opening).await?;
    let session = by_id(&opened.id);
    if let [tool, words @ ..] = &args.call[..] {
        let request = args.flags.request(session, format!("{TRIAL_SERVER}.{tool}"), words)?;
        return deadline.bound(Step::Calling, invoke::send_call(context, &link, request)).await;
    }
    let request = ListRequest { session, server: TRIAL_SERVER.into(), ..ListRequest::default() };
    let mut tools = deadline.bound(Step::Listing, catalog::list_tools(&link, request)).await?;
    for tool in &mut tools {
        tool.id.drain(..=TRIAL_SERVER.len());
    }
    match args.tool {
        None => catalog::print_tools(context, tools, "The server has no tools."),
        Some(name) => catalog::print_tool(context, &catalog::pick_tool(tools, &name)?, |words| {
            format!("In place of --tool, write: --call {words}")
        }),
    }
}
