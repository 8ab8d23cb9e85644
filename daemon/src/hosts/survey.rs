//! What an import starts from: each of the hosts' entries, and the settings file that it would go to.

use std::collections::HashMap;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::bridge_entry::BridgeEntry;
use super::document::{Document, Found};
use super::verify::ServerId;
use super::{HostFile, Moved, Outcome, translate};
use crate::error::{Error, Kind, Location, Result};
use crate::home::Home;
use crate::platform::canonicalize;
use crate::settings::{
    Caller, Entry, Member, Node, Reader, Scope, Sources, Transport, TransportKind, Workspace,
};

/// One entry of one host.
pub struct Step {
    /// The index of the document that it is from.
    pub document: usize,
    pub found: Found,
    pub moved: Moved,
    /// What Clarvis has for it once the plan is carried out, if that can stand in for it.
    pub entry: Option<Entry>,
    /// It runs the bridge in the way that version 0.1 wrote.
    pub needs_upgrade: bool,
    /// It needs that upgrade, or runs a `clarvis` that is no longer there.
    pub needs_repair: bool,
    pub place: Option<Place>,
}

/// A settings file, as the workspace and scope that lead to it.
pub type Place = (Workspace, Scope);

/// What one settings file has, and what it is to gain.
pub struct Destination {
    /// With the place of each in the file, unless this import is adding it.
    pub present: HashMap<String, (Result<Entry>, Option<Location>)>,
    /// Names that would not lead to an entry in this file, with the reason.
    pub taken: HashMap<String, Error>,
    pub additions: Vec<(String, Node)>,
    /// Servers, each with a key that is to be set to true.
    pub flags: IndexSet<(String, &'static str)>,
}

impl Destination {
    fn of(sources: &Sources, scope: Scope) -> Result<Self> {
        let source = if scope == Scope::Local { &sources.local } else { &sources.user };
        if let Some(failure) = &source.failure {
            return Err(failure.clone().context("nothing was changed"));
        }
        let present = source.settings.servers.iter().map(|server| {
            let entry = server.definition.clone().map(|definition| definition.entry.clone());
            (server.name.clone(), (entry, Some(server.source.clone())))
        });
        let reason = |name: &String, why: &str, at: &Location| {
            (name.clone(), Kind::InvalidSettings.error(why).at(at.clone()))
        };
        let managed = sources.managed.settings.servers.iter();
        let managed = managed.map(|s| reason(&s.name, "a managed server has that name", &s.source));
        let disabled = [&sources.user, source].map(|source| &source.settings.disabled_servers);
        let disabled = disabled.into_iter().flatten();
        let disabled = disabled.map(|(name, at)| reason(name, "Clarvis has it disabled", at));
        Ok(Self {
            present: present.collect(),
            taken: disabled.chain(managed).collect(),
            additions: Vec::new(),
            flags: IndexSet::new(),
        })
    }
}

/// The part of planning that reads files. Each step's `entry` is still the host's, with its literal
/// credentials. Blocks.
pub fn survey(
    home: &Home,
    caller: &Caller,
    documents: Vec<Document>,
    scope: Option<Scope>,
) -> Result<(Vec<Step>, IndexMap<Place, Destination>)> {
    let read = |workspace: &Workspace| Sources::read(home, workspace, &mut Reader::default());
    let (here, sources) = (&caller.workspace, read(&caller.workspace));
    let (mut steps, mut destinations) = (Vec::new(), IndexMap::new());
    for (index, Document { file, entries, .. }) in documents.into_iter().enumerate() {
        let is_inside = canonicalize(&file.path).is_ok_and(|path| path.starts_with(&here.root));
        let is_projects = is_inside
            && (file.is_shared_by_project(home, &caller.env)
                || sources.project.iter().any(|own| own.path == file.path));
        let scope = scope.unwrap_or(if is_projects { Scope::Local } else { Scope::User });
        for found in entries.into_iter().filter(Found::is_server) {
            let place = match found.id.project.as_deref().map(Path::new) {
                Some(root) => Workspace::find(home, root, Some(root)).map(|at| (at, Scope::Local)),
                None => Ok((here.clone(), scope)),
            };
            if let Ok(place @ (workspace, scope)) = &place
                && !destinations.contains_key(place)
            {
                destinations.insert(place.clone(), Destination::of(&read(workspace), *scope)?);
            }
            steps.push(Step::read(index, &file, found, place, caller, &sources));
        }
    }
    Ok((steps, destinations))
}

impl Step {
    fn read(
        document: usize,
        file: &HostFile,
        found: Found,
        place: Result<Place>,
        caller: &Caller,
        sources: &Sources,
    ) -> Self {
        let mut moved = Moved::new(&found.id, Outcome::Skipped);
        let mut notes = Vec::new();
        let entry = translate::entry(file.host, &found, &caller.env, &mut notes);
        let entry = entry.and_then(|mut entry| {
            moved.target = entry.masked().target();
            let (workspace, scope) = place.as_ref().map_err(Error::clone)?;
            moved.workspace = (*scope == Scope::Local).then(|| workspace.root.clone());
            if let Transport::Remote(remote) = &mut entry.transport {
                // The host has one login for all projects, and a WebSocket has none.
                remote.oauth.all_workspaces =
                    *scope == Scope::User && remote.kind != TransportKind::Ws;
            }
            let node = entry.to_node();
            let member = Member { name: found.id.name.clone(), at: node.at.clone(), node };
            sources.check_entry(&member, *scope, &mut Vec::new()).map(|_| entry)
        });
        notes.into_iter().for_each(|note| moved.note(note.at(found.at.clone())));
        let entry = entry.map_err(|error| moved.leave_alone(error.at(found.at.clone()))).ok();
        let bridge = BridgeEntry::of(file.host, &found);
        let bridge = bridge.filter(|bridge| bridge.server.as_ref() == Some(&found.id.name));
        let needs_upgrade = bridge.as_ref().is_some_and(|bridge| bridge.needs_upgrade(&found));
        let needs_repair = needs_upgrade || bridge.is_some_and(|bridge| bridge.lacks_program());
        Self { document, found, moved, entry, needs_upgrade, needs_repair, place: place.ok() }
    }

    pub fn server(&self) -> Option<ServerId> {
        let (workspace, scope) = self.place.clone()?;
        Some(ServerId { workspace, scope, name: self.moved.name.clone() })
    }
}
