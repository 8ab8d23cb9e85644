//! Saves our own edit to a settings file. One that a person asks for needs no second approval.

use std::path::{Path, PathBuf};

use crate::error::{Error, Kind, Location, Result};
use crate::platform::canonicalize;
use crate::settings::SettingsStore;
use crate::settings::edit::{Draft, Saved};
use crate::settings::merge;
use crate::settings::{Format, MAX_FILE, Reader, Scope, Source, Workspace};
use crate::trust::TrustState;
use crate::trust::decision::{Approval, Decision, Ledger};
use crate::trust::snapshot::Snapshot;

/// How often an edit starts over because another program saved the file first.
const ATTEMPTS: usize = 8;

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
    ) -> Result<()> {
        self.write(workspace, move |settings_store, workspace| {
            let file = workspace.settings_file(&settings_store.home, scope)?;
            let edited = settings_store.edit(workspace, &file, |draft, _, _| {
                change(draft);
                Ok(())
            });
            edited.map(drop)
        })
        .await
    }

    /// Applies `change` to one of the workspace's settings files.
    ///
    /// The workspace is read once, and judged with the old text and with the new. So an approval
    /// that carries over gains our change alone, whatever other programs write meanwhile. After a
    /// failure between the two saves, the workspace awaits review.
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
            let mut read = |text| {
                reader.assume(file, text);
                Snapshot::read(&self.home, workspace, &mut reader, None, None)
            };
            let before = read(draft.original());
            let source = before.sources.files().find(|source| source.path == file);
            let source = source.filter(|source| source.scope != Scope::Managed);
            let source = source
                .ok_or_else(|| Kind::InvalidArgument.error("managed settings cannot be edited"))?;
            source.failure.clone().map_or(Ok(()), Err).map_err(untouched)?;
            change(&draft, &before, source)?;

            let mut approval = None;
            if source.scope == Scope::Project {
                refuse_link(workspace, file)?;
                let is_trusted = matches!(
                    merge::settings(&before).trust,
                    TrustState::Approved | TrustState::Empty
                );
                let own_file_parses = before
                    .sources
                    .project
                    .iter()
                    .all(|source| source.format != Format::Clarvis || source.failure.is_none());
                if is_trusted && own_file_parses && before.lost_decision.is_none() {
                    let text = draft.text();
                    let after = read(Some(&text));
                    approval = Some(Approval::of(
                        &after.items(),
                        &after.sources,
                        before.approval(),
                        &after.unread,
                    ));
                }
            }
            self.cache.lock().upcoming =
                approval.clone().map(|approval| (workspace.root.clone(), approval));
            let saved = draft.save()?;
            if let (Saved::Written, Some(approval)) = (saved, approval) {
                Ledger::of(&self.home, workspace).write(Some(Decision::Approved(approval)))?;
            }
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
