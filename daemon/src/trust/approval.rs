//! What a person approved, in a form that holds no setting's value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Item, ItemKind};
use crate::secret::random_id;
use crate::settings::parse::{Matcher, Rule, Sources};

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
    /// It began with an edit of ours in a workspace that nobody had reviewed, so it does not let
    /// the user's own servers load the workspace's code.
    #[serde(default)]
    pub settings_only: bool,
    /// The roots of the worktrees in which it is the one that applied last.
    #[serde(default)]
    pub checkouts: Vec<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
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

        let mut approval = Self {
            salt,
            items,
            ask: Vec::new(),
            deny: Vec::new(),
            hooks: Vec::new(),
            settings_only: false,
            checkouts: Vec::new(),
        };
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
