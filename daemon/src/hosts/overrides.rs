//! Routing a project's servers through Clarvis without editing the project's file. Claude Code
//! prefers an entry that its personal file has for a directory to the project's own of that name.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use super::document::{Document, EntryId};
use super::pointer::{Pointer, Route};
use super::rewrite::Edit;
use super::verify::ServerId;
use super::{Moved, Outcome};
use crate::error::{Error, Result};
use crate::session::Core;
use crate::settings::{
    Caller, DeclaredServer, Entry, LaunchStatus, MAX_FILE, Member, Node, Scope, Workspace,
    read_text,
};
use crate::work::blocking;

/// The list in which Claude Code keeps the project's servers that the person has declined.
const DECLINED: &str = "disabledMcpjsonServers";
const PROJECT_SETTINGS: [&str; 2] = [".claude/settings.json", ".claude/settings.local.json"];

/// A project's server for which a host can be given a personal entry.
pub struct Override {
    /// The index of the document that would get the entry.
    pub document: usize,
    pub id: EntryId,
    workspace: Workspace,
    /// An error when the server may not run, or did not answer.
    entry: Result<Entry>,
}

/// The current project's servers that the hosts start themselves. It gives the documents back.
pub async fn find(
    core: &Core,
    caller: &Arc<Caller>,
    documents: Vec<Document>,
) -> Result<(Vec<Document>, Vec<Override>)> {
    let (settings, workspace) =
        (core.reload_settings(&caller.workspace).await?, caller.workspace.clone());
    blocking(move || {
        let (project, mut overrides) = (workspace.root.to_string_lossy(), Vec::new());
        let with_projects =
            documents.iter().zip(0..).filter(|at| at.0.file.host.has_project_entries);
        for (document, index) in with_projects {
            let mut excluded = declined(&workspace.root);
            for list in [DECLINED, "disabledMcpServers"] {
                excluded.extend(document.project_list(&project, list));
            }
            let ids = document.entries.iter().map(|found| &found.id);
            let own = ids.filter(|id| id.project.as_deref() == Some(&project));
            excluded.extend(own.map(|id| id.name.clone()));
            let is_read_by_host = |declared: &&Arc<DeclaredServer>| {
                let files = document.file.host.project_files;
                let file = declared.source.as_ref().map(|source| &source.file);
                files.iter().any(|name| file == Some(&workspace.root.join(name)))
            };
            for declared in settings.servers.values().filter(is_read_by_host) {
                let entry = match &declared.status {
                    _ if excluded.contains(&declared.name) => continue,
                    LaunchStatus::Disabled(_) => continue,
                    LaunchStatus::Approved(approved) => Ok(approved.entry().clone()),
                    LaunchStatus::Untrusted(error) | LaunchStatus::Invalid(error) => {
                        Err(error.clone())
                    }
                };
                let id =
                    EntryId { project: Some(project.to_string()), name: declared.name.clone() };
                overrides.push(Override {
                    document: index,
                    id,
                    workspace: workspace.clone(),
                    entry,
                });
            }
        }
        Ok((documents, overrides))
    })
    .await
}

/// Blocks.
fn declined(root: &Path) -> HashSet<String> {
    let names = |name: &&str| {
        let path = root.join(name);
        let settings = Node::parse(&path, &read_text(&path, MAX_FILE).ok()??.text).ok()?;
        Member::words(settings.members().iter().find(|member| member.name == DECLINED)?).ok()
    };
    PROJECT_SETTINGS.iter().filter_map(names).flatten().collect()
}

impl Override {
    /// `None` when there is nothing to verify.
    pub fn server(&self) -> Option<ServerId> {
        let (workspace, name) = (self.workspace.clone(), self.id.name.clone());
        self.entry.is_ok().then_some(ServerId { workspace, scope: Scope::Project, name })
    }

    pub fn drop_if_failed(&mut self, failures: &HashMap<ServerId, Error>) {
        if let Some(error) = self.server().and_then(|server| failures.get(&server)) {
            self.entry = Err(error.clone());
        }
    }

    /// `None` when the host has meanwhile got an entry of that name.
    pub fn add(&self, edit: &mut Edit<'_>, pointer: &Pointer<'_>) -> Option<Moved> {
        edit.found(&self.id).is_none().then_some(())?;
        let (name, mut moved) = (&self.id.name, Moved::new(&self.id, Outcome::Skipped));
        match &self.entry {
            Ok(entry) => {
                let route = Route { name, workspace: Some(&self.workspace.root), is_adopted: true };
                edit.add(&self.id, pointer.to_server(route, entry), pointer.own_keys(name));
                (moved.outcome, moved.target) = (Outcome::Added, entry.masked().target());
            }
            Err(reason) => moved.leave_alone(reason.clone()),
        }
        Some(moved)
    }
}
