//! `clarvis conversations`.

use clarvis_proto::v1::conversation_entry::Entry;
use clarvis_proto::v1::{Conversation, ConversationRequest, ListConversationsRequest};
use serde_json::{Value, json};

use crate::connect::connect;
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::output::{self, BOLD, paint};
use crate::print::markdown::Markdown;
use crate::table::Table;
use crate::{clients, words};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// List this workspace's conversations, the latest first (the default)
    List,
    /// Print a conversation as Markdown
    Show {
        /// Its id, or the start of it [default: the latest]
        id: Option<String>,
    },
    /// Delete conversations
    #[command(visible_alias = "remove")]
    Delete {
        /// Each id, or the start of it
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    match args.command.unwrap_or(Command::List) {
        Command::List => list(context).await,
        Command::Show { id } => show(context, id.unwrap_or_default()).await,
        Command::Delete { ids } => delete(context, ids).await,
    }
}

fn describe(conversation: &Conversation) -> Value {
    let updated = jiff::Timestamp::from_second(conversation.updated_unix).unwrap_or_default();
    json!({
        "id": conversation.id,
        "title": conversation.title,
        "updated": updated.to_string(),
        "size_bytes": conversation.size_bytes,
    })
}

async fn list(context: &Context) -> Result<()> {
    let request = ListConversationsRequest { session: context.one_shot()? };
    let listed = clients::runs(&connect().await?).list_conversations(request).await?;
    let conversations = listed.into_inner().conversations;
    if context.json {
        return output::json(&Vec::from_iter(conversations.iter().map(describe)));
    }
    if conversations.is_empty() {
        output::note("This workspace has no conversations.");
        return Ok(());
    }
    let now = jiff::Timestamp::now().as_second();
    let mut table = Table::new(&["ID", "LAST USED", "SIZE", "TITLE"]).fitted();
    for Conversation { id, title, updated_unix, size_bytes } in conversations {
        let age = words::duration((now - updated_unix).try_into().unwrap_or(0));
        table.row([id, format!("{age} ago"), words::bytes(size_bytes), title]);
    }
    table.print()
}

async fn show(context: &Context, id: String) -> Result<()> {
    let request = ConversationRequest { session: context.one_shot()?, id };
    let mut parts = clients::runs(&connect().await?).load_conversation(request).await?.into_inner();
    let (mut transcript, mut report) = (Markdown::default(), Vec::new());
    while let Some(part) = parts.message().await? {
        for entry in part.entries.into_iter().filter_map(|entry| entry.entry) {
            match entry {
                _ if context.json => report.push(crate::print::jsonl::entry(&entry)),
                Entry::User(message) => transcript.user(&message)?,
                Entry::Text(text) => transcript.text(&text)?,
                Entry::ToolCall(call) => transcript.call(&call)?,
                Entry::ToolResult(result) => transcript.result(&result)?,
            }
        }
    }
    if context.json { output::json(&report) } else { transcript.finish() }
}

/// One that cannot be deleted does not keep the others.
async fn delete(context: &Context, ids: Vec<String>) -> Result<()> {
    let mut runs = clients::runs(&connect().await?);
    let (mut deleted, mut outcome) = (Vec::new(), Ok(()));
    for id in ids {
        match runs
            .delete_conversation(ConversationRequest { session: context.one_shot()?, id })
            .await
        {
            Ok(gone) if context.json => deleted.push(describe(gone.get_ref())),
            Ok(gone) => output::note(format!("Deleted {}.", paint(BOLD, &gone.get_ref().id))),
            Err(status) => {
                let failure = Failure::from(status);
                output::error(failure.problem());
                outcome = Err(Failure::silent(failure.exit_code()));
            }
        }
    }
    if context.json {
        output::json(&deleted)?;
    }
    outcome
}
