//! What is remembered of one workspace, when it is read again, and when it is forgotten.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::SettingsStore;
use super::reading::Reading;
use super::watcher::Watcher;
use crate::settings::{Found, Settings, Workspace, merge};
use crate::work::blocking;

/// How many workspaces are remembered besides those that sessions are using.
const MAX_IDLE: usize = 32;

/// Settings made from more text than this are forgotten once they have been unused for a moment.
const LARGE_BYTES: usize = 256 << 10;
const LARGE_IDLE_TIMEOUT: Duration = Duration::from_millis(1500);

/// How long a silent watcher is taken as proof that nothing has changed. It hears nothing of edits
/// that another machine makes on a network file system.
const WATCHER_TRUST: Duration = Duration::from_millis(250);

pub struct WorkspaceCache {
    pub workspace: Workspace,
    /// Taken before a blocking thread is asked for, so that requests wait without one.
    pub turn: Arc<tokio::sync::Mutex<()>>,
    /// Locked across file-system calls, and so only on blocking threads.
    reading: Mutex<Option<Reading>>,
    /// Locked only for an instant.
    pub state: Mutex<CacheState>,
    /// Has a receiver for each `Watch`.
    pub changes: watch::Sender<()>,
    /// Tells the watching task that there may be other files to watch now.
    pub reloaded: Notify,
}

#[derive(Default)]
pub struct CacheState {
    settings: Option<Arc<Settings>>,
    /// For [`Workspace::user_servers_first`], where that makes a difference.
    user_servers_first: Option<Arc<Settings>>,
    /// When the last finished look at the files began.
    checked: Option<Instant>,
    /// When the settings go out of date even if no file changes.
    pub expires: Option<Instant>,
    pub has_watching_task: bool,
    pub watcher: Option<Arc<Watcher>>,
    /// The watcher is new, or has heard of something that may have replaced a directory.
    pub watches_are_stale: bool,
    /// The watcher's count of events at the last look, if it was watching every file by then.
    pub events_seen: Option<u64>,
    has_eviction_task: bool,
}

impl WorkspaceCache {
    /// Whether the settings are current, if that can be told without touching the file system.
    pub fn is_known_current(&self) -> bool {
        let state = self.state.lock();
        state.events_seen.is_some()
            && state.checked.is_some_and(|checked| checked.elapsed() < WATCHER_TRUST)
            && state.watcher.as_ref().and_then(|watcher| watcher.count_events())
                == state.events_seen
    }

    pub fn was_checked_after(&self, moment: Instant) -> bool {
        self.state.lock().checked.is_some_and(|checked| checked > moment)
    }

    /// `None` before the first look at the files.
    pub fn settings(&self, workspace: &Workspace) -> Option<Arc<Settings>> {
        let state = self.state.lock();
        let variant = state.user_servers_first.as_ref().filter(|_| workspace.user_servers_first);
        variant.or(state.settings.as_ref()).cloned()
    }

    /// When it was last looked at, unless something is using it. One that is in use must stay: it
    /// has the last good version of its files.
    fn idle_since(self: &Arc<Self>) -> Option<Option<Instant>> {
        let state = self.state.lock();
        let mut versions = state.settings.iter().chain(&state.user_servers_first);
        let is_idle =
            Arc::strong_count(self) == 1 && versions.all(|one| Arc::strong_count(one) == 1);
        is_idle.then_some(state.checked)
    }
}

impl SettingsStore {
    pub(super) fn cache_of(&self, workspace: &Workspace) -> Arc<WorkspaceCache> {
        let mut key = workspace.clone().with_usual_precedence();
        key.found = Found::Marker;
        let new = |workspace: &Workspace| {
            Arc::new(WorkspaceCache {
                workspace: workspace.clone(),
                turn: Arc::default(),
                reading: Mutex::default(),
                state: Mutex::default(),
                changes: watch::Sender::default(),
                reloaded: Notify::new(),
            })
        };
        self.caches.lock().entry(key).or_insert_with_key(new).clone()
    }

