//! Reviewing, approving, denying and revoking a workspace.
//!
//! In a subfolder with project files of its own, each of these covers the workspaces around it too.

use super::SettingsStore;
use crate::error::{Kind, Result};
use crate::settings::{Format, Reader, Workspace};
use crate::store::private;
use crate::trust::approval::Approval;
use crate::trust::record::Record;
use crate::trust::snapshot::Snapshot;
use crate::trust::{Review, TrustState, items};
use crate::work::blocking;

impl SettingsStore {
    pub async fn review(&self, workspace: &Workspace) -> Result<Review> {
        let settings = self.load(workspace).await?;
        blocking(move || Ok(Review::of(&settings.snapshot, settings.overall_trust))).await
    }

    /// Approves the files if they still have the fingerprint or digest that the person was `shown`.
    /// What is saved is what was compared, so a change at any later moment is not approved.
    pub async fn approve(&self, workspace: &Workspace, shown: String) -> Result<()> {
        self.write(workspace, move |store, workspace| {
            let settings = store.settings(workspace);
            let parts = || settings.snapshot.and_outer();
            let files = parts().flat_map(|part| &part.sources.project);
            let mut own_files = files.filter(|source| source.format == Format::Clarvis);
            if let Some(failure) = own_files.find_map(|source| source.failure.clone()) {
                return Err(failure.context("the workspace cannot be approved"));
            }
            if settings.overall_trust == TrustState::Empty && shown.is_empty() {
                return Ok(());
            }
            let lists: Vec<_> = parts().map(Snapshot::items).collect();
            let accepted = [items::fingerprint(&workspace.root, &lists), items::digest(&lists)];
            if !accepted.iter().any(|accepted| shown.trim().eq_ignore_ascii_case(accepted)) {
                return Err(Kind::NeedsTrust
                    .error("nothing was approved: that is not the fingerprint or digest of this workspace as it is now")
                    .hint("its files may have changed since you looked; review them with `clarvis trust`"));
            }
            for (part, items) in parts().zip(&lists) {
                let approval = Approval::of(items, &part.sources, part.approval(), &part.unread);
                let root = &part.workspace.root;
                store.update_record(&part.workspace, |record| record.approve(root, approval))?;
            }
            tracing::info!(workspace = ?workspace.root, "trust approved");
            Ok(())
        })
        .await
    }

    /// The refusal lasts, whatever the files become, until an approval or a revocation.
    pub async fn deny(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |store, workspace| {
            for part in workspace.and_outer() {
                store.update_record(part, |record| record.deny(&part.root))?;
            }
            tracing::info!(workspace = ?workspace.root, "trust denied");
            Ok(())
        })
        .await
    }

    /// Forgets every decision about the repository: all branches, worktrees and subfolders.
    pub async fn revoke(&self, workspace: &Workspace) -> Result<()> {
        self.write(workspace, |store, workspace| {
            // A record that cannot be read may be a newer version's, and is left as it is.
            Record::read(&store.home, workspace, &mut Reader::default())?;
            let files = Record::files_of_repository(&store.home, workspace);
            let _turn = store.home_files.lock();
            files.iter().try_for_each(|file| private::remove(file))?;
            tracing::info!(workspace = ?workspace.root, "trust revoked");
            Ok(())
        })
        .await
    }

    pub(in crate::settings) fn update_record(
        &self,
        workspace: &Workspace,
        change: impl FnOnce(&mut Record),
    ) -> Result<()> {
        let _turn = self.home_files.lock();
        Record::update(&self.home, workspace, change)
    }

    /// Notes that a worktree has come to match another approval, as after `git switch`. If its files
    /// change next, the deny rules of that approval are the ones that must go on binding.
    pub(super) fn record_approvals_in_use(&self, snapshot: &Snapshot) {
        for part in snapshot.and_outer().filter(|part| part.is_approved) {
            let (workspace, root) = (&part.workspace, part.workspace.root.to_string_lossy());
            let is_new =
                |approval: &&Approval| approval.checkouts.iter().all(|known| *known != root);
            if let Some(approval) = part.approval().filter(is_new)
                && let Err(error) =
                    self.update_record(workspace, |record| record.switch_to(workspace, approval))
            {
                tracing::warn!(%error, "the approval in use could not be recorded");
            }
        }
    }
}
