//! Starts the daemon, serves, drains and stops. `docs/service.md` describes this for users.

mod authority;
mod connection;
mod lock;
mod log;
mod overflow;
mod removal;
mod serve;
#[cfg(target_os = "linux")]
mod trim;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;
use std::{env, future};

use crate::error::{Kind, Result};
use crate::home::Home;
use crate::{platform, sample};

const VERSION: &str = env!("CARGO_PKG_VERSION");

const HELP: &str = "\
The daemon that owns your MCP connections and logins. `clarvis` starts it when it is needed.

Usage: clarvisd [--detach | --launchd]
       clarvisd sample

With no argument it runs in the foreground, until SIGTERM or Ctrl-C.

  sample         Serve the built-in sample MCP server on stdin and stdout
  --detach       Run in the background; stderr closes once it is ready
  --launchd      Run as a launchd agent
  -V, --version  Print the version
  -h, --help     Print this help

Environment:
  CLARVIS_HOME    Settings, state and logs [default: ~/.clarvis]
  CLARVIS_SOCKET  The socket [default: run/clarvisd.sock in CLARVIS_HOME]
  CLARVIS_LOG     error, warn, info or debug [default: info]";

/// Each thread caches small blocks from all over the heap, whose pages cannot be given back until
/// it ends. So idle threads must be gone before the heap is trimmed, two seconds into a pause.
const IDLE_THREAD_TIMEOUT: Duration = Duration::from_secs(1);

/// Who started the daemon. systemd is recognised by the socket that it passes.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Foreground,
    Detached,
    Launchd,
}

/// The whole program.
///
/// # Safety
///
/// This must be the first thing that the process does: it forks and edits the environment.
#[expect(unsafe_code, reason = "it calls the platform code that needs a single thread")]
pub unsafe fn main() -> ExitCode {
    let arguments: Vec<_> = env::args_os().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(|argument| argument.to_string_lossy()).collect();
    let arguments: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
    // SAFETY: passed on from the caller.
    let daemon = |start| unsafe { daemon(start) };
    let outcome = match arguments[..] {
        [] => daemon(Start::Foreground),
        ["--detach"] => daemon(Start::Detached),
        ["--launchd"] => daemon(Start::Launchd),
        ["sample"] => block_on(sample::serve()),
        #[cfg(target_os = "linux")]
        [crate::process::starter::ARGUMENT] => return crate::process::starter::main(),
        ["-V" | "--version"] => writeln!(io::stdout(), "clarvisd {VERSION}").map_err(Into::into),
        ["-h" | "--help"] => writeln!(io::stdout(), "{HELP}").map_err(Into::into),
        _ => Err(Kind::InvalidArgument
            .error(format!("unexpected arguments {arguments:?}"))
            .hint("see `clarvisd --help`; commands such as `mcp` belong to `clarvis`")),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {error}");
    match error.kind {
        // launchd would try again every second, for ever. A client shows the error when it falls
        // back on starting the daemon itself.
        _ if arguments == ["--launchd"] => ExitCode::SUCCESS,
        Kind::InvalidArgument => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

#[expect(unsafe_code, reason = "it calls the platform code that needs a single thread")]
unsafe fn daemon(start: Start) -> Result<()> {
    // SAFETY: there is one thread, and nothing has been opened.
    unsafe {
        if start == Start::Detached {
            platform::detach()?;
        }
        // The TLS library would read these at its first use, and give one shell's certificates to
        // every session.
        env::remove_var("SSL_CERT_FILE");
        env::remove_var("SSL_CERT_DIR");
    }
    platform::raise_descriptor_limit();
    #[cfg(target_os = "linux")]
    platform::memory::configure_heap();
    let home = Home::from_env()?;
    // Otherwise the directory that it was started in could not be unmounted, or on Windows deleted.
    env::set_current_dir(home.executable().ancestors().last().unwrap_or(home.root()))?;
    let log = log::init(home.places(), start)?;
    let outcome = block_on(serve::serve(home, start, &log));
    log.flush();
    outcome
}

fn block_on(program: impl Future<Output = Result<()>>) -> Result<()> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().thread_keep_alive(IDLE_THREAD_TIMEOUT).build()?;
    let outcome = runtime.block_on(program);
    // A blocked thread, such as one at a keyring's prompt, must not keep the process alive.
    runtime.shutdown_background();
    outcome
}

/// Shows systemd that the one runtime thread is not stuck. Never returns.
async fn report_liveness() {
    let Some(deadline) = platform::liveness_deadline() else { return future::pending().await };
    loop {
        platform::announce(platform::ServiceState::Alive);
        tokio::time::sleep((deadline / 2).max(Duration::from_millis(1))).await;
    }
}
