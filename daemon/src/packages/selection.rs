//! Which version an unlocked entry runs, and how that moves.
//!
//! A newer version is installed in the background as a candidate. The next start tries it, and it
//! becomes current only if the server then answers.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::installer::Installer;
use super::store::Tree;
use super::{Packages, Progress};
use crate::error::Result;
use crate::launch::lockfile::Resolution;

pub const CHECK_INTERVAL: Duration = Duration::from_secs(24 * 3600);
/// When the current version does not start, a fix may be out already.
pub const CHECK_INTERVAL_AFTER_FAILURE: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub tree: String,
    pub version: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Selection {
    pub current: Choice,
    pub candidate: Option<Choice>,
    /// When the registry was last asked, in seconds since 1970.
    pub checked: u64,
}

impl Selection {
    fn of(current: Choice) -> Self {
        Self { current, candidate: None, checked: now() }
    }

    /// What the next start will use.
    pub fn next(&self) -> &Choice {
        self.candidate.as_ref().unwrap_or(&self.current)
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

impl Packages {
    /// Installs `resolution`, and goes on when this future is dropped.
    pub(super) async fn install(
        self: &Arc<Self>,
        installer: &Arc<Installer>,
        resolution: Resolution,
        progress: &Progress,
    ) -> Result<Tree> {
        let (packages, installer, progress) = (self.clone(), installer.clone(), progress.clone());
        self.detached(
            async move { packages.store.install(&installer, resolution, &progress).await },
        )
        .await
    }

    /// The tree to start from. The first time, this resolves and installs the package.
    pub(super) async fn select(
        self: &Arc<Self>,
        installer: &Arc<Installer>,
        progress: &Progress,
    ) -> Result<(Choice, Tree)> {
        if let Some(selected) = self.selected(installer).await {
            return Ok(selected);
        }
        progress(&format!("fetching {}", installer.request.requirement()));
        let (packages, installer, progress) = (self.clone(), installer.clone(), progress.clone());
        self.detached(async move {
            let asked = Instant::now();
            let mut last_failure = packages.selections.get(&installer.key).lock_owned().await;
            if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked) {
                return Err(error.clone());
            }
            if let Some(selected) = packages.selected(&installer).await {
                return Ok(selected);
            }
            let selected = packages.select_first(&installer, &progress).await;
            *last_failure = selected.as_ref().err().map(|error| (Instant::now(), error.clone()));
            selected
        })
        .await
    }

    async fn selected(&self, installer: &Arc<Installer>) -> Option<(Choice, Tree)> {
        let selection = self.store.selection(&installer.key).await?;
        for choice in selection.candidate.into_iter().chain([selection.current]) {
            if let Some(tree) = self.store.open(&choice.tree, installer).await {
                return Some((choice, tree));
            }
        }
        None
    }

    async fn select_first(
        &self,
        installer: &Arc<Installer>,
        progress: &Progress,
    ) -> Result<(Choice, Tree)> {
        let resolution = self.store.resolve(installer, false).await?;
        let version = resolution.version.clone();
        let tree = self.store.install(installer, resolution, progress).await?;
        let choice = Choice { tree: tree.id.clone(), version };
        self.store.save_selection(&installer.key, Selection::of(choice.clone())).await?;
        Ok((choice, tree))
    }

    /// Applies `change` to the selection, and saves it if `change` returns something.
    async fn edit_selection<T>(
        &self,
        installer: &Installer,
        change: impl FnOnce(&mut Selection) -> Option<T>,
    ) -> Option<T> {
        let _locked = self.selections.get(&installer.key).lock_owned().await;
        let mut selection = self.store.selection(&installer.key).await?;
        let outcome = change(&mut selection)?;
        if let Err(error) = self.store.save_selection(&installer.key, selection).await {
            tracing::warn!("cannot record the version of a package: {}", error.message);
            return None;
        }
        Some(outcome)
    }

    /// Makes `choice` current, if it is the candidate.
    pub(super) async fn confirm(&self, installer: &Installer, choice: &Choice) {
        let replaced = self.edit_selection(installer, |selection| {
            let candidate = selection.candidate.take_if(|candidate| candidate == choice)?;
            Some(std::mem::replace(&mut selection.current, candidate))
        });
        if let Some(old) = replaced.await {
            let name = &installer.request.name;
            tracing::info!("package {name} has moved from {} to {}", old.version, choice.version);
            self.store.retire(&old.tree).await;
        }
    }

    /// Drops `choice`, if it is the candidate. The next look for an update may bring it back, since
    /// the failure may have had another cause. True when the next start will use another tree.
    pub(super) async fn reject(&self, installer: &Installer, choice: &Choice) -> bool {
        let dropped = self.edit_selection(installer, |selection| {
            selection.candidate.take_if(|candidate| candidate == choice)
        });
        if dropped.await.is_some() {
            let (name, version) = (&installer.request.name, &choice.version);
            tracing::warn!("{name}@{version} did not start, so the version before it stays in use");
        }
        let selection = self.store.selection(&installer.key).await;
        selection.is_some_and(|selection| selection.next() != choice)
    }

    /// Makes `choice` current at once.
    pub(super) async fn switch_to(&self, installer: &Installer, choice: Choice) -> Result<()> {
        let _locked = self.selections.get(&installer.key).lock_owned().await;
        self.store.save_selection(&installer.key, Selection::of(choice)).await
    }

    /// Installs a newer version as the candidate, unless the last look was less than `interval` ago.
    pub(super) async fn look_for_update(&self, installer: Arc<Installer>, interval: Duration) {
        if installer.request.is_exact() {
            return;
        }
        let due = self.edit_selection(&installer, |selection| {
            // A time in the future comes from a clock that was wrong.
            (now().abs_diff(selection.checked) >= interval.as_secs()).then_some(())?;
            selection.checked = now();
            Some(selection.current.clone())
        });
        let Some(current) = due.await else { return };
        let fetched = async {
            let resolution = self.store.resolve(&installer, false).await?;
            let version = resolution.version.clone();
            if version != current.version {
                let silent: Progress = Arc::new(|_| ());
                let tree = self.store.install(&installer, resolution, &silent).await?;
                let candidate = Choice { tree: tree.id.clone(), version };
                let propose = |selection: &mut Selection| {
                    (selection.current == current).then(|| selection.candidate = Some(candidate))
                };
                self.edit_selection(&installer, propose).await;
            }
            Result::<()>::Ok(())
        };
        if let Err(error) = fetched.await {
            let name = &installer.request.name;
            tracing::info!("cannot look for a new version of {name}: {}", error.message);
        }
    }
}
