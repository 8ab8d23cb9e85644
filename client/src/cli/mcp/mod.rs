//! `clarvis mcp`.

mod arguments;
mod catalog;
mod deadline;
mod describe;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod invoke;
mod result;
mod servers;
mod trial;

use clap::Subcommand;
use clarvis_proto::v1::{ListServersRequest, ServerLogRequest};

use super::{activity, auth, changes, cost, hosts, packages, registry, settings};
use crate::bridge;
use crate::context::Context;
use crate::failure::Result;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the configured servers, without starting any
    List {
        /// Connect to each server first, and fail if one cannot be used
        #[arg(long)]
        check: bool,
    },
    /// Show a server's state, entry, last error and processes
    Get {
        /// The server's name
        #[arg(id = "server", value_name = "NAME")]
        name: String,
    },
    /// List tools, or show one with its arguments and an example
    Tools {
        /// Only this server's tools, or this one tool
        #[arg(value_name = "SERVER[.TOOL]")]
        server: Option<String>,
        /// Keep the tools that match these words, best first
        #[arg(long, value_name = "WORDS", num_args = 1..)]
        search: Vec<String>,
    },
    /// Call a tool
    Call(invoke::CallArgs),
    /// List or call the tools of a server, without saving it
    Try(trial::Args),
    /// List prompts
    Prompts {
        /// Only this server's
        server: Option<String>,
    },
    /// Fill in a prompt, and print its messages
    Prompt(invoke::PromptArgs),
    /// List resources and resource templates
    Resources {
        /// Only this server's
        server: Option<String>,
    },
    /// Read a resource
    Read {
        /// The server's name
        server: String,
        /// The resource's URI
        uri: String,
    },
    #[command(flatten)]
    Settings(settings::Command),
    /// Drop a server's connection, forget its failures, and connect again
    Reconnect {
        /// The server's name
        #[arg(id = "server", value_name = "NAME")]
        name: String,
    },
    /// Print what a server wrote to stderr, and its starts and exits
    Logs {
        /// The server's name
        #[arg(id = "server", value_name = "NAME")]
        name: String,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
    },
    /// Show a server's messages as they pass, with credentials masked
    Trace {
        /// The server's name
        #[arg(id = "server", value_name = "NAME")]
        name: String,
    },
    #[command(flatten)]
    Auth(auth::Command),
    /// Serve your servers to another host, as one MCP server on stdio
    Serve(bridge::Args),
    #[command(flatten)]
    Hosts(hosts::Command),
    #[command(flatten)]
    Changes(changes::Command),
    #[command(flatten)]
    Cost(cost::Command),
    #[command(flatten)]
    Packages(packages::Command),
    #[command(flatten)]
    Registry(registry::Command),
}

pub async fn run(context: &Context, command: Command) -> Result<()> {
    match command {
        Command::List { check } => {
            servers::list(context, ListServersRequest { session: context.one_shot()?, check }).await
        }
        Command::Get { name } => servers::get(context, name).await,
        Command::Reconnect { name } => servers::reconnect(context, name).await,
        Command::Logs { name, follow } => {
            let request = ServerLogRequest { session: context.one_shot()?, server: name, follow };
            servers::logs(context, request).await
        }
        Command::Trace { name } => activity::trace::run(context, name).await,
        Command::Tools { server, search } => {
            catalog::tools(context, server, search.join(" ")).await
        }
        Command::Prompts { server } => catalog::prompts(context, server).await,
        Command::Resources { server } => catalog::resources(context, server).await,
        Command::Call(args) => invoke::call(context, args).await,
        Command::Try(args) => Box::pin(trial::run(context, args)).await,
        Command::Prompt(args) => invoke::prompt(context, args).await,
        Command::Read { server, uri } => invoke::read(context, server, uri).await,
        Command::Settings(command) => Box::pin(settings::run(context, command)).await,
        Command::Auth(command) => Box::pin(auth::run(context, command)).await,
        Command::Serve(args) => Box::pin(bridge::run(context, args)).await,
        Command::Changes(command) => Box::pin(changes::run(context, command)).await,
        Command::Cost(command) => Box::pin(cost::run(context, command)).await,
        Command::Packages(command) => Box::pin(packages::run(context, command)).await,
        Command::Registry(command) => Box::pin(registry::run(context, command)).await,
        Command::Hosts(command) => Box::pin(hosts::run(context, command)).await,
    }
}
