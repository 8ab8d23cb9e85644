//! The files under `packages/` in the Clarvis home.
//!
//! A tree is installed in its final place, since installers write absolute paths into it. It counts
//! only once its manifest is there, which is written last. The manifest's modification time is
//! when the tree was last used.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use clarvis_proto::endpoint::create_private_dir;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::Progress;
use super::installer::Installer;
use super::named_locks::{NamedLock, NamedLocks};
use super::selection::Selection;
use super::server_data;
use crate::error::{Error, Result};
use crate::launch::lockfile::Resolution;
use crate::process::Spawner;
use crate::secret::random_id;
use crate::store::private;
use crate::work::blocking;

const VERSION: u32 = 1;
const MANIFEST: &str = "clarvis-tree.json";

const DAY: Duration = Duration::from_secs(24 * 3600);
/// How long a tree or a selection is kept after its last use.
const KEEP_UNUSED: Duration = DAY.saturating_mul(30);
/// How long a tree is kept after a newer version has replaced it, unless it is used again.
const KEEP_REPLACED: Duration = DAY.saturating_mul(2);

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// When an install last failed, and why. Those who waited for it share the failure.
type LastFailure = Option<(Instant, Error)>;

pub struct Store {
    root: PathBuf,
    spawner: Arc<Spawner>,
    /// A tree is in use while somebody has its lock, and is being changed while that is held.
    trees: NamedLocks<LastFailure>,
    last_pruned: Mutex<Option<Instant>>,
}

/// A directory of the store, which is not pruned until this is dropped.
pub struct Tree {
    pub id: String,
    pub directory: PathBuf,
    lock: NamedLock<LastFailure>,
}

impl Store {
    pub fn new(root: PathBuf, spawner: Arc<Spawner>) -> Self {
        Self { root, spawner, trees: NamedLocks::default(), last_pruned: Mutex::default() }
    }

    pub fn trees_directory(&self) -> PathBuf {
        self.root.join("trees")
    }

    fn tree(&self, id: &str) -> Tree {
        let directory = self.trees_directory().join(id);
        Tree { id: id.to_owned(), directory, lock: self.trees.get(id) }
    }

    /// The tree `id`, if it is complete and its program is there. This counts as a use.
    pub async fn open(&self, id: &str, installer: &Arc<Installer>) -> Option<Tree> {
        let tree = self.tree(id);
        let is_usable = {
            let _locked = tree.lock.lock().await;
            tree.mark_used(installer).await
        };
        is_usable.then_some(tree)
    }

