//! One task owns each tree, from its start until nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::container::Container;
use super::os::Tree;
use super::{Exit, within};
use crate::platform::Limits;

/// How long a tree gets at each step of a stop.
pub(super) const GRACE: Duration = Duration::from_secs(2);

/// How a tree is started and stopped.
pub(super) struct TreeOptions {
    /// Returned once the tree is gone.
    pub _permit: OwnedSemaphorePermit,
    /// How long the leader gets to exit by itself before it is signalled.
    pub exit_timeout: Duration,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only Unix has them"))]
    pub limits: Limits,
    /// Also ends the descendants that started a session of their own.
    #[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux can tell them"))]
    pub ends_detached: bool,
    pub container: Option<Container>,
}

/// A handle on a process tree. Dropping the last clone stops the tree, and so does the exit of its
/// leader.
#[derive(Clone)]
pub struct Process {
    pid: u32,
    /// Closes when the tree is gone.
    exit: watch::Receiver<Option<Exit>>,
    stop: CancellationToken,
    kill: CancellationToken,
    _stop_on_drop: Arc<DropGuard>,
}

impl Process {
    pub(super) fn supervise(
        tree: Tree,
        options: TreeOptions,
        stop: CancellationToken,
        supervisors: &TaskTracker,
    ) -> Self {
        let (report, exit) = watch::channel(None);
        let (pid, kill) = (tree.pid(), CancellationToken::new());
        let supervisor = Supervisor { tree, report, is_signalled: false };
        supervisors.spawn(supervisor.run(options, stop.clone(), kill.clone()));
        Self { pid, exit, kill, _stop_on_drop: Arc::new(stop.clone().drop_guard()), stop }
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Waits for the leader's end.
    pub async fn exited(&self) -> Exit {
        let mut exit = self.exit.clone();
        let reported = exit.wait_for(Option::is_some).await.ok().and_then(|exit| *exit);
        reported.unwrap_or(Exit::Unknown)
    }

    /// Waits until the whole tree is gone. The future does not keep it running.
    pub fn gone(&self) -> impl Future<Output = ()> + use<> {
        let mut exit = self.exit.clone();
        async move { while exit.changed().await.is_ok() {} }
    }

    /// Waits, sends TERM, waits, sends KILL and reaps. Close stdin first. If this future is
    /// dropped, the stop goes on.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.gone().await;
    }

    /// Like [`Process::stop`], and sends KILL at once.
    pub async fn kill(&self) {
        self.kill.cancel();
        self.stop().await;
    }
}

struct Supervisor {
    tree: Tree,
    report: watch::Sender<Option<Exit>>,
    /// We signalled the leader while it was running.
    is_signalled: bool,
}

impl Supervisor {
    async fn run(mut self, options: TreeOptions, stop: CancellationToken, kill: CancellationToken) {
        if stop.run_until_cancelled(self.leader_ends()).await.is_none() {
            let exits = within(options.exit_timeout, self.leader_ends());
            self.is_signalled = kill.run_until_cancelled(exits).await != Some(true);
        }
        self.tree.terminate().await;
        if kill.run_until_cancelled(within(GRACE, self.all_end(false))).await != Some(true)
            && !within(GRACE, self.all_end(true)).await
        {
            let group = self.tree.pid();
            tracing::warn!("the processes of group {group} were killed, and are not gone");
        }
        // A command that exits by itself has seen its container end.
        let is_clean = !self.is_signalled && *self.report.borrow() == Some(Exit::Code(0));
        if let Some(container) = options.container.as_ref().filter(|_| !is_clean) {
            container.kill().await;
        }
        drop((self.tree, options));
    }

    async fn leader_ends(&mut self) {
        let exit = match self.tree.wait().await.map_or(Exit::Unknown, Exit::from) {
            Exit::Signal(_) if self.is_signalled => Exit::Stopped,
            exit => exit,
        };
        self.report.send_replace(Some(exit));
    }

    /// Waits for every process. With `kills`, it also kills those that are started meanwhile.
    async fn all_end(&mut self, kills: bool) {
        // No event marks the end of a group. Nearly always it is empty at the first look.
        let mut pause = Duration::from_millis(1);
        loop {
            if kills {
                self.tree.kill().await;
            }
            self.leader_ends().await;
            if self.tree.is_empty().await {
                return;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }
}
