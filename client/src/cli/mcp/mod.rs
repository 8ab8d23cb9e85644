//! `clarvis mcp`.

use clap::Subcommand;

use super::{auth, hosts, settings};
use crate::bridge;
use crate::context::Context;
use crate::failure::Result;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    #[command(flatten)]
    Settings(settings::Command),
    #[command(flatten)]
    Auth(auth::Command),
    /// Serve your servers to another host, as one MCP server on stdio
    Serve(bridge::Args),
    #[command(flatten)]
    Hosts(hosts::Command),
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::Settings(command) => Box::pin(settings::run(context, command)).await,
        Command::Auth(command) => Box::pin(auth::run(context, command)).await,
        Command::Serve(args) => Box::pin(bridge::run(context, args)).await,
        Command::Hosts(command) => Box::pin(hosts::run(context, command)).await,
    }
}
