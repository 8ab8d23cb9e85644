//! `clarvis mcp serve`. The daemon is the MCP server: this command only carries its bytes over
//! stdio (`relay`), or keeps its HTTP endpoint open (`endpoint`).

mod endpoint;
mod input;
mod relay;

use std::env;
use std::net::SocketAddr;

use clarvis_proto::v1::{self, LoginMode, activity};

use crate::context::Context;
use crate::failure::Result;
use crate::platform::stdio;
use crate::{follow, output};

#[derive(clap::Args)]
pub struct Args {
    /// Serve this server alone, under its own tool names
    #[arg(value_name = "SERVER")]
    server: Option<String>,
    /// Offer a search tool and a call tool instead of every tool
    #[arg(long)]
    search: bool,
    /// Serve streamable HTTP at /mcp instead of stdio; a bare port listens on 127.0.0.1
    #[arg(long, value_name = "[ADDRESS:]PORT", value_parser = endpoint::parse_address)]
    http: Option<SocketAddr>,
    /// Also accept HTTP requests that name this host, such as host.docker.internal
    #[arg(long, value_name = "NAME", requires = "http")]
    allow_host: Vec<String>,
    /// Serve your own entry of that name, even where a project has one too
    #[arg(long, value_enum, requires = "server")]
    scope: Option<Scope>,
    /// Start the server as the host that runs this command would have started it
    #[arg(long, requires = "server", conflicts_with = "http")]
    adopted: bool,
    /// The longest message that the host takes; a longer result is saved to a file [default: 10]
    #[arg(long, value_name = "MIB", value_parser = clap::value_parser!(u64).range(1..=1024))]
    max_message: Option<u64>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Scope {
    /// The entry that you have for every workspace
    User,
}

fn opening(context: &Context, args: &Args) -> Result<v1::BridgeOpen> {
    let mut options = context.options(if args.http.is_some() { "http" } else { "bridge" })?;
    // Questions go to the host, and a login must not hold up the other servers.
    options.can_ask = false;
    if options.login() == LoginMode::Wait {
        options.set_login(LoginMode::Background);
    }
    options.adopted = args.adopted;
    // A host passes on a reference to an unset variable as it is written.
    options.env.retain(|name, value| {
        *value != format!("${{{name}}}") && *value != format!("${{env:{name}}}")
    });
    let is_on_stdio = args.http.is_none();
    let project = env::var("CLAUDE_PROJECT_DIR").ok().filter(|path| {
        let path = std::path::Path::new(path);
        is_on_stdio && context.workspace.is_none() && path.is_absolute() && path.is_dir()
    });
    let scope = args.scope.map_or(v1::Scope::Unspecified, |scope| match scope {
        Scope::User => v1::Scope::User,
    });
    Ok(v1::BridgeOpen {
        options: Some(options),
        server: args.server.clone().unwrap_or_default(),
        scope: scope.into(),
        search: args.search,
        max_message: args.max_message.unwrap_or_default() << 20,
        process_group: stdio::process_group(),
        follow_roots: is_on_stdio && project.is_none() && context.workspace.is_none(),
        project_directory: project.unwrap_or_default(),
        ..Default::default()
    })
}

/// Stderr is the host's log for this server.
fn show(activity: v1::Activity) {
    match activity.kind {
        Some(activity::Kind::Login(prompt)) => follow::send_to_login(&prompt),
        Some(activity::Kind::Warning(problem)) => output::warning(&problem),
        Some(activity::Kind::LoginFinished(v1::LoginFinished {
            problem: Some(problem), ..
        })) => output::warning(&problem),
        _ => {}
    }
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    let open = opening(context, &args)?;
    match args.http {
        Some(address) => endpoint::run(context, open, address, args.allow_host).await,
        None => relay::run(open).await,
    }
}
