//! Notices when the home or the socket is taken away. Nobody could reach the daemon then, or ask
//! it to stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::home::Home;
use crate::platform::file_identity;

pub struct Tether {
    lock: Anchor,
    /// A named pipe is not a file, and cannot be removed.
    socket: Option<Anchor>,
    directories: Vec<PathBuf>,
}

struct Anchor {
    path: PathBuf,
    identity: Option<u64>,
}

impl Anchor {
    fn new(path: PathBuf) -> Self {
        Self { identity: file_identity(&path), path }
    }

    fn holds(&self) -> bool {
        self.identity.is_some() && file_identity(&self.path) == self.identity
    }
}

impl Tether {
    pub fn new(home: &Home, socket: PathBuf) -> Self {
        let socket = cfg!(unix).then(|| Anchor::new(socket));
        let lock = Anchor::new(home.places().lifetime_lock());
        let mut directories = vec![home.root().to_owned(), home.run()];
        directories.extend(socket.iter().filter_map(|s| s.path.parent().map(Path::to_owned)));
        directories.dedup();
        Self { lock, socket, directories }
    }

    /// When false, nothing may be written to the home: that would create it again.
    pub fn holds_home(&self) -> bool {
        self.lock.holds()
    }

    /// Waits until either is gone.
    pub async fn broken(&self) {
        let changed = Arc::new(Notify::new());
        let (directories, waker) = (self.directories.clone(), changed.clone());
        let watching = tokio::task::spawn_blocking(move || watch(&directories, waker)).await;
        if let Ok(Err(error)) = &watching {
            tracing::warn!("the daemon will not notice if its home is deleted: {error}");
        }
        while self.holds_home() && self.socket.iter().all(Anchor::holds) {
            changed.notified().await;
        }
    }
}

fn watch(directories: &[PathBuf], changed: Arc<Notify>) -> notify::Result<RecommendedWatcher> {
    let kinds = EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
    let config = Config::default().with_event_kinds(kinds);
    let mut watcher = RecommendedWatcher::new(move |_| changed.notify_one(), config)?;
    for directory in directories {
        watcher.watch(directory, RecursiveMode::NonRecursive)?;
    }
    Ok(watcher)
}
