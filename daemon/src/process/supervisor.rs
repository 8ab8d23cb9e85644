//! One task owns each tree, from its start until nothing of it is left.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::os::Tree;
use super::{Exit, within};

/// How long a tree gets at each step of a stop.
pub(super) const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Terms {
    /// Returned once the tree is gone.
    pub slot: OwnedSemaphorePermit,
    /// How long the leader gets to exit by itself before it is signalled.
    pub patience: Duration,
}

/// A handle on a process tree. Dropping the last clone stops the tree, and so does the exit of its
/// leader.
#[derive(Clone)]
pub struct Process {
    pid: u32,
    /// Closes when the tree is gone.
    exit: watch::Receiver<Option<Exit>>,
    stop: CancellationToken,
    _stop_on_drop: Arc<DropGuard>,
}

impl Process {
    pub(super) fn supervise(
        tree: Tree,
        terms: Terms,
        stop: CancellationToken,
        supervisors: &TaskTracker,
    ) -> Self {
        let (report, exit) = watch::channel(None);
        let pid = tree.pid();
        supervisors.spawn(supervise(tree, terms, stop.clone(), report));
        Self { pid, exit, _stop_on_drop: Arc::new(stop.clone().drop_guard()), stop }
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

    /// Waits, sends TERM, waits, sends KILL and reaps. Close stdin first. If this future is
    /// dropped, the stop goes on.
    pub async fn stop(&self) {
        self.stop.cancel();
        let mut exit = self.exit.clone();
        while exit.changed().await.is_ok() {}
    }
}

async fn supervise(
    mut tree: Tree,
    terms: Terms,
    stop: CancellationToken,
    report: watch::Sender<Option<Exit>>,
) {
    let leader_ends = async |tree: &mut Tree| {
        let exit = tree.wait().await.map_or(Exit::Unknown, Exit::from);
        report.send_replace(Some(exit));
    };
    let all_end = async |tree: &mut Tree| {
        leader_ends(tree).await;
        // No event marks the end of a group. Nearly always it is empty at the first look.
        let mut pause = Duration::from_millis(1);
        while !tree.is_empty() {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    };

    if stop.run_until_cancelled(leader_ends(&mut tree)).await.is_none() {
        within(terms.patience, leader_ends(&mut tree)).await;
    }
    tree.terminate();
    if !within(GRACE, all_end(&mut tree)).await {
        tree.kill();
        if !within(GRACE, all_end(&mut tree)).await {
            tracing::warn!("the processes of group {} were killed, and are not gone", tree.pid());
        }
    }
    drop((tree, terms.slot));
}
