//! `clarvis daemon`.

mod install;
mod logs;
mod status;

use std::time::{Duration, Instant};

use clarvis_proto::endpoint::{Lock, Places, Presence};
use clarvis_proto::v1::daemon_client::DaemonClient;
use clarvis_proto::v1::{DaemonStatus, DaemonStatusRequest, ProblemKind, StopRequest};
use serde_json::json;

use crate::connect::{Link, connect, connect_if_running};
use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::follow::ActivityDisplay;
use crate::{escape, output};

/// How long a daemon that has stopped may take to exit.
const EXIT_LIMIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the daemon, its sessions and its server processes; exits 3 if it is not running
    Status,
    /// Start the daemon, as any other command would
    Start,
    /// Stop the daemon and its servers, after giving running calls 30 seconds
    Stop(StopArgs),
    /// Stop the daemon and start it again
    Restart(StopArgs),
    /// Print the daemon's own log
    Logs(logs::Args),
    /// Run the daemon as a systemd user service, or as a launchd agent on macOS
    Install,
    /// Stop and remove that service; commands start the daemon themselves again
    Uninstall,
}

#[derive(clap::Args, Default)]
struct StopArgs {
    /// Do not wait for running calls
    #[arg(long)]
    force: bool,
}

pub async fn run(context: &Context, args: Args) -> Result<()> {
    match args.command {
        Command::Status => status::run(context).await,
        Command::Start => start(context).await,
        Command::Stop(how) => match stop(&how).await? {
            pid if context.json => output::json(&json!({"running": false, "stopped_pid": pid})),
            Some(pid) => output::line(format!("Stopped the daemon (pid {pid}).")),
            None => output::line("The daemon is not running."),
        },
        Command::Restart(how) => {
            stop(&how).await?;
            start(context).await
        }
        Command::Logs(args) => logs::run(context, args).await,
        Command::Install => install::install(context).await,
        Command::Uninstall => install::uninstall(context),
    }
}

async fn fetch_status(link: Link) -> Result<DaemonStatus> {
    Ok(DaemonClient::new(link).status(DaemonStatusRequest {}).await?.into_inner())
}

async fn start(context: &Context) -> Result<()> {
    let status = fetch_status(connect().await?).await?;
    if context.json {
        return output::json(&status::to_json(&status));
    }
    let (pid, version) = (status.pid, escape::line(&status.version));
    output::line(format!("The daemon is running (pid {pid}, version {version})."))
}

/// Returns the pid of the daemon once it has exited. This is the same under a service manager,
/// which does not restart a daemon that exits with success.
async fn stop(how: &StopArgs) -> Result<Option<u32>> {
    let Some(link) = connect_if_running().await? else { return Ok(None) };
    let mut client = DaemonClient::new(link.clone());
    let stopping = client.stop(StopRequest { force: how.force });
    let pid = ActivityDisplay::new(&link, "Waiting for running calls")
        .during(stopping)
        .await?
        .get_ref()
        .pid;

    // Waiting for the lock itself could mean waiting for a successor that took it first.
    let (places, began) = (Places::from_env()?, Instant::now());
    while Lock::daemon_is_alive(&places) && Presence::read(&places).is_some_and(|p| p.pid == pid) {
        if began.elapsed() > EXIT_LIMIT {
            let message = format!("the daemon (pid {pid}) has stopped serving, and did not exit");
            return Err(Failure::new(ProblemKind::TimedOut, message).hint("end that process"));
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(Some(pid))
}
