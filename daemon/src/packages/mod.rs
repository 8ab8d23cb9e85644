//! Starts the packages that `npx` and `uvx` entries name, without the runner.
//!
//! A package is installed once, by the user's own npm or uv, into a tree in the Clarvis home
//! (`store`). Which tree an unlocked entry uses is kept in a `selection`. A locked entry uses the
//! tree that its lockfile describes.

mod installer;
mod named_locks;
mod npm;
mod return_data;
mod selection;
mod server_data;
mod stamp;
mod store;
mod updates;
mod uv;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use lru::LruCache;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use self::installer::{Installer, Plan};
use self::named_locks::{NamedLock, NamedLocks};
use self::return_data::share_saved_data;
use self::selection::Choice;
use self::store::{Store, Tree};
pub use self::updates::Update;
use crate::error::{Error, Kind, Result, shell_word};
use crate::home::Home;
use crate::launch::lockfile::LockedPackage;
use crate::launch::{Launch, Stdio};
use crate::process::{Spawned, Spawner};
use crate::work::{Work, blocking};

/// How long an entry runs as written after its install has failed, so that the starts that follow
/// do not each wait for the same failure first.
const INSTALL_RETRY_DELAY: Duration = Duration::from_secs(300);
const MAX_FAILED_INSTALLS: NonZeroUsize = NonZeroUsize::new(256).unwrap();

/// Takes a line such as "installing pkg@1.2.3".
pub type Progress = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Packages {
    store: Store,
    spawner: Arc<Spawner>,
    work: Work,
    /// Held while a selection is read and written. Those who waited share the holder's failure.
    selections: NamedLocks<Option<(Instant, Error)>>,
    failed_installs: Mutex<LruCache<String, Instant>>,
    store_uses: NamedLocks<StoreUse>,
    /// By its id, the tree of each running process that no lock keeps in the store.
    unlocked_processes: watch::Sender<HashMap<u32, PathBuf>>,
}

/// What the starts and processes of one selection share, for as long as one of them lasts. It keeps
/// them on one copy of the package, since a server may save its data there.
#[derive(Default)]
struct StoreUse {
    /// One of them has chosen the store over npx's copy.
    has_begun: bool,
    /// The id of the tree that the latest unlocked process was started from.
    tree: Option<String>,
}

/// A start whose outcome the pool has yet to report.
#[must_use]
pub struct Start(Option<SelectedStart>);

struct SelectedStart {
    packages: Arc<Packages>,
    installer: Arc<Installer>,
    choice: Choice,
}

impl Start {
    /// The server has answered. A version that was on trial becomes the current one.
    pub fn succeeded(self) {
        if let Some(SelectedStart { packages, installer, choice }) = self.0 {
            let work = packages.work.track();
            tokio::spawn(async move {
                packages.confirm(&installer, &choice).await;
                drop(work);
                packages.look_for_update(installer, selection::CHECK_INTERVAL).await;
                packages.store.prune_daily().await;
            });
        }
    }

    /// The server did not start. True when it was a new version, and the next start will use the
    /// one that worked before.
    pub async fn failed(self) -> bool {
        let Some(SelectedStart { packages, installer, choice }) = self.0 else { return false };
        let went_back = packages.reject(&installer, &choice).await;
        if !went_back {
            let interval = selection::CHECK_INTERVAL_AFTER_FAILURE;
            tokio::spawn(async move { packages.look_for_update(installer, interval).await });
        }
        went_back
    }
}

impl Packages {
    pub fn new(home: Home, spawner: Arc<Spawner>, work: Work) -> Arc<Self> {
        Arc::new(Self {
            store: Store::new(home.root().join("packages"), spawner.clone()),
            spawner,
            work,
            selections: NamedLocks::default(),
            failed_installs: Mutex::new(LruCache::new(MAX_FAILED_INSTALLS)),
            store_uses: NamedLocks::default(),
            unlocked_processes: watch::Sender::default(),
        })
    }

    /// Starts any stdio server, and first installs its package if it has one. An install goes on
    /// when this future is dropped, and the next call joins it.
    pub async fn spawn(
        self: &Arc<Self>,
        launch: &Arc<Launch>,
        progress: Progress,
    ) -> Result<(Spawned, Start)> {
        let (installer, has_data_in_npx) = match plan(launch).await? {
            Plan::AsWritten => return self.spawn_as_written(launch, &progress).await,
            Plan::Global(command) => {
                return Ok((self.spawner.spawn_command(launch, command).await?, Start(None)));
            }
            Plan::DataInNpx(installer) => (installer, true),
            Plan::Install(installer) => (installer, false),
        };
        let store_use = self.store_uses.get(&installer.key);
        let uses_store = {
            let mut store_use = store_use.lock().await;
            store_use.has_begun |= !has_data_in_npx;
            store_use.has_begun
        };
        if !uses_store {
            return self.spawn_as_written(launch, &progress).await;
        }
        if let Some(lock) = current_lock(launch)? {
            let tree = self.install(&installer, lock.resolution.clone(), &progress).await;
            let tree = tree.map_err(|error| error.context("its lock cannot be followed"))?;
            return Ok((self.spawn_from(launch, &installer, tree, store_use).await?, Start(None)));
        }
        let can_run_as_written = launch.stdio().is_some_and(|stdio| stdio.refusal.is_none());
        let failed = self.failed_installs.lock().get(&installer.key).copied();
        if can_run_as_written && failed.is_some_and(|at| at.elapsed() < INSTALL_RETRY_DELAY) {
            return self.spawn_as_written(launch, &progress).await;
        }
        match self.select(&installer, &progress).await {
            Ok((choice, tree)) => {
                if let Some(older) = self.running_with_data(&store_use, &installer, &tree).await {
                    let spawned = self.spawn_from(launch, &installer, older, store_use).await?;
                    return Ok((spawned, Start(None)));
                }
                store_use.lock().await.tree = Some(tree.id.clone());
                let spawned = self.spawn_from(launch, &installer, tree, store_use).await?;
                let start = SelectedStart { packages: self.clone(), installer, choice };
                Ok((spawned, Start(Some(start))))
            }
            Err(error) if can_run_as_written => {
                let reason = error.message.lines().next().unwrap_or_default();
                progress(&format!("{reason}; running the command as it is written"));
                self.failed_installs.lock().put(installer.key.clone(), Instant::now());
                self.spawn_as_written(launch, &progress).await
            }
            Err(error) => Err(error),
        }
    }

