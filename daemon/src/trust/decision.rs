//! What a person decided about a workspace, as it is kept in `state/trust/`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Item, ItemKind};
use crate::error::{Kind, Location, Result};
use crate::home::Home;
use crate::secret::random_id;
use crate::settings::parse::{MAX_FILE, Matcher, Reader, Rule, Sources, Workspace};
use crate::store::private;

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "lowercase")]
pub enum Decision {
    Approved(Approval),
    Denied,
}

/// It holds names, patterns and salted digests, and never a setting's value.
#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub salt: String,
    /// Sorted.
    pub items: Vec<Approved>,
    /// These three still bind when the approval has lapsed.
    pub ask: Vec<String>,
    pub deny: Vec<String>,
    pub hooks: Vec<Matcher>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Approved {
    pub kind: ItemKind,
    pub name: String,
    pub file: String,
    pub fields: BTreeMap<String, String>,
}

impl Approved {
    pub fn id(&self) -> (ItemKind, &str, &str) {
        (self.kind, &self.name, &self.file)
    }
}

impl Approval {
    /// Approves `items`. What `earlier` approved in the files that are `unread` now stays approved.
    pub fn of(
        items: &[Item],
        sources: &Sources,
        earlier: Option<&Approval>,
        unread: &[String],
    ) -> Self {
        let salt = earlier.map_or_else(random_id, |earlier| earlier.salt.clone());
        let approve = |item: &Item| Approved {
            kind: item.kind,
            name: item.name.clone(),
            file: item.file.clone(),
            fields: item.digests(&salt),
        };
        let kept = earlier
            .iter()
            .flat_map(|earlier| &earlier.items)
            .filter(|item| unread.contains(&item.file));
        let mut items: Vec<Approved> = items.iter().map(approve).chain(kept.cloned()).collect();
        items.sort_by(|a, b| a.id().cmp(&b.id()));

        let mut approval =
            Self { salt, items, ask: Vec::new(), deny: Vec::new(), hooks: Vec::new() };
        for settings in sources.project.iter().map(|source| &source.settings) {
            let glob = |rule: &Rule| rule.glob.clone();
            approval.ask.extend(settings.permissions.ask.iter().map(glob));
            approval.deny.extend(settings.permissions.deny.iter().map(glob));
            approval.hooks.extend(settings.hooks.iter().filter_map(|hook| match &hook.entry {
                Ok(entry) => entry.is_supported().then(|| entry.matcher.clone()),
                // An invalid hook blocks every call.
                Err(_) => Some(Matcher::default()),
            }));
        }
        approval
    }

    /// Whether `items` are exactly what was approved, leaving aside the files that are `unread`.
    pub fn covers(&self, items: &[Item], unread: &[String]) -> bool {
        let mut approved = self.items.iter().filter(|item| !unread.contains(&item.file));
        let same = |item: &Item| {
            approved
                .next()
                .is_some_and(|old| old.id() == item.id() && old.fields == item.digests(&self.salt))
        };
        items.iter().all(same) && approved.next().is_none()
    }

    pub fn names(&self, kind: ItemKind) -> impl Iterator<Item = &Approved> {
        self.items.iter().filter(move |item| item.kind == kind)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    /// For people who look through the folder. The file's name is what binds it to the workspace.
    workspace: String,
    #[serde(flatten)]
    decision: Decision,
}

/// The file for one workspace's decision.
pub struct Ledger<'a> {
    path: PathBuf,
    workspace: &'a Path,
}

impl<'a> Ledger<'a> {
    pub fn of(home: &Home, workspace: &'a Workspace) -> Self {
        let path = home.state().join("trust").join(workspace.key() + ".json");
        Self { path, workspace: &workspace.root }
    }

    pub fn read(&self, reader: &mut Reader) -> Result<Option<Decision>> {
        let Some(text) = reader.text(&self.path)? else { return Ok(None) };
        match serde_json::from_str::<Record>(&text) {
            Ok(record) if record.version == VERSION => Ok(Some(record.decision)),
            _ => Err(Kind::InvalidSettings
                .error(
                    "the record of this workspace's approval is damaged, or from a newer Clarvis",
                )
                .at(Location::whole(&self.path))
                .hint("upgrade Clarvis, or delete that file and run `clarvis trust`")),
        }
    }

    /// `None` forgets the decision. A record that cannot be read is left as it is. Blocks.
    pub fn write(&self, decision: Option<Decision>) -> Result<()> {
        let exists = self.read(&mut Reader::default())?.is_some();
        let Some(decision) = decision else {
            if exists {
                fs_err::remove_file(&self.path)?;
            }
            return Ok(());
        };
        let record =
            Record { version: VERSION, workspace: self.workspace.display().to_string(), decision };
        let bytes = serde_json::to_vec(&record).expect("a record has only string keys");
        if bytes.len() as u64 > MAX_FILE {
            let message = format!("the approval would be over the limit of {} MiB", MAX_FILE >> 20);
            return Err(Kind::LimitExceeded.error(message).hint("declare less in the workspace"));
        }
        private::write(&self.path, &bytes)
    }
}
