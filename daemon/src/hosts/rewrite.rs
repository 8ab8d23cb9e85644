//! Saving changes to a host's file together with their record. Every call here blocks.

use std::collections::HashMap;
use std::path::PathBuf;

use indexmap::IndexMap;

use super::document::{Change, Document, EntryId, Found, Keys, MAX_HOST_FILE};
use super::record::{Enrolment, Record, RecordStore, Snapshot, Written, digest};
use super::{HostFile, Mode, Moved, Report};
use crate::error::{Kind, Location, Result};
use crate::home::Home;
use crate::settings::edit::{Saved, replace_text};
use crate::settings::read_text;

/// How often a change starts over because the host saved its file first.
const ATTEMPTS: usize = 8;

/// Changes that are being decided against one version of a host's file.
pub struct Edit<'a> {
    pub document: &'a Document,
    pub enrolment: Option<Enrolment>,
    pub written: IndexMap<EntryId, Written>,
    pub backups: PathBuf,
    indexes: HashMap<&'a EntryId, usize>,
    changes: Vec<Change>,
    is_undo: bool,
}

impl<'a> Edit<'a> {
    pub fn new(document: &'a Document, record: &Record, backups: PathBuf) -> Self {
        Self {
            document,
            enrolment: record.enrolment.clone(),
            written: record.entries.iter().map(|entry| (entry.id.clone(), entry.clone())).collect(),
            backups,
            indexes: document.entries.iter().map(|found| &found.id).zip(0..).collect(),
            changes: Vec::new(),
            is_undo: false,
        }
    }

    pub fn found(&self, id: &EntryId) -> Option<&'a Found> {
        self.indexes.get(id).map(|index| &self.document.entries[*index])
    }

    /// The record of an entry that is still as Clarvis wrote it.
    pub fn ours(&self, found: &Found) -> Option<&Written> {
        self.written.get(&found.id).filter(|written| written.matches(found))
    }

    /// Gives an entry a new launch. Unless Clarvis wrote the old one, that is kept for an undo.
    pub fn point(&mut self, found: &Found, launch: Keys) {
        self.changes.push(Change::Point(self.indexes[&found.id], launch.clone()));
        let written = match self.ours(found) {
            Some(ours) => Written { launch, earlier: Some(found.launch.clone()), ..ours.clone() },
            None => Written { original: Some(found.text.clone()), ..added(&found.id, launch) },
        };
        self.written.insert(found.id.clone(), Written { withdrawn: None, ..written });
    }

    /// Gives a new launch to a bridge entry that is not as Clarvis wrote it. It stays the user's.
    pub fn repair(&mut self, found: &Found, launch: Keys) {
        self.changes.push(Change::Point(self.indexes[&found.id], launch));
    }

    /// Adds an entry. One that was withdrawn gets its own keys back, in place of `own`.
    pub fn add(&mut self, id: &EntryId, launch: Keys, own: Keys) {
        let written = self.written.entry(id.clone()).or_insert_with(|| added(id, Keys::new()));
        let own = written.withdrawn.take().unwrap_or(own);
        (written.launch, written.earlier) = (launch.clone(), None);
        self.changes.push(Change::Add(id.clone(), whole_entry(launch, own)));
    }

    /// Takes an entry of ours out of the file, and remembers the host's own keys in it.
    pub fn withdraw(&mut self, found: &Found) {
        self.changes.push(Change::Remove(self.indexes[&found.id]));
        self.written[&found.id].withdrawn = Some(found.own.clone());
    }

    /// Gives an entry its `original` text back, or removes one that has none.
    pub fn restore(&mut self, found: &Found, original: Option<String>) {
        let index = self.indexes[&found.id];
        self.changes
            .push(original.map_or(Change::Remove(index), |text| Change::Restore(index, text)));
    }

    /// Puts back an entry that was withdrawn.
    pub fn reinstate(&mut self, id: &EntryId, launch: Keys, own: Keys) {
        self.changes.push(Change::Add(id.clone(), whole_entry(launch, own)));
    }

    /// Ends the enrolment. If only Clarvis has changed the file, it is put back whole.
    pub fn mark_as_undo(&mut self) {
        (self.is_undo, self.enrolment) = (true, None);
    }
}