    /// The tree that running processes use in place of `selected`, if it holds their data.
    async fn running_with_data(
        &self,
        store_use: &NamedLock<StoreUse>,
        installer: &Arc<Installer>,
        selected: &Tree,
    ) -> Option<Tree> {
        let id = store_use.lock().await.tree.clone().filter(|id| *id != selected.id)?;
        let tree = self.store.open(&id, installer).await?;
        blocking(move || Ok(server_data::is_in(&tree.directory).then_some(tree))).await.ok()?
    }

    async fn spawn_as_written(
        &self,
        launch: &Arc<Launch>,
        progress: &Progress,
    ) -> Result<(Spawned, Start)> {
        if let Err(error) = self.return_data_to_runner(launch).await {
            progress(&error.message);
        }
        Ok((self.spawner.spawn(launch).await?, Start(None)))
    }

    async fn spawn_from(
        self: &Arc<Self>,
        launch: &Launch,
        installer: &Arc<Installer>,
        tree: Tree,
        store_use: NamedLock<StoreUse>,
    ) -> Result<Spawned> {
        let (for_start, directory) = (installer.clone(), tree.directory.clone());
        let command = blocking(move || {
            for_start.bring_saved_data(&directory)?;
            for_start.server_command(&directory)
        })
        .await?;
        let spawned = self.spawner.spawn_command(launch, command).await?;
        let (gone, installer) = (spawned.process.gone(), installer.clone());
        let (packages, pid) = (self.clone(), spawned.process.pid());
        if launch.stdio().is_some_and(|stdio| stdio.lock.is_none()) {
            self.unlocked_processes
                .send_modify(|all| drop(all.insert(pid, tree.directory.clone())));
        }
        tokio::spawn(async move {
            // Also at the start, since a daemon that is killed does nothing at the end.
            share_saved_data(&installer, &tree).await;
            gone.await;
            let _work = packages.work.track();
            share_saved_data(&installer, &tree).await;
            drop((tree, store_use));
            packages.unlocked_processes.send_modify(|all| drop(all.remove(&pid)));
        });
        Ok(spawned)
    }

    /// The package and version that `launch` runs, once it has been installed.
    pub async fn version(&self, launch: &Arc<Launch>) -> Option<String> {
        let stdio = launch.stdio()?;
        let name = &stdio.package.as_ref()?.name;
        if let Some(lock) = &stdio.lock {
            return Some(format!("{name}@{} (locked)", lock.resolution.version));
        }
        let Ok(Plan::Install(installer)) = plan(launch).await else { return None };
        Some(format!("{name}@{}", self.store.selection(&installer.key).await?.current.version))
    }

    /// Runs `work` in a task of its own, so that it outlives a caller who gives up. It holds off
    /// an upgrade of the daemon.
    async fn detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let hold = self.work.hold();
        let task = tokio::spawn(async move {
            let _hold = hold;
            work.await
        });
        task.await.map_err(std::io::Error::from)?
    }
}

async fn plan(launch: &Arc<Launch>) -> Result<Plan> {
    if launch.stdio().is_none_or(|stdio| stdio.package.is_none() && stdio.lock.is_none()) {
        return Ok(Plan::AsWritten);
    }
    let is_locked = current_lock(launch)?.is_some();
    let launch = launch.clone();
    blocking(move || Plan::of(&launch, is_locked)).await
}

/// The server's lock. It is an error if the entry has come to ask for something else.
fn current_lock(launch: &Launch) -> Result<Option<&Arc<LockedPackage>>> {
    let Some(Stdio { lock: Some(lock), package, .. }) = launch.stdio() else { return Ok(None) };
    if package.as_ref().is_some_and(|package| package.summary() == lock.request) {
        return Ok(Some(lock));
    }
    let message = format!("its entry has changed since it was locked as `{}`", lock.request);
    let name = shell_word(&launch.server);
    Err(Kind::InvalidSettings.error(message).hint(format!(
        "`clarvis mcp update {name}` shows what changes before it switches; `clarvis mcp lock \
         {name}` locks it again at once, and `--remove` unlocks it"
    )))
}
