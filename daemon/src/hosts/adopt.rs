//! Pointing a host's entries at the bridge, and giving them back.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::document::{Change, Document, EntryId, Found, Launch};
use super::import::{Plan, Purpose};
use super::pointer::Pointer;
use super::record::{Record, Replaced};
use super::{HostFile, Mode, Moved, Outcome, Report};
use crate::error::{Error, Kind, Location, Result};
use crate::session::Core;
use crate::settings::Caller;
use crate::settings::edit::Saved;
use crate::work::blocking;

/// How often a change starts over because the host saved its file first.
const ATTEMPTS: usize = 8;

pub struct Adoption {
    pub file: HostFile,
    /// The `clarvis` that the host is to run.
    pub program: PathBuf,
    pub shared: Vec<String>,
}

/// An entry that Clarvis can stand in for.
struct Candidate {
    /// Its index in the report.
    row: usize,
    /// The host's launch when it was imported.
    seen: Launch,
    bridge: Launch,
}

pub async fn adopt(core: &Core, caller: &Caller, adoption: Adoption, mode: Mode) -> Result<Report> {
    let Adoption { file, program, shared } = adoption;
    let pointer = Pointer::new(&core.home, caller, file.host, program)?;
    let (home, for_record) = (core.home.clone(), file.clone());
    let (record, replaced) = blocking(move || {
        let record = Record::of(&home, &for_record);
        record.read().map(|replaced| (record, replaced))
    })
    .await?;

    let purpose = Purpose::Adopt { shared };
    let (document, plan) = Plan::make(core, caller, file, None, &purpose).await?;
    let (mut entries, mut candidates) = (Vec::new(), HashMap::new());
    for (step, found) in plan.carry_out(core, mode).await?.into_iter().zip(&document.entries) {
        if let Some(entry) = &step.entry {
            let bridge = pointer.to_server(&found.id.name, step.moved.workspace.as_deref(), entry);
            let candidate = Candidate { row: entries.len(), seen: found.launch.clone(), bridge };
            candidates.insert(found.id.clone(), candidate);
        }
        entries.push(step.moved);
    }

    let pointed = blocking(move || {
        let mut pointed = Vec::new();
        let backup = rewrite(document, &record, mode, |document| {
            let (changes, after);
            (changes, after, pointed) = point(document, &candidates, &entries, &replaced);
            // Written first, so that no entry is ever replaced without one.
            if mode == Mode::Apply && !changes.is_empty() {
                record.write(&after)?;
            }
            Ok(changes)
        })?;
        for row in pointed {
            entries[row].outcome = Outcome::Adopted;
        }
        Ok(Report { backup, entries })
    });
    pointed.await.map_err(|error| error.context("the servers were imported, but not adopted"))
}

/// The changes to `document`, the record after them, and the rows of the report that they concern.
fn point(
    document: &Document,
    candidates: &HashMap<EntryId, Candidate>,
    rows: &[Moved],
    earlier: &[Replaced],
) -> (Vec<(usize, Change)>, Vec<Replaced>, Vec<usize>) {
    let mut replaced: IndexMap<&EntryId, Replaced> =
        earlier.iter().map(|entry| (&entry.id, entry.clone())).collect();
    let (mut changes, mut pointed) = (Vec::new(), Vec::new());
    for (index, found) in document.entries.iter().enumerate() {
        let candidate = candidates
            .get(&found.id)
            .filter(|candidate| candidate.seen == found.launch && candidate.bridge != found.launch);
        let Some(Candidate { row, bridge, .. }) = candidate else { continue };
        let (original, earlier) = match (rows[*row].outcome, replaced.get(&found.id)) {
            // Ours, and out of date: Clarvis has moved, or the entry needs other variables.
            (Outcome::Bridged, Some(ours)) if ours.launches().any(|one| *one == found.launch) => {
                (ours.original.clone(), Some(found.launch.clone()))
            }
            (Outcome::Bridged, _) => continue,
            _ => (found.text.clone(), None),
        };
        let entry = Replaced { id: found.id.clone(), original, launch: bridge.clone(), earlier };
        replaced.insert(&found.id, entry);
        changes.push((index, Change::Point(bridge.clone())));
        pointed.push(*row);
    }
    (changes, replaced.into_values().collect(), pointed)
}

/// Restores each entry that still runs what [`adopt`] wrote. Clarvis keeps its copies, which other
/// hosts may be using.
pub async fn undo(core: &Core, file: HostFile, mode: Mode) -> Result<Report> {
    let home = core.home.clone();
    blocking(move || {
        let record = Record::of(&home, &file);
        let replaced = record.read()?;
        let (mut entries, mut unfinished) = (Vec::new(), Vec::new());
        if replaced.is_empty() {
            return Ok(Report { backup: None, entries });
        }
        let backup = rewrite(Document::read(&file)?, &record, mode, |document| {
            let current: HashMap<&EntryId, (usize, &Found)> =
                document.entries.iter().enumerate().map(|at| (&at.1.id, at)).collect();
            let mut changes = Vec::new();
            (entries, unfinished) = (Vec::new(), Vec::new());
            for entry in &replaced {
                let mut moved = Moved::new(&entry.id);
                match current.get(&entry.id) {
                    Some((index, found)) if entry.launches().any(|launch| runs(found, launch)) => {
                        moved.outcome = Outcome::Restored;
                        changes.push((*index, Change::Restore(entry.original.clone())));
                    }
                    // The host's file was never written, or a backup has been put back.
                    Some((_, found)) if found.text == entry.original => continue,
                    Some((_, found)) => {
                        moved.leave_alone(edited_since(found, &record));
                        unfinished.push(entry.clone());
                    }
                    None => moved.leave_alone(Kind::NotFound.error("it has been removed since")),
                }
                entries.push(moved);
            }
            Ok(changes)
        })?;
        if mode == Mode::Apply {
            record.write(&unfinished)?;
        }
        Ok(Report { backup, entries })
    })
    .await
}

/// Hosts that save their file again fill in or drop what is default.
fn runs(found: &Found, launch: &Launch) -> bool {
    let essential = |launch: &Launch| {
        let mut launch = launch.clone();
        launch.retain(|_, value| {
            *value != "stdio" && !value.as_object().is_some_and(Launch::is_empty)
        });
        launch
    };
    essential(&found.launch) == essential(launch)
}

fn edited_since(found: &Found, record: &Record) -> Error {
    Kind::InvalidSettings
        .error("how it is started has been edited since")
        .at(found.at.clone())
        .hint(format!("its old form is in {}", record.backups().display()))
}

/// Saves the changes that `decide` makes to the file as it then is, after a backup whose path is
/// returned. Blocks.
fn rewrite(
    mut document: Document,
    record: &Record,
    mode: Mode,
    mut decide: impl FnMut(&Document) -> Result<Vec<(usize, Change)>>,
) -> Result<Option<PathBuf>> {
    let mut backup = None;
    for _ in 0..ATTEMPTS {
        let changes = decide(&document)?;
        if changes.is_empty() || mode == Mode::Preview {
            return Ok(None);
        }
        if backup.is_none() {
            backup = Some(record.back_up()?);
        }
        if document.save(&changes)? != Saved::Overtaken {
            return Ok(backup);
        }
        document = Document::read(&document.file)?;
    }
    let error = Kind::Failed.error("the host keeps rewriting its file");
    Err(error.at(Location::whole(&document.file.path)).hint("close the host, and try again"))
}
