//! Giving hosts their own entries back. Clarvis keeps its copies, which other hosts may be using.

use std::path::Path;
use std::sync::Arc;

use super::compare::differences;
use super::document::Found;
use super::record::{RecordStore, Written};
use super::rewrite::{Edit, rewrite};
use super::secrets::ImportSecrets;
use super::sync::enrolled;
use super::{Host, HostFile, Mode, Moved, Outcome, Report, translate};
use crate::error::{Kind, Result};
use crate::home::Home;
use crate::session::Core;
use crate::settings::{Caller, Entry, Reader, Sources, Workspace};
use crate::work::blocking;

/// Undoes the enrolled files of `hosts`, or of all hosts. Trouble with one is in its report.
pub async fn undo_setup(
    core: &Core,
    caller: &Arc<Caller>,
    hosts: Vec<&'static Host>,
    mode: Mode,
) -> Result<Vec<Report>> {
    let (home, mut reports) = (core.home.clone(), Vec::new());
    for file in blocking(move || enrolled(&home, &hosts)).await? {
        let report = undo(core, caller, file.clone(), mode).await;
        reports.push(report.unwrap_or_else(|problem| Report::failed(file, problem)));
    }
    Ok(reports)
}

/// Restores each entry that still runs what Clarvis wrote, removes those that Clarvis added, and
/// ends the file's enrolment.
pub async fn undo(core: &Core, caller: &Arc<Caller>, file: HostFile, mode: Mode) -> Result<Report> {
    let _lock = super::lock().await;
    let (home, for_files) = (core.home.clone(), caller.clone());
    let (mut report, pairs) = blocking(move || {
        let record = RecordStore::of(&home, &file).read()?;
        if record.entries.is_empty() && record.enrolment.is_none() {
            return Ok((Report::new(file, Vec::new()), Vec::new()));
        }
        let report = rewrite(&home, &file, mode, |edit| {
            edit.mark_as_undo();
            let written = std::mem::take(&mut edit.written).into_values();
            written.filter_map(|written| restore(edit, written)).collect()
        })?;
        Ok((report, pairs(&home, &for_files, &file, &record.entries)))
    })
    .await?;

    // The file is restored by now, so trouble with data or secrets must not fail the request.
    let secrets = ImportSecrets::new(&core.secrets);
    let has_settings = core.reload_settings(&caller.workspace).await;
    for (written, ours, theirs) in pairs {
        let is_row = |moved: &&mut Moved| {
            moved.outcome == Outcome::Restored
                && moved.name == written.id.name
                && moved.workspace.as_deref() == written.id.project.as_deref().map(Path::new)
        };
        let Some(moved) = report.entries.iter_mut().find(is_row) else { continue };
        if let Some(stdio) = theirs.stdio().filter(|_| mode == Mode::Apply) {
            match core.packages.return_data_to_host(stdio, caller).await {
                // Sessions that are still open then use the same copy as the host's new ones.
                Ok(in_store) => {
                    let ended = core.pool.end_processes(&in_store).await;
                    core.packages.wait_for_last_data(&ended).await;
                }
                Err(error) => moved.note(error),
            }
        }
        let Some(ours) = ours else { continue };
        let keys = match &has_settings {
            Ok(_) => differences(&secrets, &ours, &theirs).await,
            Err(error) => Err(error.clone()),
        };
        match keys.map(|keys| Vec::from_iter(keys.into_iter().filter(|key| key != "enabled"))) {
            Ok(keys) if keys.is_empty() => {}
            Ok(keys) => moved.note(
                Kind::InvalidSettings
                    .error(format!(
                        "the host gets its old `{}` back, which has changed in Clarvis since",
                        keys.join("`, `")
                    ))
                    .hint("to keep the change, such as a new secret, make it in the host's entry"),
            ),
            Err(error) => moved.note(error.context("the host may get an old secret back")),
        }
    }
    Ok(report)
}

/// What cannot be restored is put back into the record. `None` when there was nothing to do.
fn restore(edit: &mut Edit<'_>, written: Written) -> Option<Moved> {
    let done = if written.original.is_some() { Outcome::Restored } else { Outcome::Removed };
    let mut moved = Moved::new(&written.id, done);
    let original = written.original.as_ref();
    let original =
        original.and_then(|text| Found::from_text(&edit.document.file, &written.id, text));
    let reason = match (edit.found(&written.id), original, &written.withdrawn) {
        (Some(found), ..) if written.matches(found) => {
            edit.restore(found, written.original);
            return Some(moved);
        }
        (None, Some(original), Some(own)) if edit.document.original.is_some() => {
            edit.reinstate(&written.id, original.launch, own.clone());
            if written.server_was_removed {
                let note = Kind::InvalidSettings
                    .error("you removed it from Clarvis, and the host gets its own entry back");
                moved.note(note.hint("remove it in the host too, if you do not want it"));
            }
            return Some(moved);
        }
        (None, None, _) | (Some(_), None, Some(_)) => return None,
        // The host's file was never written, or a backup has been put back.
        (Some(found), Some(original), _) if found.launch == original.launch => return None,
        (None, Some(_), _) => Kind::NotFound.error("it has been removed since"),
        (Some(found), ..) => {
            let hint = match written.original {
                Some(_) => format!("its old form is in {}", edit.backups.display()),
                None => "Clarvis added it, so remove it in the host if you do not want it".into(),
            };
            edit.written.insert(written.id.clone(), written);
            Kind::InvalidSettings
                .error("how it is started has been edited since")
                .at(found.at.clone())
                .hint(hint)
        }
    };
    moved.outcome = Outcome::Skipped;
    moved.leave_alone(reason);
    Some(moved)
}

/// Each adopted entry, with Clarvis's entry if it still has one, and the host's as it was. Blocks.
fn pairs(
    home: &Home,
    caller: &Caller,
    file: &HostFile,
    entries: &[Written],
) -> Vec<(Written, Option<Entry>, Entry)> {
    let read = |workspace: &Workspace| Sources::read(home, workspace, &mut Reader::default());
    let user = read(&caller.workspace).user;
    let pair = |written: &Written| {
        let original = Found::from_text(file, &written.id, written.original.as_ref()?)?;
        let theirs = translate::entry(file.host, &original, &caller.env, &mut Vec::new()).ok()?;
        let settings = match written.id.project.as_deref().map(Path::new) {
            Some(root) => read(&Workspace::find(home, root, Some(root)).ok()?).local.settings,
            None => user.settings.clone(),
        };
        let server = settings.servers.iter().find(|server| server.name == written.id.name);
        let ours = server.and_then(|server| Some(server.definition.as_ref().ok()?.entry.clone()));
        (!theirs.is_bridge()).then(|| (written.clone(), ours, theirs))
    };
    entries.iter().filter_map(pair).collect()
}
