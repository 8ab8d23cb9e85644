//! Saves our own edit to a settings file. One that a person asks for needs no second approval.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

use crate::error::{Error, Kind, Location, Result};
use crate::platform::canonicalize;
use crate::settings::edit::{Draft, Saved};
use crate::settings::{
    Format, MAX_FILE, Reader, Scope, SettingsStore, Source, Workspace, lockfile_digest, merge,
};
use crate::store::private;
use crate::trust::TrustState;
use crate::trust::approval::Approval;
use crate::trust::snapshot::Snapshot;

/// How often an edit starts over because another program, or an edit from another workspace, saved
/// the file first.
const ATTEMPTS: usize = 64;

/// What an edit did.
pub struct Edited {
    pub scope: Scope,
    pub file: PathBuf,
    pub changed: bool,
    pub warnings: Vec<Error>,
}

impl SettingsStore {
    pub(super) async fn edit_scope(
        &self,
        workspace: &Workspace,
        scope: Scope,
        change: impl Fn(&Draft) + Send + 'static,
    ) -> Result<Edited> {
        self.write(workspace, move |settings_store, workspace| {
            let file = workspace.settings_file(&settings_store.home, scope)?;
            settings_store.edit(workspace, &file, |draft, _, _| {
                change(draft);
                Ok(())
            })
        })
        .await
    }

    /// Applies `change` to one of the workspace's settings files.
    ///
    /// The workspace is read once, and judged with the old text and with the new. So an approval
    /// that carries over gains our change alone, whatever other programs write meanwhile.
    pub(super) fn edit(
        &self,
        workspace: &Workspace,
        file: &Path,
        mut change: impl FnMut(&Draft, &Snapshot, &Source) -> Result<()>,
    ) -> Result<Edited> {
        let untouched = |error: Error| error.context("nothing was changed");
        for _ in 0..ATTEMPTS {
            let draft = Draft::open(file, MAX_FILE).map_err(untouched)?;
            let mut reader = Reader::default();
            reader.assume(file, draft.original());
            let before = Arc::new(Snapshot::read(&self.home, workspace, &mut reader, None));
            let source = before.sources.files().find(|source| source.path == file);
            let source = source.filter(|source| source.scope != Scope::Managed);
            let source = source
                .ok_or_else(|| Kind::InvalidArgument.error("managed settings cannot be edited"))?;
            source.failure.clone().map_or(Ok(()), Err).map_err(untouched)?;
            change(&draft, &before, source)?;

            let text = draft.text();
            if source.scope == Scope::Project && draft.original() != Some(&text) {
                refuse_link(workspace, file)?;
                reader.assume(file, Some(&text));
                self.carry_approval_over(&before, &mut reader)?;
            }
            let turn = (source.scope != Scope::Project).then(|| self.home_files.lock());
            let saved = draft.save()?;
            drop(turn);
            if saved != Saved::Overtaken {
                let (scope, changed) = (source.scope, saved == Saved::Written);
                return Ok(Edited { scope, file: file.to_owned(), changed, warnings: Vec::new() });
            }
        }
        Err(untouched(
            Kind::Failed
                .error("another program keeps rewriting the file")
                .at(Location::whole(file)),
        ))
    }

    /// Replaces the lockfile of `scope` if its digest is still `expected`. `None` deletes it.
    pub async fn write_lockfile(
        &self,
        workspace: &Workspace,
        scope: Scope,
        expected: Option<[u8; 32]>,
        bytes: Option<Vec<u8>>,
    ) -> Result<()> {
        self.write(workspace, move |store, workspace| {
            let file = &workspace.lockfile(&store.home, scope)?;
            let is_unchanged = || Ok(lockfile_digest(file)? == expected);
            let changed = || {
                let error =
                    Kind::Failed.error("nothing was saved: the lockfile has changed meanwhile");
                error.at(Location::whole(file)).hint("run the command again")
            };
            if !is_unchanged()? {
                return Err(changed());
            }
            if scope == Scope::Project {
                refuse_link(workspace, file)?;
                let mut reader = Reader::default();
                reader.assume_lockfile(file, expected);
                let before = Arc::new(Snapshot::read(&store.home, workspace, &mut reader, None));
                reader.assume_lockfile(
                    file,
                    bytes.as_ref().map(|bytes| Sha256::digest(bytes).into()),
                );
                store.carry_approval_over(&before, &mut reader)?;
            }
            let _turn = (scope != Scope::Project).then(|| store.home_files.lock());
            match bytes {
                Some(bytes) => private::replace_if(file, &bytes, is_unchanged)?
                    .then_some(())
                    .ok_or_else(changed),
                None => private::remove(file),
            }
        })
        .await
    }

    /// Approves what `edited` reads as, if the workspace was approved or empty `before` our edit.
    /// This is saved ahead of the edit, so that the workspace is approved at every moment.
    fn carry_approval_over(&self, before: &Arc<Snapshot>, edited: &mut Reader) -> Result<()> {
        let is_trusted =
            matches!(merge::own_settings(before).trust, TrustState::Approved | TrustState::Empty);
        let is_broken =
            |source: &Source| source.format == Format::Clarvis && source.failure.is_some();
        if !is_trusted
            || before.sources.project.iter().any(is_broken)
            || before.lost_decision.is_some()
        {
            return Ok(());
        }
        let after = Snapshot::read(&self.home, &before.workspace, edited, None);
        let mut approval =
            Approval::of(&after.items(), &after.sources, before.approval(), &after.unread);
        approval.settings_only = !before.allows_code();
        self.update_record(&before.workspace, |record| record.remember(approval))
    }
}

/// A repository could link its settings to the user's own, or to any other JSON file.
fn refuse_link(workspace: &Workspace, file: &Path) -> Result<()> {
    let nearest = file.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(file);
    match canonicalize(nearest) {
        Ok(real) if real.starts_with(&workspace.root) => Ok(()),
        _ => Err(Kind::InvalidSettings
            .error("nothing was changed: a symbolic link takes the file out of the workspace")
            .at(Location::whole(file))
            .hint("edit it by hand, or use `--scope local`")),
    }
}
