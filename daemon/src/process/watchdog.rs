//! A process outside the daemon that stops every tree if the daemon is killed.
//!
//! It is a shell script, which takes a tenth of the memory of a second `clarvisd` and does not
//! depend on an executable that an upgrade may replace.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::process::Child;

use super::supervisor::GRACE;
use super::{command, within};

const SCRIPT: &str = include_str!("watchdog.sh");

/// Starts with the first tree, and again with the next one if somebody kills it.
pub struct Watchdog {
    state: Mutex<State>,
    /// Where the script finds `sleep`.
    path: Option<OsString>,
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    last_ticket: u64,
    groups: HashMap<u64, Pid>,
}

struct Running {
    child: Child,
    input: Arc<PipeWriter>,
}

/// Keeps one tree on the watchdog's list until it is dropped.
pub struct Ticket {
    watchdog: Arc<Watchdog>,
    number: u64,
}

/// The child lists itself before `exec`, so at no moment does it run unlisted.
pub struct Enrolment {
    input: Arc<PipeWriter>,
    number: u64,
}

impl Watchdog {
    pub fn new(path: Option<&OsStr>) -> Self {
        Self { state: Mutex::default(), path: path.map(OsStr::to_owned) }
    }

    /// Blocks while the watchdog starts.
    pub fn admit(self: &Arc<Self>) -> io::Result<(Ticket, Enrolment)> {
        let mut state = self.state.lock();
        state.running.take_if(|running| !matches!(running.child.try_wait(), Ok(None)));
        let running = match state.running.take() {
            Some(running) => running,
            None => start(&state.groups, self.path.as_deref())?,
        };
        let input = state.running.insert(running).input.clone();
        state.last_ticket += 1;
        let number = state.last_ticket;
        Ok((Ticket { watchdog: self.clone(), number }, Enrolment { input, number }))
    }

    /// Ends the watchdog and reaps it.
    pub async fn dismiss(&self) {
        let running = self.state.lock().running.take();
        if let Some(Running { mut child, input }) = running {
            drop(input);
            within(GRACE, child.wait()).await;
        }
    }
}

fn start(groups: &HashMap<u64, Pid>, path: Option<&OsStr>) -> io::Result<Running> {
    let (output, input) = io::pipe()?;
    let mut shell = command("/bin/sh");
    // In the environment the script stays out of `ps`.
    shell.args(["-c", "eval \"$SCRIPT\"", "clarvis-watchdog"]);
    shell.env_clear().env("SCRIPT", SCRIPT).envs(path.map(|path| ("PATH", path)));
    shell.stdin(output).stdout(Stdio::null()).stderr(Stdio::null());
    let child = shell.current_dir("/").process_group(0).spawn().map_err(|error| {
        io::Error::other(format!("cannot start the watchdog with /bin/sh: {error}"))
    })?;
    let input = Arc::new(input);
    for (&number, &group) in groups {
        Enrolment { input: input.clone(), number }.send(group)?;
    }
    Ok(Running { child, input })
}

impl Enrolment {
    /// Allocates nothing. One short write is atomic, so lines from several children do not mix.
    pub fn send(&self, group: Pid) -> io::Result<()> {
        let mut line = io::Cursor::new([0; 48]);
        writeln!(line, "+ {} {}", self.number, group.as_raw_pid())?;
        (&*self.input).write_all(&line.get_ref()[..line.position() as usize])
    }
}

impl Ticket {
    /// Notes the group, for a watchdog that has to be started again.
    pub fn started(&self, group: Pid) {
        self.watchdog.state.lock().groups.insert(self.number, group);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut state = self.watchdog.state.lock();
        state.groups.remove(&self.number);
        if let Some(running) = &state.running {
            // If the watchdog is dead, it has no list to correct.
            let _ = (&*running.input).write_all(format!("- {}\n", self.number).as_bytes());
        }
    }
}
