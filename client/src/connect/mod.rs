//! Connects to the daemon, starts it when it is not running, and replaces an idle older one.

mod autostart;
mod link;
mod upgrade;

use std::io;
use std::time::{Duration, Instant};

pub use autostart::daemon_program;
use clarvis_proto::endpoint::{self, Lock, Places, Presence, Stream};
use clarvis_proto::v1::ProblemKind;
pub use link::Link;

use crate::failure::{Failure, Result};

/// How long a daemon that exists may take to show a sign of life.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// What Codex and Claude Code set for a command that they run in a sandbox.
const SANDBOX_VARIABLES: [&str; 3] =
    ["CODEX_SANDBOX", "CODEX_SANDBOX_NETWORK_DISABLED", "SANDBOX_RUNTIME"];

/// One turn for a daemon that is stopping, one for an old one, and some for other clients' races.
const MAX_TURNS: usize = 5;

/// The usual case is one `connect` and one small file read, with no request of its own.
pub async fn connect() -> Result<Link> {
    let places = Places::from_env()?;
    for _ in 0..MAX_TURNS {
        let stream = match dial(&places).await? {
            Some(stream) => stream,
            None => autostart::start(&places).await?,
        };
        let Some(link) = Link::over(stream).await? else { continue };
        match upgrade::outgoing_daemon(&places).await {
            Some(pid) if upgrade::retire(&link, pid).await? => {}
            _ => return Ok(link),
        }
    }
    Err(unreachable("the daemon stops as soon as it has started").hint("see `clarvis daemon logs`"))
}

/// Starts nothing and replaces nothing.
pub async fn connect_if_running() -> Result<Option<Link>> {
    let places = Places::from_env()?;
    // systemd listens on behalf of a daemon that is not running, and a connection would start it.
    let is_this_homes = places.named_socket().is_none() || presence(&places).is_some();
    if is_this_homes && !Lock::daemon_is_alive(&places) {
        return Ok(None);
    }
    match dial(&places).await? {
        Some(stream) => Link::over(stream).await,
        None => Ok(None),
    }
}

/// What the daemon at our socket published about itself.
fn presence(places: &Places) -> Option<Presence> {
    Presence::read(places).filter(|presence| presence.is_at(&places.socket()))
}

/// `None` when nobody listens. A daemon with a full queue is slow and not dead, so it is waited for.
async fn dial(places: &Places) -> Result<Option<Stream>> {
    let (socket, began) = (places.socket(), Instant::now());
    loop {
        match endpoint::connect(&socket).await {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                if began.elapsed() > ANSWER_TIMEOUT {
                    return Err(not_answering());
                }
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            outcome => return outcome.map_err(unusable_home),
        }
    }
}

fn unreachable(message: impl Into<String>) -> Failure {
    Failure::new(ProblemKind::Unreachable, message)
}

fn unusable_home(error: io::Error) -> Failure {
    let is_sandboxed = SANDBOX_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
    let hint = match error.kind() {
        io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem if is_sandboxed => {
            "this command runs in an agent's sandbox, which blocks the daemon's socket: run it outside the sandbox, or give the agent `clarvis mcp serve` as an MCP server"
        }
        io::ErrorKind::PermissionDenied => {
            "in an agent's sandbox, allow the daemon's socket or run this outside it; elsewhere, CLARVIS_HOME and CLARVIS_SOCKET, or else ~/.clarvis, must be yours and writable"
        }
        _ => "CLARVIS_HOME and CLARVIS_SOCKET, or else ~/.clarvis, must be yours and writable",
    };
    unreachable(error.to_string()).hint(hint)
}

fn not_answering() -> Failure {
    let pid = Places::from_env().ok().as_ref().and_then(presence).map(|presence| presence.pid);
    let pid = pid.map_or_else(String::new, |pid| format!(" (pid {pid})"));
    let seconds = ANSWER_TIMEOUT.as_secs();
    Failure::new(ProblemKind::TimedOut, format!("the daemon{pid} did not answer in {seconds} s"))
        .hint(
            "it may be paused or stuck: see `clarvis daemon logs`, and resume or end that process",
        )
}

/// Runs `work` on a thread that nothing waits for at exit, so that it can be given up on.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver.await.expect("the thread does not panic")
}
