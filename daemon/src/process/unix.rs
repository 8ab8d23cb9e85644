//! A tree is a process group, in a session of its own so that it cannot reach a terminal. On Linux
//! it also takes in the descendants that have left that group.

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{self, Pid, Signal};
use tokio::process::{Child, Command};

use super::watchdog::Registration;
pub use super::watchdog::Watchdog;
use super::{Pipes, TreeOptions, command};
#[cfg(target_os = "linux")]
use crate::platform::tree_mark;

pub struct Tree {
    leader: Child,
    group: Pid,
    #[cfg(target_os = "linux")]
    mark: Option<u64>,
    _registration: Registration,
}

impl Tree {
    /// Blocks until the program runs.
    pub fn spawn(
        watchdog: &Arc<Watchdog>,
        command: Command,
        options: &TreeOptions,
    ) -> io::Result<(Self, Pipes)> {
        let cleanup = options.container.as_ref().and_then(|container| container.cleanup_line());
        let (registration, notice) = watchdog.register(cleanup)?;
        let limits = options.limits.for_child();
        #[cfg(target_os = "linux")]
        let mark = options.ends_detached.then(|| registration.mark());
        #[cfg(target_os = "linux")]
        let mut leader = match cfg!(test) {
            // The program of the unit tests is no `clarvisd`.
            true => fork(command, limits, notice)?,
            false => super::starter::spawn(command, limits, mark, notice)?,
        };
        #[cfg(not(target_os = "linux"))]
        let mut leader = fork(command, limits, notice)?;
        let group = group_of(&leader);
        registration.started(group);
        let pipes = (leader.stdin.take(), leader.stdout.take(), leader.stderr.take());
        let tree = Self {
            leader,
            group,
            #[cfg(target_os = "linux")]
            mark,
            _registration: registration,
        };
        Ok((tree, pipes))
    }

    pub fn pid(&self) -> u32 {
        self.group.as_raw_pid().cast_unsigned()
    }

    /// Waits for the leader alone. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    /// The descendants that are in a process group of their own.
    #[cfg(target_os = "linux")]
    async fn strays(&self) -> Vec<Pid> {
        let (group, mark) = (self.group, self.mark);
        let is_stray = move |member: &tree_mark::Member| {
            (member.session == group.as_raw_pid() || Some(member.mark) == mark)
                && process::getpgid(Some(member.pid)) != Ok(group)
        };
        crate::work::blocking(move || Ok(tree_mark::find(is_stray))).await.unwrap_or_default()
    }

    #[cfg(not(target_os = "linux"))]
    async fn strays(&self) -> Vec<Pid> {
        Vec::new()
    }

    async fn signal(&self, signals: &[Signal]) {
        for signal in signals {
            let _ = process::kill_process_group(self.group, *signal);
        }
        for pid in self.strays().await {
            for signal in signals {
                let _ = process::kill_process(pid, *signal);
            }
        }
    }

    pub async fn is_empty(&mut self) -> bool {
        process::test_kill_process_group(self.group).is_err() && self.strays().await.is_empty()
    }

    pub async fn terminate(&mut self) {
        // A stopped process handles TERM only once it continues.
        self.signal(&[Signal::TERM, Signal::CONT]).await;
    }

    pub async fn kill(&mut self) {
        self.signal(&[Signal::KILL]).await;
    }
}

/// The process group of a child that leads one, and has not been awaited.
pub fn group_of(leader: &Child) -> Pid {
    let group = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    group.expect("a child has an id until it is awaited")
}

/// Other systems have no path to the daemon's own build, and so cannot use a `starter`.
#[expect(unsafe_code, reason = "platform code")]
fn fork(
    mut command: Command,
    limits: crate::platform::Limits,
    notice: super::watchdog::StartNotice,
) -> io::Result<Child> {
    let limits = crate::platform::ChildLimits::of(&limits);
    // SAFETY: between fork and exec this makes system calls only, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            notice.send(process::setsid()?)?;
            limits.apply();
            Ok(())
        });
    }
    command.spawn()
}

pub fn shell(line: &str, _env: &[(String, String)]) -> Command {
    let mut shell = command("/bin/sh");
    shell.args(["-c", line]);
    shell
}
