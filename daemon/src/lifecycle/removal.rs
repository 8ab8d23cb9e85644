//! Notices when the home or the socket is taken away. Nobody could reach the daemon then, or ask
//! it to stop.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use tokio::sync::Notify;

use crate::home::Home;
use crate::platform::file_identity;
use crate::work::blocking;

pub struct ShutdownWatch {
    lock: KnownFile,
    /// A named pipe is not a file, and cannot be removed.
    socket: Option<KnownFile>,
    directories: Vec<PathBuf>,
}

/// A path, and the file that was there when the daemon started.
struct KnownFile {
    path: PathBuf,
    identity: Option<u64>,
}

impl KnownFile {
    fn new(path: PathBuf) -> Self {
        Self { identity: file_identity(&path), path }
    }

    /// A failure to look counts as no removal.
    async fn is_there(&self) -> bool {
        let (path, identity) = (self.path.clone(), self.identity);
        let look = move || Ok(identity.is_some() && file_identity(&path) == identity);
        blocking(look).await.unwrap_or(true)
    }
}

impl ShutdownWatch {
    /// Blocks, so it is made before the daemon serves anybody.
    pub fn new(home: &Home, socket: PathBuf) -> Self {
        let socket = cfg!(unix).then(|| KnownFile::new(socket));
        let lock = KnownFile::new(home.places().lifetime_lock());
        let mut directories = vec![home.root().to_owned(), home.run()];
        directories.extend(socket.iter().filter_map(|it| it.path.parent().map(Path::to_owned)));
        directories.dedup();
        Self { lock, socket, directories }
    }

    /// When false, nothing may be written to the home: that would create it again.
    pub async fn has_home(&self) -> bool {
        self.lock.is_there().await
    }

    /// Waits until the home or the socket is gone.
    pub async fn removed(&self) {
        let changed = Arc::new(Notify::new());
        let (directories, waker) = (self.directories.clone(), changed.clone());
        let watcher =
            blocking(move || Ok(watch(&directories, waker).map_err(std::io::Error::other)?)).await;
        if let Err(error) = &watcher {
            tracing::warn!("the daemon will not notice if its home is deleted: {error}");
        }
        while self.has_home().await && self.socket.as_ref().unwrap_or(&self.lock).is_there().await {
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
