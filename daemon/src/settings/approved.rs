//! An entry that may be launched. Only the merge of settings and trust can make one.

use std::sync::Arc;

use super::{Definition, Lockfile, Scope, Server};
use crate::error::Error;
use crate::secret::Secret;
use crate::trust::snapshot::Snapshot;

/// A valid entry that trust allows. Two are equal when they say the same, wherever in their files
/// they stand.
#[derive(Clone)]
pub struct ApprovedEntry(Arc<EntryFacts>);

/// All that a launch needs to know of an entry.
pub struct EntryFacts {
    pub name: String,
    pub scope: Scope,
    pub is_from_project: bool,
    /// Whether a person has approved the workspace, so that any server may load code from it.
    pub workspace_is_approved: bool,
    /// The lockfile of the entry's scope, if the scope has one.
    pub lockfile: Option<Lockfile>,
    pub definition: Arc<Definition>,
    /// The names of the secrets that it refers to.
    pub secrets: Vec<String>,
    pub literal_credentials: Vec<Secret>,
    pub shown_target: String,
}

impl PartialEq for ApprovedEntry {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.0.definition, &other.0.definition);
        (&self.0.name, self.0.scope) == (&other.0.name, other.0.scope)
            && ours.entry == theirs.entry
            && (&ours.folders, &ours.env_file) == (&theirs.folders, &theirs.env_file)
    }
}

impl ApprovedEntry {
    pub(super) fn new(
        server: &Server,
        definition: Arc<Definition>,
        snapshot: &Snapshot,
        is_from_project: bool,
    ) -> Self {
        let entry = &definition.entry;
        let literals = entry.credentials().into_iter().map(|(_, literal)| literal.into());
        Self(Arc::new(EntryFacts {
            name: server.name.clone(),
            scope: server.scope,
            is_from_project,
            workspace_is_approved: snapshot.allows_code(),
            lockfile: snapshot.sources.lockfile(server.scope).cloned(),
            secrets: entry.needs().secrets.into_iter().collect(),
            literal_credentials: literals.collect(),
            shown_target: entry.masked().target(),
            definition,
        }))
    }

    /// The entry as it is written, literal credentials and all.
    pub fn entry(&self) -> &crate::settings::Entry {
        &self.0.definition.entry
    }

    pub fn facts(&self) -> &EntryFacts {
        &self.0
    }
}

pub fn unavailable(server: &str, error: Error) -> Error {
    error.of_server(server, "is unavailable")
}
