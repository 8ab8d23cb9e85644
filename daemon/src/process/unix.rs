//! A tree is a process group, in a session of its own so that it cannot reach a terminal.

#![allow(unsafe_code, reason = "platform code")]

use std::io;
use std::process::ExitStatus;
use std::sync::Arc;

use rustix::process::{self, Pid, Signal};
use tokio::process::{Child, Command};

use super::watchdog::Ticket;
pub use super::watchdog::Watchdog as Keeper;
use super::{Pipes, command};
use crate::platform;

pub struct Tree {
    leader: Child,
    group: Pid,
    _ticket: Ticket,
}

impl Tree {
    /// Blocks until the program runs.
    pub fn spawn(keeper: &Arc<Keeper>, mut command: Command) -> io::Result<(Self, Pipes)> {
        let (ticket, enrolment) = keeper.admit()?;
        // SAFETY: between fork and exec this makes system calls only, and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                let group = process::setsid()?;
                platform::restore_descriptor_limit()?;
                enrolment.send(group)
            });
        }
        let mut leader = command.spawn()?;
        let group = leader.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let group = group.expect("a child has an id until it is awaited");
        ticket.started(group);
        let pipes = (leader.stdin.take(), leader.stdout.take(), leader.stderr.take());
        Ok((Self { leader, group, _ticket: ticket }, pipes))
    }

    pub fn pid(&self) -> u32 {
        self.group.as_raw_pid().cast_unsigned()
    }

    /// Waits for the leader alone. Safe to cancel and to repeat.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.leader.wait().await
    }

    pub fn is_empty(&mut self) -> bool {
        process::test_kill_process_group(self.group).is_err()
    }

    pub fn terminate(&mut self) {
        // A stopped process handles TERM only once it continues.
        if process::kill_process_group(self.group, Signal::TERM).is_ok() {
            let _ = process::kill_process_group(self.group, Signal::CONT);
        }
    }

    pub fn kill(&mut self) {
        let _ = process::kill_process_group(self.group, Signal::KILL);
    }
}

pub fn shell(line: &str, _env: &[(String, String)]) -> Command {
    let mut shell = command("/bin/sh");
    shell.args(["-c", line]);
    shell
}
