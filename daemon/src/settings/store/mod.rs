//! The cache of each workspace's settings, and the decisions that change them.

mod watch;
mod watcher;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Instant;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub use self::watch::Watch;

use crate::error::{Kind, Result};
use crate::home::Home;
use crate::settings::Settings;
use crate::settings::merge;
use crate::settings::{Format, Inputs, Reader, Sources, Workspace};
use crate::trust::Review;
use crate::trust::TrustState;
use crate::trust::decision::{Approval, Decision, Ledger};
use crate::trust::items;
use crate::trust::snapshot::Snapshot;
use crate::work::blocking;

/// How many workspaces are remembered besides those that sessions are using.
const MAX_IDLE: usize = 32;

pub struct SettingsStore {
    pub(super) home: Home,
    me: Weak<SettingsStore>,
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
    pub settings: Arc<Settings>,
    /// Has a receiver for each `Watch`.
    pub changes: tokio::sync::watch::Sender<()>,
    used: Instant,
}

impl Cache {
    /// A workspace in use stays: its snapshot is the last good version of its files.
    fn trim(&mut self) {
        let is_idle =
            |slot: &Slot| slot.changes.is_closed() && Arc::strong_count(&slot.settings) == 1;
        let idle = self.slots.iter().filter(|(_, slot)| is_idle(slot));
        let mut idle: Vec<(Instant, PathBuf)> =
            idle.map(|(root, slot)| (slot.used, root.clone())).collect();
        idle.sort();
        for (_, root) in idle.iter().rev().skip(MAX_IDLE) {
            self.slots.remove(root);
        }
    }
}

impl SettingsStore {
    pub fn new(home: Home) -> Arc<SettingsStore> {
        Arc::new_cyclic(|me| Self {
            home,
            me: me.clone(),
            cache: Mutex::default(),
            writing: Arc::default(),
            stirred: Arc::default(),
        })
    }

    /// The settings as they are on disk now. While nothing has changed, it is the same `Arc`.
    pub async fn load(&self, workspace: &Workspace) -> Result<Arc<Settings>> {
        let (store, workspace) =
            (self.me.upgrade().expect("the store lives in an Arc"), workspace.clone());
        blocking(move || Ok(store.settings(&workspace))).await
    }

    /// Finds the workspace of a frontend that runs in `cwd`. A relative `named` starts there.
    pub async fn find_workspace(&self, cwd: PathBuf, named: Option<PathBuf>) -> Result<Workspace> {
        let home = self.home.clone();
        blocking(move || Workspace::find(&home, &cwd, named.as_deref())).await
    }

    /// [`SettingsStore::load`] for a thread that may block. It costs one `stat` a file.
    pub(super) fn settings(&self, workspace: &Workspace) -> Arc<Settings> {
        self.fresh(workspace, |slot| slot.settings.clone())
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
        let (settings, snapshot) = (Arc::new(merge::settings(&snapshot)), Arc::new(snapshot));
        let slot =
            Slot { inputs: reader.finish(), snapshot, settings, changes, used: Instant::now() };
        cache.slots.entry(root.clone()).or_insert(slot)
    }

    pub(super) fn current(&self, workspace: &Workspace) -> (Arc<Snapshot>, Arc<Settings>) {
        self.fresh(workspace, |slot| (slot.snapshot.clone(), slot.settings.clone()))
    }

    /// Runs `write` off the daemon's thread, one at a time. Once begun it finishes, even if the
    /// caller has left, and the next view shows what it did.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        write: impl FnOnce(&SettingsStore, &Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = self.writing.clone().lock_owned().await;
        let (settings_store, workspace) =
            (self.me.upgrade().expect("the store lives in an Arc"), workspace.clone());
        let job = tokio::task::spawn_blocking(move || {
            let result = write(&settings_store, &workspace);
            let mut cache = settings_store.cache.lock();
            cache.upcoming = None;
            settings_store.reload(&mut cache, &workspace);
            // Other workspaces share the user's files.
            settings_store.stirred.notify_one();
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
        let (snapshot, settings) = self.current(workspace);
        Review::of(&snapshot, settings.trust)
    }

    /// Approves the files if they still have the `fingerprint` that the person was shown. What is
    /// saved is what was compared, so a change at any later moment is not approved.
    pub async fn approve(&self, workspace: &Workspace, fingerprint: String) -> Result<()> {
        self.write(workspace, move |settings_store, workspace| {
            let (snapshot, settings) = settings_store.current(workspace);
            let own = snapshot.sources.project.iter().find(|source| source.format == Format::Clarvis);
            if let Some(failure) = own.and_then(|source| source.failure.clone()) {
                return Err(failure.context("the workspace cannot be approved"));
            }
            let items = snapshot.items();
            if settings.trust == TrustState::Empty && fingerprint.is_empty() {
                return Ok(());
            }
            if !fingerprint.trim().eq_ignore_ascii_case(&items::fingerprint(&workspace.root, &items)) {
                return Err(Kind::NeedsTrust
                    .error("nothing was approved: that is not the fingerprint of this workspace as it is now")
                    .hint("its files may have changed since you looked; review them with `clarvis trust`"));
            }
            let approval = Approval::of(&items, &snapshot.sources, snapshot.approval(), &snapshot.unread);
            settings_store.decide(workspace, Some(Decision::Approved(approval)), "approved")
        })
        .await
    }

    /// The refusal lasts, whatever the files become, until an approval or a revocation.
    pub async fn deny(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |settings_store, workspace| {
            settings_store.decide(workspace, Some(Decision::Denied), "denied")
        })
        .await
    }

    pub async fn revoke(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |settings_store, workspace| {
            settings_store.decide(workspace, None, "revoked")
        })
        .await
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
