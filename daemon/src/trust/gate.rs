//! The cache of views, and the decisions that change them.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::decision::{Approval, Decision, Ledger};
use super::snapshot::Snapshot;
use super::{Review, TrustState, View, items, merge};
use crate::config::{Format, Inputs, Reader, Sources, Workspace};
use crate::error::{Kind, Result};
use crate::home::Home;

/// How many workspaces are remembered besides those that sessions are using.
const MAX_IDLE: usize = 32;

pub struct Gate {
    pub(super) home: Home,
    me: Weak<Gate>,
    pub(super) cache: Mutex<Cache>,
    /// Held across each edit and decision.
    writing: Arc<tokio::sync::Mutex<()>>,
    /// Wakes the task that serves watches.
    pub(super) stirred: Arc<Notify>,
}

#[derive(Default)]
pub(super) struct Cache {
    pub slots: HashMap<PathBuf, Slot>,
    /// An edit of ours writes the settings and then the approval. In between, this keeps the
    /// workspace approved, so that its servers are not stopped.
    pub upcoming: Option<(PathBuf, Approval)>,
    pub is_watching: bool,
}

pub(super) struct Slot {
    pub inputs: Inputs,
    pub snapshot: Arc<Snapshot>,
    pub view: Arc<View>,
    /// Has a receiver for each `Watch`.
    pub changes: watch::Sender<()>,
    used: Instant,
}

impl Cache {
    /// A workspace in use stays: its snapshot is the last good version of its files.
    fn trim(&mut self) {
        let is_idle = |slot: &Slot| slot.changes.is_closed() && Arc::strong_count(&slot.view) == 1;
        let idle = self.slots.iter().filter(|(_, slot)| is_idle(slot));
        let mut idle: Vec<(Instant, PathBuf)> =
            idle.map(|(root, slot)| (slot.used, root.clone())).collect();
        idle.sort();
        for (_, root) in idle.iter().rev().skip(MAX_IDLE) {
            self.slots.remove(root);
        }
    }
}

impl Gate {
    pub fn new(home: Home) -> Arc<Gate> {
        Arc::new_cyclic(|me| Self {
            home,
            me: me.clone(),
            cache: Mutex::default(),
            writing: Arc::default(),
            stirred: Arc::default(),
        })
    }

    /// The settings as they are on disk now. While nothing has changed, this costs one `stat` a
    /// file and returns the same `Arc`.
    pub fn view(&self, workspace: &Workspace) -> Arc<View> {
        self.fresh(workspace, |slot| slot.view.clone())
    }

    pub(super) fn fresh<T>(&self, workspace: &Workspace, take: impl FnOnce(&Slot) -> T) -> T {
        let mut cache = self.cache.lock();
        if let Some(slot) = cache.slots.get_mut(&workspace.root)
            && slot.inputs.are_current()
        {
            slot.used = Instant::now();
            return take(slot);
        }
        take(self.reload(&mut cache, workspace))
    }

    pub(super) fn reload<'a>(&self, cache: &'a mut Cache, workspace: &Workspace) -> &'a Slot {
        let root = &workspace.root;
        let old = cache.slots.remove(root);
        cache.trim();
        let upcoming = cache
            .upcoming
            .as_ref()
            .filter(|(edited, _)| edited == root)
            .map(|(_, approval)| approval);
        let mut reader = Reader::default();
        let previous = old.as_ref().map(|old| &*old.snapshot);
        let snapshot = Snapshot::read(&self.home, workspace, &mut reader, previous, upcoming);
        let changes = old.map(|old| old.changes).unwrap_or_default();
        if changes.send(()).is_ok() {
            // The new version may have files to watch that the old one had not.
            self.stirred.notify_one();
        }
        let (view, snapshot) = (Arc::new(merge::view(&snapshot)), Arc::new(snapshot));
        let slot = Slot { inputs: reader.finish(), snapshot, view, changes, used: Instant::now() };
        cache.slots.entry(root.clone()).or_insert(slot)
    }

    pub(super) fn current(&self, workspace: &Workspace) -> (Arc<Snapshot>, Arc<View>) {
        self.fresh(workspace, |slot| (slot.snapshot.clone(), slot.view.clone()))
    }

    /// Runs `write` off the daemon's thread, one at a time. Once begun it finishes, even if the
    /// caller has left, and the next view shows what it did.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        write: impl FnOnce(&Gate, &Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.writing.clone().lock_owned().await;
        let (gate, workspace) =
            (self.me.upgrade().expect("a gate lives in an Arc"), workspace.clone());
        let job = tokio::task::spawn_blocking(move || {
            let result = write(&gate, &workspace);
            let mut cache = gate.cache.lock();
            cache.upcoming = None;
            gate.reload(&mut cache, &workspace);
            // Other workspaces share the user's files.
            gate.stirred.notify_one();
            drop(turn);
            result
        });
        job.await
            .map_err(|error| Kind::Failed.error(format!("the settings were not saved: {error}")))?
    }

    /// Shows the files as they were read, before precedence and trust.
    pub fn inspect<T>(&self, workspace: &Workspace, look: impl FnOnce(&Sources) -> T) -> T {
        look(&self.current(workspace).0.sources)
    }

    pub fn review(&self, workspace: &Workspace) -> Review {
        let (snapshot, view) = self.current(workspace);
        Review::of(&snapshot, view.trust)
    }

    /// Approves the files if they still have the `fingerprint` that the person was shown. What is
    /// saved is what was compared, so a change at any later moment is not approved.
    pub async fn approve(&self, workspace: &Workspace, fingerprint: String) -> Result<()> {
        self.write(workspace, move |gate, workspace| {
            let (snapshot, view) = gate.current(workspace);
            let own = snapshot.sources.project.iter().find(|source| source.format == Format::Clarvis);
            if let Some(failure) = own.and_then(|source| source.failure.clone()) {
                return Err(failure.context("the workspace cannot be approved"));
            }
            let items = snapshot.items();
            if view.trust == TrustState::Empty && fingerprint.is_empty() {
                return Ok(());
            }
            if !fingerprint.trim().eq_ignore_ascii_case(&items::fingerprint(&workspace.root, &items)) {
                return Err(Kind::NeedsTrust
                    .error("nothing was approved: that is not the fingerprint of this workspace as it is now")
                    .hint("its files may have changed since you looked; review them with `clarvis trust`"));
            }
            let approval = Approval::of(&items, &snapshot.sources, snapshot.approval(), &snapshot.unread);
            gate.decide(workspace, Some(Decision::Approved(approval)), "approved")
        })
        .await
    }

    /// The refusal lasts, whatever the files become, until an approval or a revocation.
    pub async fn deny(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |gate, workspace| {
            gate.decide(workspace, Some(Decision::Denied), "denied")
        })
        .await
    }

    pub async fn revoke(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |gate, workspace| gate.decide(workspace, None, "revoked")).await
    }

    fn decide(
        &self,
        workspace: &Workspace,
        decision: Option<Decision>,
        outcome: &str,
    ) -> Result<()> {
        Ledger::of(&self.home, workspace).write(decision)?;
        tracing::info!(workspace = ?workspace.root, "trust {outcome}");
        Ok(())
    }
}
