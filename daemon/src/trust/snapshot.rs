//! One reading of a workspace's settings, and how far it is trusted.

use std::sync::Arc;

use super::approval::Approval;
use super::items::{self, Item};
use super::record::{Decision, Record};
use crate::error::{Error, Result};
use crate::home::Home;
use crate::settings::parse::{
    Definition, Format, Reader, Scope, Source, Sources, Workspace, credentials,
};

pub struct Snapshot {
    pub workspace: Workspace,
    pub sources: Sources,
    pub decision: Option<Decision>,
    /// The decision cannot be read. It may hold deny rules.
    pub lost_decision: Option<Error>,
    /// Project files that do not parse and of which no earlier version is at hand.
    pub unread: Vec<String>,
    pub is_empty: bool,
    /// The decision is an approval of exactly these files.
    pub is_approved: bool,
    /// The same reading of [`Workspace::outer`], which has a decision of its own.
    pub outer: Option<Arc<Snapshot>>,
}

impl Snapshot {
    /// `previous` has the last good version of a file that no longer parses.
    pub fn read(
        home: &Home,
        workspace: &Workspace,
        reader: &mut Reader,
        previous: Option<&Snapshot>,
    ) -> Self {
        // First, so that a subfolder cannot use up the reader's limits before the repository's files.
        let outer = workspace.outer.as_ref().map(|outer| {
            let previous = previous.and_then(|previous| previous.outer.as_deref());
            Arc::new(Self::read(home, outer, reader, previous))
        });
        let (record, lost_decision) = match Record::read(home, workspace, reader) {
            Ok(record) => (record, None),
            Err(error) => (Record::default(), Some(error)),
        };
        let mut decision = record.decision(workspace);
        let mut sources = Sources::read(home, workspace, reader);
        if let Some(previous) = previous {
            sources.own_files_mut().for_each(|source| source.fall_back(&previous.sources));
            let was_approved = matches!(decision, Some(Decision::Approved(_)));
            for source in &mut sources.project {
                if was_approved && source.format == Format::Clarvis && source.failure.is_some() {
                    source.fall_back(&previous.sources);
                }
            }
        }
        let items = items::of(&workspace.root, &sources);
        let failed = sources.project.iter().filter(|source| source.failure.is_some());
        let unread: Vec<String> = failed
            .map(|source| items::relative(&workspace.root, &source.path))
            .filter(|file| items.iter().all(|item| item.file != *file))
            .collect();
        let matching = match &decision {
            Some(Decision::Denied) => None,
            Some(Decision::Approved(last)) if last.covers(&items, &unread) => Some(last),
            _ => record.approval_of(&items, &unread),
        };
        let matching = matching.cloned().map(Decision::Approved);
        let is_approved = matching.is_some();
        decision = matching.or(decision);
        let (workspace, is_empty) = (workspace.clone(), items.is_empty());
        Self { workspace, sources, decision, lost_decision, unread, is_empty, is_approved, outer }
    }

    /// This snapshot, and then that of each workspace around it.
    pub fn and_outer(&self) -> impl Iterator<Item = &Snapshot> {
        std::iter::successors(Some(self), |snapshot| snapshot.outer.as_deref())
    }

    /// Whether the user's own servers may load code from the workspace.
    pub fn allows_code(&self) -> bool {
        self.is_approved && self.approval().is_some_and(|approval| !approval.settings_only)
    }

    pub fn items(&self) -> Vec<Item> {
        items::of(&self.workspace.root, &self.sources)
    }

    /// The last approval, current or not.
    pub fn approval(&self) -> Option<&Approval> {
        match &self.decision {
            Some(Decision::Approved(approval)) => Some(approval),
            _ => None,
        }
    }

    /// The last approval, if the files have changed since.
    pub fn lapsed(&self) -> Option<&Approval> {
        self.approval().filter(|_| !self.is_approved)
    }

    /// Whether nothing may run until `source` parses. A stranger's file, or another host's, can
    /// hold no rule that the user relies on.
    pub fn depends_on(&self, source: &Source) -> bool {
        source.format == Format::Clarvis
            && (source.scope != Scope::Project || self.approval().is_some())
    }

    /// A remote entry chooses both the credential and where it goes, and is easy to approve unread.
    pub fn refuse_own_credentials(&self, definition: &Definition) -> Result<()> {
        if definition.entry.stdio().is_some() {
            return Ok(());
        }
        let keys = &self.sources.user.settings.provider_keys;
        let is_own = |name: &&String| {
            credentials::is_protected(name) || keys.iter().any(|key| key.eq_ignore_ascii_case(name))
        };
        let needs = definition.entry.needs();
        let Some(name) = needs.variables.iter().chain(&needs.secrets).find(is_own) else {
            return Ok(());
        };
        let message = format!(
            "a project's remote server may not be sent {name}, which is one of your own credentials"
        );
        let hint = "if you do mean to send it, add the server yourself with `clarvis mcp add`";
        Err(definition.spots.get("").error(message).hint(hint))
    }
}
