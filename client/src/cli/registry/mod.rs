//! `clarvis mcp search`, and the part of `clarvis mcp add` that reads a `server.json`.

pub mod add;

use clap::Subcommand;
use clarvis_proto::MAX_GRPC_MESSAGE;
use clarvis_proto::v1::registry_client::RegistryClient;
use clarvis_proto::v1::{RegistryServer, SearchRegistryRequest};
use serde_json::{Value, json};

use crate::connect::{Link, connect};
use crate::context::Context;
use crate::failure::Result;
use crate::table::Table;
use crate::{escape, output, words};

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Find servers in the MCP registry
    Search {
        /// What the server's name and description must hold
        #[arg(required = true)]
        words: Vec<String>,
        /// The most servers to show
        #[arg(short = 'n', long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
        limit: u32,
    },
}

async fn client() -> Result<RegistryClient<Link>> {
    Ok(RegistryClient::new(connect().await?).max_decoding_message_size(MAX_GRPC_MESSAGE))
}

pub async fn run(context: &Context, Command::Search { words, limit }: Command) -> Result<()> {
    let request = SearchRegistryRequest { session: context.one_shot()?, words, limit };
    let found = client().await?.search_registry(request).await?.into_inner();
    if context.json {
        output::json(&found.servers.iter().map(report).collect::<Value>())?;
    } else if found.servers.is_empty() {
        output::note(format!("No server in {} matches.", escape::line(&found.registry)));
    } else {
        let mut table = Table::new(&["NAME", "VERSION", "METHODS", "DESCRIPTION"]).fitted();
        for server in &found.servers {
            let mark = if server.status == "deprecated" { "(deprecated) " } else { "" };
            let description = format!("{mark}{}", words::summary(&server.description));
            table.row([&server.name, &server.version, &server.methods.join(","), &description]);
        }
        table.print()?;
        output::note("Add one with `clarvis mcp add --from NAME`.");
    }
    if found.has_more {
        output::note("More servers may match. Add a word, or raise --limit.");
    }
    Ok(())
}

fn report(server: &RegistryServer) -> Value {
    json!({
        "name": server.name,
        "version": server.version,
        "description": server.description,
        "publisher": server.publisher,
        "repository": words::filled(&server.repository),
        "methods": server.methods,
        "status": words::filled(&server.status),
    })
}
