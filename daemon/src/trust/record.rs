//! The decisions about one workspace and its worktrees, as they are kept in `state/trust/`.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::approval::Approval;
use super::items::{self, Item};
use crate::error::{Error, Kind, Location, Result};
use crate::home::Home;
use crate::settings::parse::{MAX_FILE, Reader, Workspace};
use crate::store::private;

const VERSION: u32 = 2;
const MAX_APPROVALS: usize = 32;
const MAX_CHECKOUTS: usize = 64;

/// The decision that applies to one worktree.
#[derive(Clone, Deserialize)]
#[serde(tag = "decision", rename_all = "lowercase")]
pub enum Decision {
    Approved(Approval),
    Denied,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// For people who look through the folder. The file's name is what binds it to the workspace.
    workspace: String,
    /// By this, revoking finds the records of the repository's subfolders.
    repository: String,
    /// The least recently used first.
    approvals: Vec<Approval>,
    /// The roots of the worktrees that are denied.
    denied: Vec<String>,
}

/// What every version of a record has. Version 1 had no `repository`.
#[derive(Deserialize)]
struct Header {
    version: u32,
    workspace: String,
    repository: Option<String>,
}

fn name_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn directory(home: &Home) -> PathBuf {
    home.state().join("trust")
}

fn shared_file(home: &Home, workspace: &Workspace) -> PathBuf {
    directory(home).join(workspace.shared_key() + ".json")
}

/// Version 1 gave a linked worktree a record of its own.
fn worktree_file(home: &Home, workspace: &Workspace) -> Option<PathBuf> {
    let file = || directory(home).join(workspace.key() + ".json");
    (workspace.root != workspace.main_root()).then(file)
}

impl Record {
    pub fn read(home: &Home, workspace: &Workspace, reader: &mut Reader) -> Result<Self> {
        let mut record =
            Self::read_file(&shared_file(home, workspace), workspace.main_root(), reader)?;
        if let Some(file) = worktree_file(home, workspace) {
            let own = Self::read_file(&file, &workspace.root, reader)?;
            if record.own_decision(&workspace.root).is_none() {
                record.approvals.extend(own.approvals);
                record.denied.extend(own.denied);
            }
        }
        Ok(record)
    }

    /// `root` is the worktree that a record of version 1 is about.
    fn read_file(file: &Path, root: &Path, reader: &mut Reader) -> Result<Self> {
        let Some(text) = reader.text(file)? else { return Ok(Self::default()) };
        let record = match serde_json::from_str::<Header>(&text).map(|header| header.version) {
            Ok(1) => serde_json::from_str(&text).ok().map(|old| Self::from_version_1(old, root)),
            Ok(VERSION) => serde_json::from_str(&text).ok(),
            _ => None,
        };
        record.ok_or_else(|| unreadable(file))
    }

    fn from_version_1(decision: Decision, root: &Path) -> Self {
        let mut record = Self::default();
        match decision {
            Decision::Denied => record.deny(root),
            Decision::Approved(mut approval) => {
                // Version 1 hashed the error of an invalid item, which could hold the path.
                let fields = approval.items.iter_mut().map(|item| &mut item.fields);
                for digest in fields.filter_map(|fields| fields.get_mut(items::INVALID)) {
                    *digest = items::field_digest(&approval.salt, items::INVALID, "");
                }
                record.approve(root, approval);
            }
        }
        record
    }

    /// Reads the record, changes it and saves it. One that cannot be read is left as it is. Blocks.
    pub fn update(
        home: &Home,
        workspace: &Workspace,
        change: impl FnOnce(&mut Self),
    ) -> Result<()> {
        let mut record = Self::read(home, workspace, &mut Reader::default())?;
        change(&mut record);
        record.version = VERSION;
        record.workspace = name_of(workspace.main_root());
        record.repository = name_of(workspace.repository());
        let bytes = loop {
            let bytes = serde_json::to_vec(&record).expect("a record has only string keys");
            let is_too_large = bytes.len() as u64 > MAX_FILE;
            if !is_too_large && record.approvals.len() <= MAX_APPROVALS {
                break bytes;
            }
            if !record.forget_oldest() {
                let limit = MAX_FILE >> 20;
                let message = format!("the approval would be over the limit of {limit} MiB");
                return Err(Kind::LimitExceeded
                    .error(message)
                    .hint("declare less in the workspace"));
            }
        };
        private::write(&shared_file(home, workspace), &bytes)?;
        worktree_file(home, workspace).map_or(Ok(()), |file| private::remove(&file))
    }

