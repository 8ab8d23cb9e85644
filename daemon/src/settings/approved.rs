//! An entry that may be launched. Only the merge of settings and trust can make one.

use std::sync::Arc;

use super::{Definition, Scope, Server};
use crate::error::Error;
use crate::secret::Secret;

/// A valid entry that trust allows. Two are equal when they launch the same thing, wherever in
/// their files they stand.
#[derive(Clone)]
pub struct ApprovedEntry(Arc<EntryFacts>);

/// All that a launch needs to know of an entry.
pub struct EntryFacts {
    pub name: String,
    pub scope: Scope,
    pub is_from_project: bool,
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
            && ours.entry.transport == theirs.entry.transport
            && ours.entry.expand_variables == theirs.entry.expand_variables
            && (&ours.folders, &ours.env_file) == (&theirs.folders, &theirs.env_file)
    }
}

impl ApprovedEntry {
    pub(super) fn of_user(server: &Server, definition: Arc<Definition>) -> Self {
        Self(Arc::new(EntryFacts::of(server, definition)))
    }

    pub(super) fn of_project(server: &Server, definition: Arc<Definition>) -> Self {
        Self(Arc::new(EntryFacts { is_from_project: true, ..EntryFacts::of(server, definition) }))
    }

    /// The entry as it is written, literal credentials and all.
    pub fn entry(&self) -> &crate::settings::Entry {
        &self.0.definition.entry
    }

    pub fn facts(&self) -> &EntryFacts {
        &self.0
    }
}

impl EntryFacts {
    fn of(server: &Server, definition: Arc<Definition>) -> Self {
        let entry = &definition.entry;
        Self {
            name: server.name.clone(),
            scope: server.scope,
            is_from_project: false,
            secrets: entry.needs().secrets.into_iter().collect(),
            literal_credentials: entry
                .credentials()
                .into_iter()
                .map(|(_, literal)| literal.into())
                .collect(),
            shown_target: entry.masked().target(),
            definition,
        }
    }
}

pub fn unavailable(server: &str, error: Error) -> Error {
    error.context(format!("server `{server}` is unavailable")).about(server)
}
