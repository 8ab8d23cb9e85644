//! What became of a host's entries. Nothing here holds a credential.

use std::path::PathBuf;

use super::HostFile;
use super::document::EntryId;
use crate::error::{Error, Kind};

pub struct Report {
    pub file: HostFile,
    /// Whether the file was written or deleted.
    pub changed: bool,
    pub backup: Option<PathBuf>,
    pub entries: Vec<Moved>,
    /// Why nothing could be done with the file.
    pub problem: Option<Error>,
    /// The project's servers that the host could reach through Clarvis, and does not yet.
    pub project_servers: Vec<String>,
}

impl Report {
    pub(super) fn new(file: HostFile, entries: Vec<Moved>) -> Self {
        Self { file, changed: false, backup: None, entries, problem: None, project_servers: vec![] }
    }

    pub(super) fn failed(file: HostFile, problem: Error) -> Self {
        Self { problem: Some(problem), ..Self::new(file, Vec::new()) }
    }
}

/// What became of one entry.
#[derive(Clone)]
pub struct Moved {
    pub name: String,
    /// The directory whose local scope it belongs to.
    pub workspace: Option<PathBuf>,
    pub outcome: Outcome,
    pub target: String,
    pub secrets: Vec<String>,
    pub warnings: Vec<Error>,
    /// It was left alone only because Clarvis is not logged in to it.
    pub needs_login: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Imported,
    Present,
    Adopted,
    Bridged,
    Restored,
    Clash,
    Skipped,
    Added,
    Updated,
    Removed,
}

impl Moved {
    pub(super) fn new(id: &EntryId, outcome: Outcome) -> Self {
        Self {
            name: id.name.clone(),
            workspace: id.project.as_ref().map(PathBuf::from),
            outcome,
            target: String::new(),
            secrets: Vec::new(),
            warnings: Vec::new(),
            needs_login: false,
        }
    }

    pub(super) fn note(&mut self, note: Error) {
        self.warnings.push(note.context(format!("server `{}`", self.name)).about(&self.name));
    }

    pub(super) fn leave_alone(&mut self, reason: Error) {
        self.needs_login = reason.kind == Kind::NeedsLogin;
        let context = format!("server `{}` was left alone", self.name);
        self.warnings.insert(0, reason.context(context).about(&self.name));
    }
}
