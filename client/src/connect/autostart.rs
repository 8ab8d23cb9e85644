//! Starts the daemon, once, however many clients miss it at the same time.

use std::env;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::time::Duration;

use clarvis_proto::endpoint::{self, Lock, Places, Stream};
use clarvis_proto::v1::ProblemKind;

use super::{dial, off_thread, unreachable, unusable_home};
use crate::failure::{Failure, Result};
use crate::platform::{self, service};

/// A new daemon may first have to wait for the old one to stop.
const START_LIMIT: Duration = Duration::from_secs(60);

const MAX_ERROR_TEXT: u64 = 16 << 10;

pub async fn start(places: &Places) -> Result<Stream> {
    let lock = Lock::start(places).map_err(unusable_home)?;
    let _lock = if lock.try_take().map_err(unusable_home)? {
        lock
    } else {
        let taken = off_thread(move || lock.take().map(|()| lock));
        step("another client to start the daemon", taken).await?.map_err(unusable_home)?
    };
    if let Some(stream) = dial(places).await? {
        return Ok(stream);
    }
    // Where the service manager cannot be reached, as from a host that strips the environment, a
    // daemon of our own does as well.
    let for_service = places.clone();
    if service::is_installed(places)
        && step("the service to start", off_thread(move || service::start(&for_service))).await?
        && let Some(stream) = dial(places).await?
    {
        return Ok(stream);
    }

    let program = daemon_program()?;
    let cannot_run = |error| unreachable(format!("cannot run {}: {error}", program.display()));
    let child = spawn(&program, places).map_err(cannot_run)?;
    let ready = step("the daemon to start", off_thread(move || await_readiness(child))).await?;
    let (error_text, status) = ready.map_err(cannot_run)?;
    // Even after an error message: it may have yielded to a daemon that started by other means.
    match dial(places).await {
        Ok(Some(stream)) => Ok(stream),
        Err(failure) if error_text.is_empty() => Err(failure),
        _ => Err(died(&program, &error_text, status)),
    }
}

async fn step<T>(awaited: &str, future: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(START_LIMIT, future).await.map_err(|_| {
        let message = format!("waited {} s for {awaited}", START_LIMIT.as_secs());
        Failure::new(ProblemKind::TimedOut, message).hint("see `clarvis daemon logs`")
    })
}

/// The `clarvisd` beside this program, or else the one on `PATH`.
pub fn daemon_program() -> Result<PathBuf> {
    let name = format!("clarvisd{}", env::consts::EXE_SUFFIX);
    let own = env::current_exe()?;
    let own = endpoint::canonicalize(&own).unwrap_or(own);
    let beside = own.parent().unwrap_or(&own);
    let path = env::var_os("PATH").unwrap_or_default();
    // A relative entry would let a repository supply the daemon.
    let on_path = env::split_paths(&path).filter(|directory| directory.is_absolute());
    let directories = [beside.to_owned()].into_iter().chain(on_path);
    directories.map(|directory| directory.join(&name)).find(|file| file.is_file()).ok_or_else(
        || {
            unreachable(format!("cannot find {name} in {} or on PATH", beside.display()))
                .hint("install clarvis and clarvisd in the same directory")
        },
    )
}

fn spawn(program: &Path, places: &Places) -> io::Result<Child> {
    let mut command = platform::command(program);
    command.arg("--detach").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // It lives for weeks, and has no use for this shell's tokens.
    let kept = env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_for_the_daemon));
    command.env_clear().envs(kept).env("CLARVIS_HOME", places.root());
    command.envs(places.named_socket().map(|socket| ("CLARVIS_SOCKET", socket)));
    platform::spawn_detached(&mut command)
}

fn is_for_the_daemon(name: &str) -> bool {
    const OURS: &[&str] = &["CLARVIS_LOG", "CLARVIS_MANAGED_SETTINGS", "PATH", "PATHEXT", "TZ"];
    OURS.iter().chain(platform::DAEMON_VARIABLES).any(|kept| kept.eq_ignore_ascii_case(name))
}

/// The daemon closes stderr when it is listening, and says there why if it never will.
fn await_readiness(mut child: Child) -> io::Result<(String, Option<ExitStatus>)> {
    let mut error_text = Vec::new();
    let stderr = child.stderr.take().expect("it was piped");
    stderr.take(MAX_ERROR_TEXT).read_to_end(&mut error_text)?;
    let status = platform::reap_launcher(&mut child);
    Ok((String::from_utf8_lossy(&error_text).trim().to_owned(), status))
}

fn died(program: &Path, error_text: &str, status: Option<ExitStatus>) -> Failure {
    let fallback = format!("run {} by hand to see more", program.display());
    let (reason, hint) = error_text.rsplit_once("\nhint: ").unwrap_or((error_text, &fallback));
    let reason = match reason.trim_start_matches("error: ") {
        "" => "it gave no reason",
        reason => reason,
    };
    let status = status.filter(|status| !status.success());
    let status = status.map_or_else(String::new, |status| format!(" ({status})"));
    unreachable(format!("the daemon did not start{status}: {reason}")).hint(hint)
}