    /// Looks at the files, and reads them again if they have changed. Costs one `stat` a file when
    /// they have not. Blocks.
    pub(super) fn refresh(&self, cache: &WorkspaceCache) {
        let mut reading = cache.reading.lock();
        let began = Instant::now();
        let (watcher, is_stale) = {
            let mut state = cache.state.lock();
            (state.watcher.clone(), std::mem::take(&mut state.watches_are_stale))
        };
        if let Some(reading) = &mut *reading {
            // Watches first and looks afterwards, so that no edit falls between the two.
            let events = watcher.and_then(|watcher| {
                let events = watcher.count_events();
                if is_stale || reading.watched_at.is_none_or(|(before, _)| before != events) {
                    reading.watched_at = Some((events, watcher.follow(&reading.inputs)));
                }
                events.filter(|_| reading.watched_at.is_some_and(|(_, watches_all)| watches_all))
            });
            if reading.is_current() {
                let mut state = cache.state.lock();
                (state.checked, state.events_seen) = (Some(began), events);
                return;
            }
        }
        let new = Reading::read(&self.home, &cache.workspace, reading.as_ref(), &self.last_texts);
        self.record_approvals_in_use(&new.snapshot);
        let settings = merge::settings(&new.snapshot);
        let user_servers_first = merge::with_user_servers_first(&settings).map(Arc::new);

        let mut state = cache.state.lock();
        let old = (
            state.settings.replace(Arc::new(settings)),
            std::mem::replace(&mut state.user_servers_first, user_servers_first),
        );
        (state.checked, state.events_seen, state.expires) = (Some(began), None, new.expires);
        let needs_eviction =
            new.bytes() > LARGE_BYTES && !std::mem::replace(&mut state.has_eviction_task, true);
        drop(state);
        *reading = Some(new);
        drop((old, reading));
        cache.changes.send_replace(());
        cache.reloaded.notify_one();

        self.forget_oldest();
        if needs_eviction && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(self.shared().forget_when_idle(cache.workspace.clone()));
        }
    }

    fn forget_oldest(&self) {
        let mut caches = self.caches.lock();
        let idle =
            caches.iter().filter_map(|(key, cache)| Some((cache.idle_since()?, key.clone())));
        let mut idle: Vec<_> = idle.collect();
        idle.sort_by_key(|(since, _)| *since);
        let forgotten: Vec<_> =
            idle.iter().rev().skip(MAX_IDLE).map(|(_, key)| caches.remove(key)).collect();
        drop(caches);
        drop(forgotten);
        self.last_texts.prune();
    }

    async fn forget_when_idle(self: Arc<Self>, key: Workspace) {
        let mut idle_before = None;
        let cache = loop {
            tokio::time::sleep(LARGE_IDLE_TIMEOUT).await;
            let mut caches = self.caches.lock();
            let Some(cache) = caches.get(&key) else { return };
            let idle = cache.idle_since();
            if idle.is_some() && idle == idle_before {
                break caches.remove(&key);
            }
            idle_before = idle;
        };
        let freed = blocking(move || {
            drop(cache);
            self.last_texts.prune();
            #[cfg(target_os = "linux")]
            crate::platform::memory::release_heap();
            Ok(())
        });
        // Without a thread, the closure is dropped here, which frees the settings as well.
        let _ = freed.await;
    }

    #[cfg(test)]
    pub fn remembered_workspaces(&self) -> usize {
        self.caches.lock().len()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::error::Kind;
    use crate::home::Home;
    use crate::settings::store::FILE_SYSTEM_TIMEOUT;

    #[tokio::test(start_paused = true)]
    async fn a_workspace_whose_files_hang_fails_alone_and_recovers() {
        let scratch = tempfile::tempdir().unwrap();
        let store = SettingsStore::new(Home::scratch(scratch.path()));
        let [hung, other] =
            ["hung", "other"].map(|name| Workspace::at(scratch.path().join(name), Found::Named));
        // A thread that is stuck in a file-system call holds this lock.
        let cache = store.cache_of(&hung);
        let (release, released) = std::sync::mpsc::channel::<()>();
        let (stuck, is_stuck) = std::sync::mpsc::channel();
        std::thread::spawn(move || {
            let _reading = cache.reading.lock();
            stuck.send(()).unwrap();
            released.recv().unwrap();
        });
        is_stuck.recv().unwrap();

        // More than there are blocking threads.
        let mut waiting: Vec<_> = (0..600).map(|_| Box::pin(store.load(&hung))).collect();
        assert!(waiting.iter_mut().all(|load| load.now_or_never().is_none()));
        store.load(&other).await.unwrap();
        tokio::time::advance(FILE_SYSTEM_TIMEOUT * 2).await;
        for load in waiting {
            assert_eq!(load.await.err().unwrap().kind, Kind::TimedOut);
        }
        release.send(()).unwrap();
        store.load(&hung).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn large_settings_are_forgotten_once_nobody_uses_them() {
        let scratch = tempfile::tempdir().unwrap();
        let store = SettingsStore::new(Home::scratch(&scratch.path().join("home")));
        std::fs::write(
            scratch.path().join(".mcp.json"),
            format!("{{{}}}", " ".repeat(LARGE_BYTES)),
        )
        .unwrap();
        let workspace = Workspace::at(scratch.path().to_owned(), Found::Named);
        let settings = store.load(&workspace).await.unwrap();
        tokio::time::sleep(LARGE_IDLE_TIMEOUT * 5).await;
        assert_eq!(store.remembered_workspaces(), 1);
        drop(settings);
        tokio::time::sleep(LARGE_IDLE_TIMEOUT * 3).await;
        assert_eq!(store.remembered_workspaces(), 0);
    }
}
