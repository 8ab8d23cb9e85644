//! The command tree. Each group of commands has a module with its arguments and a `run`.

mod activity;
mod auth;
mod changes;
mod completions;
mod conversations;
mod cost;
mod daemon;
mod doctor;
mod hosts;
mod mcp;
mod packages;
mod permissions;
mod plugin;
mod registry;
mod session;
mod settings;
mod setup;
mod token;
mod trust;
mod usage;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

#[cfg(fuzzing)]
pub use self::mcp::fuzz;
use crate::context::{Context, RunFlags};
use crate::failure::{Failure, Result};
use crate::{output, print, tui};

/// An MCP host whose servers and logins are shared by all your terminals and editors
///
/// With no command, opens the TUI.
#[derive(Parser)]
#[command(name = "clarvis", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    print: print::Flags,
    #[command(flatten)]
    run: RunFlags,
    #[command(flatten)]
    context: Context,
}

// `defer` builds a command's arguments only when it is the one in use.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Use and manage MCP servers
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// Review, approve or revoke what this workspace's own files would run
    Trust(trust::Args),
    /// Show what every agent and command asked of your servers
    Activity(activity::Args),
    #[command(flatten)]
    Permissions(permissions::Command),
    #[command(flatten)]
    Setup(setup::Command),
    #[command(flatten)]
    Token(token::Command),
    /// List and close sessions
    Session(session::Args),
    /// List, show and delete saved conversations
    Conversations(conversations::Args),
    /// Keep values for ${secret:NAME}
    Secret(auth::SecretArgs),
    /// Install and manage plugins
    Plugin(plugin::Args),
    /// Inspect and control the daemon
    Daemon(daemon::Args),
    /// Check the installation, the settings and the servers
    Doctor(doctor::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
}

/// The whole tree. Call `build` on it before walking it, since subcommands are deferred.
pub fn command() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    completions::intercept();
    let (failure, as_json) = match Cli::try_parse() {
        Err(error) => usage::explain(&error),
        Ok(cli) => {
            let as_json = cli.context.json;
            match block_on(dispatch(cli)) {
                Ok(()) => return ExitCode::SUCCESS,
                Err(failure) => (failure, as_json),
            }
        }
    };
    match (failure.is_silent(), as_json) {
        (true, _) => {}
        (false, true) => output::json_error(&failure),
        (false, false) => output::error(failure.problem()),
    }
    ExitCode::from(failure.exit_code())
}

fn block_on(command: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping it would wait for a read of stdin, and tear down what the exit frees anyway.
    std::mem::forget(runtime);
    outcome
}

async fn dispatch(Cli { command, print, run, context }: Cli) -> Result<()> {
    let context = &context;
    let Some(command) = command else {
        return if print.is_requested() {
            Box::pin(print::run(context, print, run)).await
        } else {
            Box::pin(tui::run(context, run)).await
        };
    };
    if print.is_requested() || run != RunFlags::default() {
        return Err(Failure::usage("the options of a model run cannot be used with a command")
            .hint("see `clarvis --help`"));
    }
    // Boxed, so that a command's stack frame is not as large as all the others' together.
    match command {
        Command::Mcp(command) => Box::pin(mcp::run(context, command)).await,
        Command::Trust(args) => Box::pin(trust::run(context, args)).await,
        Command::Activity(args) => Box::pin(activity::run(context, args)).await,
        Command::Permissions(command) => Box::pin(permissions::run(context, command)).await,
        Command::Setup(command) => Box::pin(setup::run(context, command)).await,
        Command::Token(command) => Box::pin(token::run(context, command)).await,
        Command::Session(args) => Box::pin(session::run(context, args)).await,
        Command::Conversations(args) => Box::pin(conversations::run(context, args)).await,
        Command::Secret(args) => Box::pin(auth::run_secret(context, args)).await,
        Command::Plugin(args) => Box::pin(plugin::run(context, args)).await,
        Command::Daemon(args) => Box::pin(daemon::run(context, args)).await,
        Command::Doctor(args) => Box::pin(doctor::run(context, args)).await,
        Command::Completions(args) => Box::pin(completions::run(context, args)).await,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_tree_is_consistent() {
        super::command().debug_assert();
    }
}
