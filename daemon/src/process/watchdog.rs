//! A process outside the daemon that stops every tree if the daemon is killed.
//!
//! It is a shell script, which takes a tenth of the memory of a second `clarvisd` and does not
//! depend on an executable that an upgrade may replace.

use std::collections::HashMap;
use std::io::{self, PipeWriter, Write};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::Pid;
use tokio::process::Child;
use tokio_util::task::TaskTracker;

use super::supervisor::GRACE;
use super::{command, within};
use crate::home::Home;
use crate::work::blocking;

const SCRIPT: &str = include_str!("watchdog.sh");

/// The pause before another try, when no new watchdog can be started.
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// A mark is this daemon's random prefix, followed by the tree's number in this many digits.
#[cfg(target_os = "linux")]
const TREE_DIGITS: u32 = 8;

/// Starts with the first tree, and again at once if somebody kills it.
pub struct Watchdog {
    home: Home,
    state: Mutex<State>,
    tasks: TaskTracker,
    #[cfg(target_os = "linux")]
    mark_prefix: u64,
}

#[derive(Default)]
struct State {
    /// The input of the watchdog that is running.
    input: Option<Arc<PipeWriter>>,
    is_dismissed: bool,
    last_tree: u64,
    trees: HashMap<u64, Listed>,
}

struct Listed {
    group: Option<Pid>,
    cleanup: Option<String>,
}

/// Keeps one tree on the watchdog's list until it is dropped.
pub struct Registration {
    watchdog: Arc<Watchdog>,
    tree: u64,
}

/// Lists a child before its `exec`, so that at no moment does its program run unlisted.
pub struct StartNotice {
    input: Arc<PipeWriter>,
    tree: u64,
}

impl Watchdog {
    /// Must be called on the runtime, by the daemon that holds the home's lock.
    pub fn new(home: &Home) -> Arc<Self> {
        let watchdog = Arc::new(Self {
            home: home.clone(),
            state: Mutex::default(),
            tasks: TaskTracker::new(),
            #[cfg(target_os = "linux")]
            mark_prefix: (1 << 32) + u64::from(u32::from_le_bytes(crate::secret::random())),
        });
        #[cfg(target_os = "linux")]
        {
            let (file, prefix) = (home.run().join("trees"), watchdog.mark_prefix);
            watchdog.tasks.spawn(blocking(move || end_leftovers(&file, prefix)));
        }
        watchdog
    }

    /// Lists a tree that is about to start. `cleanup` is a shell line. Blocks while the watchdog
    /// starts.
    pub fn register(
        self: &Arc<Self>,
        cleanup: Option<String>,
    ) -> io::Result<(Registration, StartNotice)> {
        let mut state = self.state.lock();
        let input = self.ensure_running(&mut state)?;
        state.last_tree += 1;
        let (tree, listed) = (state.last_tree, Listed { group: None, cleanup });
        listed.send(&input, tree)?;
        state.trees.insert(tree, listed);
        Ok((Registration { watchdog: self.clone(), tree }, StartNotice { input, tree }))
    }

    /// Ends the watchdog and reaps it.
    pub async fn dismiss(&self) {
        {
            let mut state = self.state.lock();
            (state.is_dismissed, state.input) = (true, None);
        }
        self.tasks.close();
        within(GRACE, self.tasks.wait()).await;
    }

    fn ensure_running(self: &Arc<Self>, state: &mut State) -> io::Result<Arc<PipeWriter>> {
        // Forgetting a tree that does not exist tells whether anything still reads the pipe.
        let is_read = |input: &&Arc<PipeWriter>| (&***input).write_all(b"- 0\n").is_ok();
        if let Some(input) = state.input.as_ref().filter(is_read) {
            return Ok(input.clone());
        }
        let (output, input) = io::pipe()?;
        let mut shell = command("/bin/sh");
        // In the environment the script stays out of `ps`.
        shell
            .args(["-c", "eval \"$SCRIPT\"", "clarvis-watchdog"])
            .env_clear()
            .env("SCRIPT", SCRIPT);
        shell.envs(self.home.search_path().map(|path| ("PATH", path)));
        #[cfg(target_os = "linux")]
        shell.env("MARKS", format!(r"{}[0-9]\{{{TREE_DIGITS}\}}", self.mark_prefix));
        shell.stdin(output).stdout(Stdio::null()).stderr(Stdio::null());
        let child = shell.current_dir("/").process_group(0).spawn().map_err(|error| {
            io::Error::other(format!("cannot start the watchdog with /bin/sh: {error}"))
        })?;
        self.tasks.spawn(self.clone().replace_when_killed(child));
        let input = state.input.insert(Arc::new(input)).clone();
        for (&tree, listed) in &state.trees {
            listed.send(&input, tree)?;
        }
        Ok(input)
    }

