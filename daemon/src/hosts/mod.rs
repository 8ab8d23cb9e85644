//! Other hosts' personal files: copying their servers into Clarvis, and pointing them back at it.
//!
//! Every step can be repeated, and they run in an order that leaves the host working wherever a
//! failure stops them: secrets, Clarvis's settings, the undo record, the backup, the host's file.

mod adopt;
mod document;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
mod import;
mod pointer;
mod record;
mod secrets;
mod translate;

use std::path::PathBuf;

pub use self::adopt::{Adoption, adopt, undo};
pub use self::host::{Host, HostFile};
pub use self::import::import;
pub use self::pointer::{Offer, snippet};
use crate::error::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Preview,
    Apply,
}

pub struct Report {
    pub backup: Option<PathBuf>,
    pub entries: Vec<Moved>,
}

/// What became of one of the host's entries. Nothing here holds a credential.
pub struct Moved {
    pub name: String,
    /// The directory whose local scope it belongs to.
    pub workspace: Option<PathBuf>,
    pub outcome: Outcome,
    pub target: String,
    pub secrets: Vec<String>,
    pub warnings: Vec<Error>,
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
}

impl Moved {
    fn new(id: &document::EntryId) -> Self {
        Self {
            name: id.name.clone(),
            workspace: id.project.as_ref().map(PathBuf::from),
            outcome: Outcome::Skipped,
            target: String::new(),
            secrets: Vec::new(),
            warnings: Vec::new(),
        }
    }

    fn note(&mut self, note: Error) {
        self.warnings.push(note.context(format!("server `{}`", self.name)).about(&self.name));
    }

    fn leave_alone(&mut self, reason: Error) {
        let context = format!("server `{}` was left alone", self.name);
        self.warnings.insert(0, reason.context(context).about(&self.name));
    }
}
