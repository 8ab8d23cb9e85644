//! Telling live sessions that their settings have changed.

use std::future::pending;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;

use super::SettingsStore;
use super::cache::WorkspaceCache;
use super::watcher::Watcher;
use crate::settings::Workspace;
use crate::work::blocking;

/// An editor's save is several events, which this joins into one look at the files. It also spares
/// a short session the cost of a watcher.
const DEBOUNCE: Duration = Duration::from_millis(60);
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// The OS watches a workspace's settings for as long as one of these lives.
pub struct Watch(watch::Receiver<()>);

impl Watch {
    /// Returns once [`SettingsStore::load`] has something new. Cancel-safe.
    pub async fn changed(&mut self) {
        if self.0.changed().await.is_err() {
            pending().await
        }
    }
}

impl SettingsStore {
    /// Does not touch the file system.
    pub fn watch(self: &Arc<Self>, workspace: &Workspace) -> Watch {
        let cache = self.cache_of(workspace);
        let mut changes = cache.changes.subscribe();
        // The caller may hold settings from before this call, so it looks once more.
        changes.mark_changed();
        if !std::mem::replace(&mut cache.state.lock().has_watching_task, true) {
            tokio::spawn(self.clone().watch_files(cache));
        }
        Watch(changes)
    }

    /// Ends, and frees the watcher, when the workspace's last [`Watch`] is gone.
    async fn watch_files(self: Arc<Self>, cache: Arc<WorkspaceCache>) {
        let mut watcher: Option<Arc<Watcher>> = None;
        let mut has_warned = false;
        loop {
            tokio::time::sleep(DEBOUNCE).await;
            if stop_if_unwatched(&cache) {
                break;
            }
            if watcher.is_none() {
                match blocking(|| Ok(Watcher::new()?)).await {
                    Ok(new) => watcher = Some(Arc::new(new)),
                    Err(error) if !std::mem::replace(&mut has_warned, true) => {
                        tracing::warn!(%error, "settings cannot be watched, so they are polled");
                    }
                    Err(_) => {}
                }
                cache.state.lock().watcher.clone_from(&watcher);
            }
            cache.state.lock().watches_are_stale = true;
            let next_look = match self.check(&cache).await {
                Ok(()) if watcher.is_some() => cache.state.lock().expires,
                _ => Some(Instant::now() + RETRY_DELAY),
            };
            tokio::select! {
                () = or_never(watcher.as_ref().map(|watcher| watcher.next_event())) => {}
                () = or_never(next_look.map(|at| tokio::time::sleep_until(at.into()))) => {}
                () = cache.reloaded.notified() => {}
                () = cache.changes.closed() => {}
            }
        }
        if watcher.is_some() {
            // Closing a watcher waits for the kernel.
            let close = move || {
                drop(watcher);
                Ok(())
            };
            let _ = blocking(close).await;
        }
    }
}

fn stop_if_unwatched(cache: &WorkspaceCache) -> bool {
    let mut state = cache.state.lock();
    let is_unwatched = cache.changes.is_closed();
    if is_unwatched {
        (state.has_watching_task, state.watcher, state.events_seen) = (false, None, None);
    }
    is_unwatched
}

async fn or_never(future: Option<impl Future<Output = ()>>) {
    match future {
        Some(future) => future.await,
        None => pending().await,
    }
}