    /// Drops the oldest approval that applies nowhere, or else the oldest that is not the main
    /// worktree's. The newest always stays.
    fn forget_oldest(&mut self) -> bool {
        let older = &self.approvals[..self.approvals.len().saturating_sub(1)];
        let unused = older.iter().position(|approval| approval.checkouts.is_empty());
        let elsewhere =
            || older.iter().position(|approval| !approval.checkouts.contains(&self.workspace));
        unused.or_else(elsewhere).map(|index| self.approvals.remove(index)).is_some()
    }

    /// The records of all worktrees and subfolders of the workspace's repository. Blocks.
    pub fn files_of_repository(home: &Home, workspace: &Workspace) -> Vec<PathBuf> {
        let repository_of = |file: &Path| {
            let header: Header = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
            header.repository.or_else(|| {
                let root = Path::new(&header.workspace);
                Some(name_of(Workspace::find(home, root, Some(root)).ok()?.repository()))
            })
        };
        let repository = Some(name_of(workspace.repository()));
        let all = std::fs::read_dir(directory(home)).into_iter().flatten().flatten();
        let related =
            all.map(|entry| entry.path()).filter(|file| repository_of(file) == repository);
        related
            .chain([shared_file(home, workspace)])
            .chain(worktree_file(home, workspace))
            .collect()
    }

    /// The last decision in this worktree. One that has had none follows the main worktree.
    pub fn decision(&self, workspace: &Workspace) -> Option<Decision> {
        self.own_decision(&workspace.root).or_else(|| self.own_decision(workspace.main_root()))
    }

    fn own_decision(&self, root: &Path) -> Option<Decision> {
        let root = name_of(root);
        if self.denied.contains(&root) {
            return Some(Decision::Denied);
        }
        let last = self.approvals.iter().find(|approval| approval.checkouts.contains(&root));
        last.cloned().map(Decision::Approved)
    }

    /// The newest approval of exactly these items, from any branch or worktree.
    pub fn approval_of(&self, items: &[Item], unread: &[String]) -> Option<&Approval> {
        self.approvals.iter().rev().find(|approval| approval.covers(items, unread))
    }

    /// Keeps `approval` for whichever worktree comes to match it.
    pub fn remember(&mut self, mut approval: Approval) {
        approval.checkouts.clear();
        if let Some(index) = self.approvals.iter().position(|old| old.items == approval.items) {
            let old = self.approvals.remove(index);
            approval.settings_only &= old.settings_only;
            approval.checkouts = old.checkouts;
        }
        self.approvals.push(approval);
    }

    /// Makes `approval` the one that applies in the worktree at `root`.
    pub fn approve(&mut self, root: &Path, approval: Approval) {
        self.forget_decision(root);
        self.remember(approval);
        let checkouts = &mut self.approvals.last_mut().expect("it was just added").checkouts;
        if checkouts.len() >= MAX_CHECKOUTS {
            // The first is usually the main worktree, which the others fall back on.
            checkouts.remove(1);
        }
        checkouts.push(name_of(root));
    }

    /// Like [`Record::approve`] for an approval that was read from this record. It does nothing if
    /// the person has revoked or denied since.
    pub fn switch_to(&mut self, workspace: &Workspace, approval: &Approval) {
        let is_denied = matches!(self.decision(workspace), Some(Decision::Denied));
        if !is_denied && self.approvals.iter().any(|kept| kept.items == approval.items) {
            self.approve(&workspace.root, approval.clone());
        }
    }

    /// Also forgets the approvals that no other worktree is using.
    pub fn deny(&mut self, root: &Path) {
        self.forget_decision(root);
        self.approvals.retain(|approval| !approval.checkouts.is_empty());
        self.denied.push(name_of(root));
    }

    fn forget_decision(&mut self, root: &Path) {
        let root = name_of(root);
        let lists = self.approvals.iter_mut().map(|approval| &mut approval.checkouts);
        for roots in lists.chain([&mut self.denied]) {
            roots.retain(|other| *other != root);
        }
    }
}

fn unreadable(file: &Path) -> Error {
    Kind::InvalidSettings
        .error("the record of this workspace's approval is damaged, or from a newer Clarvis")
        .at(Location::whole(file))
        .hint("upgrade Clarvis, or delete that file and run `clarvis trust`")
}
