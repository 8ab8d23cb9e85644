//! The watcher for systems other than Linux.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use notify::{Config, Event, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Names, directories};
use crate::settings::Inputs;

type Watches = HashMap<PathBuf, Names>;

pub struct Watcher {
    os: Mutex<RecommendedWatcher>,
    watches: Arc<Mutex<Watches>>,
    heard: Arc<Notify>,
}

impl Watcher {
    /// Starts a thread, which ends when the watcher is dropped.
    pub fn new() -> io::Result<Self> {
        let (watches, heard) = (Arc::<Mutex<Watches>>::default(), Arc::<Notify>::default());
        let handler = {
            let (watches, heard) = (watches.clone(), heard.clone());
            move |event: notify::Result<Event>| {
                if event.is_ok_and(|event| matters(&watches.lock(), &event)) {
                    heard.notify_one();
                }
            }
        };
        let config = Config::default().with_event_kinds(EventKindMask::CORE);
        let os = RecommendedWatcher::new(handler, config).map_err(io::Error::other)?;
        Ok(Self { os: Mutex::new(os), watches, heard })
    }

    /// Replaces what is watched, and says whether all of it could be. Blocks.
    pub fn follow(&self, inputs: &Inputs) -> bool {
        let watches = directories(inputs);
        let wanted: Vec<PathBuf> = watches.keys().cloned().collect();
        let old = std::mem::replace(&mut *self.watches.lock(), watches);
        let mut os = self.os.lock();
        for stale in old.keys().filter(|directory| !wanted.contains(directory)) {
            // It fails for a directory that is gone, whose watch went with it.
            let _ = os.unwatch(stale);
        }
        // Also the known ones, since another directory may have taken the place of one.
        let mut watches_all = true;
        for directory in &wanted {
            if let Err(error) = os.watch(directory, RecursiveMode::NonRecursive) {
                tracing::debug!(%error, ?directory, "a directory cannot be watched");
                watches_all = false;
            }
        }
        watches_all
    }

    /// Events arrive some time after the change, so no count can show that there has been none.
    pub fn count_events(&self) -> Option<u64> {
        None
    }

    /// Waits until a watched file may have changed. Cancel-safe.
    pub async fn next_event(&self) {
        self.heard.notified().await;
    }
}

fn matters(watches: &Watches, event: &Event) -> bool {
    let is_watched = |path: &PathBuf| {
        let in_parent = path.parent().and_then(|parent| watches.get(parent)).zip(path.file_name());
        watches.contains_key(path) || in_parent.is_some_and(|(names, name)| names.contains(name))
    };
    event.need_rescan() || event.paths.iter().any(is_watched)
}

#[tokio::test]
async fn a_new_file_is_heard_of() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("settings.json");
    let watcher = Watcher::new().unwrap();
    let mut inputs = Inputs::default();
    inputs.text(&file).unwrap();
    assert!(watcher.follow(&inputs));
    assert_eq!(watcher.count_events(), None);
    std::fs::write(&file, "{}").unwrap();
    watcher.next_event().await;
}
