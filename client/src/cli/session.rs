//! `clarvis session`.

use clap::builder::NonEmptyStringValueParser;
use clarvis_proto::v1::sessions_client::SessionsClient;
use clarvis_proto::v1::{
    CloseSessionRequest, ListSessionsRequest, ProblemKind, SessionInfo, SessionOptions,
};
use serde_json::{Value, json};

use crate::connect::connect_if_running;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};
use crate::table::Table;
use crate::words;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the daemon's sessions, in all workspaces
    List,
    /// End a named session of this workspace, and stop its private servers
    Close {
        /// The name that was given to --session
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        name: String,
    },
}

/// Starts no daemon, since one that is not running has no sessions.
pub async fn run(context: &Context, args: Args) -> Result<()> {
    match args.command {
        Command::List => list(context).await,
        Command::Close { name } => close(context, name).await,
    }
}

pub(super) fn to_json(session: &SessionInfo) -> Value {
    json!({
        "id": session.id,
        "name": words::filled(&session.name),
        "workspace": session.workspace,
        "owner": session.owner,
        "frontend": session.frontend,
        "client": words::filled(&session.client),
        "profile": words::filled(&session.profile),
        "age_seconds": session.age_seconds,
        "idle_seconds": session.idle_seconds,
        "servers": session.servers,
    })
}

async fn list(context: &Context) -> Result<()> {
    let sessions = match connect_if_running().await? {
        Some(link) => {
            SessionsClient::new(link).list(ListSessionsRequest {}).await?.into_inner().sessions
        }
        None => Vec::new(),
    };
    if context.json {
        return output::json(&sessions.iter().map(to_json).collect::<Value>());
    }
    if sessions.is_empty() {
        output::note("No sessions. `clarvis mcp call --session NAME` starts one that lasts.");
        return Ok(());
    }
    let mut table = Table::new(&["NAME", "CLIENT", "OWNER", "AGE", "IDLE", "SERVERS", "WORKSPACE"]);
    let or_dash = |text: String| if text.is_empty() { "-".to_owned() } else { text };
    for session in sessions {
        table.row([
            or_dash(session.name),
            session.client,
            session.owner,
            words::duration(session.age_seconds),
            words::duration(session.idle_seconds),
            or_dash(session.servers.join(", ")),
            session.workspace,
        ]);
    }
    table.print()
}

async fn close(context: &Context, name: String) -> Result<()> {
    let link = connect_if_running().await?.ok_or_else(|| {
        Failure::new(ProblemKind::NotFound, format!("no session is named `{name}`"))
            .hint("the daemon is not running, and sessions end with it")
    })?;
    let options = Some(SessionOptions { name: name.clone(), ..context.options("cli")? });
    SessionsClient::new(link).close(CloseSessionRequest { options }).await?;
    if context.json {
        return output::json(&json!({"closed": name}));
    }
    output::line(format!("Closed session {}.", paint(BOLD, &name)))
}
