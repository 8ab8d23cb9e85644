//! A tree is a Job Object. Windows ends it when the daemon's handle closes, so there is no
//! watchdog.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::Command;
use windows_sys::Win32::System::Threading::CREATE_NO_WINDOW;

use super::{Pipes, TreeOptions, command};
use crate::home::Home;

pub struct Watchdog;

impl Watchdog {
    pub fn new(_home: &Home) -> Arc<Self> {
        Arc::new(Self)
    }

    pub async fn dismiss(&self) {}
}

pub struct Tree {
    job: Box<dyn ChildWrapper>,
    pid: u32,
}

impl Tree {
    /// Blocks until the program runs. The standard library starts a `.cmd` or `.bat` file through
    /// `cmd`, with quoting that keeps each argument literal, and refuses one that it cannot quote.
    pub fn spawn(
        _watchdog: &Arc<Watchdog>,
        command: Command,
        _options: &TreeOptions,
    ) -> io::Result<(Self, Pipes)> {
        let mut command = CommandWrap::from(command);
        command.wrap(CreationFlags(CREATE_NO_WINDOW)).wrap(KillOnDrop).wrap(JobObject);
        let mut job = command.spawn()?;
        let pid = job.id().expect("a child has an id until it is awaited");
        let pipes = (job.stdin().take(), job.stdout().take(), job.stderr().take());
        Ok((Self { job, pid }, pipes))
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the leader alone. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    pub async fn is_empty(&mut self) -> bool {
        !matches!(self.job.try_wait(), Ok(None))
    }

    /// Windows has nothing gentler for a process without a window.
    pub async fn terminate(&mut self) {
        self.kill().await;
    }

    pub async fn kill(&mut self) {
        let _ = self.job.start_kill();
    }
}

pub fn shell(line: &str, env: &[(String, String)]) -> Command {
    let named = env.iter().find(|(name, _)| name.eq_ignore_ascii_case("ComSpec"));
    let mut shell = command(named.map_or("cmd.exe", |(_, path)| path));
    // With /s, `cmd` strips the outer quotes and takes the rest as it is.
    shell.args(["/d", "/s", "/c"]).raw_arg(format!("\"{line}\""));
    shell
}