fn added(id: &EntryId, launch: Keys) -> Written {
    let (original, earlier, withdrawn) = (None, None, None);
    Written { id: id.clone(), original, launch, earlier, withdrawn, server_was_removed: false }
}

/// A `name` comes first, as people write it.
pub fn whole_entry(launch: Keys, mut own: Keys) -> Keys {
    let name = own.shift_remove("name").map(|name| ("name".to_owned(), name));
    name.into_iter().chain(launch).chain(own).collect()
}

/// Saves what `decide` does to the file as it then is. `decide` runs again if the host saves first.
pub fn rewrite(
    home: &Home,
    file: &HostFile,
    mode: Mode,
    mut decide: impl FnMut(&mut Edit<'_>) -> Vec<Moved>,
) -> Result<Report> {
    let store = RecordStore::of(home, file);
    let before = store.read()?;
    for _ in 0..ATTEMPTS {
        let document = Document::read(file)?;
        let mut edit = Edit::new(&document, &before, store.backups());
        let mut report = Report::new(file.clone(), decide(&mut edit));
        let Edit { enrolment, written, changes, is_undo, .. } = edit;
        let is_first = before.entries.is_empty() && before.snapshot.is_none();
        let snapshot = before.snapshot.clone();
        let snapshot = snapshot.filter(|snapshot| snapshot.digest == digest(document.text()));
        let mut after = Record { enrolment, snapshot, entries: written.into_values().collect() };
        let whole = after.snapshot.take_if(|_| is_undo);
        let text = match whole.and_then(|snapshot| earlier_text(&store, &snapshot)) {
            Some(text) => text,
            None if changes.is_empty() => document.original.as_ref().map(|old| old.text.clone()),
            None => Some(document.changed(&changes)?),
        };
        if mode == Mode::Preview {
            return Ok(report);
        }
        if text.as_ref() == document.original.as_ref().map(|old| &old.text) {
            return if after == before { Ok(report) } else { store.write(&after).map(|()| report) };
        }

        let backup = document.original.as_ref().map(|_| store.back_up()).transpose()?;
        if !is_undo {
            let first = is_first.then(|| backup.clone());
            let digest = digest(text.as_deref().unwrap_or_default());
            let first = first.or(after.snapshot.map(|snapshot| snapshot.backup));
            after.snapshot = first.map(|backup| Snapshot { backup, digest });
            // Written first, so that no entry is ever replaced without a record of it.
            store.write(&after)?;
        }
        let saved = save(&document, text.as_deref());
        if !matches!(saved, Ok(Saved::Written)) {
            store.write(&before)?;
            backup.iter().try_for_each(|name| fs_err::remove_file(store.backups().join(name)))?;
            saved?;
            continue;
        }
        if is_undo {
            store.write(&after)?;
        }
        let first = after.snapshot.as_ref().and_then(|snapshot| snapshot.backup.as_ref());
        store.prune_backups(&backup.iter().chain(first).collect::<Vec<_>>());
        (report.changed, report.backup) = (true, backup.map(|name| store.backups().join(name)));
        return Ok(report);
    }
    let error = Kind::Failed.error("the host keeps rewriting its file");
    Err(error.at(Location::whole(&file.path)).hint("close the host, and try again"))
}

/// The file from before the first change, or `Some(None)` if there was none. `None` when the backup
/// is gone.
fn earlier_text(store: &RecordStore, snapshot: &Snapshot) -> Option<Option<String>> {
    let Some(name) = &snapshot.backup else { return Some(None) };
    Some(Some(read_text(&store.backups().join(name), MAX_HOST_FILE).ok()??.text))
}

/// Without a `text`, the file is deleted.
fn save(document: &Document, text: Option<&str>) -> Result<Saved> {
    let (path, original) = (&document.file.path, document.original.as_ref());
    match text {
        Some(text) => replace_text(path, original, text, MAX_HOST_FILE),
        None if read_text(path, MAX_HOST_FILE)?.as_ref() != original => Ok(Saved::Overtaken),
        None => Ok(fs_err::remove_file(path).map(|()| Saved::Written)?),
    }
}
