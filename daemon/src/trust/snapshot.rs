//! One reading of a workspace's settings, and how far it is trusted.

use super::decision::{Approval, Decision, Ledger};
use super::items::{self, Item};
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
}

impl Snapshot {
    /// `previous` has the last good version of a file that no longer parses. `upcoming` is an
    /// approval that is being saved along with our own edit.
    pub fn read(
        home: &Home,
        workspace: &Workspace,
        reader: &mut Reader,
        previous: Option<&Snapshot>,
        upcoming: Option<&Approval>,
    ) -> Self {
        let (mut decision, lost_decision) = match Ledger::of(home, workspace).read(reader) {
            Ok(decision) => (decision, None),
            Err(error) => (None, Some(error)),
        };
        let mut sources = Sources::read(home, workspace, reader);
        if let Some(previous) = previous {
            let was_approved = matches!(decision, Some(Decision::Approved(_)));
            let project = sources
                .project
                .iter_mut()
                .filter(|source| was_approved && source.format == Format::Clarvis);
            for source in
                project.chain([&mut sources.managed, &mut sources.local, &mut sources.user])
            {
                source.fall_back(&previous.sources);
            }
        }
        let items = items::of(&workspace.root, &sources);
        let failed = sources.project.iter().filter(|source| source.failure.is_some());
        let unread: Vec<String> = failed
            .map(|source| items::relative(&workspace.root, &source.path))
            .filter(|file| items.iter().all(|item| item.file != *file))
            .collect();
        if let Some(upcoming) = upcoming.filter(|upcoming| upcoming.covers(&items, &unread)) {
            decision = Some(Decision::Approved(upcoming.clone()));
        }
        let is_approved = matches!(&decision, Some(Decision::Approved(approval)) if approval.covers(&items, &unread));
        let (workspace, is_empty) = (workspace.clone(), items.is_empty());
        Self { workspace, sources, decision, lost_decision, unread, is_empty, is_approved }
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
        match needs.variables.iter().chain(&needs.secrets).find(is_own) {
        None => Ok(()),
        Some(name) => Err(definition
            .spots
            .get("")
            .error(format!("a project's remote server may not be sent {name}, which is one of your own credentials"))
            .hint("if you do mean to send it, add the server yourself with `clarvis mcp add`")),
    }
    }
}
