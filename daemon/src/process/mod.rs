//! The one module that starts processes. Each is the leader of a tree, which ends with it.

mod container;
mod credentials;
mod exit;
mod job;
mod memory;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg(target_os = "linux")]
pub mod starter;
mod supervisor;
#[cfg(unix)]
mod watchdog;

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use container::Container;
pub use exit::{Exit, explain, notable_codes};
pub use job::{Job, Program};
pub use memory::{own_memory, tree_cpu_time, tree_memory};
pub use supervisor::Process;
use supervisor::TreeOptions;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::error::{Error, Kind, Result};
use crate::home::Home;
use crate::launch::{self, Launch};
use crate::work::blocking;

const MAX_SERVERS: usize = 512;

/// Hooks and other jobs count apart from servers, and wait for their turn.
const MAX_JOBS: usize = 512;

/// Starts process trees, and ends them all when the daemon stops or dies.
pub struct Spawner {
    watchdog: Arc<os::Watchdog>,
    servers: Arc<Semaphore>,
    jobs: Arc<Semaphore>,
    directory_jobs: job::DirectoryLimits,
    supervisors: TaskTracker,
    stopping: CancellationToken,
}

/// A running process with its three pipes.
pub struct Spawned {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub stderr: ChildStderr,
    pub process: Process,
}

impl Spawner {
    /// Must be called on the runtime.
    pub fn new(home: &Home) -> Self {
        Self {
            watchdog: os::Watchdog::new(home),
            servers: Arc::new(Semaphore::new(MAX_SERVERS)),
            jobs: Arc::new(Semaphore::new(MAX_JOBS)),
            directory_jobs: job::DirectoryLimits::default(),
            supervisors: TaskTracker::new(),
            stopping: CancellationToken::new(),
        }
    }

    /// Starts a stdio server as its entry has it.
    pub async fn spawn(&self, launch: &Launch) -> Result<Spawned> {
        let stdio = launch.stdio();
        let stdio = stdio.ok_or_else(|| Kind::Failed.error("a remote server has no process"))?;
        stdio.refusal.clone().map_or(Ok(()), Err)?;
        self.spawn_command(launch, stdio.command.clone()).await
    }

    /// Starts `server` as the process of `launch`. If this future is dropped, a process that did
    /// start is stopped.
    pub async fn spawn_command(
        &self,
        launch: &Launch,
        mut server: launch::Command,
    ) -> Result<Spawned> {
        let secrets = self.fetch_secrets(launch).await?;
        for text in server.args.iter_mut().chain(server.env.iter_mut().map(|(_, value)| value)) {
            *text = secrets.fill(text);
        }
        let permit = self.servers.clone().try_acquire_owned().map_err(|_| {
            Kind::LimitExceeded
                .error(format!("the limit of {MAX_SERVERS} server processes is reached"))
                .hint("close sessions (`clarvis session list`), or set `shared` on busy servers")
        })?;
        let container = Container::label(&mut server);
        // An engine's detached helpers remove the container, and some serve the user's others.
        let keeps_detached =
            container.is_some() || launch.stdio().is_some_and(|stdio| stdio.keep_detached);
        let options = TreeOptions {
            _permit: permit,
            exit_timeout: supervisor::GRACE,
            limits: launch.limits.clone(),
            ends_detached: !keeps_detached,
            container,
        };
        let mut command = command(&server.program);
        command.args(&server.args);
        self.start(command, &server.cwd, &server.env, options).await.map_err(|mut error| {
            error.message = launch.redactor.redact(&error.message).into_owned();
            error
        })
    }

    /// Stops every tree and waits for it. Nothing starts afterwards.
    pub async fn shutdown(&self) {
        self.stopping.cancel();
        self.supervisors.close();
        self.supervisors.wait().await;
        self.watchdog.dismiss().await;
    }

    async fn start(
        &self,
        mut command: Command,
        cwd: &Path,
        env: &[(String, String)],
        options: TreeOptions,
    ) -> Result<Spawned> {
        if self.stopping.is_cancelled() {
            return Err(Kind::Unreachable.error("the daemon is stopping").hint("try again"));
        }
        command.current_dir(cwd).env_clear().envs(env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let (watchdog, cwd) = (self.watchdog.clone(), cwd.to_owned());
        let (supervisors, stop) = (self.supervisors.clone(), self.stopping.child_token());
        // Spawning waits for the child's `exec`, which a slow disk can hold up for seconds.
        let tracked = self.supervisors.token();
        blocking(move || {
            let _tracked = tracked;
            let program = command.as_std().get_program().to_owned();
            let (tree, pipes) = os::Tree::spawn(&watchdog, command, &options)
                .map_err(|error| cannot_start(program.as_ref(), &cwd, &error))?;
            let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
                unreachable!("all three were piped above");
            };
            let process = Process::supervise(tree, options, stop, &supervisors);
            Ok(Spawned { stdin, stdout, stderr, process })
        })
        .await
    }
}

type Pipes = (Option<ChildStdin>, Option<ChildStdout>, Option<ChildStderr>);

#[expect(clippy::disallowed_methods, reason = "this is the module that spawns")]
fn command(program: impl AsRef<std::ffi::OsStr>) -> Command {
    Command::new(program)
}

/// The OS reports a missing directory and a missing interpreter as if the program were missing.
fn cannot_start(program: &Path, cwd: &Path, error: &io::Error) -> Error {
    let failure = |reason: &dyn std::fmt::Display| {
        Kind::Unreachable.error(format!("cannot start {}: {reason}", program.display()))
    };
    if !cwd.is_dir() {
        failure(&format_args!("its directory {} does not exist", cwd.display()))
    } else if error.kind() == io::ErrorKind::NotFound && program.is_file() {
        failure(&"the interpreter that it names does not exist")
            .hint("check its `#!` line, which must not end in a Windows line ending")
    } else {
        failure(error)
    }
}

/// Waits for `future`, and says whether it finished in time.
async fn within(limit: Duration, future: impl Future) -> bool {
    tokio::time::timeout(limit, future).await.is_ok()
}
