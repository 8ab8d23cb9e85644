//! Telling live sessions that their view has changed.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};

use super::SettingsStore;
use super::watcher::Watcher;
use crate::settings::Workspace;

/// An editor's save is several events, and a file is often empty between them. The wait also
/// spares a short session the cost of a watcher.
const SETTLE: Duration = Duration::from_millis(60);

/// The OS watches a workspace's settings for as long as one of these lives.
pub struct Watch {
    changes: watch::Receiver<()>,
    stirred: Arc<Notify>,
}

impl Watch {
    /// Returns once [`SettingsStore::load`] has something new. Cancel-safe.
    pub async fn changed(&mut self) {
        if self.changes.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.stirred.notify_one();
    }
}

impl SettingsStore {
    pub fn watch(self: &Arc<Self>, workspace: &Workspace) -> Watch {
        let mut changes = self.fresh(workspace, |slot| slot.changes.subscribe());
        // The caller may hold a view from before this call, so it looks once more.
        changes.mark_changed();
        if !std::mem::replace(&mut self.cache.lock().is_watching, true) {
            tokio::spawn(self.clone().serve_watches());
        }
        self.stirred.notify_one();
        Watch { changes, stirred: self.stirred.clone() }
    }

    /// Ends, and frees the watcher and its thread, when the last [`Watch`] is gone.
    async fn serve_watches(self: Arc<Self>) {
        let mut watcher = None;
        loop {
            self.stirred.notified().await;
            tokio::time::sleep(SETTLE).await;
            let settings_store = self.clone();
            match tokio::task::spawn_blocking(move || settings_store.look(watcher)).await {
                Ok(ControlFlow::Continue(kept)) => watcher = kept,
                Ok(ControlFlow::Break(())) | Err(_) => return,
            }
        }
    }

    /// Watches first and looks afterwards, so that no edit falls between the two.
    fn look(&self, watcher: Option<Watcher>) -> ControlFlow<(), Option<Watcher>> {
        let (mut workspaces, mut paths) = (Vec::new(), HashSet::new());
        {
            let mut cache = self.cache.lock();
            for slot in cache.slots.values().filter(|slot| !slot.changes.is_closed()) {
                workspaces.push(slot.snapshot.workspace.clone());
                paths.extend(slot.inputs.paths().map(Path::to_owned));
            }
            if workspaces.is_empty() {
                cache.is_watching = false;
                return ControlFlow::Break(());
            }
        }
        let mut watcher = watcher.or_else(|| {
            let warn = |error: &_| tracing::warn!(%error, "settings edits are seen only at the next request");
            Watcher::new(self.stirred.clone()).inspect_err(warn).ok()
        });
        if let Some(watcher) = &mut watcher {
            watcher.follow(paths);
        }
        for workspace in &workspaces {
            self.settings(workspace);
        }
        ControlFlow::Continue(watcher)
    }
}