    /// Boxed, since it starts the watchdog that starts the next such task.
    fn replace_when_killed(
        self: Arc<Self>,
        mut child: Child,
    ) -> futures::future::BoxFuture<'static, ()> {
        Box::pin(async move {
            // One that exits by itself has been dismissed, or would only exit again.
            if child.wait().await.is_ok_and(|status| status.code().is_some()) {
                return;
            }
            tracing::warn!("the watchdog was killed");
            loop {
                let watchdog = self.clone();
                let restarted = blocking(move || {
                    let mut state = watchdog.state.lock();
                    if !state.is_dismissed && !state.trees.is_empty() {
                        watchdog.ensure_running(&mut state)?;
                    }
                    Ok(())
                });
                if restarted.await.is_ok() {
                    return;
                }
                tokio::time::sleep(RETRY_DELAY).await;
            }
        })
    }
}

/// Kills the servers of an earlier daemon that was killed together with its watchdog, and records
/// this daemon's marks for the next one. Blocks.
#[cfg(target_os = "linux")]
fn end_leftovers(file: &std::path::Path, prefix: u64) -> crate::error::Result<()> {
    use rustix::process::{Signal, kill_process};

    use crate::platform::tree_mark;

    // The path is in the record, so that a copy of the home never ends the original's servers.
    let header = format!("1 {} ", file.display());
    let earlier = std::fs::read_to_string(file).unwrap_or_default();
    if let Some(Ok(earlier)) = earlier.strip_prefix(&header).map(str::parse::<u64>) {
        for pid in tree_mark::find(|member| member.mark / 10_u64.pow(TREE_DIGITS) == earlier) {
            let _ = kill_process(pid, Signal::KILL);
        }
    }
    crate::store::private::update_cache(file, format!("{header}{prefix}").as_bytes())
}

impl Listed {
    fn send(&self, input: &Arc<PipeWriter>, tree: u64) -> io::Result<()> {
        if let Some(cleanup) = &self.cleanup {
            (&**input).write_all(format!("! {tree} {cleanup}\n").as_bytes())?;
        }
        self.group.map_or(Ok(()), |group| StartNotice { input: input.clone(), tree }.send(group))
    }
}

impl StartNotice {
    /// Allocates nothing. One short write is atomic, so lines from several children do not mix.
    pub fn send(&self, group: Pid) -> io::Result<()> {
        let mut line = io::Cursor::new([0; 48]);
        writeln!(line, "+ {} {}", self.tree, group.as_raw_pid())?;
        (&*self.input).write_all(&line.get_ref()[..line.position() as usize])
    }
}

impl Registration {
    /// Notes the group, for a watchdog that has to be started again.
    pub fn started(&self, group: Pid) {
        if let Some(listed) = self.watchdog.state.lock().trees.get_mut(&self.tree) {
            listed.group = Some(group);
        }
    }

    #[cfg(target_os = "linux")]
    pub fn mark(&self) -> u64 {
        let range = 10_u64.pow(TREE_DIGITS);
        self.watchdog.mark_prefix * range + self.tree % range
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut state = self.watchdog.state.lock();
        state.trees.remove(&self.tree);
        if let Some(input) = &state.input {
            // If the watchdog is dead, it has no list to correct.
            let _ = (&**input).write_all(format!("- {}\n", self.tree).as_bytes());
        }
    }
}
