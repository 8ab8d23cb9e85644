//! Keeps each workspace's settings up to date, without letting one workspace hold up another.
//!
//! All reading happens on blocking threads, and each workspace has at most one of them. A mount that
//! stops answering therefore costs one thread, and fails only the requests that come from it.

mod cache;
mod decisions;
mod locks;
mod reading;
mod watch;
mod watcher;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::cache::WorkspaceCache;
use self::locks::PathLocks;
use self::reading::LastTexts;
pub use self::watch::Watch;
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::settings::{Settings, Workspace};
use crate::work::blocking;

/// How long a request waits for a workspace's file system.
const FILE_SYSTEM_TIMEOUT: Duration = Duration::from_secs(20);

pub struct SettingsStore {
    pub(super) home: Home,
    me: Weak<SettingsStore>,
    /// Never locked across a file-system call.
    caches: Mutex<HashMap<Workspace, Arc<WorkspaceCache>>>,
    last_texts: LastTexts,
    /// By the directory that the search for a workspace starts in.
    searches: PathLocks,
    /// By the root of a checkout. Held across each edit and decision.
    edits: PathLocks,
    /// Held while a file in the Clarvis home, which workspaces share, is compared and replaced.
    pub(super) home_files: Mutex<()>,
}

impl SettingsStore {
    pub fn new(home: Home) -> Arc<SettingsStore> {
        Arc::new_cyclic(|me| Self {
            home,
            me: me.clone(),
            caches: Mutex::default(),
            last_texts: LastTexts::default(),
            searches: PathLocks::default(),
            edits: PathLocks::default(),
            home_files: Mutex::default(),
        })
    }

    fn shared(&self) -> Arc<Self> {
        self.me.upgrade().expect("the store lives in an Arc")
    }

    /// The settings as they are on disk now. While nothing has changed, it is the same `Arc`.
    ///
    /// Fails only when the workspace's file system does not answer, or no thread can be had.
    pub async fn load(&self, workspace: &Workspace) -> Result<Arc<Settings>> {
        let cache = self.cache_of(workspace);
        if !cache.is_known_current() {
            Box::pin(self.check(&cache)).await?;
        }
        Ok(cache.settings(workspace).expect("a check leaves settings behind"))
    }

    /// Looks at the files. Requests that arrive during one look all share the next.
    async fn check(&self, cache: &Arc<WorkspaceCache>) -> Result<()> {
        let asked = Instant::now();
        let check = async {
            let turn = cache.turn.clone().lock_owned().await;
            if cache.was_checked_after(asked) {
                return Ok(());
            }
            let (store, cache) = (self.shared(), cache.clone());
            blocking(move || {
                store.refresh(&cache);
                drop(turn);
                Ok(())
            })
            .await
        };
        within_timeout(&cache.workspace.root, check).await
    }

    /// [`SettingsStore::load`] for a thread that may block.
    pub(super) fn settings(&self, workspace: &Workspace) -> Arc<Settings> {
        let cache = self.cache_of(workspace);
        self.refresh(&cache);
        cache.settings(workspace).expect("a check leaves settings behind")
    }

    /// Says that Clarvis has deleted a folder of settings, so that the next request does not take
    /// that for half of an editor's save and wait for the rest.
    pub fn note_deletion(&self, folder: PathBuf) {
        self.last_texts.note_deletion(folder);
    }

    /// Finds the workspace of a frontend that runs in `cwd`. A relative `named` starts there.
    pub async fn find_workspace(&self, cwd: PathBuf, named: Option<PathBuf>) -> Result<Workspace> {
        let start = named.as_ref().map_or_else(|| cwd.clone(), |named| cwd.join(named));
        let find = async {
            let (turn, home) = (self.searches.lock(&start).await, self.home.clone());
            blocking(move || {
                let _turn = turn;
                Workspace::find(&home, &cwd, named.as_deref())
            })
            .await
        };
        within_timeout(&start, find).await
    }

    /// Runs `write` on a blocking thread, one at a time for each checkout. Once begun it finishes,
    /// even if the caller has left, and the next load shows what it did.
    pub(super) async fn write<T: Send + 'static>(
        &self,
        workspace: &Workspace,
        write: impl FnOnce(&SettingsStore, &Workspace) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        // This fails for a mount that hangs, and waits for a save that an editor has begun.
        self.load(workspace).await?;
        let checkout = workspace.and_outer().last().unwrap_or(workspace);
        let turn = self.edits.lock(&checkout.root).await;
        let store = self.shared();
        let workspace = Workspace::clone(workspace).with_usual_precedence();
        blocking(move || {
            let result = write(&store, &workspace);
            store.settings(&workspace);
            drop(turn);
            result
        })
        .await
    }
}

/// The blocking thread cannot be stopped, and goes on after a timeout.
async fn within_timeout<T>(directory: &Path, work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(FILE_SYSTEM_TIMEOUT, work).await.unwrap_or_else(|_| {
        let (directory, seconds) = (directory.display(), FILE_SYSTEM_TIMEOUT.as_secs());
        Err(Kind::TimedOut
            .error(format!("the files of {directory} could not be read within {seconds} s"))
            .hint("if it is on a network or FUSE mount, check that the mount still answers"))
    })
}
