//! The work behind `mcp lock`, `mcp outdated` and `mcp update`.

use std::path::PathBuf;
use std::sync::Arc;

use super::installer::{Installer, Plan};
use super::selection::Choice;
use super::{Packages, Progress, current_lock, server_data};
use crate::error::{Error, Kind, Result};
use crate::launch::lockfile::{LockedPackage, Resolution};
use crate::launch::{Launch, PackageRequest};
use crate::work::blocking;

pub struct Versions {
    /// `None` until the package has been installed or locked.
    pub current: Option<String>,
    /// The newest version that the entry allows.
    pub wanted: String,
    pub latest: String,
}

/// A tree of the store, and the lock that would select it.
pub struct Update {
    pub tree: String,
    pub lock: Arc<LockedPackage>,
}

fn no_package() -> Error {
    Kind::InvalidArgument
        .error("Clarvis does not install its package")
        .hint("that takes a plain `npx` or `uvx` command, without `\"direct\": false`, and no copy of the package in the project or installed globally")
}

/// With `must_install`, another copy of the package is no obstacle.
async fn installer(launch: &Arc<Launch>, must_install: bool) -> Result<Arc<Installer>> {
    let launch = launch.clone();
    match blocking(move || Plan::of(&launch, must_install)).await? {
        Plan::Install(installer) => Ok(installer),
        Plan::AsWritten | Plan::Global(_) | Plan::DataInNpx(_) => Err(no_package()),
    }
}

impl Packages {
    /// Whether the package of `launch` is, or would be, in the store.
    pub async fn manages(&self, launch: &Arc<Launch>) -> bool {
        installer(launch, launch.is_locked()).await.is_ok()
    }

    async fn current(&self, launch: &Launch, installer: &Installer) -> Option<Choice> {
        match launch.stdio()?.lock.as_ref().map(|lock| &lock.resolution) {
            Some(locked) => {
                Some(Choice { tree: installer.tree_id(locked), version: locked.version.clone() })
            }
            None => Some(self.store.selection(&installer.key).await?.current),
        }
    }

    /// Freezes the version that is in use, or else the newest that the entry allows, and installs
    /// it to be sure that it can be. A lock that still fits the entry is returned as it is.
    pub async fn freeze(
        self: &Arc<Self>,
        launch: &Arc<Launch>,
        progress: &Progress,
    ) -> Result<Arc<LockedPackage>> {
        if let Ok(Some(lock)) = current_lock(launch) {
            return Ok(lock.clone());
        }
        let installer = installer(launch, true).await?;
        progress(&format!("resolving {}", installer.request.requirement()));
        let resolution = match self.store.selection(&installer.key).await {
            Some(used) => {
                self.store.resolve(&installer.at(Some(&used.current.version)), true).await
            }
            None => self.store.resolve(&installer, true).await,
        }?;
        self.install(&installer, resolution.clone(), progress).await?;
        Ok(lock_of(&installer, resolution))
    }

    pub async fn versions(&self, launch: &Arc<Launch>) -> Result<Versions> {
        let installer = installer(launch, launch.is_locked()).await?;
        let wanted = self.store.resolve(&installer, false).await?.version;
        let latest = self.latest(launch, &wanted).await?;
        let current = self.current(launch, &installer).await.map(|choice| choice.version);
        Ok(Versions { current, wanted, latest })
    }

    /// The newest version of all, given `wanted`, the newest that the entry allows.
    pub async fn latest(&self, launch: &Arc<Launch>, wanted: &str) -> Result<String> {
        let installer = installer(launch, launch.is_locked()).await?;
        Ok(match installer.request.constraint.as_str() {
            "" | "@latest" => wanted.to_owned(),
            _ => self.store.resolve(&installer.at(None), false).await?.version,
        })
    }

    /// The version in use, and the newest tree that the entry allows, if that is another. It is
    /// installed, and nothing is switched.
    pub async fn fetch_update(
        self: &Arc<Self>,
        launch: &Arc<Launch>,
        progress: &Progress,
    ) -> Result<(Option<String>, Option<Update>)> {
        let installer = installer(launch, launch.is_locked()).await?;
        progress(&format!("resolving {}", installer.request.requirement()));
        let resolution = self.store.resolve(&installer, launch.is_locked()).await?;
        let (tree, version) =
            self.current(launch, &installer).await.map(|c| (c.tree, c.version)).unzip();
        if tree == Some(installer.tree_id(&resolution)) && current_lock(launch).is_ok() {
            return Ok((version, None));
        }
        let tree = self.install(&installer, resolution.clone(), progress).await?.id;
        Ok((version, Some(Update { tree, lock: lock_of(&installer, resolution) })))
    }

    /// The tree that `launch` last ran from, or is locked to.
    pub async fn in_use(&self, launch: &Arc<Launch>) -> Option<Update> {
        let installer = installer(launch, launch.is_locked()).await.ok()?;
        let tree = self.current(launch, &installer).await?.tree;
        let resolution = match &launch.stdio()?.lock {
            Some(lock) => lock.resolution.clone(),
            None => self.store.resolution(&tree).await?,
        };
        Some(Update { tree, lock: lock_of(&installer, resolution) })
    }

    /// A file that a locked server has saved, and will not see again since its entry has come to
    /// ask for something else.
    pub async fn data_left_behind(&self, launch: &Arc<Launch>) -> Option<PathBuf> {
        let lock = launch.stdio()?.lock.as_ref().filter(|_| current_lock(launch).is_err())?;
        let words = Vec::from_iter(lock.request.split(' ').map(str::to_owned));
        let locked = PackageRequest::of_words(words.first()?, &words[1..])?;
        let trees = self.store.trees_directory();
        let newest = move || {
            Ok(server_data::newest_in(&server_data::trees_of(&trees, &locked), &locked.name))
        };
        blocking(newest).await.ok()?
    }

    /// The update that [`Packages::fetch_update`] returned as `tree`.
    pub async fn fetched_update(&self, launch: &Arc<Launch>, tree: &str) -> Result<Update> {
        let installer = installer(launch, launch.is_locked()).await?;
        let resolution = self.store.resolution(tree).await;
        match resolution.filter(|found| installer.tree_id(found) == tree) {
            Some(found) if self.store.open(tree, &installer).await.is_some() => {
                Ok(Update { tree: tree.to_owned(), lock: lock_of(&installer, found) })
            }
            _ => Err(Kind::NotFound
                .error("that update is no longer installed")
                .hint("run `clarvis mcp update` again")),
        }
    }

    /// Makes an unlocked server use `update` from its next start.
    pub async fn use_update(&self, launch: &Arc<Launch>, update: &Update) -> Result<()> {
        let version = update.lock.resolution.version.clone();
        let installer = installer(launch, false).await?;
        self.switch_to(&installer, Choice { tree: update.tree.clone(), version }).await
    }
}

fn lock_of(installer: &Installer, resolution: Resolution) -> Arc<LockedPackage> {
    Arc::new(LockedPackage { request: installer.request.summary(), resolution })
}