    /// Installs `resolution`, unless that has been done.
    pub async fn install(
        &self,
        installer: &Arc<Installer>,
        resolution: Resolution,
        progress: &Progress,
    ) -> Result<Tree> {
        let (tree, asked) = (self.tree(&installer.tree_id(&resolution)), Instant::now());
        let mut last_failure = tree.lock.clone().lock_owned().await;
        if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
            return Err(error.clone());
        }
        if tree.mark_used(installer).await {
            return Ok(tree);
        }
        progress(&format!("installing {}@{}", installer.request.name, resolution.version));
        let installed = async {
            tree.make_empty().await?;
            installer.install(&self.spawner, &tree.directory, &resolution).await?;
            let (installer, directory) = (installer.clone(), tree.directory.clone());
            blocking(move || {
                installer.server_command(&directory)?;
                write(&directory.join(MANIFEST), resolution)
            })
            .await
        };
        if let Err(error) = installed.await {
            tree.remove().await;
            *last_failure = Some((Instant::now(), error.clone()));
            return Err(error);
        }
        Ok(tree)
    }

    /// Asks the registry what the installer's request means today. A `portable` answer holds for
    /// every platform.
    pub async fn resolve(&self, installer: &Installer, portable: bool) -> Result<Resolution> {
        let draft = self.tree(&format!("draft-{}", random_id()));
        draft.make_empty().await?;
        let resolution = installer.resolve(&self.spawner, &draft.directory, portable).await;
        draft.remove().await;
        resolution
    }

    /// What the tree `id` holds.
    pub async fn resolution(&self, id: &str) -> Option<Resolution> {
        id.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(())?;
        read(self.tree(id).directory.join(MANIFEST)).await
    }

    /// Lets the tree `id` expire soon.
    pub async fn retire(&self, id: &str) {
        let manifest = self.tree(id).directory.join(MANIFEST);
        let time = SystemTime::now() - (KEEP_UNUSED - KEEP_REPLACED);
        let _ = blocking(move || Ok(set_modified(&manifest, time)?)).await;
    }

    fn selection_file(&self, key: &str) -> PathBuf {
        self.root.join("selections").join(format!("{key}.json"))
    }

    /// A damaged one counts as absent, and the package is then looked up again.
    pub async fn selection(&self, key: &str) -> Option<Selection> {
        read(self.selection_file(key)).await
    }

    pub async fn save_selection(&self, key: &str, selection: Selection) -> Result<()> {
        let file = self.selection_file(key);
        blocking(move || write(&file, selection)).await
    }

    /// Removes what has gone unused, and what an interrupted install left. At most once a day.
    pub async fn prune_daily(&self) {
        {
            let mut last = self.last_pruned.lock();
            if last.is_some_and(|at| at.elapsed() < DAY) {
                return;
            }
            *last = Some(Instant::now());
        }
        let root = self.root.clone();
        let ids = blocking(move || {
            let trees: Vec<_> = names_in(&root.join("trees")).collect();
            for name in names_in(&root.join("selections")) {
                let file = root.join("selections").join(name);
                let current = parse::<Selection>(&file).map(|selection| selection.current.tree);
                if has_expired(&file) && current.is_none_or(|tree| !trees.contains(&tree)) {
                    let _ = fs::remove_file(file);
                }
            }
            Ok(trees)
        });
        for id in ids.await.unwrap_or_default() {
            let tree = self.tree(&id);
            let is_in_use = Arc::strong_count(&tree.lock) > 1;
            let Ok(_locked) = tree.lock.try_lock() else { continue };
            let manifest = tree.directory.join(MANIFEST);
            if is_in_use {
                let _ = blocking(move || Ok(set_modified(&manifest, SystemTime::now())?)).await;
                continue;
            }
            let directory = tree.directory.clone();
            // An interrupted install has no manifest, and no server has run from it.
            let has_data =
                move || server_data::is_in(&directory) && directory.join(MANIFEST).exists();
            if blocking(move || Ok(has_expired(&manifest) && !has_data())).await == Ok(true) {
                tree.remove().await;
            }
        }
    }
}

impl Tree {
    /// False when the tree is not complete, or has lost its program or its interpreter.
    async fn mark_used(&self, installer: &Arc<Installer>) -> bool {
        let (installer, directory) = (installer.clone(), self.directory.clone());
        let marked = blocking(move || {
            set_modified(&directory.join(MANIFEST), SystemTime::now())?;
            Ok(installer.is_intact(&directory))
        });
        marked.await == Ok(true)
    }

    async fn make_empty(&self) -> Result<()> {
        self.remove().await;
        let directory = self.directory.clone();
        blocking(move || Ok(create_private_dir(&directory)?)).await
    }

    async fn remove(&self) {
        let directory = self.directory.clone();
        let _ = blocking(move || {
            // The manifest goes first, so that half a tree never counts as one.
            let _ = fs::remove_file(directory.join(MANIFEST));
            Ok(fs::remove_dir_all(directory)?)
        })
        .await;
    }
}

fn names_in(directory: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// A file that is not there has expired too.
fn has_expired(file: &Path) -> bool {
    match fs::metadata(file).and_then(|metadata| metadata.modified()) {
        Ok(modified) => modified.elapsed().is_ok_and(|age| age > KEEP_UNUSED),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}

fn set_modified(file: &Path, time: SystemTime) -> std::io::Result<()> {
    fs::File::options().write(true).open(file)?.set_modified(time)
}

fn parse<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let stored: Versioned<T> = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
    (stored.format == VERSION).then_some(stored.content)
}

async fn read<T: DeserializeOwned + Send + 'static>(file: PathBuf) -> Option<T> {
    blocking(move || Ok(parse(&file))).await.ok()?
}

fn write(file: &Path, content: impl Serialize) -> Result<()> {
    let bytes = serde_json::to_vec(&Versioned { format: VERSION, content });
    private::write(file, &bytes.expect("it has only string keys"))
}
